"""Read Parquet files. Most are datasets, so the schema and then the first rows are checked before the rest is read."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from runlake.pipelines.extract.detection import detect
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.layout import is_episodic
from runlake.pipelines.extract.formats.tables import PARQUET, cells
from runlake.pipelines.extract.log import Log
from runlake.pipelines.model import vocabulary as words
from runlake.schemas.published import PUBLISHED
from runlake.schemas.stored import STORED

_BUFFER_BYTES = 1 << 20
_OWN_TABLES = {tuple(table.names) for table in (*PUBLISHED.values(), *STORED.values())}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def claims(file: File) -> bool:
    return file.head.startswith(PARQUET.magic)


def read(file: File) -> Iterable[Log]:
    with file.open() as stream:
        try:
            # With a buffer, the first rows are read without the rest of their row group.
            source = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            schema = source.schema_arrow
            fields = _flat(schema.empty_table()).schema
            kept = [field.name for field in fields if cells.is_cell_type(field.type)]
            _check_schema(file, fields.names, kept)
            if source.metadata.num_rows > detect.SAMPLE_ROWS:
                first = pa.table(next(source.iter_batches(detect.SAMPLE_ROWS, columns=kept, use_threads=False)))
                cells.read_table(File(file.listed, file.settings), _as_saved(first, schema))
            cells.check_size(source.metadata.num_rows * len(kept))
            table = _as_saved(source.read(columns=kept, use_threads=False), schema)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise  # The storage failed. Arrow's errors about content have no errno.
            # A dataset that is still being written or downloaded is no fault of the logs.
            problem = Unreadable if words.LOG_FILE_NAME.search(file.name) or file.was_loaded else NotALog
            raise problem(
                f"its Parquet data is cut short or damaged ({str(error).splitlines()[0].rstrip('.')}). "
                "If it is still being saved, the next ingest will read it."
            ) from None
    for name in fields.names:
        if name not in kept:
            file.reject("a column of lists or binary values", key=name, fault=False)
    return cells.read_table(file, table)


def _check_schema(file: File, names: Sequence[str], kept: Sequence[str]) -> None:
    if tuple(names) in _OWN_TABLES:
        raise NotALog("it is a table of a runlake warehouse or export.")
    if kept and detect.is_declared(file):
        return
    # Recorded episodes have steps and rewards too, beside their observations.
    if len(kept) < len(names) and not any(map(words.is_loss, kept)):
        raise NotALog("it has columns of lists or binary values and no loss, as a dataset does.")
    is_long = any(map(words.is_axis, kept)) and not words.VALUE_KEYS.isdisjoint(map(words.snake, kept))
    is_measured = any(words.is_measurement(words.singular(name)) for name in kept)
    if not (is_measured or is_long or is_episodic(kept) or words.LOG_FILE_NAME.search(file.name)):
        raise NotALog("none of its columns is named like a training metric.")


def _flat(table: pa.Table) -> pa.Table:
    """Give each field of a struct its own column, with dots in its name."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _as_saved(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Flatten structs, and put a data frame's index first as in its CSV file.

    A range index is rebuilt from metadata.
    """
    table = _flat(table)
    for index in reversed((schema.pandas_metadata or {}).get("index_columns", ())):
        if isinstance(index, dict):
            if index["name"] and index["kind"] == "range":
                counter = index["start"] + index["step"] * np.arange(len(table))
                table = table.add_column(0, str(index["name"]), pa.array(counter))
        elif (at := table.schema.get_field_index(index)) >= 0:
            name = "" if _UNNAMED_INDEX.fullmatch(index) else index
            table = table.remove_column(at).add_column(0, name, table.column(at))
    return table
