"""Holds the meaningful lines of a text as one table, in the order of the file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from runlake.pipelines.extract.formats.console.meaning import Meaning
from runlake.pipelines.extract.formats.console.scan import MeaningLines
from runlake.pipelines.extract.formats.console.shapes import MAX_PARTS
from runlake.pipelines.model.arrays import Floats, Ints, Mask, rises
from runlake.pipelines.model.doubts import Doubt


@dataclass(eq=False)
class RowGroup:
    """The rows of the table that share one meaning, with their values."""

    meaning: Meaning
    source: MeaningLines
    rows: Ints
    values: Floats
    """A matrix with a row for each key, and a column for each of `rows`."""
    split: str | None = None
    """The split of all its values, such as `summary`, where the keys cannot show it."""
    is_promoted: bool = False
    """Whether its counter has no known name, and was chosen because it counts."""

    def only(self, which: Mask | Ints) -> RowGroup:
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


class UnreadLines(NamedTuple):
    """Lines of one meaning that were not read: the number of the first, how many, and why."""

    source: MeaningLines
    meaning: Meaning
    line: int
    times: int
    reason: str


@dataclass(eq=False)
class LineTable:
    """A table with a row for each meaningful line, or part of one. `lines` has each row's line number."""

    lines: Ints
    axes: dict[str, Floats] = field(default_factory=dict)
    """A column for each counter or other axis, with NaN where a row has no value."""
    groups: list[RowGroup] = field(default_factory=list)
    unread: list[UnreadLines] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    """Doubts about this reading, which are raised only if the text turns out to be a log."""
    has_given_split: bool = False
    """Whether the user's settings give the split of the keys that name none."""

    @staticmethod
    def of(found: Mapping[Meaning, MeaningLines]) -> LineTable:
        stored = {meaning: each for meaning, each in found.items() if each.places}
        own_places = [np.concatenate(each.places) for each in stored.values()]
        places = np.concatenate([np.empty(0, np.int64), *own_places])
        places = places if rises(places) else np.sort(places)
        table = LineTable(places // MAX_PARTS)
        for (meaning, each), own in zip(stored.items(), own_places, strict=True):
            rows = np.searchsorted(places, own) if len(own) < len(places) else np.arange(len(own))
            columns = np.concatenate(each.columns, axis=1)
            each.places, each.columns = [], []
            for axis, column in zip(meaning.axes, columns, strict=False):
                table.axis(axis)[rows] = column
            table.groups.append(RowGroup(meaning, each, rows, columns[len(meaning.axes) :]))
        table.groups.sort(key=lambda group: group.rows[0])
        table.unread = [
            UnreadLines(source, meaning, source.line, source.count, meaning.unread_reason)
            for meaning, source in found.items()
            if meaning.unread_reason
        ]
        return table

    def __len__(self) -> int:
        return len(self.lines)

    def axis(self, name: str) -> Floats:
        if name not in self.axes:
            self.axes[name] = np.full(len(self), np.nan)
        return self.axes[name]

    def has(self, *axes: str) -> Mask:
        """Mark the rows that have a value on any of these axes."""
        mask = np.zeros(len(self), np.bool_)
        for axis in self.axes.keys() & axes:
            mask |= ~np.isnan(self.axes[axis])
        return mask

    def mask(self, groups: Iterable[RowGroup]) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        for group in groups:
            mask[group.rows] = True
        return mask

    def where(self, test: Callable[[Meaning], object]) -> list[RowGroup]:
        return [group for group in self.groups if len(group.rows) and test(group.meaning)]

    def set_aside(self, group: RowGroup, reason: str, which: Mask | None = None) -> None:
        """Remove the rows marked `which`, or all, from a group, and clear their counters. Record `reason` if given."""
        which = np.ones(len(group.rows), np.bool_) if which is None else which
        if len(rows := group.rows[which]):
            if group.meaning.keys and reason:
                self.record_unread(group.only(which), reason)
            for axis in self.axes.values():
                axis[rows] = np.nan
            group.rows, group.values = group.rows[~which], group.values[:, ~which]

    def record_unread(self, group: RowGroup, reason: str) -> None:
        """Record that a group's values are not read, and why."""
        self.unread.append(
            UnreadLines(group.source, group.meaning, int(self.lines[group.rows[0]]), len(group.rows), reason)
        )

    def split_off(self, group: RowGroup, which: Mask) -> RowGroup:
        """Move the rows marked `which` into a new group and return it. If all are marked, return `group` itself."""
        if which.all():
            return group
        self.groups.append(taken := group.only(which))
        group.rows, group.values = group.rows[~which], group.values[:, ~which]
        return taken

    def remove_axes(self, group: RowGroup, *axes: str) -> None:
        """Remove these axes, and their totals, from a group's rows and meaning."""
        names = {*axes, *(f"{axis}_total" for axis in axes)}
        for name in names & self.axes.keys():
            self.axes[name][group.rows] = np.nan
        group.meaning = group.meaning._replace(axes=tuple(axis for axis in group.meaning.axes if axis not in names))


def above(marks: Ints, rows: Ints) -> Ints:
    """Return, for each of `rows`, the nearest of the sorted `marks` at or before it, or -1."""
    return np.concatenate(([-1], marks))[np.searchsorted(marks, rows, "right")]


def below(marks: Ints, rows: Ints) -> Ints:
    """Return, for each of `rows`, the nearest of the sorted `marks` at or after it, or -1."""
    return np.concatenate((marks, [-1]))[np.searchsorted(marks, rows)]


def values_at(column: Floats, rows: Ints) -> Floats:
    """Return the column's values at `rows`, with NaN where a row is -1."""
    return np.where(rows >= 0, column[rows], np.nan)
