"""Read what a run printed, for a `.wandb` file that holds no history."""

from google.protobuf.message import DecodeError

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console.reader import shows_signs
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers.protos import message_classes

# `OutputRecord` and `OutputRawRecord` of wandb_internal.proto have their text in the same field.
_OUTPUT = message_classes({"Output": "bytes text 3"})["Output"]


def read_console(file: File, records: list[bytes]) -> Log | None:
    """Return the training in the console records, or None if there is none or `output.log` holds the same text."""
    if any(other.path == f"{file.folder}/files/output.log" for other in file.neighbours):
        return None
    text = b"".join(map(_text, records)).decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n").encode()
    if not text or not (file.settings.patterns or shows_signs(text)):
        return None
    from runlake.pipelines.extract.formats.console import trainings

    try:
        printed = trainings.read_text(file, [text])
    except Unreadable as error:
        file.reject(f"its console text was not read: {error}", fault=False)
        return None
    file.templates = printed.templates
    return trainings.finished(printed, [text]) if trainings.is_log(printed) else None


def _text(record: bytes) -> bytes:
    try:
        return bytes(_OUTPUT.FromString(record).text)
    except DecodeError:
        return b""
