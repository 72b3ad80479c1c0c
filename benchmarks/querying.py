"""Queries on 60 million points, queries after many small loads, and the start-up time of commands."""

import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import logs
from duckdb import DuckDBPyConnection
from measure import RUNLAKE, Result, bytes_under, ingest, ratio, require, seconds

import runlake

LEADERBOARD = "select run, best_value from run_metrics where split = 'eval' and metric = 'loss' order by 2, 1 limit 20"
CURVE = "select step, value from metrics where run = 'run{run}' and split = 'train' and metric = 'loss' order by step"
ONE_METRIC = "select run, min(value) from {table} where split = 'train' and metric = 'loss' group by run order by run"
TIMINGS = 15


def timed(connection: DuckDBPyConnection, sql: str) -> float:
    start = time.perf_counter()
    connection.execute(sql).fetchall()
    return time.perf_counter() - start


def side_by_side(
    work: str, ours: tuple[DuckDBPyConnection, str], theirs: tuple[DuckDBPyConnection, str], target: float
) -> Result:
    answers = [connection.execute(sql).fetchall() for connection, sql in (ours, theirs)]
    require(bool(answers[0]) and answers[0] == answers[1], f"the answers to {ours[1]} differ")
    return ratio(work, *zip(*((timed(*ours), timed(*theirs)) for _ in range(TIMINGS)), strict=True), target)


def sixty_million_points(scratch: Path) -> Iterator[Result]:
    ingest(logs.states(10_000), scratch / "lake")
    connection, plain = runlake.connect(scratch / "lake"), scratch / "plain.parquet"
    # The order that suits this query best. Sorted by run, the file takes ten times as long.
    connection.execute(f"copy (from metrics order by split, metric, run, step) to '{plain}' (compression zstd)")
    for work, queries in (
        ("Leaderboard, ms", [LEADERBOARD] * TIMINGS),
        ("One run's curve, ms", [CURVE.format(run=run * 601) for run in range(TIMINGS)]),
    ):
        yield Result(work, "60.8M points", 1e3 * statistics.median(timed(connection, sql) for sql in queries), 50)
    ours, theirs = ((connection, ONE_METRIC.format(table=table)) for table in ("metrics", f"'{plain}'"))
    yield side_by_side("One metric over all runs / one Parquet file", ours, theirs, 1)


def many_small_loads(scratch: Path) -> Iterator[Result]:
    """500 loads, in each of which one of 100 runs grows. The grace period is scaled to last about 24 of them."""
    folder, lake, loads = scratch / "logs", scratch / "lake", 500
    lake.mkdir()
    files, sizes, began = [], [], time.monotonic()
    for load in range(loads):
        logs.write_states(folder, load // 5, [logs.CHECKPOINTS[load % 5]])
        (lake / "runlake.toml").write_text(f"grace_hours = {24 * (time.monotonic() - began) / (load + 1) / 3600}")
        runlake.ingest(folder, lake)
        files.append(sum(path.is_file() for path in lake.rglob("*")))
        sizes.append(bytes_under(lake))
    ingest(folder, scratch / "once")
    half = loads // 2
    counts = f"{max(files[half:])} / {max(files[:half])} files"
    yield Result("Peak files, last 250 loads / first 250", counts, max(files[half:]) / max(files[:half]), 1.25)
    once = bytes_under(scratch / "once")
    yield Result("Peak disk use / one load", f"{max(sizes) / 1e6:.1f} MB / {once / 1e6:.1f} MB", max(sizes) / once, 4)
    queries = {
        "Leaderboard": LEADERBOARD,
        "Curve": CURVE.format(run=50),
        "One metric": ONE_METRIC.format(table="metrics"),
    }
    for name, sql in queries.items():
        ours, theirs = ((runlake.connect(each), sql) for each in (lake, scratch / "once"))
        yield side_by_side(f"{name} after 500 loads / after one", ours, theirs, 1.5)


def start_up(scratch: Path) -> Iterator[Result]:
    examples, lake = Path(__file__).parent.parent / "examples" / "logs", scratch / "lake"

    def first_load() -> float:
        shutil.rmtree(lake, ignore_errors=True)
        return ingest(examples, lake)

    for work, run, target in (
        ("ingest examples/logs, s", first_load, 1.5),
        ("sql, s", lambda: seconds(RUNLAKE, "sql", "select run, points from runs", "-w", lake), 0.6),
        ("--help, s", lambda: seconds(RUNLAKE, "--help"), 0.3),
    ):
        yield Result(work, "whole process", statistics.median(run() for _ in range(TIMINGS)), target)
