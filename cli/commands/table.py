"""`runlake table`."""

from typing import Annotated

import typer

from runlake.cli import options
from runlake.cli.commands.runs import open_runs
from runlake.cli.commands.sql import FormatOption, OutputFormat, OutputOption, output_format


def table(
    matching: options.Matching = "",
    metric: Annotated[
        list[str] | None,
        typer.Option(
            "--metric",
            metavar="METRIC[:best|:last]",
            help="A metric or benchmark. Can be repeated. Default: the main metrics and the losses.",
        ),
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A hyperparameter or param. Can be repeated. Default: those that vary."),
    ] = None,
    tag: options.Tag = None,
    since: options.Since = None,
    user: options.User = None,
    where: options.Where = None,
    warehouse: options.Warehouse = None,
    format: FormatOption = None,
    output: OutputOption = None,
    raw_csv: options.RawCsv = False,
) -> None:
    """Write one row for each run, with the params that vary and chosen metrics."""
    from runlake.cli.output import results
    from runlake.pipelines.run_table import table_of
    from runlake.warehouse.query.filters import Filters
    from runlake.warehouse.query.overview import selected_runs

    format = output_format(format, output, warehouse)
    connection, _ = open_runs(warehouse, [], where or "")
    Filters(since, user, where).apply(connection)
    runs = selected_runs(matching, tags=tag or ())
    rows = table_of(connection, runs, metric or None, list(dict.fromkeys(param)) if param else None)
    if format is OutputFormat.table:
        rows = rows.drop_columns("run_id")
    connection.register("run_table", rows)
    results.write(connection.execute("select * from run_table"), format, output, guard_formulas=not raw_csv)
