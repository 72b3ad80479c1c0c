"""The PostgreSQL database of an MLflow server, listed as one file and read in read-only transactions."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import xxhash

from runlake.common import remote
from runlake.common.postgres_url import parse_url, reason_of
from runlake.errors import TransientError, UsageError
from runlake.pipelines.model.listing import Listed

Query = Callable[[str], pa.RecordBatchReader]

# Runs have no time of their last change, so the server hashes all that is read of each.
_HASHED = {
    "runs": """run_uuid, coalesce(end_time, start_time), hashtextextended(row(
            runs.name, experiments.name, status, start_time, runs.lifecycle_stage, experiments.lifecycle_stage
        )::text, 0) from runs left join experiments using (experiment_id)""",
    "metrics": """run_uuid, timestamp, hashfloat8extended(value, step # timestamp # hashtext(key) # is_nan::int)
        from metrics""",
    "params": "run_uuid, null, hashtextextended(row(key, value)::text, 1) from params",
    "tags": "run_uuid, null, hashtextextended(row(key, value)::text, 2) from tags",
    "logged_model_metrics": "run_id, null, hashtextextended(logged::text, 3) from logged_model_metrics as logged",
}
_REQUIRED = {"experiments", "runs", "metrics", "params", "tags"}


class DatabaseContents(NamedTuple):
    checksums: dict[str, int]
    """By run id."""
    written: float
    """The latest time that any run has logged."""
    tables: set[str]


def path_of(location: str) -> str:
    """Return the database's URL as it is stored and shown, without its login."""
    url = parse_url(location, default_schema="public")
    return f"postgresql://{url.place.rstrip('/')}" + ("" if url.schema == "public" else f"/{url.schema}")


def describe(location: str) -> Listed:
    """Describe the database as one listed file, whose signature is a hash of all its runs."""
    with reading(location) as query:
        found = contents(query)
    signature = xxhash.xxh3_64_hexdigest(ascii(sorted(found.checksums.items())).encode())
    return Listed(path_of(location), location, len(signature), min(found.written, time.time()), signature)


def contents(query: Query) -> DatabaseContents:
    tables = set(query("select relname::text from pg_class where pg_table_is_visible(oid)").read_all()[0].to_pylist())
    if lacking := _REQUIRED - tables:
        raise OSError(f"it lacks MLflow's table `{min(lacking)}`: check the database's name, and `?schema=`")
    hashed = " union all ".join(f"select {rows}" for table, rows in _HASHED.items() if table in tables)
    rows = query(
        "select run, hashtextextended(count(*) || ' ' || sum(hash), 0) as checksum, max(time) as written"
        f" from ({hashed}) as hashed (run, time, hash) group by run"
    )
    runs, checksums, times = rows.read_all().to_pydict().values()
    return DatabaseContents(dict(zip(runs, checksums, strict=True)), max(filter(None, times), default=0) / 1000, tables)


@contextmanager
def reading(location: str) -> Iterator[Query]:
    """Open a read-only transaction, and yield a function that runs queries in it.

    Consume each result before the next.
    """
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise UsageError("Reading PostgreSQL needs its driver. Install runlake with the `postgres` extra.") from None

    def query(sql: str) -> pa.RecordBatchReader:
        rows = watchdog.call(lambda: cursor.execute(sql).fetch_record_batch())
        return pa.RecordBatchReader.from_batches(rows.schema, batches(iter(rows)))

    def batches(rows: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        while (batch := watchdog.call(partial(next, rows, None))) is not None:
            yield batch

    url = parse_url(location, default_schema="public")
    schema = url.schema.replace('"', '""')
    # A migration of the database locks its tables for as long as it runs.
    begin = f"""begin isolation level repeatable read read only; set local search_path = "{schema}";
        set local lock_timeout = '{remote.TIMEOUT_S}s'"""
    try:
        with url.watchdog() as watchdog:
            connection = watchdog.open(partial(dbapi.connect, url.for_libpq, autocommit=True))
            cursor = watchdog.open(connection.cursor)
            watchdog.call(partial(cursor.executescript, begin))
            yield query
    except (dbapi.Error, OSError, pa.ArrowException) as error:
        raise TransientError(
            f"{path_of(location)}: {reason_of(error, url)}. Check the URL, the password and the server."
        ) from None
