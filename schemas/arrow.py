"""A declared table's Arrow types and row order. Nothing here needs pandera."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from runlake.schemas.table import Table, Type

ARROW_TYPES: dict[Type, pa.DataType] = {
    "text": pa.string(),
    "label": pa.dictionary(pa.int32(), pa.string()),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "time": pa.timestamp("us", "UTC"),
    "texts": pa.list_(pa.string()),
    "integers": pa.list_(pa.int64()),
}
PLAIN_TYPES = ARROW_TYPES | {"label": pa.string()}
"""The types of the published tables, in which a label is text."""
_WINDOW_ROWS = 1 << 16
"""Rows are compared this many at a time, so that they fit the processor's cache."""


@cache
def arrow_schema(table: Table) -> pa.Schema:
    """Return the table's Arrow schema. Every field is nullable, so that validation can report a missing value."""
    return pa.schema([(column.name, ARROW_TYPES[column.type]) for column in table.columns])


def sort_rows(table: Table, data: pa.Table) -> pa.Table:
    """Sort `data` by the columns in `table.order`. The sort is stable, and labels sort by their text."""
    if not table.order or not data.num_rows:
        return data
    return data.take(np.lexsort([ranks(data[name]) for name in reversed(table.order)]))


def ranks(column: pa.ChunkedArray) -> NDArray[np.integer]:
    """Return an integer for each value, such that the integers sort and compare as the values do."""
    if pa.types.is_dictionary(column.type) and not column.null_count:
        labels = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        of_codes = pc.rank(labels.dictionary, tiebreaker="dense").cast(pa.int32())
        is_sorted = (np.diff(of_codes) > 0).all()
        return np.asarray(labels.indices if is_sorted else of_codes.take(labels.indices))
    if pa.types.is_integer(column.type) and not column.null_count:
        return np.asarray(column)
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.string())
    return np.asarray(pc.rank(column, tiebreaker="dense"))


def first_of_key(data: pa.Table, key: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask that is true for each row whose values in the `key` columns appear in no earlier row."""
    first, keys = np.ones(data.num_rows, bool), data.select(key)
    # Strictly increasing keys cannot repeat, and checking that is many times cheaper than sorting or hashing.
    if not all(_rises(keys.slice(start, _WINDOW_ROWS + 1)) for start in range(0, data.num_rows - 1, _WINDOW_ROWS)):
        columns = [ranks(column) for column in keys.columns]
        order = np.lexsort(columns[::-1])
        first[order[1:]] = np.any([column[order[1:]] != column[order[:-1]] for column in columns], axis=0)
    return first


def _rises(keys: pa.Table) -> bool:
    rising = np.zeros(keys.num_rows - 1, bool)
    for column in map(ranks, reversed(keys.columns)):
        rising &= column[1:] == column[:-1]
        rising |= column[1:] > column[:-1]
    return bool(rising.all())
