import shutil
import sqlite3
from contextlib import closing

import fsspec
import pytest
from support import as_file, write
from tracker_logs import LOGGERS, comparable, entries, logged, points, read_file

from runlake.pipelines.extract.errors import Busy, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.mlflow import reader as mlflow
from runlake.pipelines.extract.formats.trackio import reader as trackio
from runlake.pipelines.extract.parsers import sqlite
from runlake.pipelines.model.listing import Listed

TRACKIO = LOGGERS / "trackio" / "demo.db"
MLFLOW = LOGGERS / "mlflow_sqlite" / "mlflow.db"
ADD_ROW = "insert into metrics (run_id, timestamp, run_name, step, metrics) values ('x', '', 'live', 7, ?)"


def contents(folder):
    return folder.stat().st_mtime_ns, {path.name: path.read_bytes() for path in folder.iterdir()}


def test_trackio_gives_what_was_logged():
    logs = sorted(read_file("trackio", TRACKIO)[1], key=lambda log: log.label)
    assert [log.label for log in logs] == ["first", "second"]
    for log in logs:
        assert points(log) == comparable(logged("trackio")["points"])
        assert log.params == logged("trackio")["params"] and log.wall_time.min() > 1.7e9


def test_an_early_trackio_schema_with_the_trainers_step_and_a_bad_row(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection, connection:
        connection.execute("create table metrics (id integer primary key, timestamp, run_name, step, metrics)")
        connection.execute("create index idx_metrics_run_step on metrics (run_name, step)")
        for row in enumerate(['{"eval/loss": 2, "train/global_step": 50, "x": {"_type": "image", "w": 1}}', "{"]):
            connection.execute("insert into metrics values (null, '2025-01-01T00:00:00', 'a', ?, ?)", row)
    file, (log,) = read_file("trackio", tmp_path / "old.db")
    assert entries(log)[0] == {"step": 50, "eval_loss": 2} and file.rejected == 1
    assert log.wall_time[0] == 1735689600


@pytest.mark.parametrize(("format", "database"), [("trackio", TRACKIO), ("mlflow", MLFLOW)])
def test_nothing_is_written_beside_a_database(tmp_path, format, database):
    folder = tmp_path / "a?b#c %20"
    path = write(folder / "logs.db", database.read_bytes())
    before = contents(folder)
    assert any(log.entries for log in read_file(format, path)[1])
    assert contents(folder) == before


def test_rows_that_are_only_in_the_wal_are_read(tmp_path):
    with closing(sqlite3.connect(shutil.copy(TRACKIO, tmp_path))) as writer:
        with writer:
            writer.execute(ADD_ROW, ('{"loss": 1.5}',))
        writer.execute(ADD_ROW, ('{"uncommitted": 1}',))
        before = contents(tmp_path)
        logs = read_file("trackio", tmp_path / "demo.db")[1]
        assert before[1]["demo.db-wal"] and contents(tmp_path) == before
    assert points(*(log for log in logs if log.label == "live")) == [("loss", 7, "1.5")]


def test_a_crashed_writers_transaction_is_not_seen(tmp_path):
    with closing(sqlite3.connect(shutil.copy(MLFLOW, tmp_path))) as writer:
        writer.execute("pragma cache_size = 1")
        writer.execute("update metrics set value = 99")
        writer.execute("update tags set value = zeroblob(99999)")
        for name, content in contents(tmp_path)[1].items():
            write(tmp_path / "crashed" / name, content)
    before = contents(tmp_path / "crashed")
    assert before[1]["mlflow.db"] != MLFLOW.read_bytes()
    first, *_ = read_file("mlflow", tmp_path / "crashed" / "mlflow.db")[1]
    assert points(first) == comparable(logged("mlflow_sqlite")["points"]) and contents(tmp_path / "crashed") == before


def test_a_locked_database_is_worth_another_try(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_S", 0)
    with closing(sqlite3.connect(shutil.copy(MLFLOW, tmp_path))) as writer:
        writer.execute("begin exclusive")
        with pytest.raises(Busy, match="locked"):
            read_file("mlflow", tmp_path / "mlflow.db")


def test_a_database_behind_a_url():
    url = "memory://test-databases/demo.db"
    with fsspec.open(url, "wb") as remote:
        size = remote.write(TRACKIO.read_bytes())
    file = File(Listed(url, url, size, 0, ""))
    assert trackio.claims(file) and [log.entries for log in trackio.read(file)] == [9, 9]


def test_a_cut_database_is_quarantined(tmp_path):
    with pytest.raises(Unreadable, match="cannot be read"):
        read_file("trackio", write(tmp_path / "demo.db", TRACKIO.read_bytes()[:30000]))


def test_other_databases_are_not_claimed(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.execute("create table metrics (name, value)")
    for path in (tmp_path / "app.db", write(tmp_path / "Thumbs.db", b"\xd0\xcf\x11\xe0")):
        assert not mlflow.claims(as_file(path)) and not trackio.claims(as_file(path))
