"""Runs the user's queries in the warehouse's `checks` folder, read-only and with a time limit."""

import threading
from collections.abc import Iterator, Sequence

import duckdb
import pyarrow as pa

from runlake.warehouse.query import confined
from runlake.warehouse.query.definitions import Script, first_line
from runlake.warehouse.storage.manifest import Snapshot

MAX_ROWS = 100_000
_MAX_CHARACTERS = 2000
_TYPES = {"run_id": "text", "message": "text", "severity": "text", "split": "text", "metric": "text", "step": "bigint"}


def run_scripts(snapshot: Snapshot, scripts: Sequence[Script], timeout_s: float) -> Iterator[pa.Table | str]:
    """Run each SQL check, and yield its rows, or a string that says why it failed."""
    with confined.connect(snapshot, " ".join(script.text for script in scripts)) as connection:
        for script in scripts:
            yield script.fault or _run(connection, script.text, timeout_s)


def _run(connection: duckdb.DuckDBPyConnection, sql: str, timeout_s: float) -> pa.Table | str:
    is_done = threading.Event()

    def interrupt_in_time() -> None:
        # DuckDB forgets an interrupt that comes between two statements.
        wait_s = timeout_s
        while not is_done.wait(wait_s):
            connection.interrupt()
            wait_s = 0.05

    watch = threading.Thread(target=interrupt_in_time, daemon=True)
    watch.start()
    try:
        return _rows(connection, sql)
    except duckdb.InterruptException:
        return f"it ran for longer than `checks.timeout_s`, which is {timeout_s:g} s"
    except (duckdb.Error, ValueError) as error:
        return first_line(error)
    finally:
        is_done.set()
        watch.join()


def _rows(connection: duckdb.DuckDBPyConnection, sql: str) -> pa.Table:
    view = confined.as_view(connection, sql)
    present = {column[0].lower() for column in connection.execute(f"describe {view}").fetchall()}
    if not present >= {"run_id", "message"}:
        raise ValueError("it must return the columns run_id and message")
    cast = {name: f"{name if name in present else 'null'}::{type}" for name, type in _TYPES.items()}
    cast["message"] = f"left({cast['message']}, {_MAX_CHARACTERS})"
    columns = ", ".join(f"{value} as {name}" for name, value in cast.items())
    limited = f"select {columns} from {view} limit {MAX_ROWS + 1}"
    rows = connection.sql(f"from ({limited}) order by all").to_arrow_table()
    if len(rows) > MAX_ROWS:
        raise ValueError(f"it returns more than {MAX_ROWS:,} rows")
    return rows
