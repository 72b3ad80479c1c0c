"""Presents a zip or tar archive as a tree of folders for `walk.py`.

A member's name only ever becomes part of a stored path. Nothing is written under that name, and no symbolic link is
followed, so an archive cannot reach any other file.
"""

import errno
import gzip
import lzma
import posixpath
import tarfile
import time
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, BinaryIO, NamedTuple

from runlake.pipelines.discover.entries import VirtualEntry, add_entry
from runlake.pipelines.model.listing import Listed, Member

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 16 << 30
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 32 << 20

_LONGEST_READ = 1 << 20
_LONGEST_NAME = 4096
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)


class MemberInfo(NamedTuple):
    """A member as its archive describes it."""

    name: str
    size: int
    modified: float
    signature: str
    open: Callable[[], IO[bytes] | None] | None
    """None for anything but a regular file."""
    hard_link_to: str | None = None


class ArchiveTree:
    """An archive's files as a `walk.Tree`. Paths begin with the archive's own path, as if it were a folder."""

    def __init__(self, top: str, archive: Listed, stream: BinaryIO, printable: Callable[[str], str]) -> None:
        self._top, self._archive, self._printable = top, archive, printable
        self._members = list_members(stream, archive)
        self._entries: defaultdict[str, set[VirtualEntry]] = defaultdict(set)
        for name in self._members:
            add_entry(self._entries, top, f"{top}/{name}", "file")

    def entries(self, folder: str) -> list[VirtualEntry]:
        return list(self._entries[folder])

    def describe(self, path: str) -> Listed:
        if (name := path[len(self._top) + 1 :]) not in self._members:
            raise FileNotFoundError(errno.ENOENT, "no such member", path)
        position, entry = self._members[name]
        location, member = f"{self._archive.location}/{name}", Member(self._archive, position)
        return Listed(self._printable(path), location, entry.size, entry.modified, entry.signature, member=member)


def list_members(stream: BinaryIO, archive: Listed) -> dict[str, tuple[int, MemberInfo]]:
    """Map the name of each file in an archive to its position and description. Of duplicate names, the last wins."""
    files: dict[str, tuple[int, MemberInfo]] = {}
    for position, entry in enumerate(members(stream, archive)):
        if not (name := _inside(entry.name)):
            continue
        if entry.open:
            files[name] = position, entry
        elif entry.hard_link_to and (target := files.get(_inside(entry.hard_link_to))):
            files[name] = target
    return files


def members(stream: BinaryIO, archive: Listed) -> Iterator[MemberInfo]:
    """Yield an archive's members in order. Raise `OSError` if it is damaged or exceeds a limit on size or count."""
    is_zip, unpacked = archive.path.lower().endswith(".zip"), 0
    with reporting_damage():
        for count, entry in enumerate((_in_zip if is_zip else _in_tar)(stream, archive), 1):
            unpacked += max(entry.size, 0)
            if count > MAX_MEMBERS:
                raise _past_limit(f"{MAX_MEMBERS:,} members")
            if len(entry.name) > _LONGEST_NAME:
                raise _past_limit(f"{_LONGEST_NAME:,} characters in a name")
            if unpacked > MAX_UNPACKED_BYTES:
                raise _past_limit(f"{MAX_UNPACKED_BYTES >> 30} GiB unpacked")
            if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * archive.size):
                raise _past_limit(f"{MAX_EXPANSION} times its size when unpacked")
            yield entry


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).splitlines()[0] if str(error) else "it ends early"
        raise OSError(errno.EIO, f"the archive is cut short or damaged: {cause}; copy it again") from None
    except RuntimeError as error:
        # zipfile raises this for a password, and for methods such as Deflate64.
        cause = "it has a password" if "password" in str(error) else str(error).lower()
        raise OSError(errno.EIO, f"{cause}; unpack the archive, and load the folder") from None


def _past_limit(limit: str) -> OSError:
    return OSError(errno.EFBIG, f"the archive is past the limit of {limit}; unpack it, and load the folder")


def _inside(name: str) -> str:
    """Normalize a member's name to a relative path, dropping any leading `../`, as `zip -r a.zip ../logs` stores."""
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _in_zip(stream: BinaryIO, archive: Listed) -> Iterator[MemberInfo]:
    with zipfile.ZipFile(stream) as package:
        for info in package.infolist():
            is_link = info.external_attr >> 28 == 0o12
            opener = None if is_link or info.filename.endswith(("/", "\\")) else partial(package.open, info)
            # A zip's times are in its writer's zone, which it does not name.
            modified = min(time.mktime((*info.date_time, 0, 0, -1)), archive.modified)
            yield MemberInfo(info.filename, info.file_size, modified, f"{info.file_size}:{info.CRC:08x}", opener)


def _in_tar(stream: BinaryIO, archive: Listed) -> Iterator[MemberInfo]:
    # Browsers may decompress a download and keep its name.
    is_compressed = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    content = _Gzip(fileobj=stream) if is_compressed else stream
    with tarfile.open(fileobj=content, mode="r:") as package:
        for info in package:
            opener = partial(package.extractfile, info) if info.isreg() else None
            target = info.linkname if info.islnk() else None
            # A tar has no checksums of members, so the content's hash decides once the archive has changed.
            yield MemberInfo(info.name, info.size, min(info.mtime, archive.modified), archive.signature, opener, target)
    # Only padding follows the last member, and reading to the end makes gzip verify its checksum.
    if content.read(_LONGEST_READ).strip(b"\0"):
        raise tarfile.ReadError("a member's header is not valid")


class _Gzip(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        # tarfile reads a header of any stated size into memory. Members are copied in smaller blocks.
        if size is None or not 0 <= size <= _LONGEST_READ:
            raise tarfile.ReadError("a member's header is too long")
        return super().read(size)
