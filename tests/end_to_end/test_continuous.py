import gc
import os
import time

import duckdb
import pyarrow.parquet as pq
import pytest
from servers import eventually
from support import load, query, run_command, write

import runlake
from runlake.cli.page.loader import BackgroundLoader
from runlake.pipelines import continuous
from runlake.pipelines.model.request import Request
from runlake.pipelines.runners import committer
from runlake.warehouse.storage import provisional
from runlake.warehouse.storage.folder import Folder
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.verify import verify

POINTS = "select count(*) from metrics"


class Serving:
    """Steps through the loads of `serve`, beside a log that it can append to."""

    def __init__(self, folder):
        self.logs, self.lake, self.step = folder / "logs", folder / "lake", 1
        self.log = write(self.logs / "a" / "metrics.csv", "step,loss\n1,9.5\n")
        for path in self.log, self.log.parent, self.logs:
            os.utime(path, (time.time() - 60,) * 2)
        self.deadline = time.monotonic() + 120
        loads = continuous.ContinuousLoad(Request([str(self.logs)], self.lake), None, print)
        self.results = loads.results(lambda: time.monotonic() > self.deadline)
        assert next(self.results).runs_added == 1

    def log_a_step(self):
        self.step += 1
        with self.log.open("a") as log:
            log.write(f"{self.step},{1 / self.step:.4f}\n")
        return self.next_change()

    def next_change(self):
        return next(report for report in self.results if report.changed)


@pytest.fixture
def serving(tmp_path, monkeypatch):
    monkeypatch.setattr(continuous, "POLL_S", 0.01)
    monkeypatch.setattr(continuous, "_LEAST_PAUSE_S", 0)
    monkeypatch.setattr(continuous, "_REST_AFTER_LISTING", 0)
    return Serving(tmp_path)


def in_catalog(lake):
    with duckdb.connect() as connection:
        return connection.execute(f"attach '{lake}/runlake.duckdb' (read_only); use runlake; {POINTS}").fetchall()


def test_a_new_line_is_loaded_without_listing_and_nothing_is_loaded_in_between(serving, monkeypatch):
    monkeypatch.setattr(committer, "discover", None)
    assert serving.log_a_step().points_added == 1 and query(serving.lake, POINTS) == [(2,)]
    serving.deadline = time.monotonic() + 0.3
    assert list(serving.results) == []


@pytest.mark.slow
def test_a_new_run_a_deleted_log_and_another_writers_files_are_noticed(serving):
    other = write(serving.logs / "new" / "b" / "metrics.csv", "step,loss\n1,3.5\n2,3.25\n")
    assert serving.next_change().runs_added == 1
    other.unlink()
    assert serving.next_change().files_missing == 1
    load(serving.logs.parent, {"c/metrics.csv": "step,loss\n1,7.5\n2,7.25\n"})
    report = serving.log_a_step()
    assert (report.points_added, report.files_missing, report.total_runs) == (1, 0, 3)


def test_the_catalog_and_a_reader_without_rights_see_the_last_ordinary_commit(serving, monkeypatch):
    serving.log_a_step()
    serving.log_a_step()

    def refuse(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "replace", refuse)
        assert runlake.connect(serving.lake).execute(POINTS).fetchall() == in_catalog(serving.lake) == [(1,)]
    runlake.ingest(serving.logs, serving.lake)
    assert in_catalog(serving.lake) == [(3,)] and read_snapshot(serving.lake).manifest.provisional is None
    assert query(serving.lake, "select points_added from ingests order by ingest_id") == [(1,), (2,)]


@pytest.mark.slow
def test_files_stay_few_through_many_commits_and_an_open_connection_keeps_its_own(serving, monkeypatch):
    monkeypatch.setattr(provisional, "BRIEF_GRACE_S", 0)
    serving.log_a_step()
    connection, counts = runlake.connect(serving.lake), []
    for _ in range(30):
        serving.log_a_step()
        counts.append(len(list(serving.lake.rglob("*.*"))))
    assert max(counts[20:]) <= max(counts[:20])
    assert connection.execute(POINTS).fetchall() == [(2,)] and in_catalog(serving.lake) == [(1,)]
    assert query(serving.lake, POINTS) == [(32,)] and verify(serving.lake) == []


@pytest.mark.slow
def test_loads_leave_no_parquet_footers_in_memory(serving):
    def footers():
        return sum(type(each) is pq.FileMetaData for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        counts = [serving.log_a_step() and footers() for _ in range(4)]
    finally:
        gc.enable()
    assert counts[-1] < 2 * counts[0]


def test_a_rotated_log_is_not_loaded_from_the_old_listing(serving, monkeypatch):
    monkeypatch.setattr(continuous, "_REST_AFTER_LISTING", 10**6)
    serving = Serving(serving.logs.parent / "other")
    serving.log_a_step()
    with serving.log.open("a") as log:
        log.write("3,0.3333\n")
    serving.log.rename(serving.log.with_name("metrics.csv.1"))
    write(serving.log, "step,loss\n4,0.25\n")
    serving.next_change()
    assert query(serving.lake, "select list(step order by step) from metrics") == [([1, 2, 3, 4],)]


def test_holds_that_cannot_be_read_stop_no_load_and_keep_every_file(serving, monkeypatch):
    monkeypatch.setattr(provisional, "BRIEF_GRACE_S", 0)
    serving.log_a_step()
    connection = runlake.connect(serving.lake)

    def entries(root, folder="", real=Folder.entries):
        if folder == "holds":
            raise PermissionError
        return real(root, folder)

    monkeypatch.setattr(Folder, "entries", entries)
    assert serving.log_a_step().points_added == serving.log_a_step().points_added == 1
    assert connection.execute(POINTS).fetchall() == [(2,)]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["repair", "stop"])
def test_a_repair_or_the_end_of_serve_brings_the_catalog_up_to_date(serving, ending):
    if ending == "repair":
        serving.log_a_step()
        assert run_command("verify", "--repair", "-w", serving.lake).returncode == 0
    else:
        with BackgroundLoader(Request([str(serving.logs)], str(serving.lake))) as loader:
            eventually(lambda: not loader.is_first)
            write(serving.log, "step,loss\n1,9.5\n2,0.5\n")
            eventually(lambda: read_snapshot(serving.lake).manifest.provisional)
    assert in_catalog(serving.lake) == [(2,)]
