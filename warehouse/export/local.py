"""What exports to a file and to a folder share: a lock, and a draft beside the destination."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from runlake.errors import ExportError
from runlake.warehouse.export.job import WAIT_S, Job
from runlake.warehouse.storage.lock import acquire

OS_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def drafting(path: Path, job: Job) -> Iterator[Path]:
    """Lock `path` against other exports, and yield a temporary path on the same file system to build the export at."""
    if os.path.ismount(path):
        raise ExportError(f"{path} is a mount point, which cannot be replaced in one step. Export to a path inside it.")
    try:
        with locked(path, job) as has_lock:
            staging = path.with_name(f".{path.name}.draft{'' if has_lock else os.urandom(8).hex()}")
            # An export that was killed leaves its draft.
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                yield staging / "new"
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise ExportError(
            f"Cannot export to {path}, which is unchanged: {error}. Check its storage and permissions and, on Windows, "
            "that no program has it open. If the message names a file of the warehouse, run `runlake verify`."
        ) from error


def copy_permissions(path: Path, draft: Path) -> None:
    """Give the draft the group and mode of the export that it replaces."""
    if not path.exists():
        return
    previous = path.stat()
    if previous.st_gid != draft.stat().st_gid:
        shutil.chown(draft, group=previous.st_gid)
    if previous.st_mode != draft.stat().st_mode:
        draft.chmod(previous.st_mode)


@contextmanager
def locked(path: Path, job: Job) -> Iterator[bool]:
    """Hold a lock against other exports to `path`, and yield True, or False on a file system without locks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), preserve_lock_file=True)
    if not acquire(lock, 0):
        job.notify(f"Waiting up to {WAIT_S} s for another export to {path}.")
        if not acquire(lock, WAIT_S):
            raise ExportError(f"Gave up after {WAIT_S} s: another export is writing to {path}. Try again later.")
    try:
        yield lock.is_locked
    finally:
        lock.release()
