"""A doubt: a reading of a file that may be wrong, with the settings that give the other reading."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

Kind = Literal["unread", "same_run", "several_runs", "not_training", "guessed_step", "guessed_split"]
Exemption = Literal["", "one run", "no other run", "runs nearby", "no training beside it"]
"""What settles a doubt although one file cannot show it. It is looked for at the commit, among all runs."""
Setting = str | int | bool | tuple[str, ...] | dict[str, str]
Fix = Mapping[str, Setting]
"""The keys of a `[[files]]` block, without its `glob`."""

SAMPLE_LINES = 3
LONGEST_LINE = 200


class Doubt(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Kind
    message: str
    """One or two whole sentences: what is uncertain, and why. They do not name the file."""
    fix: dict[str, Setting] = {}
    """Empty if no setting gives another reading. The message then says what to do."""
    lines: tuple[tuple[int | None, str], ...] = ()
    """A few of the lines in question, each with its number."""
    count: int = 1
    """How many lines or points are at stake."""
    unless: Exemption = ""


def encode_doubts(doubts: Iterable[Doubt]) -> str | None:
    """Return the largest doubt of each kind as JSON, or None if there is none."""
    largest = {doubt.kind: doubt for doubt in sorted(doubts, key=lambda doubt: doubt.count)}
    return msgspec.json.encode([largest[kind] for kind in sorted(largest)]).decode() if largest else None


def decode_doubts(text: str | None) -> list[Doubt]:
    return msgspec.json.decode(text, type=list[Doubt]) if text else []
