"""A connection to PostgreSQL, through ADBC.

It avoids ADBC's DB-API layer, whose import alone would be a quarter of a usual export's time.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from runlake.common.postgres_url import Url, reason_of
from runlake.common.remote import Watchdog
from runlake.errors import ExportError, UsageError
from runlake.warehouse.export.job import WAIT_S, Job
from runlake.warehouse.query.definitions import identifier

try:
    import adbc_driver_manager as adbc
    import adbc_driver_postgresql
except ImportError:
    raise UsageError("Exporting to PostgreSQL needs its driver. Install runlake with the `postgres` extra.") from None

_TRY_LOCK = "select pg_try_advisory_xact_lock(hashtext('runlake'), hashtext($1))"
_POLL_S = 0.2


class Session:
    """A connection to PostgreSQL with a time limit on each call.

    After `begin`, table names are in the export's schema.
    """

    def __init__(self, connection: adbc.AdbcConnection, url: Url, job: Job, watchdog: Watchdog) -> None:
        self._connection, self._job, self._watchdog = connection, job, watchdog
        self.url = url

    def execute(self, *statements: str) -> None:
        for sql in statements:
            self._watchdog.call(partial(self._execute, sql))

    def query(self, sql: str, *parameters: str | Sequence[str]) -> list[tuple[Any, ...]]:
        return self._watchdog.call(partial(self._query, sql, parameters))

    def copy(self, table: str, rows: pa.RecordBatchReader | pa.Table) -> None:
        self._watchdog.call(partial(self._copy, table, rows))

    def _execute(self, sql: str) -> None:
        with adbc.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    def _query(self, sql: str, parameters: Sequence[str | Sequence[str]]) -> list[tuple[Any, ...]]:
        with adbc.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            if parameters:
                statement.bind(pa.record_batch({str(at): [value] for at, value in enumerate(parameters)}))
            stream, _ = statement.execute_query()
            return [tuple(row.values()) for row in pa.RecordBatchReader.from_stream(stream).read_all().to_pylist()]

    def _copy(self, table: str, rows: pa.RecordBatchReader | pa.Table) -> None:
        target = {"target_db_schema": self.url.schema, "target_table": table, "mode": adbc.INGEST_OPTION_MODE_APPEND}
        with adbc.AdbcStatement(self._connection) as statement:
            statement.set_options(**{f"adbc.ingest.{name}": value for name, value in target.items()})
            statement.bind_stream(rows)
            statement.execute_update()

    def begin(self) -> None:
        """Start a transaction and take an advisory lock on the schema. It blocks other exports, but no reader."""
        # At a stricter level, which a server may default to, it would not see the export that it had waited for.
        self.execute(
            "begin isolation level read committed",
            f"set local search_path = {identifier(self.url.schema)}",
            f"set local lock_timeout = '{WAIT_S}s'",
        )
        if not self._try_lock():
            self._job.notify(f"Waiting up to {WAIT_S} s for another export to {self.url.shown}.")
            self._wait_for_lock()

    def _try_lock(self) -> bool:
        return self.query(_TRY_LOCK, self.url.schema) == [(True,)]

    def _wait_for_lock(self) -> None:
        # Polled, so that waiting for another export does not count as the server's silence.
        deadline = time.monotonic() + WAIT_S
        while not self._try_lock():
            if time.monotonic() > deadline:
                raise ExportError(
                    f"Gave up after {WAIT_S} s: another export is writing to {self.url.shown}. Try again later."
                )
            time.sleep(_POLL_S)


@contextmanager
def open_session(url: Url, job: Job) -> Iterator[Session]:
    """Connect and yield a session, turning driver errors into `ExportError`. Uncommitted work is rolled back."""
    with url.watchdog() as watchdog:
        try:
            database = watchdog.open(partial(adbc_driver_postgresql.connect, url.for_libpq))
            connection = watchdog.open(partial(adbc.AdbcConnection, database))
        except (adbc.Error, TimeoutError) as error:
            raise ExportError(
                f"Cannot connect to {url.shown}: {reason_of(error, url)}. Check the URL, the password and the server."
            ) from None
        try:
            yield Session(connection, url, job, watchdog)
        except (adbc.Error, OSError, pa.ArrowException) as error:
            raise ExportError(
                f"The export to {url.shown} failed: {reason_of(error, url)}. "
                "Its tables still hold one whole snapshot. Export again to catch up."
            ) from None
