"""A doubt: a note that a file may have been misread, with the settings that would give the alternative reading."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

DoubtKind = Literal["unread", "same_run", "several_runs", "not_training", "guessed_step", "guessed_split"]
Exemption = Literal["", "one run", "no other run", "runs nearby", "no training beside it", "another log has steps"]
"""A condition that dismisses a doubt. It depends on other runs, so `load/doubts.py` tests it at the commit.

`one run`: the file gave at most one run. `no other run`: all runs in the warehouse come from this file. `runs nearby`:
the file's folder or the folder above has runs. `no training beside it`: there is no training that this evaluation could
belong to. `another log has steps`: the file's rows were matched to the steps of another log of its run.
"""
Setting = str | int | bool | tuple[str, ...] | dict[str, str]
Fix = Mapping[str, Setting]
"""The keys of a `[[files]]` block, without its `glob`."""

SAMPLE_LINES = 3
LONGEST_LINE = 200


class Doubt(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: DoubtKind
    message: str
    """One or two whole sentences: what is uncertain, and why. They do not name the file."""
    fix: dict[str, Setting] = {}
    """The settings that give the alternative reading. If there are none, the message says what to do."""
    lines: tuple[tuple[int | None, str], ...] = ()
    """A few of the affected lines, as (line number, text)."""
    count: int = 1
    """How many lines or points are affected."""
    unless: Exemption = ""


def encode_doubts(doubts: Iterable[Doubt]) -> str | None:
    """Encode the doubt with the highest `count` of each kind as JSON. Return None if there are no doubts."""
    largest = {doubt.kind: doubt for doubt in sorted(doubts, key=lambda doubt: doubt.count)}
    return msgspec.json.encode([largest[kind] for kind in sorted(largest)]).decode() if largest else None


def decode_doubts(text: str | None) -> list[Doubt]:
    return msgspec.json.decode(text, type=list[Doubt]) if text else []
