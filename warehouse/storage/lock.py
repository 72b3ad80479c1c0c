"""The lock that makes writers take turns. The operating system frees it when its holder dies.

The lock only avoids wasted work. On storage without locks, the atomic commit alone keeps the warehouse correct.
"""

import errno
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import filelock

from runlake.errors import LockTimeoutError
from runlake.warehouse.storage.location import LOCK, LOCK_HOLDER
from runlake.warehouse.storage.store import FileStore, writing

# The errors of file systems without locks: Lustre without `flock`, NFS without a lock daemon, and Cray DVS. 524 is the
# kernel's ENOTSUPP.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, 524)

_RELEASED = b"released"
"""What a lease holds if its holder was not allowed to delete it. Nobody waits for such a lease."""


@contextmanager
def locked(root: FileStore, timeout_s: float, notify: Callable[[str], None]) -> Iterator[bool]:
    """Hold the warehouse's lock during the block, waiting up to `timeout_s`.

    Yield False if the storage has no locks.
    """
    with writing(root):
        lock = root.prepare(LOCK)
        if lock and not acquire(lock, 0):
            notify(f"Waiting up to {timeout_s:g} s for {_holder(root)}, which is writing to {root}.")
            if not acquire(lock, timeout_s):
                raise LockTimeoutError(
                    f"Gave up after {timeout_s:g} s: {_holder(root)} is still writing to {root}. "
                    "Try again later, or raise `lock_timeout_s` in runlake.toml."
                )
    if not (lock and lock.is_locked):
        yield False
        return
    try:
        # The note is a courtesy. A full disk must not keep out the writer that would clean it up.
        with suppress(OSError):
            since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
            root.delete([LOCK_HOLDER])
            root.write(LOCK_HOLDER, f"process {os.getpid()} on {platform.node()} (since {since})".encode())
        yield True
    finally:
        try:
            with suppress(OSError):
                root.delete([LOCK_HOLDER])
        finally:
            lock.release()


@contextmanager
def leased(root: FileStore, key: str, seconds: float, notify: Callable[[str], None]) -> Iterator[None]:
    """Hold a lease during the block, by creating the file `key` and deleting it afterwards. This needs no file locks.

    If another holder's file is still there after `seconds`, assume that the holder died, and go ahead. `notify` is told
    if the file cannot be deleted.
    """
    token, deadline = os.urandom(16).hex().encode(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            root.create(key, token)
            break
        # A put that was sent twice finds its own file.
        with suppress(FileNotFoundError):
            if root.read(key) in (token, _RELEASED):
                break
        time.sleep(0.2)
    try:
        yield
    finally:
        if root.delete([key]):
            root.replace(key, _RELEASED)
            notify(root.describe_refusal([key]))


def acquire(lock: filelock.BaseFileLock, timeout_s: float) -> bool:
    """Try to take the lock. Return True if it is now held or the file system has no locks, and False on a timeout."""
    try:
        lock.acquire(timeout_s)
    except filelock.Timeout:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    return True


def _holder(root: FileStore) -> str:
    with suppress(OSError, ValueError):
        if note := root.read(LOCK_HOLDER).decode():
            return note
    return "another process"
