"""Read the files of one run folder. An error in one file affects only that file's status."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from runlake.errors import TransientError
from runlake.pipelines.extract.detection.passed_over import doubt_passed_over
from runlake.pipelines.extract.errors import Busy, NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.file_settings import apply_settings, matches_pattern
from runlake.pipelines.extract.jobs.job_output import job_output
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.open_line import hold_back_open_line
from runlake.pipelines.extract.reader import RawLog, as_log
from runlake.pipelines.extract.registry import FORMATS, reader_of
from runlake.pipelines.model import layout
from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.plugins import PluginError
from runlake.pipelines.settings import NO_FILE_SETTINGS

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def read_files(files: Sequence[File]) -> list[Log]:
    """Return the logs in the files. Set each file's format, and its status and reason if it gave no log."""
    files = sorted(files, key=lambda file: (-file.listed.size, file.path))
    logs = []
    for file in files:
        file.neighbours = files
        with recording_failure([file]):
            logs += _read_or_doubt(file)
        file.job_output = job_output(file)
    for file in files:
        file.release()
    return logs


@contextmanager
def recording_failure(files: Sequence[File]) -> Iterator[None]:
    """Catch any exception in the block, and record it as the status and reason of `files`."""
    try:
        yield
    except NotALog as error:
        # One run of a database can be left out while the others load.
        for file in (file for file in files if file.status == "skipped"):
            file.reason = str(error)
    except FileNotFoundError:
        for file in files:
            file.status, file.reason = "missing", None
    except Exception as error:
        quarantine(files, error)


def quarantine(files: Sequence[File], error: BaseException) -> None:
    """Mark the files as quarantined by `error`. The next load retries them, unless the fault is in their content."""
    for file in files:
        file.status, file.reason = "quarantined", reason_for(error)
        file.retry = isinstance(error, Busy) or not isinstance(error, Unreadable)
        file.outage = str(error) if isinstance(error, TransientError) else None


def reason_for(error: BaseException) -> str:
    """Return the message that tells the user why `error` quarantined a file, and what to do."""
    match error:
        case Unreadable():
            return str(error)
        case PluginError():
            return f"{error}. Fix or uninstall that plug-in."
        case TransientError():
            return "its store kept failing. The next ingest will try again."
        case OSError():
            return f"it could not be read ({error.strerror or error}). Check its permissions and its storage."
        case MemoryError():
            return "there was not enough memory to load it. Load it with more memory or fewer workers."
        case BrokenExecutor():
            return "the worker that was loading it was killed, perhaps for lack of memory. Give the load more memory."
    return f"runlake failed on it ({type(error).__name__}: {error}). Please report this, with the file."


def _read_or_doubt(file: File) -> list[Log]:
    try:
        return _read(file)
    except NotALog as error:
        doubt_passed_over(file, str(error))
        raise


def _read(file: File) -> list[Log]:
    if file.settings.role == "ignore":
        if file.known and file.known.digest is not None:
            _ = file.digest, file.has_only_grown  # Cached now, to identify the points stored from it.
        raise NotALog('runlake.toml gives it `role = "ignore"`.')
    if file.head.startswith(_LFS_POINTER):
        if _is_named_like_a_log(file):
            raise Unreadable("it is a Git LFS pointer, not the log. Run `git lfs pull` in its repository.")
        raise NotALog("it is a Git LFS pointer.")
    if len(file.head) < 1024 and not file.head.strip():
        if FORMATS.marks_run(file.path):
            raise Unreadable("it is empty. If training is still saving it, the next ingest will read it.")
        raise NotALog("it is empty.")
    file.format = _format_of(file)
    hold_back_open_line(file)
    logs = [as_log(file, log) if isinstance(log, RawLog) else log for log in reader_of(file.format).read(file)]
    if file.settings is not NO_FILE_SETTINGS:
        apply_settings(file, logs)
    if logs:
        _ = file.digest, file.has_only_grown, file.ends_lines  # Cached while the bytes are in memory.
    return logs


def _is_named_like_a_log(file: File) -> bool:
    name = file.name.lower()
    by_logger = layout.has_default_name(name) or any(format.may_hold(name) for format in FORMATS.second_loggers)
    return by_logger or any(word in name for word in ("log", "loss", "state"))


def _format_of(file: File) -> Format:
    # A file that was named directly is tried as text, whatever its extension.
    path = file.path if FORMATS.is_candidate(file.path) else file.path + ".txt"
    earlier = file.known.format if file.known and file.known.digest is not None else None
    if earlier and earlier not in FORMATS:
        # Another reader would replace the stored points with its own reading of the file.
        raise Unreadable(f"its reader, the plug-in {earlier}, is gone or broken. Its runs are kept. Install it again.")
    failure = None
    for format in FORMATS.values():
        if format.gives_way_to_patterns and format.may_hold(path) and matches_pattern(file):
            continue
        try:
            is_offered = format.may_hold(path) or (format.magic and file.head.startswith(format.magic))
            if is_offered and reader_of(format).claims(file):
                return format
        except PluginError as error:
            if format.name == earlier:
                raise
            # Another format may still claim the file.
            failure, file.warning, file.retry = error, str(error), True
    if failure:
        file.warning = None
        raise failure
    raise NotALog("it is not a training log in a format that runlake reads.")
