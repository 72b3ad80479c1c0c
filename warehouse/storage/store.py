"""The one interface to a warehouse's files, which a folder and a bucket both have."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from runlake.errors import TransientWarehouseError, WarehouseError

if TYPE_CHECKING:
    from filelock import BaseFileLock


FULL = (errno.ENOSPC, errno.EDQUOT)
_MAY_PASS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN, errno.ENOTCONN, errno.ECONNRESET)


class Store(ABC):
    """Files by their keys, which are relative paths with `/`. Folders appear as they are needed.

    `str` gives its absolute path or its URL. It can be pickled, and holds no credentials.
    """

    is_remote = False
    """Whether each call is a request over the network."""

    @abstractmethod
    def path(self, key: str) -> str:
        """The file's absolute path or URL."""

    @abstractmethod
    def read(self, key: str, part: range | None = None) -> bytes:
        """All of a file, or these bytes of it. Raises FileNotFoundError if there is no such file."""

    @abstractmethod
    def entries(self, folder: str = "") -> dict[str, str]:
        """The names directly in `folder`, each with a text that changes when that file does. It may be missing."""

    @abstractmethod
    def walk(self, folder: str) -> list[str]:
        """The keys of all files below `folder`."""

    @abstractmethod
    def size(self) -> int:
        """The bytes in all its files."""

    @abstractmethod
    def write(self, key: str, content: bytes | memoryview) -> None:
        """Write a file under a new name, which nobody reads yet. It is durable after `sync`."""

    @abstractmethod
    def sync(self, keys: Collection[str]) -> None:
        """Make the names of these written files durable."""

    @abstractmethod
    def replace(self, key: str, content: bytes) -> None:
        """Write a file in one step, over any that is there."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> None:
        """Write a file in one step and durably, or raise FileExistsError. Of two that race, exactly one succeeds."""

    @abstractmethod
    def delete(self, keys: Collection[str]) -> list[str]:
        """Remove those of the files that exist, and return those that the storage refused to remove."""

    def describe_refusal(self, keys: Sequence[str]) -> str:
        return (
            f"{len(keys):,} of the files that are no longer needed could not be removed, such as {self.path(keys[0])}. "
            "Check your right to delete there, and that no other program has it open."
        )

    @abstractmethod
    def prepare(self, lock: str) -> "BaseFileLock | None":
        """Get ready to be written to, and give the lock of this name if the store has locks."""

    def scripts(self, folder: str) -> dict[str, str]:
        """The keys of the user's `*.sql` in `folder`, in order, each with its text from `entries`."""
        try:
            found = sorted(self.entries(folder).items())
        except PermissionError:
            return {}
        return {f"{folder}/{name}": mark for name, mark in found if name.endswith(".sql") and not name.startswith(".")}


@contextmanager
def writing(root: Store) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Free some space or lower `grace_hours`" if error.errno in FULL else "Check its storage and rights"
        raise (TransientWarehouseError if error.errno in _MAY_PASS else WarehouseError)(
            f"Cannot write to the warehouse {root}: {error}. What was committed is safe. {advice}, then try again."
        ) from error


def unreadable(path: str, error: OSError) -> WarehouseError:
    kind = TransientWarehouseError if error.errno in _MAY_PASS else WarehouseError
    return kind(f"Cannot read {path}: {error.strerror}. Check its storage and rights.")
