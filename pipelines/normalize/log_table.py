"""The working form of a log: its axes entry by entry, and the numbers under each key."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from runlake.pipelines.extract.log import Series
from runlake.pipelines.model.arrays import Floats, Ints, Mask, indices_by_label, mask_of


@dataclass(eq=False)
class LogTable:
    """All or some entries of a log. Each array has one item for each entry, and a series' `rows` index these arrays."""

    entry: Ints
    """Each entry's index in the whole log."""
    series: list[Series]
    counter: Floats | None = None
    """The logged step or batch, NaN where it is missing."""
    epoch: Floats | None = None
    cycle: Floats | None = None
    """The episode or round. Steps or epochs may start over with each."""
    wall_time: Floats | None = None
    step: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Empty until the steps are counted."""
    attempt: Ints | None = None
    """The number of each entry's attempt, which rises at each resume."""
    abandoned: Mask | None = None
    """Whether a later resume went back to the entry's step or before it."""

    def __len__(self) -> int:
        return len(self.entry)

    def row_sets(self) -> list[Ints]:
        """Return the distinct `rows` arrays of the series. Series that were logged together share one."""
        return list({id(series.rows): series.rows for series in self.series}.values())

    def position(self) -> Floats:
        """Return how far training had got at each entry: the step if counted, else the counter, the epoch or 0."""
        if len(self.step):
            return self.step.astype(np.float64)
        return next((axis for axis in (self.counter, self.epoch) if axis is not None), np.zeros(len(self)))

    def main_series(self) -> Series:
        """Return the training series with the most values, or the longest of all if there is no training series."""
        return max(self.series, key=lambda series: (series.split == "train", len(series.rows)))

    def parts(self, labels: Ints) -> dict[int, LogTable]:
        """Split the table by each entry's label. Leave out negative labels, and labels that have no numbers."""
        tables, new_index = {}, np.empty(len(self), np.int64)
        for label, rows in indices_by_label(labels):
            new_index[rows] = np.arange(len(rows))
            tables[label] = self._entries(rows)
        rows_by_label = {
            id(rows): [(label, which, new_index[rows[which]]) for label, which in indices_by_label(labels[rows])]
            for rows in self.row_sets()
        }
        for series in self.series:
            for label, which, rows in rows_by_label[id(series.rows)]:
                tables[label].series.append(replace(series, rows=rows, values=series.values[which]))
        return {label: table for label, table in tables.items() if table.series}

    def cut_before(self, starts: Ints) -> list[LogTable]:
        """Cut the table before each of the entries `starts`, and return the pieces that have numbers."""
        return list(self.parts(np.cumsum(mask_of(starts, len(self)))).values()) if len(starts) else [self]

    def _entries(self, rows: Ints) -> LogTable:
        arrays: dict[str, Any] = {
            name: array[rows] for name, array in vars(self).items() if isinstance(array, np.ndarray) and len(array)
        }
        return LogTable(series=[], **arrays)


def divide_series(series: list[Series], labels: Ints, relabel: Callable[[Series, int], Series]) -> Iterator[Series]:
    """Split each series by the `labels` of its entries, and yield `relabel(piece, label)` for each piece."""
    pieces: dict[int, list[tuple[int, Ints, Ints]]] = {}
    for item in series:
        if id(item.rows) not in pieces:
            pieces[id(item.rows)] = [
                (label, which, item.rows[which]) for label, which in indices_by_label(labels[item.rows])
            ]
        for label, which, rows in pieces[id(item.rows)]:
            whole = len(rows) == len(item.rows)
            yield relabel(item if whole else replace(item, rows=rows, values=item.values[which]), label)
