"""What the user said with `runlake merge` and `runlake split`. Each segment keeps the corrections that concern it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from runlake.pipelines.model.rows import RunRow

Command = Literal["merge", "split"]


class Correction(NamedTuple):
    number: int
    """Identifies one `merge` or `split` command on all the segments that it concerns. Later ones are higher."""
    command: str
    side: str
    """Equal for the segments that were one run before a merge, or that stay one run after a split."""


def corrections_of(row: RunRow) -> list[Correction]:
    return [Correction(int(number), *rest) for number, *rest in map(str.split, row.corrections or ())]


def correction_between(first: RunRow, second: RunRow) -> Correction | None:
    """Return the latest merge or split that was made between the two segments, or None if there was none."""
    if not (first.corrections and second.corrections):
        return None
    sides = {each.number: each.side for each in corrections_of(second)}
    return max((each for each in corrections_of(first) if sides.get(each.number, each.side) != each.side), default=None)


def correct(sides: Sequence[Sequence[RunRow]], command: Command, number: int) -> None:
    """Record a merge or a split in the rows, in place.

    Each of `sides` is a group of segments that stay together. `number` orders the corrections, and the highest is the
    latest.
    """
    for rows in sides:
        for row in rows:
            row.corrections = [*(row.corrections or ()), f"{number} {command} {rows[0].run_id}"]


def merged_sides(rows: Sequence[RunRow]) -> list[list[RunRow]]:
    """Return the groups of segments that the latest merge still in force joined, or an empty list if there is none."""
    by_number: dict[int, dict[str, list[RunRow]]] = {}
    for row in rows:
        for each in corrections_of(row):
            if each.command == "merge":
                by_number.setdefault(each.number, {}).setdefault(each.side, []).append(row)
    for number, sides in sorted(by_number.items(), reverse=True):
        first, *others = sides.values()
        if others and (latest := correction_between(first[0], others[0][0])) and latest.number == number:
            return list(sides.values())
    return []
