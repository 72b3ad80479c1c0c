"""Five million TensorBoard scalars: a whole `runlake ingest` process beside TensorBoard's Rust loader.

    uv run --with tensorboard-data-server benchmarks/tensorboard_scalars.py

The loader is timed until it holds every scalar in memory. It writes nothing. Exits with 1 if the target is missed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import logs
import tensorboard_data_server
from formats import WRITERS, Training
from measure import REPEATS, ingest, ratio, require

import runlake

RUNS, STEPS = 100, 10_000
TARGET = 1.5


def write_run(folder: Path, number: int) -> None:
    WRITERS["TensorBoard"](folder, [Training(number, STEPS)])


def time_runlake(folder: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        took = ingest(folder, Path(scratch, "lake"))
        with runlake.connect(Path(scratch, "lake")) as connection:
            [(points,)] = connection.execute("select count(*) from metrics").fetchall()
    require(points == RUNS * STEPS * len(Training(0, STEPS).keys), f"runlake loaded {points} points")
    return took


def time_loader(folder: Path) -> float:
    command = [tensorboard_data_server.server_binary(), "--logdir", folder, "--host", "127.0.0.1", "--port", "0"]
    command += ["--reload", "once", "--samples-per-plugin", "scalars=all", "--verbose"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        is_loaded = any(b"Finished load cycle" in line for line in server.stderr)
        took = time.perf_counter() - start
        server.terminate()
    require(is_loaded, "TensorBoard's loader did not finish")
    return took


if __name__ == "__main__":
    events = logs.written(f"scalars-{RUNS}-{STEPS}", RUNS, write_run)
    pairs = [(time_runlake(events), time_loader(events)) for _ in range(REPEATS)]
    result = ratio("Five million scalars / the Rust loader", *zip(*pairs, strict=True), TARGET)
    print(result)
    sys.exit(not result.holds)
