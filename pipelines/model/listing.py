"""A file as a listing describes it, and the ingested folder that it was found under."""

import re
import time
from dataclasses import dataclass
from typing import NamedTuple

from runlake.pipelines.model.layout import is_within, last

LINE_WAITS_S = 24 * 3600
"""After this long without a write, a file's last line will get no line end any more."""


class Member(NamedTuple):
    """Where a file lies in an archive."""

    archive: "Listed"
    position: int
    """Its index among the archive's members."""
    journal: int | None = None
    """The position of a database's write-ahead log."""


class Listed(NamedTuple):
    path: str
    """Absolute, with `/`, and valid Unicode: bytes that are not UTF-8 are written as escapes. Secrets are aliases."""
    location: str
    """What to open."""
    size: int
    modified: float
    """Seconds since 1970."""
    signature: str
    """Changes whenever the content may have."""
    journal: str = ""
    """The signature of a database's write-ahead log, which is part of its content."""
    checkpoints: str = ""
    """A hash of the checkpoints beside it. When they change, its run folder is read again."""
    owner: int | None = None
    """The user id of a local file's owner."""
    member: Member | None = None
    """Set if it lies in an archive. Its location is then the archive's, followed by its name there."""

    @property
    def container(self) -> "Listed":
        """The archive that holds it, or else the file itself."""
        return self.member.archive if self.member else self

    @property
    def is_on_disk(self) -> bool:
        return not (self.member or is_url(self.location))

    @property
    def is_abandoned(self) -> bool:
        return self.member is not None or time.time() - self.modified > LINE_WAITS_S

    def with_journal(self, journal: "Listed") -> "Listed":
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
    """Whether it names an owner or a repository on the Hugging Face Hub. The Hub's buckets are stores like others."""
    return path.startswith("hf://") and not path.startswith("hf://buckets/")


@dataclass(frozen=True)
class Scope:
    """A folder that was listed to its full depth, or the folder of a file that was named directly."""

    folder: str
    """Its real path, by which files are known however they were reached."""
    root: str
    """The ingested folder that it was reached from."""
    reached_as: str
    """Its path through `root`. It differs from `folder` behind a link."""

    def below_root(self, path: str) -> str:
        """`path` as a run's name: relative to the root, or its last part if it is not below it."""
        if is_on_hub(path):
            return path.partition("://")[2]  # Many owners have a model of the same name.
        reached = self.reached_as + path[len(self.folder) :] if is_within(path, self.folder) else path
        return (is_within(reached, self.root) and reached[len(self.root) :].lstrip("/")) or last(reached)

    @staticmethod
    def of_root(root: str) -> "Scope":
        return Scope(root, root, root)
