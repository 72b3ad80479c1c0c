"""Loads beside one hand-written DuckDB statement, and beside json and pandas."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import logs
from measure import (
    REPEATS,
    RUNLAKE,
    Result,
    bytes_under,
    duckdb_statement,
    ingest,
    peak_gigabytes,
    ratio,
    require,
    seconds,
)

import runlake

STATES = """
copy (
    unpivot (
        select distinct * from (
            select parse_path(filename)[-3] as run, unnest(log_history, recursive := true)
            from read_json('{logs}/*/*/trainer_state.json', filename = true)
        )
    ) on columns(* exclude (run, step, epoch))
) to '{out}' (compression zstd)
"""
TABLES = """
copy (
    unpivot (
        select parse_filename(filename, true) as run, * exclude (filename)
        from {reader}('{logs}/*', filename = true)
    ) on columns(* exclude (run, step))
) to '{out}' (compression zstd)
"""
PANDAS = """
import json, pathlib, sys, pandas
frames = []
for path in pathlib.Path(sys.argv[1]).glob("*/*/trainer_state.json"):
    frame = pandas.DataFrame(json.loads(path.read_text())["log_history"]).assign(run=path.parts[-3])
    frames.append(frame.melt(["run", "step", "epoch"], var_name="name").dropna(subset="value"))
pandas.concat(frames).drop_duplicates(["run", "name", "step"]).to_parquet(sys.argv[2], compression="zstd")
"""


def require_equal(lake: Path, peer: Path) -> None:
    """Every run, key, step and value is the same in both."""
    digest = "select count(*), sum(hash(run::text, {key}::text, step::bigint, value::double)::hugeint) from {table}"
    with runlake.connect(lake) as connection:
        ours = connection.execute(digest.format(key="key", table="metrics")).fetchall()
        theirs = connection.execute(digest.format(key="name", table=f"'{peer}'")).fetchall()
    require(ours == theirs, f"the answers differ: {ours} and {theirs}")


def trainer_states(scratch: Path) -> Iterator[Result]:
    clean, with_nan, peer = logs.states(1000), logs.states(1000, nan_every=10), scratch / "peer.parquet"
    grown, times = clean / "run0" / "checkpoint-12000", defaultdict(list)
    # These loads are short, so a shared machine's noise needs more of them.
    for repeat in range(3 * REPEATS):
        shutil.rmtree(grown, ignore_errors=True)
        lake = scratch / f"lake{repeat}"
        times["peer"].append(duckdb_statement(STATES.format(logs=clean, out=peer)))
        times["first"].append(ingest(clean, lake))
        times["nan"].append(ingest(with_nan, scratch / f"nan{repeat}"))
        times["unchanged"].append(ingest(clean, lake))
        require_equal(lake, peer)
        size = bytes_under(lake)
        logs.write_states(clean, 0, [1200])
        times["grown"].append(ingest(clean, lake))
    duckdb_statement(STATES.format(logs=clean, out=peer))
    require_equal(lake, peer)
    shutil.rmtree(grown)
    duckdb_statement(STATES.format(logs=with_nan, out=peer))
    require_equal(scratch / "nan0", peer)
    yield ratio("First load of 1,000 runs / DuckDB", times["first"], times["peer"], 0.8)
    yield ratio("Nothing changed / DuckDB", times["unchanged"], times["peer"], 0.15)
    yield ratio("One run grew / DuckDB", times["grown"], times["peer"], 0.35)
    yield ratio("A tenth of the runs hold NaN / clean", times["nan"], times["first"], 1.25)
    yield Result("Bytes on disk a point", f"{size / 1e6:.1f} MB", size / 6_080_000, 6)


def json_and_pandas(scratch: Path) -> Iterator[Result]:
    # pandas gets its own environment, which is built before the clock starts.
    python = scratch / "pandas" / "bin" / "python"
    seconds("uv", "venv", "--quiet", "--python", sys.executable, scratch / "pandas")
    seconds("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python, "pandas", "pyarrow")
    folder, ours, theirs = logs.states(1000), [], []
    for repeat in range(REPEATS):
        theirs.append(seconds(python, "-c", PANDAS, folder, scratch / "peer.parquet"))
        ours.append(ingest(folder, scratch / f"lake{repeat}"))
    require_equal(scratch / "lake0", scratch / "peer.parquet")
    yield ratio("First load of 1,000 runs / json and pandas", ours, theirs, 0.1)


def tables(scratch: Path) -> Iterator[Result]:
    for name, write, reader, files, rows, target in (
        ("CSV", logs.tables, "read_csv", 1000, 10_000, 0.75),
        ("CSV", logs.tables, "read_csv", 1, 10_000_000, 1.5),
        ("CSV", logs.tables, "read_csv", 20_000, 15, 2),
        ("JSON Lines", logs.json_lines, "read_json", 200, 10_000, 1),
    ):
        folder, peer, ours, theirs = write(files, rows), scratch / "peer.parquet", [], []
        for _ in range(REPEATS):
            shutil.rmtree(scratch / "lake", ignore_errors=True)
            theirs.append(duckdb_statement(TABLES.format(reader=reader, logs=folder, out=peer)))
            ours.append(ingest(folder, scratch / "lake"))
        require_equal(scratch / "lake", peer)
        peak = peak_gigabytes(RUNLAKE, "ingest", folder, "-w", scratch / f"memory{files}")
        result = ratio(f"{files:,} {name} of {rows:,} rows / DuckDB", ours, theirs, target)
        yield result._replace(measured=f"{result.measured}, {peak:.2f} GB")


def ten_times_the_runs(scratch: Path) -> Iterator[Result]:
    few, many, times = logs.states(1000), logs.states(10_000), defaultdict(list)
    peaks = [peak_gigabytes(RUNLAKE, "ingest", folder, "-w", scratch / folder.name) for folder in (few, many)]
    for _ in range(REPEATS):
        for folder in (few, many):
            shutil.rmtree(scratch / folder.name)
            times[folder].append(ingest(folder, scratch / folder.name))
    with runlake.connect(scratch / many.name) as connection:
        require(connection.execute("select count(*) from metrics").fetchall() == [(60_800_000,)], "points are missing")
    unchanged = ingest(many, scratch / many.name)
    result = ratio("10,000 runs / 1,000 runs", times[many], times[few], 11)
    yield result._replace(measured=f"{result.measured}; {unchanged:.1f} s unchanged")
    yield Result("Peak GB of memory, 10,000 runs", f"{peaks[0]:.2f} GB for 1,000", peaks[1], 1.5)


def cost_of_a_run(scratch: Path) -> Iterator[Result]:
    """Runs so short that their points cost nothing. What is left grows with the number of runs and files."""
    sets, times = (logs.short_states(100_000), logs.short_states(10_000)), defaultdict(list)
    for _ in range(REPEATS):
        for folder in sets:
            lake, grown = scratch / folder.name, folder / "run0" / "checkpoint-200"
            shutil.rmtree(lake, ignore_errors=True)
            shutil.rmtree(grown, ignore_errors=True)
            times["first load", folder].append(ingest(folder, lake))
            times["nothing changed", folder].append(ingest(folder, lake))
            logs.write_states(folder, 0, [20])
            times["one grew", folder].append(ingest(folder, lake))
    for work in ("first load", "nothing changed", "one grew"):
        yield ratio(f"100,000 short runs / 10,000, {work}", *(times[work, folder] for folder in sets), 11)
    yield ratio(
        "100,000 runs: one grew / nothing changed", times["one grew", sets[0]], times["nothing changed", sets[0]], 1.3
    )
    peaks = [peak_gigabytes(RUNLAKE, "ingest", folder, "-w", scratch / f"memory-{folder.name}") for folder in sets]
    yield Result("Peak GB of memory, 100,000 short runs", f"{peaks[1]:.2f} GB for 10,000", peaks[0], 1.5)
