"""Write a query's result in each format, a batch of rows at a time."""

import csv
import io
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, BinaryIO

from duckdb import DuckDBPyConnection

from runlake.cli.output.terminal import plain, print_table, warn
from runlake.common.escapes import safe
from runlake.errors import RunlakeError, UsageError
from runlake.warehouse.storage import disk, location

TABLE_ROWS = 1000
_FETCH_ROWS = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def require_outside_warehouse(path: Path, warehouse: str | None) -> None:
    root = location.resolve(warehouse)
    own = location.DATA, location.MANIFESTS, location.SPARE_MANIFEST, location.CATALOG, location.SETTINGS, location.LOCK
    if any(path.resolve().is_relative_to(root.path(name)) for name in own):
        raise UsageError(f"{path} is part of the warehouse. Write the result elsewhere.")


@contextmanager
def destination(path: Path | None) -> Iterator[BinaryIO]:
    """Open the stream for a result: stdout if `path` is None, or else a temporary file.

    That file replaces `path` if the block succeeds.
    """
    if path is None:
        yield sys.stdout.buffer
        return
    is_device_or_pipe = path.exists() and not path.is_file()
    try:
        target = nullcontext(path) if is_device_or_pipe else disk.replacing(path.resolve())
        with target as draft, draft.open("wb") as stream:
            yield stream
    except OSError as error:
        raise RunlakeError(f"{path} cannot be written ({error.strerror}). Give another path.") from None


def write_table(result: DuckDBPyConnection, stream: BinaryIO) -> None:
    rows = result.fetchmany(TABLE_ROWS + 1)
    with _text(stream, sys.stdout.encoding if stream.isatty() else "utf-8") as text, redirect_stdout(text):
        print_table(_names(result), rows[:TABLE_ROWS])
    if len(rows) > TABLE_ROWS:
        warn(f"Only the first {TABLE_ROWS:,} rows are shown. For all, use --format csv, json or parquet.")


def write_json(result: DuckDBPyConnection, stream: BinaryIO) -> None:
    names, separator = _names(result), "\n"
    stream.write(b"[")
    for rows in _batches(result):
        lines = (json.dumps(dict(zip(names, map(plain, row), strict=True))) for row in rows)
        stream.write((separator + ",\n".join(lines)).encode())
        separator = ",\n"
    stream.write(b"]\n" if separator == "\n" else b"\n]\n")


def write_csv(result: DuckDBPyConnection, stream: BinaryIO, guard_formulas: bool) -> None:
    on_terminal = stream.isatty()

    def field(value: object) -> object:
        if isinstance(value, str):
            text = safe(value) if on_terminal else value
            is_formula = text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)
            return f"'{text}" if guard_formulas and is_formula and not _is_number(text) else text
        value = plain(value)
        return json.dumps(value) if isinstance(value, bool | list | dict) else value

    with _text(stream, "utf-8") as text:
        writer = csv.writer(text)
        writer.writerow(map(field, _names(result)))
        for rows in _batches(result):
            writer.writerows(map(field, row) for row in rows)


def write_parquet(result: DuckDBPyConnection, stream: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # DuckDB's warning recommends a relation, which copies less but cannot stream rows to the other formats.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        names, reader = _names(result), result.to_arrow_reader(1 << 17)
    assert reader is not None
    schema = pa.schema([field.with_name(name) for field, name in zip(reader.schema, names, strict=True)])
    if intervals := [field.name for field in schema if "month_day_nano_interval" in str(field.type)]:
        raise UsageError(f"{intervals[0]} is an interval, which cannot be written as Parquet. Select its `epoch(...)`.")
    # Statistics leave NaN out, and readers that trust them then miss it.
    with_statistics = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(stream, schema, compression="zstd", write_statistics=with_statistics) as writer:
        for batch in reader:
            writer.write_batch(batch.rename_columns(names))


def write(result: DuckDBPyConnection, format: str, path: Path | None, guard_formulas: bool) -> None:
    """Write `result` to the file at `path`, or to standard output.

    With `guard_formulas`, CSV text that a spreadsheet would run as a formula gets a leading `'`.
    """
    with destination(path) as stream:
        if format == "csv":
            write_csv(result, stream, guard_formulas)
        else:
            {"table": write_table, "json": write_json, "parquet": write_parquet}[format](result, stream)


def _names(result: DuckDBPyConnection) -> list[str]:
    """Return the column names, with `_1`, `_2` added to repeats, which a JSON object or a Parquet file would drop."""
    names: list[str] = []
    for name, *_ in result.description:
        candidates = (f"{name}_{count}" if count else name for count in range(len(names) + 1))
        names.append(next(each for each in candidates if each not in names))
    return names


def _batches(result: DuckDBPyConnection) -> Iterator[list[tuple[Any, ...]]]:
    while rows := result.fetchmany(_FETCH_ROWS):
        yield rows


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return text[-1].isdigit() and text.isascii() and "_" not in text


@contextmanager
def _text(stream: BinaryIO, encoding: str) -> Iterator[io.TextIOWrapper]:
    text = io.TextIOWrapper(stream, encoding, errors="backslashreplace", newline="")
    try:
        yield text
    finally:
        text.detach()
