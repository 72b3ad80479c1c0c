"""Accept rows that leave out their last cells, as when a loop writes a cell only in the steps that it evaluates."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.layout import ALIGNED, MARKDOWN, Layout, is_step
from runlake.pipelines.extract.parsers.cells import parse_number
from runlake.pipelines.model.arrays import Floats, Ints, Mask
from runlake.pipelines.model.vocabulary import split_in

_LEAST_ROWS = 3
"""Fewer short rows may have been cut by a crash, in the middle of a number."""
_MAX_WIDTHS = 8
_COMPARED_ROWS = 20
_FAR = 1.0
"""A distance between the logarithms of two values: a factor of e."""


class ShortRows:
    """Decides, for each length of short row, whether its cells belong to the header's first columns.

    If they may belong to other columns the rows are not loaded: cells are never shifted.
    """

    def __init__(self, file: File, layout: Layout) -> None:
        self._file = file
        self._is_table = layout.separator not in (MARKDOWN, *ALIGNED)
        self._accepted: set[tuple[str | None, ...]] = set()

    def find(self, keys: list[str | None], cells: pa.Array, unplaced: Mask, full: Mask) -> Iterator[tuple[int, Mask]]:
        """Yield each acceptable row length, with a mask of the `unplaced` rows of that length.

        `full` marks complete rows.
        """
        if not (self._is_table and unplaced.any()):
            return
        widths = pc.list_value_length(cells).to_numpy()
        for width in np.unique(widths[unplaced & (widths > 1) & (widths < len(keys))])[:_MAX_WIDTHS].tolist():
            rows = unplaced & (widths == width)
            leading = tuple(keys[:width])
            if leading in self._accepted or self._omits_last_columns(
                keys, cells, np.flatnonzero(rows), np.flatnonzero(full)
            ):
                self._accepted.add(leading)
                self._file.repaired("rows without their last cells")
                yield width, rows

    def _omits_last_columns(self, keys: list[str | None], cells: pa.Array, short: Ints, full: Ints) -> bool:
        """Return whether the `short` rows omit the last columns on purpose, by the names and the `full` rows."""
        width = len(cells[int(short[0])])
        evaluated = [split_in(key or "") in ("eval", "test") for key in keys]
        # By the names alone, the row lacks exactly the columns of an evaluation.
        lacks_evaluation = all(evaluated[width:]) and not any(evaluated[:width])
        if not len(full):
            return lacks_evaluation
        if len(short) < _LEAST_ROWS and not (lacks_evaluation and len(short) >= len(full)):
            return False
        if self._begins_another_training(keys, cells, int(short[0]), full):
            return False
        sample = short[np.unique(np.linspace(0, len(short) - 1, _COMPARED_ROWS).astype(np.int64))]
        nearest = full[np.minimum(np.searchsorted(full, sample), len(full) - 1)]
        return not _is_shifted(_magnitudes(cells, sample, width), _magnitudes(cells, nearest, len(keys)), evaluated)

    def _begins_another_training(self, keys: list[str | None], cells: pa.Array, first: int, full: Ints) -> bool:
        """Return whether the counter goes back at the first short row. A later training may have other columns."""
        if not (is_step(keys[0] or "", self._file.settings) and len(above := full[full < first])):
            return False
        before, after = (parse_number(cells[row][0].as_py(), ".") for row in (int(above[-1]), first))
        return before is not None and after is not None and after < before


def _magnitudes(cells: pa.Array, rows: Ints, width: int) -> Floats:
    """Return the logarithm of each cell's absolute value, or NaN where the cell has no finite number."""
    values = np.array([list(map(parse_number, row[:width])) for row in cells.take(rows).to_pylist()], np.float64)
    return np.log(np.abs(np.where(np.isfinite(values), values, np.nan)) + 1e-12)


def _is_shifted(short: Floats, full: Floats, evaluated: Sequence[bool]) -> bool:
    """Return whether a cell of the short rows resembles a later column of the nearby full rows more than its own.

    `short` and `full` hold the cells' magnitudes. `evaluated` marks the columns of a validation or test split, which
    are often left out, so a weaker resemblance counts there.
    """
    width = short.shape[1]
    for index in range(1, width):
        own, *later = (
            _distance(short[:, index], full[:, at]) for at in range(index, index + full.shape[1] - width + 1)
        )
        if own > _FAR and min(later) < own / 3:
            return True
        # Under `step,val_loss,loss` both columns have similar values, and the evaluation is the likelier to be absent.
        if evaluated[index] and not all(evaluated[width:]) and min(later) < 3 * own:
            return True
    return False


def _distance(ours: Floats, theirs: Floats) -> float:
    """Return the median distance.

    NaN stands for text, which equals text and is infinitely far from numbers.
    """
    distances = np.where(np.isnan(ours) == np.isnan(theirs), np.nan_to_num(np.abs(ours - theirs)), np.inf)
    return float(np.sort(distances)[len(distances) // 2])
