"""Open the members of archives. A tar can only be read from its start, so those of a batch are unpacked together."""

import errno
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, BinaryIO, cast

from runlake.pipelines.discover.archives import MemberInfo, members, reporting_damage
from runlake.pipelines.model.listing import Listed, Member

Opener = Callable[[Listed], BinaryIO]


class _Unpacked:
    """Some members of one archive, in temporary files that are named by their positions."""

    def __init__(self, archive: Listed, positions: Collection[int], folder: Path, open_archive: Opener) -> None:
        self.positions = positions
        self._archive, self._folder, self._open_archive = archive, folder, open_archive
        self._outcomes: dict[int, Path | OSError] = {}

    def open(self, position: int) -> BinaryIO:
        if not self._outcomes:
            self._unpack()
        if isinstance(outcome := self._outcomes[position], OSError):
            raise outcome
        return outcome.open("rb")

    def _unpack(self) -> None:
        self._folder.mkdir(exist_ok=True)
        try:
            for position, entry in _members_at(self._archive, self.positions, self._open_archive):
                path = self._folder / str(position)
                try:
                    with path.open("wb") as target:
                        _copy(entry, target)
                    self._outcomes[position] = path
                except OSError as error:
                    self._outcomes[position] = error
        except OSError as error:
            self._outcomes = dict.fromkeys(self.positions, error)
        except BaseException:
            self._outcomes = {}
            raise


_batch: ContextVar[dict[Listed, _Unpacked]] = ContextVar("unpacked")


@contextmanager
def unpacking(files: Iterable[Listed], open_archive: Opener) -> Iterator[None]:
    """Within the block, opening one of these files unpacks all of them that lie in the same archive."""
    wanted: defaultdict[Listed, set[int]] = defaultdict(set)
    for archive, position, journal in (listed.member for listed in files if listed.member):
        wanted[archive].update([position] if journal is None else [position, journal])
    with tempfile.TemporaryDirectory(prefix="runlake-") as folder:
        token = _batch.set(
            {
                archive: _Unpacked(archive, positions, Path(folder, str(number)), open_archive)
                for number, (archive, positions) in enumerate(wanted.items())
            }
        )
        try:
            yield
        finally:
            _batch.reset(token)


def open_member(member: Member, open_archive: Opener) -> BinaryIO:
    if (unpacked := _batch.get({}).get(member.archive)) and member.position in unpacked.positions:
        return unpacked.open(member.position)
    target = tempfile.TemporaryFile(prefix="runlake-")  # noqa: SIM115
    try:
        for _, entry in _members_at(member.archive, [member.position], open_archive):
            _copy(entry, target)
    except BaseException:
        target.close()
        raise
    target.seek(0)
    return cast(BinaryIO, target)


def _members_at(archive: Listed, positions: Collection[int], open_archive: Opener) -> Iterator[tuple[int, MemberInfo]]:
    last = max(positions)
    with open_archive(archive) as stream:
        if _is_as_listed(stream, archive):
            for position, entry in enumerate(members(stream, archive)):
                if position in positions:
                    yield position, entry
                if position == last:
                    return
    raise OSError(errno.EAGAIN, "its archive was replaced during the load, and the next ingest will read it")


def _is_as_listed(stream: BinaryIO, archive: Listed) -> bool:
    """Tell whether the open archive has the size and time that were listed. If not, member positions may be wrong."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size == archive.size and (not archive.is_on_disk or os.fstat(stream.fileno()).st_mtime == archive.modified)


def _copy(entry: MemberInfo, target: IO[bytes]) -> None:
    with reporting_damage():
        if not (source := entry.open and entry.open()):
            raise EOFError
        with source:
            shutil.copyfileobj(source, target, 1 << 18)
