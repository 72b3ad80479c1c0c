"""The lines that mean something, as one table in the order of the file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from runlake.pipelines.extract.formats.console.meaning import Meaning
from runlake.pipelines.extract.formats.console.scan import Found
from runlake.pipelines.extract.formats.console.shapes import MAX_PARTS
from runlake.pipelines.model.arrays import Floats, Ints, Mask, rises
from runlake.pipelines.model.doubts import Doubt


@dataclass(eq=False)
class Group:
    """Rows of one meaning."""

    meaning: Meaning
    found: Found
    rows: Ints
    values: Floats
    """A row for each key."""
    split: str | None = None
    """Set where no key can show it."""
    is_promoted: bool = False
    """Whether its counter has no known name, and was chosen because it counts."""

    def only(self, which: Mask | Ints) -> Group:
        return replace(self, rows=self.rows[which], values=self.values[:, which])

    def rename(self, rename: Callable[[str], str]) -> None:
        self.meaning = self.meaning._replace(keys=tuple(map(rename, self.meaning.keys)))

    def keep_keys(self, is_kept: Callable[[str], bool]) -> None:
        kept = [index for index, key in enumerate(self.meaning.keys) if is_kept(key)]
        self.meaning = self.meaning._replace(keys=tuple(self.meaning.keys[index] for index in kept))
        self.values = self.values[kept]

    @property
    def varies(self) -> bool:
        return bool((self.values != self.values[:, :1]).any())


class Left(NamedTuple):
    """Lines that were not read."""

    found: Found
    meaning: Meaning
    line: int
    times: int
    reason: str


@dataclass(eq=False)
class Rows:
    lines: Ints
    axes: dict[str, Floats] = field(default_factory=dict)
    """NaN where a row has none."""
    groups: list[Group] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    """They are raised only if the text turns out to be a log."""
    has_given_split: bool = False
    """Whether the user's settings give the split of the keys that name none."""

    @staticmethod
    def of(found: Mapping[Meaning, Found]) -> Rows:
        stored = {meaning: each for meaning, each in found.items() if each.places}
        own_places = [np.concatenate(each.places) for each in stored.values()]
        places = np.concatenate([np.empty(0, np.int64), *own_places])
        places = places if rises(places) else np.sort(places)
        table = Rows(places // MAX_PARTS)
        for (meaning, each), own in zip(stored.items(), own_places, strict=True):
            rows = np.searchsorted(places, own) if len(own) < len(places) else np.arange(len(own))
            columns = np.concatenate(each.columns, axis=1)
            each.places, each.columns = [], []
            for axis, column in zip(meaning.axes, columns, strict=False):
                table.axis(axis)[rows] = column
            table.groups.append(Group(meaning, each, rows, columns[len(meaning.axes) :]))
        table.groups.sort(key=lambda group: group.rows[0])
        table.left = [Left(each, said, each.line, each.count, said.left) for said, each in found.items() if said.left]
        return table

    def __len__(self) -> int:
        return len(self.lines)

    def axis(self, name: str) -> Floats:
        if name not in self.axes:
            self.axes[name] = np.full(len(self), np.nan)
        return self.axes[name]

    def has(self, *axes: str) -> Mask:
        """The rows that have any of these axes."""
        mask = np.zeros(len(self), np.bool_)
        for axis in self.axes.keys() & axes:
            mask |= ~np.isnan(self.axes[axis])
        return mask

    def mask(self, groups: Iterable[Group]) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        for group in groups:
            mask[group.rows] = True
        return mask

    def where(self, test: Callable[[Meaning], object]) -> list[Group]:
        return [group for group in self.groups if len(group.rows) and test(group.meaning)]

    def leave(self, group: Group, reason: str, which: Mask | None = None) -> None:
        """Sets rows of a group aside, or all of them. Their counters no longer count."""
        which = np.ones(len(group.rows), np.bool_) if which is None else which
        if len(rows := group.rows[which]):
            if group.meaning.keys and reason:
                self.note(group.only(which), reason)
            for axis in self.axes.values():
                axis[rows] = np.nan
            group.rows, group.values = group.rows[~which], group.values[:, ~which]

    def note(self, group: Group, reason: str) -> None:
        """Records why a group's values are not read."""
        self.left.append(Left(group.found, group.meaning, int(self.lines[group.rows[0]]), len(group.rows), reason))

    def take(self, group: Group, which: Mask) -> Group:
        """Makes some rows of a group a group of their own."""
        if which.all():
            return group
        self.groups.append(taken := group.only(which))
        group.rows, group.values = group.rows[~which], group.values[:, ~which]
        return taken

    def forget(self, group: Group, *axes: str) -> None:
        """Takes axes from a group, with their totals."""
        names = {*axes, *(f"{axis}_total" for axis in axes)}
        for name in names & self.axes.keys():
            self.axes[name][group.rows] = np.nan
        group.meaning = group.meaning._replace(axes=tuple(axis for axis in group.meaning.axes if axis not in names))


def above(marks: Ints, rows: Ints) -> Ints:
    """For each row, the last mark up to it, or -1."""
    return np.concatenate(([-1], marks))[np.searchsorted(marks, rows, "right")]


def below(marks: Ints, rows: Ints) -> Ints:
    """For each row, the first mark from it on, or -1."""
    return np.concatenate((marks, [-1]))[np.searchsorted(marks, rows)]


def values_at(column: Floats, rows: Ints) -> Floats:
    """NaN where a row is -1."""
    return np.where(rows >= 0, column[rows], np.nan)
