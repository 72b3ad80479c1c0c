import errno
import os
import subprocess
import sys
import threading

import pytest
from support import load, query, write

from runlake.pipelines.runners import local
from runlake.pipelines.runners.early_listing import EarlyListing

# The connection is garbage in a cycle when the workers are forked, and each of them then collects garbage.
LOAD_AFTER_A_QUERY = """
import gc, duckdb, runlake
from runlake.pipelines.runners import local, stages

def load(work, real=stages.load):
    gc.collect()
    return real(work)

gc.disable()
cycle = [duckdb.connect(config={"threads": 4})]
cycle.append(cycle)
del cycle
local.MIN_PARALLEL_WORK, stages.load = 0, load
report = runlake.ingest("logs", "lake")
print(report.runs_added, len(report.problems))
"""


@pytest.mark.slow
def test_workers_leave_inherited_connections_alone(tmp_path):
    write(tmp_path / "logs" / "a.csv", "step,loss\n1,2\n2,1\n")
    command = [sys.executable, "-c", LOAD_AFTER_A_QUERY]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60) == "1 0\n"


@pytest.mark.slow
def test_workers_are_spawned_where_the_kernel_refuses_to_fork(tmp_path, monkeypatch):
    refused = []

    def fork():
        refused.append(True)
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    monkeypatch.setattr(os, "fork", fork)
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.setattr(local, "MIN_PARALLEL_WORK", 0)
    assert query(load(tmp_path, {"a.csv": "step,loss\n1,2\n2,1\n"}), "select points from runs") == [(2,)]
    assert EarlyListing.start([str(tmp_path)], ()) is None
    assert refused or sys.platform != "linux"


EARLY_LISTINGS = """
import time
from runlake.pipelines.runners.early_listing import EarlyListing
print(len(EarlyListing(["logs"], ["b.csv"]).result(0, ()).files), EarlyListing(["logs"], ()).result(time.time(), ()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_an_early_listing_is_dropped_if_another_load_has_committed_since(tmp_path):
    for name in "ab":
        write(tmp_path / f"logs/{name}.csv", "step,loss\n1,2\n")
    command = [sys.executable, "-c", EARLY_LISTINGS]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60) == "1 None\n"
