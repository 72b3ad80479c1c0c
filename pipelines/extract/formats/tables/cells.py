"""Hand a binary table to the CSV reader, so that one set of rules finds headers, judges logs and reads cells."""

import codecs
import io

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv import reader as csv
from runlake.pipelines.extract.log import Log

MAX_CELLS = 50_000_000


def check_size(cells: int, limit: int = MAX_CELLS) -> None:
    if cells > limit:
        raise Unreadable(f"it is past the limit of {limit:,} cells for its format. Save it as CSV, which streams.")


def read_text(file: File, content: bytes) -> list[Log]:
    """Read `content`, a CSV text in UTF-8, as the table that `file` holds."""
    # The byte order mark outweighs an `encoding` setting that was meant for the text files beside this one.
    with file.read_as(codecs.BOM_UTF8 + content), file.with_settings(decimal="."):
        return list(csv.read(file))


def read_table(file: File, table: pa.Table, *, has_header: bool = True) -> list[Log]:
    """Read the logs in an Arrow table whose columns all pass `is_cell_type`. Floats keep all their digits."""
    names = [" ".join(name.split()) for name in table.column_names]
    text = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=has_header)
    pyarrow.csv.write_csv(pa.table(list(map(_writable, table.columns)), names=names), text, options)
    return read_text(file, text.getvalue())


def is_cell_type(kind: pa.DataType) -> bool:
    """Return whether a value of this type fits in one cell. Lists, images and other binary values do not."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null
    is_time = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
    return is_time or _is_text(kind) or any(test(kind) for test in tests)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _writable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if _is_text(kind):
        return pc.replace_substring_regex(column.cast(pa.large_string()), r"[\x00-\x1f]+", " ")
    if pa.types.is_duration(kind):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.binary_join_element_wise(column.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z", "")
    return column.cast(pa.float64()) if pa.types.is_floating(kind) else column
