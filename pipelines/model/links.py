"""How one segment relates to another, and the evidence for it."""

from collections.abc import Sequence
from typing import Literal

import msgspec

LinkKind = Literal["same", "copy", "part", "resume", "fork", "no_effect", "maybe", "cut_short"]
"""`same`, `part` and `resume` join two segments into one run. The other kinds relate runs that stay separate."""

JOINING: tuple[LinkKind, ...] = ("same", "part", "resume")
NAMED_IN_FINDINGS: tuple[LinkKind, ...] = ("fork", "no_effect")


class Link(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: LinkKind
    run_id: str
    other_id: str
    """The ids of the two segments. For `cut_short`, which notes an incomplete search, they are equal."""
    run: str
    other: str
    """The names that the two segments had when the link was made."""
    reason: str
    step: int | None = None
    """The step at which a resume or a fork begins."""
    is_same_log: bool = False
    """Whether both segments come from one log."""
    doubt: str | None = None
    """Why a joining link may be wrong although a rule made it."""


def encode_links(links: Sequence[Link]) -> str | None:
    return msgspec.json.encode(links).decode() if links else None


def decode_links(text: str | None) -> list[Link]:
    return msgspec.json.decode(text, type=list[Link]) if text else []
