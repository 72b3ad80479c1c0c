"""The interface to a warehouse's files, which `Folder` and `Bucket` implement."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from runlake.errors import TransientWarehouseError, WarehouseError

if TYPE_CHECKING:
    from filelock import BaseFileLock


FULL = (errno.ENOSPC, errno.EDQUOT)
_TRANSIENT = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN, errno.ENOTCONN, errno.ECONNRESET)


class FileStore(ABC):
    """A warehouse's files, addressed by keys, which are relative paths with `/`. Folders are created as needed.

    `str` gives its absolute path or its URL. It can be pickled, and holds no credentials.
    """

    is_remote = False
    """Whether each call is a request over the network."""

    @abstractmethod
    def path(self, key: str) -> str:
        """Return the file's absolute path or URL."""

    @abstractmethod
    def read(self, key: str, part: range | None = None) -> bytes:
        """Return a file's content, or only the byte range `part`. Raise FileNotFoundError if there is no such file."""

    @abstractmethod
    def entries(self, folder: str = "") -> dict[str, str]:
        """Map each name directly in `folder` to a signature that changes with the file.

        A missing folder has no entries.
        """

    @abstractmethod
    def walk(self, folder: str) -> list[str]:
        """List the keys of all files at any depth below `folder`."""

    @abstractmethod
    def size(self) -> int:
        """Return the total size of the warehouse's files in bytes."""

    @abstractmethod
    def write(self, key: str, content: bytes | memoryview) -> None:
        """Write a file under a new name, which nobody reads yet. It is durable after `sync`."""

    @abstractmethod
    def sync(self, keys: Collection[str]) -> None:
        """Make the names of these written files durable."""

    @abstractmethod
    def replace(self, key: str, content: bytes) -> None:
        """Write a file atomically, replacing any file with that key."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> None:
        """Create a file atomically and durably, or raise FileExistsError. Of two racing calls, exactly one succeeds."""

    @abstractmethod
    def delete(self, keys: Collection[str]) -> list[str]:
        """Delete these files, ignoring missing ones, and return the keys that the storage refused to delete."""

    def describe_refusal(self, keys: Sequence[str]) -> str:
        return (
            f"{len(keys):,} of the files that are no longer needed could not be removed, such as {self.path(keys[0])}. "
            "Check your right to delete there, and that no other program has it open."
        )

    @abstractmethod
    def prepare(self, lock: str) -> "BaseFileLock | None":
        """Prepare the store for writing.

        Return an unacquired lock on the file `lock`, or None if the store has no locks.
        """

    def scripts(self, folder: str) -> dict[str, str]:
        """Map the key of each of the user's `*.sql` files in `folder` to its signature, in order of name."""
        try:
            found = sorted(self.entries(folder).items())
        except PermissionError:
            return {}
        return {f"{folder}/{name}": mark for name, mark in found if name.endswith(".sql") and not name.startswith(".")}


@contextmanager
def writing(root: FileStore) -> Iterator[None]:
    """Turn an OSError within the block into a `WarehouseError` that says what to do."""
    try:
        yield
    except OSError as error:
        advice = "Free some space or lower `grace_hours`" if error.errno in FULL else "Check its storage and rights"
        raise (TransientWarehouseError if error.errno in _TRANSIENT else WarehouseError)(
            f"Cannot write to the warehouse {root}: {error}. What was committed is safe. {advice}, then try again."
        ) from error


def unreadable(path: str, error: OSError) -> WarehouseError:
    kind = TransientWarehouseError if error.errno in _TRANSIENT else WarehouseError
    return kind(f"Cannot read {path}: {error.strerror}. Check its storage and rights.")
