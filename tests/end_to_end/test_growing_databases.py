"""Trackers' databases that are loaded while they are being written."""

import itertools
import json
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import growing_logs
import pytest
from stored_rows import skip_catalog
from support import query, write
from tracker_logs import LOGGERS

import runlake
from runlake.pipelines.extract import databases
from runlake.pipelines.extract.parsers import checksums
from runlake.pipelines.runners import stages


class Tracker:
    """Writes to a copy of a real database. It stays connected, so that rows stay in the WAL."""

    has_faults = True

    def __init__(self, folder, journal="delete", seed=0):
        (folder / "logs").mkdir()
        self.db = sqlite3.connect(shutil.copy(LOGGERS / self.fixture, folder / "logs"), isolation_level=None)
        self.db.executescript(f"pragma journal_mode = {journal}; pragma synchronous = off")
        self.rng, self.steps, self.clock = random.Random(seed), {}, itertools.count(1767225600)

    def close(self):
        self.db.close()

    def start(self, steps=5):
        run = f"{len(self.steps):032x}"
        self.steps[run] = 0
        self.declare(run, f"run-{len(self.steps)}")
        self.append(run, steps)
        return run

    def append(self, run, steps):
        for step in range(self.steps[run] + 1, self.steps[run] + steps + 1):
            self.log(run, step, {"loss": 1 / step + self.rng.random(), "lr": self.rng.random() / 1e9, "tokens": 1e12})
        self.steps[run] += steps

    def change(self, statement, run):
        self.db.execute(statement, {"run": run})


class MLflow(Tracker):
    fixture = "mlflow_models/mlflow.db"
    _ROW = "rowid = (select rowid from metrics where run_uuid = :run and key = '{}' order by step limit 1 offset 1)"
    edits = (
        "update metrics set value = value + 1e-12 where " + _ROW.format("loss"),
        "update metrics set value = value * 1.000000001 where " + _ROW.format("lr"),
        "update metrics set value = value + 1 where " + _ROW.format("tokens"),
        "update metrics set is_nan = 1 where " + _ROW.format("loss"),
        "update metrics set step = step + 1 where " + _ROW.format("lr"),
        "update metrics set timestamp = timestamp + 1 where " + _ROW.format("lr"),
        "update metrics set key = 'lose' where " + _ROW.format("loss"),
        "delete from metrics where " + _ROW.format("tokens"),
        "delete from metrics where run_uuid = :run and key like 'system/%'",
        "update params set value = value || '1' where run_uuid = :run",
        "insert or replace into tags values ('note', 'good', :run)",
        "delete from tags where run_uuid = :run",
        "update runs set name = name || 'x' where run_uuid = :run",
        "update runs set status = 'FINISHED' where run_uuid = :run",
        "update runs set lifecycle_stage = iif(lifecycle_stage = 'active', 'deleted', 'active') where run_uuid = :run",
        "delete from runs where run_uuid = :run",
    )

    def declare(self, run, name):
        columns = "run_uuid, name, status, start_time, lifecycle_stage, experiment_id"
        values = (run, name, 10**12 + len(self.steps))
        self.db.execute(f"insert into runs ({columns}) values (?, ?, 'RUNNING', ?, 'active', 0)", values)
        self.db.execute("insert into params values ('seed', ?, ?)", (len(self.steps), run))
        self.db.execute("insert into tags values ('team', 'vision', ?)", (run,))

    def log(self, run, step, values):
        values |= {f"system/gpu_{number}_power": 1 for number in range(30 * (step == 1))}
        time = 1000 * next(self.clock)
        rows = [(key, value, time, run, step) for key, value in values.items()]
        self.db.executemany("insert into metrics values (?, ?, ?, ?, ?, 0)", rows)


class Trackio(Tracker):
    fixture = "trackio/demo.db"
    _ROW = "id = (select id from metrics where run_id = :run order by id limit 1 offset 1)"
    edits = (
        f"update metrics set metrics = cast(replace(metrics, '\"loss\": ', '\"loss\": 1') as blob) where {_ROW}",
        f"update metrics set step = step + 1 where {_ROW}",
        f"update metrics set timestamp = replace(timestamp, '2026', '2025') where {_ROW}",
        f"update metrics set metrics = '{{' where {_ROW}",
        f"delete from metrics where {_ROW}",
        "update configs set config = '{\"seed\": 0}' where run_id = :run",
        "update configs set run_name = run_name || 'x' where run_id = :run",
        "delete from configs where run_id = :run",
        "delete from metrics where run_id = :run",
    )

    def declare(self, run, name):
        config = json.dumps({"seed": len(self.steps)})
        self.db.execute("insert into configs values (null, ?, ?, ?, '')", (run, name, config))

    def log(self, run, step, values):
        values |= {"sample": {"_type": "image"}, "note": "fine"} if step % 4 == 1 else {}
        written = b"{" if step % 7 == 6 and self.has_faults else json.dumps(values).encode()
        row = (run, datetime.fromtimestamp(next(self.clock), UTC).isoformat(), step, written)
        self.db.execute("insert into metrics (run_id, timestamp, run_name, step, metrics) values (?, ?, '', ?, ?)", row)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    skip_catalog(monkeypatch)
    monkeypatch.setattr(checksums, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(databases, "EXCERPT_ROWS", 3)


@pytest.fixture
def seen(monkeypatch):
    """The runs that were read from a database, and those that were read back from the warehouse."""
    read, read_back = set(), set()

    def gather(store, real=databases.DatabaseFile.gather):
        read.update(store.run_files)
        return real(store)

    def read_segments(snapshot, rows, settings=None, real=stages.read_segments):
        read_back.update(row.part for row in rows)
        return real(snapshot, rows, settings)

    monkeypatch.setattr(databases.DatabaseFile, "gather", gather)
    monkeypatch.setattr(stages, "read_segments", read_segments)
    return read, read_back


def load(folder, lake="lake"):
    assert not runlake.ingest(folder / "logs", folder / lake).errors
    return folder / lake


def load_whole(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(databases.DatabaseFile, "may_skip", property(lambda _: set(), lambda *_: None), raising=False)
        return load(folder, "whole")


def tables(lake):
    return growing_logs.tables(lake) | {"times": query(lake, "select run, modified_at::text from runs order by all")}


@pytest.mark.parametrize("kind", [MLflow, Trackio])
@pytest.mark.slow
def test_only_the_live_run_is_read_and_read_back(tmp_path, seen, kind):
    with closing(kind(tmp_path, "wal")) as tracker:
        *_, live, _ = (tracker.start() for _ in range(6))
        tracker.log(live, 0, {"best": 0.5})
        load(tmp_path)
        for each in seen:
            each.clear()
        tracker.append(live, 3)
        lake = load(tmp_path)
        assert seen == ({live}, {live})
        assert tables(lake) == tables(load(tmp_path, "clean"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [MLflow, Trackio])
def test_a_long_run_is_read_on_by_row_until_an_earlier_row_is_edited(tmp_path, monkeypatch, seen, kind):
    monkeypatch.setattr(databases, "EXCERPT_ROWS", 40)
    with closing(kind(tmp_path, "wal")) as tracker:
        tracker.has_faults = False
        runs = [tracker.start(300) for _ in range(2)]
        load(tmp_path)
        seen[0].clear()
        for steps in (1, 20, 3):
            for run in runs:
                tracker.append(run, steps)
            lake = load(tmp_path)
        assert not seen[0]
        assert tables(lake) == tables(load(tmp_path, "clean"))
        seen[0].clear()
        tracker.change(kind.edits[0].replace("offset 1", "offset 150"), runs[0])
        tracker.append(runs[0], 1)
        load(tmp_path)
        assert seen[0] == {runs[0]}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [MLflow, Trackio])
def test_each_kind_of_edit_is_noticed(tmp_path, seen, kind):
    with closing(kind(tmp_path)) as tracker:
        runs = [tracker.start() for _ in (*kind.edits, "untouched")]
        load(tmp_path)
        for each in seen:
            each.clear()
        for edit, run in zip(kind.edits, runs, strict=False):
            tracker.change(edit, run)
        load(tmp_path)
    assert seen[1] == set(runs[:-1])


@pytest.mark.slow
@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("kind", [MLflow, Trackio])
def test_appends_end_as_one_load(tmp_path, kind, journal):
    with closing(kind(tmp_path, journal, seed=len(journal))) as tracker:
        rng = tracker.rng
        for _ in range(6):
            for _ in range(rng.randrange(3) or not tracker.steps):
                tracker.start(rng.choice([0, 1, 30]))
            run = rng.choice(list(tracker.steps))
            # A resume, and values without a step, change what earlier rows mean.
            tracker.steps[run] -= rng.choice([0, 0, tracker.steps[run] // 4])
            tracker.append(run, rng.randrange(1, 9))
            tracker.log(run, 0, {rng.choice(["best", "val_loss"]): rng.random()})
            load(tmp_path)
    assert tables(load(tmp_path)) == tables(load(tmp_path, "clean"))


def test_points_outlive_their_deleted_rows_and_runs(tmp_path):
    with closing(MLflow(tmp_path)) as tracker:
        pruned, deleted = tracker.start(), tracker.start()
        load(tmp_path)
        tracker.change("delete from metrics where run_uuid = :run and step = 1", pruned)
        tracker.change("update runs set lifecycle_stage = 'deleted' where run_uuid = :run", deleted)
        for _ in range(2):
            tracker.append(pruned, 1)
            lake = load(tmp_path)
    assert query(lake, "select points from runs where run like '%/run-_' order by run") == [(21,), (15,)]


def test_a_failure_in_one_run_quarantines_the_database_and_loses_nothing(tmp_path):
    with closing(MLflow(tmp_path)) as tracker:
        _, broken, _ = (tracker.start() for _ in range(3))
        before = query(load(tmp_path), "select run, points from runs order by all")
        tracker.change("update metrics set value = 'text' where run_uuid = :run", broken)
    assert query(load(tmp_path), "select status from files") == [("quarantined",)]
    assert query(tmp_path / "lake", "select run, points from runs order by all") == before


BESIDE = {
    "config.yaml": "lr: 0.1\nbatch_size: 8\n",
    "all_results.json": '{"eval_loss": 0.5}',
    "stderr": "Traceback (most recent call last):\n  File 'a.py'\nValueError: no\n",
    "other.csv": "step,loss\n1,0.9\n2,0.8\n3,0.7\n",
    "model.pt": "weights",
}


@pytest.mark.slow
@pytest.mark.parametrize(("journal", "seed"), [("delete", 0), ("wal", 1)])
@pytest.mark.parametrize("kind", [MLflow, Trackio])
def test_any_changes_end_as_if_every_run_had_been_read(tmp_path, monkeypatch, kind, journal, seed):
    with closing(kind(tmp_path, journal, seed)) as tracker:
        rng, runs = tracker.rng, [tracker.start() for _ in range(6)]
        for turn in range(6):
            for _ in range(rng.randrange(4)):
                tracker.change(rng.choice(kind.edits), rng.choice(runs))
            tracker.append(rng.choice(runs), rng.randrange(4))
            if rng.random() < 0.3:
                runs.append(tracker.start())
            if turn in (2, 4):
                for name in rng.sample(sorted(BESIDE), 3):
                    write(tmp_path / "logs" / name, BESIDE[name])
            lake, whole = load(tmp_path), load_whole(tmp_path, monkeypatch)
    assert tables(lake) == tables(whole)
