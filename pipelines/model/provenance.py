"""Who launched a training, where, and from which code."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from runlake.common.redaction import redact_tag

MAX_CHARACTERS = 10_000
NOTE = "note"
"""The key of the tag that holds a tracker's notes."""


class Provenance(msgspec.Struct, frozen=True, omit_defaults=True):
    """The facts about a launch. None means unknown. Build one with `redacted_provenance`, which redacts secrets."""

    username: str | None = None
    file_owner: str | None = None
    host: str | None = None
    git_commit: str | None = None
    git_remote: str | None = None
    command: str | None = None
    job_id: str | None = None
    gpu: str | None = None
    project: str | None = None
    tags: tuple[str, ...] | None = None
    """The tracker's tags, each as `KEY` or `KEY=VALUE`."""
    processes: int | None = None
    nodes: int | None = None
    """How many processes and nodes the launcher started."""
    forked_from: str | None = None
    fork_step: int | None = None
    """The tracker's id of the run that this one was forked from, and the step."""


def redacted_provenance(**facts: object) -> Provenance:
    """Build a `Provenance` from the `facts` that are non-blank text, with secrets redacted. Ignore other values."""
    texts = {name: _cleaned(name, value) for name, value in facts.items() if isinstance(value, str) and value.strip()}
    return msgspec.structs.replace(Provenance(), **texts)


def tracker_tags(tags: Iterable[str]) -> tuple[str, ...]:
    """Redact, deduplicate and sort a tracker's tags, each of which is `KEY` or `KEY=VALUE`."""
    split = (tag.partition("=") for tag in tags)
    cleaned = (
        _cleaned("tag", key) + (f"={_cleaned(key, value)}" if value.strip() else "")
        for key, _, value in split
        if key.strip()
    )
    return tuple(sorted(set(cleaned)))


def merged(*sources: Provenance | None) -> Provenance | None:
    """Merge the known fields of all `sources`. Where they disagree, the last one wins."""
    known = [each for each in sources if each is not None]
    if len(known) < 2:
        return next(iter(known), None)
    facts = (msgspec.structs.asdict(each).items() for each in known)
    return Provenance(**{name: value for each in facts for name, value in each if value is not None})


def _cleaned(name: str, text: str) -> str:
    """Make a text safe to store: valid UTF-8, without NUL, shortened and redacted."""
    # JSON can spell half a surrogate pair, which UTF-8 cannot, and PostgreSQL stores no NUL.
    text = text.strip().encode(errors="backslashreplace").decode().replace("\0", "")
    return redact_tag(name, text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 1] + "…")
