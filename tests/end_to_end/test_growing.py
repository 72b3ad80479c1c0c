"""Logs that are loaded while they are being written."""

import os
import random
import time

import growing_logs
import pytest
from stored_rows import skip_catalog
from support import FIXTURES, load, query, write

import runlake
from runlake.pipelines.extract import excerpts
from runlake.pipelines.runners import local, stages
from runlake.schemas.stored import METRICS
from runlake.warehouse.storage.manifest import read_snapshot

LOSSES = "select list(value order by step) from metrics where metric = 'loss'"


@pytest.fixture(autouse=True)
def no_catalog(monkeypatch):
    skip_catalog(monkeypatch)


@pytest.fixture
def read_on(monkeypatch):
    """The files that were read on from where they were left. Logs need not be very long for that."""
    paths = []

    def watched(grown, stored, real=stages.with_new_points):
        segments = real(grown, stored)
        paths.extend(path for each in segments or () for path in each.row.files[:1] if each.growth)
        return segments

    monkeypatch.setattr(stages, "with_new_points", watched)
    monkeypatch.setattr(excerpts, "EXCERPT_BYTES", 32 << 10)
    monkeypatch.setattr(local, "MIN_PARALLEL_WORK", float("inf"))
    return paths


def load_in_pieces(folder, logs, shares, rng):
    for share in shares:
        pieces = {
            path: content[: max(1, int(len(content) * share) - rng.randrange(90))] for path, content in logs.items()
        }
        for path in rng.sample(sorted(pieces), len(pieces) // 3):
            pieces[path] = pieces[path][: pieces[path].rfind(b"\n") + 1]
        load(folder, {path: piece for path, piece in pieces.items() if len(logs[path]) > 200})
    grown = growing_logs.tables(load(folder, logs))
    runlake.ingest(folder / "logs", folder / "clean")
    return grown, growing_logs.tables(folder / "clean")


def table(first, last):
    return "".join(f"{step},{1 + 1 / step}\n" for step in range(first, last + 1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_long_logs_cut_at_any_byte_end_as_one_load(tmp_path, read_on, seed):
    rng, logs = random.Random(seed), growing_logs.logs(seed, 10_000)
    load(tmp_path, {path: content for path, content in logs.items() if len(content) <= 200})
    grown, clean = load_in_pieces(tmp_path, logs, sorted(rng.uniform(0.7, 1) for _ in range(8)), rng)
    assert grown == clean
    # Where two loggers are not equally far, the one that catches up changes points that the other gave.
    alone = {path for path in logs if not path.startswith("twice") and not path.endswith(".yaml")}
    assert {path.removeprefix(f"{tmp_path}/logs/") for path in read_on} >= alone


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_real_loggers_files_cut_at_any_byte_end_as_one_load(tmp_path, seed):
    rng, root = random.Random(seed), FIXTURES / "loggers"
    paths = [path for pattern in ("*.csv", "*tfevents*", "*.wandb", "*.out") for path in root.rglob(pattern)]
    logs = {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(paths)}
    grown, clean = load_in_pieces(tmp_path, logs, sorted(rng.random() for _ in range(2)), rng)
    assert grown == clean


def test_a_long_log_is_read_on_and_only_its_new_points_are_written(tmp_path, read_on):
    load(tmp_path, {"a.csv": "step,loss\n" + table(1, 20_000)})
    for last in 20_010, 20_030:
        lake = load(tmp_path, {"a.csv": "step,loss\n" + table(1, last)})
    assert len(read_on) == 2
    assert [file.rows for file in read_snapshot(lake).files(METRICS)] == [20_000, 10, 20]
    assert query(lake, "select count(*), max(step), any_value(points) from metrics, runs") == [(20_030,) * 3]

    # The middle is not read, and an edit there is still noticed.
    load(tmp_path, {"a.csv": "step,loss\n" + table(1, 20_040).replace("10000,1.0001", "10000,7.0001")})
    assert len(read_on) == 2
    assert query(lake, "select value from metrics join runs using (run_id) where step = 10000 and not superseded") == [
        (7.0001,)
    ]


def test_a_header_in_the_unread_middle_still_names_a_sparse_column(tmp_path, read_on):
    start = "step,loss,val_loss,val_acc\n0,2.5,2.5,0.1\n" + table(1, 9000).replace("\n", ",,\n")
    text = start + "step,loss,val_acc,val_loss\n" + table(9001, 20_000).replace("\n", ",,\n")
    load(tmp_path, {"a.csv": text})
    assert query(load(tmp_path, {"a.csv": text + "20001,1.0,0.9,0.3\n"}), "select best_eval_loss from runs") == [(0.3,)]


def test_appended_points_merge_and_outlive_their_log(tmp_path):
    for last in range(100, 108):
        lake = load(tmp_path, {"a.csv": "step,loss\n" + table(1, last)})
    assert len(read_snapshot(lake).files(METRICS)) <= 4
    load(tmp_path, {"a.csv": "step,loss\n" + table(108, 110)})
    assert query(lake, "select count(*), count(distinct step), count(distinct run) from metrics") == [(110, 110, 1)]
    # Once it has grown by over a quarter, a segment is stored anew.
    lake = load(tmp_path / "other", {"a.csv": "step,loss\n" + table(1, 100)})
    for last in 110, 200:
        load(tmp_path / "other", {"a.csv": "step,loss\n" + table(1, last)})
    assert [file.rows for file in read_snapshot(lake).files(METRICS)] == [200]


def test_a_line_waits_for_its_end_if_its_writer_ends_its_lines(tmp_path):
    load(tmp_path, {"a.csv": "step,loss\n1,0.5\n"})
    log = write(tmp_path / "logs/a.csv", "step,loss\n1,0.5\n2,2.3")
    os.utime(log)
    lake = load(tmp_path, {})
    assert not runlake.ingest(log.parent, lake).changed
    assert query(lake, LOSSES) == [([0.5],)]
    assert query(lake, "select raw from rejects where reason like '%no line end%'") == [("2,2.3",)]
    load(tmp_path, {"a.csv": "step,loss\n1,0.5\n2,2.3e-05\n"})
    assert (query(lake, LOSSES), query(lake, "from rejects")) == ([([0.5, 2.3e-05],)], [])


def test_a_line_that_never_gets_its_end_is_loaded_after_a_day(tmp_path, monkeypatch):
    load(tmp_path, {"a.csv": "step,loss\n1,0.5\n"})
    os.utime(write(tmp_path / "logs/a.csv", "step,loss\n1,0.5\n2,0.25"))
    assert query(load(tmp_path, {}), LOSSES) == [([0.5],)]
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert query(load(tmp_path, {}), LOSSES) == [([0.5, 0.25],)]


@pytest.mark.parametrize(("size", "last"), [(4096, 0.5), (4097, 0.25)])
def test_at_first_sight_only_a_line_that_ends_with_a_page_waits(tmp_path, size, last):
    os.utime(write(tmp_path / "logs/a.csv", "step,loss\n1,0.5\n2,0.25".ljust(size, "0")))
    assert query(load(tmp_path, {}), "select final_loss from runs") == [(last,)]


@pytest.mark.parametrize("cut", ["0.3,20", "0.3,1"])
def test_a_line_without_an_end_decides_no_resume_and_no_restart(tmp_path, cut):
    lake = load(tmp_path, {"a.csv": "loss,step\n" + "".join(f"{0.3 + 1 / n},{n}\n" for n in range(1, 200)) + cut})
    assert query(lake, "select run, points from runs") == [("a", 199)]
    assert query(lake, "select (select count(*) from replaced_points), sum(count) from rejects") == [(0, 1)]


def test_a_table_that_is_rewritten_and_caught_at_any_byte_stays_one_run(tmp_path):
    rng = random.Random(0)
    for last in range(4, 9, 2):
        text = "epoch,loss\n" + table(1, last)
        load(tmp_path, {"a.csv": text})
        lake = load(tmp_path, {"a.csv": text[: rng.randrange(len(text))]})
    assert query(lake, "select run, points, (select count(*) from replaced_points) from runs") == [("a", 8, 0)]
