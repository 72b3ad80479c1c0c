"""A file as a listing describes it, and the ingested folder that it was found under."""

import re
import time
from dataclasses import dataclass
from typing import NamedTuple

from runlake.pipelines.model.layout import basename, is_within

LINE_WAITS_S = 24 * 3600
"""After this many seconds without a write, a file's unterminated last line is taken to be final."""


class Member(NamedTuple):
    """Where a file lies in an archive."""

    archive: "Listed"
    position: int
    """Its index among the archive's members."""
    journal: int | None = None
    """The position of a database's write-ahead log."""


class Listed(NamedTuple):
    """A file as a listing shows it, before it is opened."""

    path: str
    """The path as stored: absolute, with `/`, with escapes for bytes that are not UTF-8, and aliases for secrets."""
    location: str
    """The real path or URL, by which the file is opened."""
    size: int
    modified: float
    """Seconds since 1970."""
    signature: str
    """Changes whenever the content may have."""
    journal: str = ""
    """The signature of a database's write-ahead log, which is part of its content."""
    checkpoints: str = ""
    """A hash of the checkpoints beside the file. When they change, its run folder is read again."""
    owner: int | None = None
    """The user id of a local file's owner."""
    member: Member | None = None
    """Set for a file in an archive. `location` is then the archive's location, followed by the member's name."""

    @property
    def container(self) -> "Listed":
        """Return the archive that holds this file, or the file itself if it is in no archive."""
        return self.member.archive if self.member else self

    @property
    def is_on_disk(self) -> bool:
        return not (self.member or is_url(self.location))

    @property
    def expects_no_writes(self) -> bool:
        """Return whether no more writes are expected: the file is in an archive, or has long been unchanged."""
        return self.member is not None or time.time() - self.modified > LINE_WAITS_S

    def with_journal(self, journal: "Listed") -> "Listed":
        """Return this database's listing with its write-ahead log `journal` counted as part of the content."""
        if not journal.size:
            return self
        signature, modified = f"{self.signature}+{journal.signature}", max(self.modified, journal.modified)
        member = self.member and journal.member and self.member._replace(journal=journal.member.position)
        return self._replace(signature=signature, journal=journal.signature, modified=modified, member=member)


def is_url(path: str) -> bool:
    return "://" in path


def is_postgres(path: str) -> bool:
    return re.match(r"postgres(?:ql)?(?:\+\w+)?://", path) is not None


def is_on_hub(path: str) -> bool:
    """Return whether `path` names an owner or a repository on the Hugging Face Hub.

    The Hub's buckets do not count, since they are read like any other object store.
    """
    return path.startswith("hf://") and not path.startswith("hf://buckets/")


@dataclass(frozen=True)
class Scope:
    """A folder that was listed to its full depth, or the folder of a file that was named directly."""

    folder: str
    """The folder's real path. Files are identified by their real paths, whichever symbolic link led to them."""
    root: str
    """The ingested folder from which `folder` was reached."""
    reached_as: str
    """The folder's path through `root`. It differs from `folder` if a symbolic link was followed."""

    def below_root(self, path: str) -> str:
        """Return `path` as a run's name: relative to the root, or only its last component if it is not below that."""
        if is_on_hub(path):
            return path.partition("://")[2]  # Many owners have a model of the same name.
        reached = self.reached_as + path[len(self.folder) :] if is_within(path, self.folder) else path
        return (is_within(reached, self.root) and reached[len(self.root) :].lstrip("/")) or basename(reached)

    @staticmethod
    def of_root(root: str) -> "Scope":
        return Scope(root, root, root)
