"""Loads of logs on slow storage, and the live loads of `runlake serve`."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from measure import REPEATS, RUNLAKE, Result, ingest, ratio, require, seconds

import runlake
from runlake.warehouse.storage.manifest import read_snapshot

RUNS = 600
MINUTES = float(os.environ.get("LIVE_MINUTES", 20))
_IDLE_S = 20


def _write_runs(folder: Path) -> Path:
    """Write short runs with five checkpoints each."""
    for run in range(RUNS):
        home = folder / f"sweep{run % 15}" / f"run{run}"
        for step in range(10, 51, 10):
            (home / f"checkpoint-{step}").mkdir(parents=True)
            for name in "model.safetensors", "optimizer.pt":
                (home / f"checkpoint-{step}" / name).write_bytes(b"0")
        (home / "metrics.csv").write_text("step,loss\n" + "".join(_line(run, step) for step in range(1, 51)))
    return folder


def _line(run: int, step: int) -> str:
    return f"{step},{1 + (5 + run / 7) / step**0.5:.6f}\n"


def slow_storage(scratch: Path) -> Iterator[Result]:
    """It needs Linux and a C compiler."""
    logs, library = _write_runs(scratch / "logs"), scratch / "slow_storage.so"
    seconds("cc", "-shared", "-fPIC", Path(__file__).with_name("slow_storage.c"), "-o", library)
    slow = "env", f"LD_PRELOAD={library}", f"DELAYED_FOLDER={logs}"
    rounds = [
        (
            seconds(*slow, "find", logs, "-type", "f", "-printf", "%s %T@\\n"),
            seconds(*slow, RUNLAKE, "ingest", logs, "-w", scratch / f"slow{repeat}"),
            seconds(*slow, RUNLAKE, "ingest", logs, "-w", scratch / f"slow{repeat}"),
            ingest(logs, scratch / f"local{repeat}"),
        )
        for repeat in range(REPEATS)
    ]
    find, first, unchanged, local = zip(*rounds, strict=True)
    yield ratio("Nothing changed, at 1 ms a call / find", unchanged, find, 0.12)
    yield ratio("First load at 1 ms a call / local disk", first, local, 2)


@contextmanager
def _serving(logs: Path, lake: Path) -> Iterator[psutil.Popen]:
    command = [RUNLAKE, "serve", logs, "-w", lake, "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            require(any("Watching" in line for line in server.stdout), "serve did not load")
            yield server
        finally:
            server.terminate()


def _append(logs: Path, run: int, step: int) -> None:
    with (logs / f"sweep{run % 15}" / f"run{run}" / "metrics.csv").open("a") as log:
        log.write(_line(run, step))


def _points(lake: Path) -> int:
    with runlake.connect(lake) as connection:
        return connection.execute("select count(*) from metrics").fetchall()[0][0]


def new_lines(scratch: Path) -> Iterator[Result]:
    logs, lake, waits = _write_runs(scratch / "logs"), scratch / "lake", []
    with _serving(logs, lake) as server:
        for step in range(51, 60):
            time.sleep(2.1)
            commit, started = read_snapshot(lake).number, time.perf_counter()
            _append(logs, 0, step)
            while read_snapshot(lake).number == commit:
                time.sleep(0.02)
            waits.append(time.perf_counter() - started)
            require(_points(lake) == RUNS * 50 + step - 50, "the commit lacks the new line")
        processes = server, *server.children()
        before = sum(sum(each.cpu_times()[:4]) for each in processes)
        time.sleep(_IDLE_S)
        share = (sum(sum(each.cpu_times()[:4]) for each in processes) - before) / _IDLE_S
    yield Result(
        "A new line until its commit / a 5 s reload", f"at most {max(waits):.2f} s", statistics.mean(waits) / 5, 0.4
    )
    yield Result("Percent of a core while nothing changes", "", 100 * share, 3)


def constant_commits(scratch: Path) -> Iterator[Result]:
    """Four runs log twice a second. Compare the last quarter of the time with the second."""
    logs, lake, step = _write_runs(scratch / "logs"), scratch / "lake", 50
    disk, memory = [0] * 4, [0] * 4
    with _serving(logs, lake) as server:
        started = time.monotonic()
        while (quarter := int((time.monotonic() - started) / (MINUTES * 15))) < 4:
            step += 1
            for run in range(4):
                _append(logs, run, step)
            time.sleep(0.5)
            if step % 20 == 0:
                disk[quarter] = max(disk[quarter], read_snapshot(lake).root.size())
                memory[quarter] = max(
                    memory[quarter], sum(each.memory_info().rss for each in (server, *server.children()))
                )
        time.sleep(5)
        require(_points(lake) == RUNS * 50 + 4 * (step - 50), "points are missing")
    commits = f"{read_snapshot(lake).number:,} commits in {MINUTES:g} minutes"
    for name, peaks in ("Disk", disk), ("Memory", memory):
        measured = f"{peaks[3] / 1e6:.0f} MB / {peaks[1] / 1e6:.0f} MB, {commits}"
        yield Result(f"{name} under constant commits, late / early", measured, peaks[3] / peaks[1], 1.2)
