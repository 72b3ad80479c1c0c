"""What the user said with `runlake merge` and `runlake split`. Each segment keeps the corrections that concern it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from runlake.pipelines.model.rows import RunRow

Command = Literal["merge", "split"]


class Correction(NamedTuple):
    number: int
    """Later corrections have higher numbers. All the segments that one concerns have it under the same number."""
    command: str
    side: str
    """Equal for the segments that were one run before a merge, or that stay one run after a split."""


def corrections_of(row: RunRow) -> list[Correction]:
    return [Correction(int(number), *rest) for number, *rest in map(str.split, row.corrections or ())]


def correction_between(first: RunRow, second: RunRow) -> Correction | None:
    """Return the latest correction that has two segments on different sides."""
    if not (first.corrections and second.corrections):
        return None
    sides = {each.number: each.side for each in corrections_of(second)}
    return max((each for each in corrections_of(first) if sides.get(each.number, each.side) != each.side), default=None)


def correct(sides: Sequence[Sequence[RunRow]], command: Command, number: int) -> None:
    """Note in the rows that their sides are to be one run, or are to be apart."""
    for rows in sides:
        for row in rows:
            row.corrections = [*(row.corrections or ()), f"{number} {command} {rows[0].run_id}"]


def merged_sides(rows: Sequence[RunRow]) -> list[list[RunRow]]:
    """Return the sides of the latest merge that still holds among these segments, or nothing if none does."""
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
