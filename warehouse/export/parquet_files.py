"""How an export writes a table's rows as Parquet, so that every engine reads the same values."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from runlake.schemas.arrow import PLAIN_TYPES
from runlake.schemas.table import Table


def open_writer(table: Table, file: BinaryIO) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        file,
        plain_schema(table),
        # The one codec that every reader of Parquet has.
        compression="snappy",
        use_dictionary=[column.name for column in table.columns if column.type in ("text", "label")],
        # Statistics of floats leave out NaN, and readers that trust them then answer as if there were none.
        write_statistics=[column.name for column in table.columns if column.type != "number"],
    )


def plain_schema(table: Table, comment_key: str = "description") -> pa.Schema:
    fields = [
        pa.field(column.name, PLAIN_TYPES[column.type], column.nullable, {comment_key: column.description})
        for column in table.columns
    ]
    return pa.schema(fields, {comment_key: f"One row per {table.grain}."})
