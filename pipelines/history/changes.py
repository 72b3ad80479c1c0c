"""Whether a file differs from what was last loaded of it."""

from contextlib import suppress

from runlake.pipelines.discover.plan import read_by
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.registry import FORMATS


def is_read_alike(file: File) -> bool:
    """Return whether the file is new, or has the same reader version, settings and checkpoints as at its last load."""
    known = file.known
    return (
        not known
        or known.read_by
        == read_by(file.settings, FORMATS.version_for(known.loaded_as, file.path)) + file.listed.checkpoints
    )


def is_unchanged(file: File) -> bool:
    """Return whether the file need not be read again: since its last load, at most its timestamps have changed."""
    known = file.known
    if known is None or not is_read_alike(file):
        return False
    if known.signature == file.listed.signature:
        return not (known.has_waiting_line and file.listed.expects_no_writes)
    with suppress(OSError):
        return known.status == "loaded" and known.size == file.listed.size and known.digest == file.digest
    return False
