"""Writes to a file system that survive a crash."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFTS = ".draft-*"

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # renameat2(2) on Linux. RENAME_SWAP of renamex_np(2) on macOS has the same value.


def _draft_beside(path: Path) -> Path:
    return path.with_name(DRAFTS.replace("*", os.urandom(8).hex()))


def write_new(path: Path, content: bytes | memoryview) -> None:
    """Create, write and fsync a file that must not exist yet. If the write fails, remove the partial file."""
    with path.open("xb") as file:
        try:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        except OSError:
            path.unlink()
            raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to.

    It atomically replaces `path` if the block succeeds, and is removed if not.
    """
    draft = _draft_beside(path)
    try:
        yield draft
        move_into_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move_into_place(draft: Path, path: Path) -> None:
    """Atomically replace a file or folder. The caller removes the old folder, which is left in `draft.parent`."""
    if not (draft.is_dir() and path.exists()):
        os.replace(draft, path)
    elif not _exchange(draft, path):
        # Windows and network file systems cannot exchange. Readers may find no folder for a moment, but never a mix.
        earlier = path.rename(_draft_beside(draft))
        try:
            draft.rename(path)
        except BaseException:
            earlier.rename(path)
            raise


def _exchange(one: Path, other: Path) -> bool:
    """Swap two paths atomically through libc. Return False if the system or file system cannot do that."""
    if sys.platform == "win32":
        return False
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(bytes(one), bytes(other), _RENAME_EXCHANGE)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV):
        raise OSError(code, os.strerror(code), str(other))
    return not failed


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and then move it to `path`.

    Raise FileExistsError if `path` exists by then.
    """
    draft = _draft_beside(path)
    try:
        yield draft
        _link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _link(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        # Without hard links, as on exFAT and many FUSE mounts, only the writer's lock makes this exclusive.
        if path.exists():
            raise FileExistsError(path) from None
        os.rename(draft, path)


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries durable. Windows and some network file systems have no such call."""
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)
