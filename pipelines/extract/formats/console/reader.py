"""The console reader's entry points, which first check cheaply whether a text may be a training's output.

Every table and source file is offered here, so the other modules are imported only for a text that passes.
"""

import re
from collections.abc import Iterator
from functools import cache

from runlake.pipelines.extract import text
from runlake.pipelines.extract.content import HEAD_BYTES
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.file_settings import matches_pattern
from runlake.pipelines.extract.formats.console.lines import without_terminal_codes
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import envelope

# How far to look for the first sign of a training. A job's preamble can be long, and a `.txt` is often a dataset.
JOB_LOG_BYTES = 16 << 20
TEXT_BYTES = 1 << 20

_JOB_LOG = re.compile(r"(?i)(\.(out|output|log|err|stdout|stderr|[oe]\d+)|log|(log|out|err).*\.txt)([-_.]\d.*|\.gz)?$")
_NEVER_PRINTED = re.compile(r"\.(csv|tsv|tab|psv)(\.\d+)?(\.gz)?$", re.IGNORECASE)
_JSON = re.compile(r"\.(nd)?jsonl?(\.\d+)?(\.gz)?$", re.IGNORECASE)
_SHORTEST_SENTENCE = 6
_NUMBER = re.compile(r"\d[\d.]*")
_TIED_NUMBER = re.compile(r"[:=|\[\t\uff1a][ '\"(-]*(?:\d|nan)")
# Each begins with a literal, which `re` finds far faster than any of several.
_METRIC_STEMS = rb"loss acc(?:uracy|[^a-z]) rew(?:ard|_) ppl[^a-z] rmse auc[^a-z] learn: t[re]l: _runtime \]\t".split()
_COUNTER_STEMS = "poc[ha] ep iter iteration episode generation round update поха".encode().split()
_HEADER_AND_ROW = rb"loss[^\n]{0,120}+\n[^a-z]{0,200}?\d\.\d"
_SIGNS = [
    *(rb"%s[^\n]{0,40}?(?:\d\.\d|\de-\d|nan)" % stem for stem in _METRIC_STEMS),
    *(rb"%s[^\w\n]{0,6}\d(?:[^\n]{0,200}?|\W{0,9}\n[^\n]{0,200}?)\d\.\d" % stem for stem in _COUNTER_STEMS),
    rb"poc[ha][^\w\n]{0,6}\d(?s:.{0,600}?)\d\.\d",
    rb"loss[ :='\"]+\d",
    rb"0 val \d",
    rb" avg(?: loss)?, \d",
    rb"grad_fn=<",
    rb"\) (?<=\d[%s]\) )\d+\.\d",
    _HEADER_AND_ROW,
    rb"timesteps +\|",
    b"gpu_mem",
    "损失".encode(),
]


def claims(file: File) -> bool:
    if file.settings.pattern or (file.settings.extra_pattern and matches_pattern(file)):
        return True
    if not envelope.is_wrapped(file) and (
        not may_be_printed(file) or not _has_signs(file, head := text.head(file)) or _is_table(head)
    ):
        return False
    from runlake.pipelines.extract.formats.console import trainings

    return trainings.holds_training(file)


def read(file: File) -> Iterator[Log]:
    from runlake.pipelines.extract.formats.console import trainings

    return trainings.read(file)


def may_be_printed(file: File) -> bool:
    if file.settings.columns or _NEVER_PRINTED.search(file.name) or not (head := text.head(file)):
        return False
    return not (_JSON.search(file.name) and head[0] in "[{")


def _has_signs(file: File, head: str) -> bool:
    """Return whether the start of the file has a metric's name near a number, and is not prose."""
    if len(file.head) < HEAD_BYTES and _is_prose(head):
        return False
    if shows_signs(head.encode()):
        return True
    if len(file.head) < HEAD_BYTES or _is_table(head):
        return False
    with file.open() as stream:
        return shows_signs(stream.read(JOB_LOG_BYTES if _JOB_LOG.search(file.name) else TEXT_BYTES))


def _is_prose(text: str) -> bool:
    """Return whether the text's numbers are all in sentences, of which no two begin or end with the same words."""
    if _TIED_NUMBER.search(text):
        return False
    lines = [line.split() for line in _NUMBER.sub("0", text).splitlines() if "0" in line]
    if len(lines) < 3 or any(len(line) < _SHORTEST_SENTENCE for line in lines):
        return False
    return all(len({tuple(line[side]) for line in lines}) == len(lines) for side in (slice(3), slice(-3, None)))


def shows_signs(data: bytes) -> bool:
    data = without_terminal_codes(data).lower()
    return any(sign.search(data) for sign in _compiled_signs())


@cache
def _compiled_signs() -> list[re.Pattern[bytes]]:
    return list(map(re.compile, _SIGNS))


def _is_table(head: str) -> bool:
    """Return whether the text is a header followed by unlabelled rows with the same number of cells."""
    lines = [line for line in head[:8192].splitlines()[:21] if line.strip() and not line.startswith("#")]
    if (
        len(lines) < 2
        or not re.search(r"\d", "".join(lines[1:3]))
        or re.search(r"(?<![\w.@-])\d|[:=]|(?i:loss)_?\d+\.\d", lines[0])
    ):
        return False
    for separator in (",", ";", "\t", None):
        widths = {len(line.split(separator)) for line in lines[: max(2, len(lines) - 1)]}
        if len(widths) == 1 and widths != {1} and (separator or not re.search("[:=]", lines[1])):
            return True
    return False
