"""The `runlake` command: arguments go in, and text, files or a web page come out.

This module registers the commands and turns errors into exit codes. Read `commands/ingest.py` first. `output/` prints
results, `page/` has the web page and its server, and `mcp/` serves coding agents. Each command imports its heavy
libraries only when it runs, so that all commands start quickly.
"""

import atexit
import gc
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from runlake.cli import mcp
from runlake.cli.commands import (
    corrections,
    examples,
    explain,
    export,
    ingest,
    maintenance,
    notify,
    plugins,
    review,
    runs,
    schedule,
    sql,
    status,
    sweep,
    table,
    team,
)
from runlake.cli.output.terminal import warn
from runlake.cli.page import serve
from runlake.errors import RunlakeError, raise_if_from_bucket

app = typer.Typer(
    help="Load ML training logs into Parquet and DuckDB, and query every run with SQL.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    ingest.ingest,
    review.review,
    explain.explain,
    schedule.schedule,
    status.status,
    notify.notify,
    sql.sql,
    runs.runs,
    runs.show,
    runs.compare,
    table.table,
    sweep.sweep,
    team.checkpoints,
    team.tag,
    corrections.merge,
    corrections.split,
    serve.serve,
    runs.report,
    mcp.mcp,
    export.export,
    maintenance.forget,
    maintenance.verify,
    plugins.plugins,
    examples.examples,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"runlake {version('runlake')}")
        raise typer.Exit


@app.callback()
def _before_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run() -> None:
    """Run the command line as the console script, with the interpreter tuned for a short process.

    Code that shares its process with runlake calls `main` instead, which changes no global state.
    """
    tune_interpreter()
    # Typer builds the options of every registered command before it runs one.
    named = [each for each in app.registered_commands if each.callback and [each.callback.__name__] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    if sys.argv[1:2] == ["ingest"]:
        _main_without_teardown()
    else:
        main()


def _main_without_teardown() -> None:
    """Run `main` and the `atexit` handlers, and then exit with `os._exit` to skip Python's shutdown.

    The shutdown only frees memory, since a load has closed its files. It takes 5% of a load that finds nothing new.
    """
    status: object = None

    @atexit.register
    def leave() -> None:
        if isinstance(status, int):
            with suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    try:
        main()
    except SystemExit as stop:
        status = stop.code
        raise


def tune_interpreter() -> None:
    # Imports create many long-lived objects and a load creates few cycles, so garbage collection mostly wastes time.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    # NumPy would start threads for linear algebra, which nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pandera imports these whenever they are installed, and no command needs them. A None entry blocks the import.
    # pandera would also try to import its Spark engine anew for each column of a plug-in's schema.
    for name in ("hypothesis", "polars", "pandera.engines.pyspark_engine"):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def _run_command() -> None:
    try:
        app()
    except RunlakeError:
        raise
    except Exception as error:
        raise_if_from_bucket(error)
        raise


def main() -> None:
    """Run the command in `sys.argv`. Print a `RunlakeError` as one message, and exit with that error's code."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        _run_command()
    except RunlakeError as error:
        warn(f"Error: {error}")
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The pipe was closed early, as by `head`. Python would raise again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
