"""`runlake sql`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import warn
from runlake.errors import RunlakeError, UsageError, raise_if_from_bucket


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


def sql(
    query: Annotated[str | None, typer.Argument(metavar="QUERY", help="A query in DuckDB's SQL.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="Read the query from a file, or - for stdin.")
    ] = None,
    warehouse: options.Warehouse = None,
    format: Annotated[Format | None, typer.Option(help="Default: by the extension of --output, or else table.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")] = None,
    raw_csv: options.RawCsv = False,
) -> None:
    """Query the warehouse, read-only."""
    import duckdb

    from runlake.cli.output import results
    from runlake.warehouse.query.connection import execute_read_only

    text = _query_text(query, file)
    format = output_format(format, output, warehouse)
    try:
        results.write(execute_read_only(warehouse, text, warn), format, output, guard_formulas=not raw_csv)
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        raise UsageError(f"{error}\nCorrect the query. `show tables` and `describe runs` list the names.") from None
    except duckdb.Error as error:
        raise_if_from_bucket(error)
        advice = "\nIf that is a file of the warehouse, run `runlake verify`." if ".parquet" in str(error) else ""
        raise RunlakeError(f"The query failed. {error}{advice}") from None


def output_format(format: Format | None, output: Path | None, warehouse: str | None) -> Format:
    """Return the format that was asked for, or else that of the file. Refuse an output that it cannot go to."""
    from runlake.cli.output.results import require_outside_warehouse

    extension = output.suffix.lower().lstrip(".") if output else ""
    if format is None and extension not in (*Format, "", "txt"):
        raise UsageError(f"{output}: runlake writes .csv, .json, .parquet and .txt. Use one of those, or --format.")
    format = format or (Format(extension) if extension in Format.__members__ else Format.table)
    if format is Format.parquet and output is None and sys.stdout.isatty():
        raise UsageError("Parquet is binary. Give -o FILE, or send the output to a pipe.")
    if output:
        require_outside_warehouse(output, warehouse)
    return format


def _query_text(query: str | None, file: Path | None) -> str:
    if query is not None and file is None:
        return query
    if query is not None or file is None:
        raise UsageError('Give either a query or -f FILE. Try: runlake sql "select * from runs"')
    try:
        return sys.stdin.read() if str(file) == "-" else file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(
            f"{file} cannot be read ({getattr(error, 'strerror', error)}). Give a UTF-8 text file."
        ) from None
