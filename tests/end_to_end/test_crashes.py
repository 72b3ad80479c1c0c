"""Real processes, killed while they load, and loading beside one another."""

import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from buckets import copy, open_catalog
from support import COMMAND, FIXTURES, load, query, run_command, write

import runlake
from runlake.pipelines.runners import local
from runlake.schemas.migrations import format_version
from runlake.schemas.stored import RUNS
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.verify import verify
from runlake.warehouse.writer import Writer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests fork and send signals")

POINTS = "select run_id, run, count(*), sum(value) from metrics group by all order by run"

# Imports once, then forks a load for each line it reads: the warehouse, and the durable step to die at or a delay.
KILLER = """
import itertools, os, signal, sys, time
import duckdb, pandera.pyarrow
import runlake, runlake.pipelines.runners.stages
from runlake.pipelines import ingest
from runlake.pipelines.discover import batches
from runlake.pipelines.runners import local
from runlake.warehouse.storage.location import resolve

def dying(call, steps, fatal):
    def wrapped(*arguments, **options):
        if next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*arguments, **options)
    return wrapped

for line in sys.stdin:
    lake, how, when = line.split()
    if not (child := os.fork()):
        if how == "step":
            steps = itertools.count()
            owner, calls = os, ("fsync", "link", "replace", "rename", "unlink")
            if lake.startswith("s3://"):
                owner, calls = type(resolve(lake)), ("write", "create", "delete")
            for name in calls:
                setattr(owner, name, dying(getattr(owner, name), steps, int(when)))
        else:
            local.MIN_PARALLEL_WORK, batches.BATCH_WORK, ingest.COMMIT_EVERY_S = 0, 50_000, 0
        runlake.ingest(sys.argv[1], lake, workers=1 if how == "step" else 2)
        os._exit(0)
    if how == "delay":
        time.sleep(float(when))
        os.kill(child, signal.SIGKILL)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def rows(count, offset=0):
    return "step,loss\n" + "".join(f"{step},{step + offset}\n" for step in range(1, count + 1))


@pytest.fixture
def killer(tmp_path, place):
    command = [sys.executable, "-c", KILLER, str(tmp_path / "logs")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process:

        def exit_code(*order):
            print(*order, file=process.stdin, flush=True)
            return int(process.stdout.readline())

        yield exit_code


def require_recovery(logs, lake, clean):
    runlake.ingest(logs, lake)
    assert query(lake, POINTS) == clean
    with open_catalog(lake) as catalog:
        assert catalog.execute(POINTS).fetchall() == clean
    if not isinstance(lake, Path):
        # Without a lock, what a killed load left is removed after the next commit.
        Writer(lake).run(lambda writer: writer.commit([], []))
    manifest = read_snapshot(lake).manifest
    stored = {path.relative_to(lake).as_posix() for path in (lake / "data").rglob("*.parquet*")}
    assert stored <= {file.path for file in (*manifest.live, *manifest.retired)}
    assert not list(lake.rglob(".draft*"))
    assert verify(lake) == []


@pytest.mark.slow
def test_a_kill_at_every_step_of_the_commit_leaves_a_whole_snapshot(tmp_path, place, killer):
    base = load(tmp_path, {"a.csv": rows(2), "b.csv": rows(3, 10)})
    before = query(base, POINTS)
    write(tmp_path / "logs" / "a.csv", rows(4))
    write(tmp_path / "logs" / "c.csv", rows(1, 20))
    seen = set()
    runlake.ingest(tmp_path / "logs", copy(base, tmp_path / "clean"))
    after = query(tmp_path / "clean", POINTS)
    for step in itertools.count():
        lake = copy(base, place / f"lake{step}")
        if killer(lake, "step", step) == 0:
            break
        seen.add([before, after].index(query(lake, POINTS)))
        require_recovery(tmp_path / "logs", lake, after)
    assert seen == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_kill_at_every_step_of_a_migration_leaves_one_whole_format(tmp_path, place, killer, version):
    (tmp_path / "logs").mkdir()
    old = FIXTURES / f"format-{version}" / "lake"
    clean, seen = query(old, POINTS), set()
    released = {file.path: (old / file.path).read_bytes() for file in read_snapshot(old).manifest.live}
    for step in itertools.count():
        lake = copy(old, place / f"lake{step}")
        if killer(lake, "step", step) == 0:
            break
        snapshot = read_snapshot(lake)
        seen.add(frozenset(file.version for file in snapshot.files(RUNS)))
        if len(seen) == 1:
            assert {file.path: (lake / file.path).read_bytes() for file in snapshot.manifest.live} == released
        if len(seen) == 2 or step % 8 == 0:
            assert repr(query(lake, POINTS)) == repr(clean) and verify(lake) == []
            runlake.ingest(tmp_path / "logs", lake)
            assert repr(query(lake, POINTS)) == repr(clean) and verify(lake) == []
    assert seen == {frozenset([version]), frozenset([format_version()])}


@pytest.mark.slow
def test_a_first_load_that_is_killed_at_random_moments_goes_on_from_there(tmp_path, place, killer):
    clean = query(load(tmp_path, {f"{n}/metrics.csv": rows(50, n) for n in range(16)}), POINTS)
    delays = random.Random(0)
    for number in range(4):
        lake = place / f"lake{number}"
        for _ in range(2):
            assert killer(lake, "delay", delays.uniform(0, 0.6)) in (0, -signal.SIGKILL)
            if (lake / "manifests" / "0.json").exists() or (lake / "manifest.bak").exists():
                assert set(query(lake, POINTS)) <= set(clean)
        require_recovery(tmp_path / "logs", lake, clean)


@pytest.mark.slow
def test_a_killed_worker_costs_nothing(tmp_path, place, monkeypatch):
    clean = query(load(tmp_path, {f"{n}/metrics.csv": rows(50, n) for n in range(8)}), POINTS)
    monkeypatch.setattr(local, "MIN_PARALLEL_WORK", 0)
    killed = []

    def kill_first_worker():
        deadline = time.monotonic() + 60
        while not killed and time.monotonic() < deadline:
            for child in psutil.Process().children():
                if child.status() != psutil.STATUS_ZOMBIE and "popen_loky" in " ".join(child.cmdline()):
                    child.kill()
                    return killed.append(child)
            time.sleep(0.01)
        return None

    thread = threading.Thread(target=kill_first_worker)
    thread.start()
    runlake.ingest(tmp_path / "logs", place / "other", workers=2)
    thread.join()
    assert killed
    require_recovery(tmp_path / "logs", place / "other", clean)


@pytest.mark.slow
def test_a_full_disk_leaves_the_earlier_snapshot(tmp_path):
    lake = load(tmp_path, {"a.csv": rows(2)})
    before = query(lake, POINTS)
    noise = random.Random(0)
    write(tmp_path / "logs/b.csv", "step,loss\n" + "".join(f"{n},{noise.random()}\n" for n in range(20_000)))
    limited = ["prlimit", "--fsize=50000", COMMAND, "ingest", tmp_path / "logs", "-w", lake]
    done = subprocess.run(limited, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "What was committed is safe" in done.stderr) == (1, True)
    assert query(lake, POINTS) == before
    runlake.ingest(tmp_path / "logs", tmp_path / "clean")
    require_recovery(tmp_path / "logs", lake, query(tmp_path / "clean", POINTS))


@pytest.mark.slow
def test_two_writers_take_turns_while_readers_see_only_whole_loads(tmp_path, place):
    runlake.ingest(write(tmp_path / "logs" / "first.csv", rows(10)).parent, lake := place / "lake")
    for n in range(1, 7):
        write(tmp_path / f"logs{n % 2}" / f"{n}.csv", rows(10, n))
    held = open_catalog(lake)
    paths = [[tmp_path / "logs0"], [tmp_path / "logs1"], [tmp_path / "logs0", tmp_path / "logs1"]]
    writers = [subprocess.Popen([COMMAND, "ingest", *each, "-w", lake], stdout=subprocess.DEVNULL) for each in paths]
    counts = "select count(*), (select sum(points) from runs) from metrics"
    seen = set()
    while any(writer.poll() is None for writer in writers):
        seen |= {*query(lake, counts), *held.execute(counts).fetchall()}
        time.sleep(0.05)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert seen <= {(10, 10), (40, 40), (70, 70)}
    assert query(lake, counts) == [(70, 70)]


def test_a_second_writer_says_for_whom_it_waits_and_gives_up(tmp_path):
    lake = load(tmp_path, {"a.csv": rows(2)})
    write(lake / "runlake.toml", "lock_timeout_s = 0.2")
    with Writer(lake):
        done = run_command("ingest", tmp_path / "logs", "-w", lake)
    assert (done.returncode, str(os.getpid()) in done.stderr) == (75, True)
