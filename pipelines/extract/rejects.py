"""Rejects: the rows and cells of a file that were not loaded, each with its reason."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

REJECT_SAMPLE = 100
"""How many rejects of a file are kept with their position and text. Later ones are only counted."""
RAW_CHARACTERS = 200


class Reject(NamedTuple):
    """A row or cell that was not loaded, with the reason. It stands for `times` such rows or cells."""

    line: int | None
    byte_offset: int | None
    key: str | None
    raw: str | None
    reason: str
    times: int


def carry_rejects(stored: Sequence[Reject], before: Sequence[Reject], now: Sequence[Reject]) -> list[Reject] | None:
    """Return the `stored` rejects, with each count increased by its growth from the excerpt `before` to `now`.

    Return None if the excerpts differ in more than their counts, or if a count matches no single stored reject.
    """
    if [each._replace(times=0) for each in before] != [each._replace(times=0) for each in now]:
        return None
    rejects = list(stored)
    for was, has in zip(before, now, strict=True):
        if more := has.times - was.times:
            alike = [at for at, each in enumerate(rejects) if (each.key, each.reason) == (has.key, has.reason)]
            if len(alike) != 1:
                return None
            rejects[alike[0]] = rejects[alike[0]]._replace(times=rejects[alike[0]].times + more)
    return rejects
