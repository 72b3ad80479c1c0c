"""Converts pandas and Polars frames to Arrow for validation, evening out how each library represents a type."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import pyarrow as pa

Frame = TypeVar("Frame")


def library_of(frame: object) -> str:
    """Return "pyarrow", "pandas" or "polars" for a frame, without importing any of them."""
    for kind in type(frame).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in ("pyarrow", "pandas", "polars") and kind.__name__ in ("Table", "DataFrame", "LazyFrame"):
            return library
    raise TypeError(f"A schema validates a pyarrow Table, or a pandas or Polars frame, not a {type(frame).__name__}.")


def to_arrow(frame: Any, types: Mapping[str, pa.DataType], never_null: Collection[str]) -> pa.Table:
    """Convert a frame to an Arrow table, casting columns to `types` where only the representation differs.

    A pandas NaN becomes null, except in the float columns named in `never_null`.
    """
    if (library := library_of(frame)) == "pandas":
        names = list(map(str, frame.columns))
        columns = [
            _from_pandas(values, types.get(name), nan_is_value=name in never_null)
            for name, (_, values) in zip(names, frame.items(), strict=True)
        ]
    else:
        table = frame.lazy().collect().to_arrow() if library == "polars" else frame
        names, columns = table.column_names, table.columns
    return pa.table([_as_declared(each, types.get(name)) for name, each in zip(names, columns, strict=True)], names)


def from_arrow(table: pa.Table, like: Frame) -> Frame:
    library, kind = library_of(like), cast(Any, type(like))
    return cast(Frame, kind(table) if library == "polars" else table.to_pandas() if library == "pandas" else table)


def _from_pandas(values: Any, declared: pa.DataType | None, nan_is_value: bool) -> pa.Array:
    is_float = values.dtype.kind == "f"
    try:
        column = pa.array(values, from_pandas=not (nan_is_value and is_float))
    except (pa.ArrowException, OverflowError):
        # The column mixes Python types. This struct matches no declared type, so a declared column fails validation.
        return pa.repeat({"mixed types": True}, len(values))
    # pandas holds integers as floats once one of them is missing.
    if is_float and column.null_count and declared == pa.int64():
        with suppress(pa.ArrowInvalid):
            return column.cast(declared)
    return column


def _as_declared(column: Any, declared: pa.DataType | None) -> Any:
    """Cast a column to `declared` if it is another form of that type, such as categories for text or another time zone.

    A column of a different type is returned unchanged, so that validation reports it.
    """
    found = column.type
    if declared is None or found == declared:
        return column
    if pa.types.is_null(found):
        return pa.nulls(len(column), declared)
    if pa.types.is_dictionary(found):
        return _as_declared(column.cast(found.value_type), declared)
    if declared == pa.string() and pa.types.is_string_view(found):
        return column.cast(pa.large_string())  # Arrow can neither filter nor group views.
    is_time = pa.types.is_timestamp(declared) and pa.types.is_timestamp(found) and found.tz
    return column.cast(declared, safe=False) if is_time else column
