"""Five million points to PostgreSQL: a whole `runlake export` process beside a bare ADBC copy.

    uv run --extra postgres benchmarks/postgres_export.py

It starts its own server on loopback, with default settings (Debian: apt-get install postgresql). The bare copy sends
`metrics` alone, from memory, into a table with the export's indexes. runlake reads the warehouse and sends every table.
Exits with 1 if the rows differ, a full export takes over twice the copy, or one changed run 5% of it or more.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from adbc_driver_postgresql import dbapi

import runlake

COMMAND = shutil.which("runlake", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
FULL_TARGET = 2
CHANGE_TARGET = 0.05
METRICS = ("loss", "learning_rate", "grad_norm", "mean_token_accuracy", "entropy")
STEPS = 1000
TOTALS = "select count(*), sum(step)::bigint, sum(floor(value * 1e6)::bigint)::bigint from"


@contextmanager
def postgres() -> Iterator[str]:
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        sys.exit("PostgreSQL's server is not installed. On Debian: apt-get install postgresql")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The server refuses to run as root.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    password = os.urandom(16).hex()
    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, *arguments: str) -> None:
            command = [Path(found).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)
        run("initdb", "-U", "bench", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C")
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -c unix_socket_directories=")
        try:
            yield f"postgresql://bench:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def write_run(logs: Path, number: int, steps: int) -> None:
    values = np.random.default_rng(number).random((steps, len(METRICS))).round(6).tolist()
    history = [dict(zip(METRICS, row, strict=True), step=at, epoch=at / STEPS) for at, row in enumerate(values, 1)]
    folder = logs / f"sweep-{number // 50}" / f"run-{number}"
    folder.mkdir(parents=True, exist_ok=True)
    state = {"global_step": steps, "max_steps": 2 * STEPS, "log_history": history}
    (folder / "trainer_state.json").write_text(json.dumps(state))


def time_export(cursor: dbapi.Cursor, lake: Path, url: str) -> float:
    cursor.execute("checkpoint")
    start = time.perf_counter()
    subprocess.run([COMMAND, "export", url, "-w", lake], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def time_bare_copy(cursor: dbapi.Cursor, lake: Path) -> float:
    with runlake.connect(lake) as connection:
        points = connection.sql("from metrics order by run_id, split, metric, step").to_arrow_table()
    cursor.execute("create table bare (like indexed.metrics including all) with (autovacuum_enabled = false)")
    cursor.execute("checkpoint")
    start = time.perf_counter()
    cursor.adbc_ingest("bare", points, mode="append")
    seconds = time.perf_counter() - start
    cursor.execute("drop table bare")
    return seconds


def holds_the_points(cursor: dbapi.Cursor, lake: Path, schema: str) -> bool:
    with runlake.connect(lake) as connection:
        expected = connection.execute(f"{TOTALS} metrics").fetchall()
    cursor.execute(f"{TOTALS} {schema}.metrics")
    return cursor.fetchall() == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=5_000_000)
    runs = max(1, parser.parse_args().points // (STEPS * len(METRICS)))
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres() as url,
        dbapi.connect(url, autocommit=True) as connection,
        connection.cursor() as cursor,
    ):
        logs, lake = Path(folder, "logs"), Path(folder, "lake")
        write_run(logs, 0, 1)
        runlake.ingest(logs, warehouse=lake)
        time_export(cursor, lake, f"{url}?schema=indexed")
        for number in range(runs):
            write_run(logs, number, STEPS)
        points = runlake.ingest(logs, warehouse=lake).total_points

        bare = time_bare_copy(cursor, lake)
        indexed = time_export(cursor, lake, f"{url}?schema=indexed")
        equal = holds_the_points(cursor, lake, "indexed")
        cursor.execute("drop schema indexed cascade")
        first = time_export(cursor, lake, url)
        write_run(logs, runs // 2, STEPS + 100)
        runlake.ingest(logs, warehouse=lake)
        change = time_export(cursor, lake, url)
        equal &= holds_the_points(cursor, lake, "runlake")
        current = time_export(cursor, lake, url)

    print(f"{points:,} points in {runs:,} runs")
    print(f"bare ADBC copy               {bare:7.2f} s")
    print(f"first export                 {first:7.2f} s  {first / bare:6.2f}x  (target: at most {FULL_TARGET}x)")
    print(f"export into indexed tables   {indexed:7.2f} s  {indexed / bare:6.2f}x  (target: at most {FULL_TARGET}x)")
    print(f"one changed run              {change:7.2f} s  {change / bare:7.1%}  (target: under {CHANGE_TARGET:.0%})")
    print(f"nothing changed              {current:7.2f} s  {current / bare:7.1%}")
    print(f"rows                         {'equal' if equal else 'DIFFERENT'}")
    return 0 if equal and max(first, indexed) <= FULL_TARGET * bare and change < CHANGE_TARGET * bare else 1


if __name__ == "__main__":
    sys.exit(main())
