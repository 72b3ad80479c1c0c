"""A connection to PostgreSQL, through ADBC."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from runlake.errors import ExportError, UsageError
from runlake.warehouse.definitions import identifier
from runlake.warehouse.export.job import WAIT_S, Job
from runlake.warehouse.export.url import Url

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Cursor

_LOCK = "hashtext('runlake'), hashtext($1)"


class Session:
    """Within a transaction, bare table names are those of the export's schema."""

    def __init__(self, cursor: "Cursor", url: Url, job: Job) -> None:
        self._cursor, self._job = cursor, job
        self.url = url

    def execute(self, *statements: str) -> None:
        for statement in statements:
            self._cursor.executescript(statement)

    def query(self, sql: str, *parameters: str | Sequence[str]) -> list[tuple[Any, ...]]:
        self._cursor.execute(sql, parameters or None)
        return [tuple(row.values()) for row in self._cursor.fetch_arrow_table().to_pylist()]

    def copy(self, table: str, rows: pa.RecordBatchReader | pa.Table) -> None:
        self._cursor.adbc_ingest(table, rows, mode="append", db_schema_name=self.url.schema)

    def begin(self) -> None:
        """Start a transaction that has the schema to itself. Readers take no notice of its lock."""
        # At a stricter level, which a server may default to, it would not see the export that it had waited for.
        self.execute(
            "begin isolation level read committed",
            f"set local search_path = {identifier(self.url.schema)}",
            f"set local lock_timeout = '{WAIT_S}s'",
        )
        if self.query(f"select pg_try_advisory_xact_lock({_LOCK})", self.url.schema) != [(True,)]:
            self._job.notify(f"Waiting up to {WAIT_S} s for another export to {self.url.shown}.")
            self.query(f"select pg_advisory_xact_lock({_LOCK})::text", self.url.schema)


@contextmanager
def open_session(url: Url, job: Job) -> Iterator[Session]:
    """Whatever is not committed when the block ends is rolled back by the server."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise UsageError(
            "Exporting to PostgreSQL needs its driver. Install runlake with the `postgres` extra."
        ) from None
    try:
        connection = dbapi.connect(url.for_libpq, autocommit=True)
    except dbapi.Error as error:
        raise ExportError(
            f"Cannot connect to {url.shown}: {_reason(error, url)}. Check the URL, the password and the server."
        ) from None
    cursor = connection.cursor()
    try:
        yield Session(cursor, url, job)
    except (dbapi.Error, OSError) as error:
        raise ExportError(
            f"The export to {url.shown} failed: {_reason(error, url)}. "
            "Its tables still hold one whole snapshot. Export again to catch up."
        ) from None
    finally:
        for each in (cursor, connection):
            with suppress(dbapi.Error):
                each.close()


def _reason(error: Exception, url: Url) -> str:
    text = url.scrub(str(error)).partition("Query was:")[0].rpartition("[libpq]")[2]
    return " ".join(text.split()).rstrip(". ")
