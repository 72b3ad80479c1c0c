"""`runlake sql`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import warn
from runlake.errors import RunlakeError, UsageError, raise_if_from_bucket


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"


FormatOption = Annotated[
    OutputFormat | None, typer.Option(help="Default: by the extension of --output, or else table.")
]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")]


def sql(
    query: Annotated[str | None, typer.Argument(metavar="QUERY", help="A query in DuckDB's SQL.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="Read the query from a file, or - for stdin.")
    ] = None,
    warehouse: options.Warehouse = None,
    format: FormatOption = None,
    output: OutputOption = None,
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


def output_format(format: OutputFormat | None, output: Path | None, warehouse: str | None) -> OutputFormat:
    """Return `format`, or else the format that the extension of `output` names, or else `table`.

    Raise `UsageError` for an unknown extension, for Parquet on a terminal, and for a file of the warehouse itself.
    """
    from runlake.cli.output.results import require_outside_warehouse

    extension = output.suffix.lower().lstrip(".") if output else ""
    if format is None and extension not in (*OutputFormat, "", "txt"):
        raise UsageError(f"{output}: runlake writes .csv, .json, .parquet and .txt. Use one of those, or --format.")
    format = format or (OutputFormat(extension) if extension in OutputFormat.__members__ else OutputFormat.table)
    if format is OutputFormat.parquet and output is None and sys.stdout.isatty():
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
