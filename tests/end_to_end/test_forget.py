"""`runlake forget` with globs, and what `--purge` leaves in a warehouse's files."""

import io
import itertools
import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from buckets import copy
from leaks import files_with
from receivers import DIVERGING, timed_log, webhook
from support import FIXTURES, load, query, write

import runlake
from runlake import cli
from runlake.pipelines.ingest import forget
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import manifest_numbers, read_snapshot
from runlake.warehouse.verify import verify

POINTS = "select run, step, value from metrics order by all"


def table(seed, steps=40):
    return "step,loss\n" + "".join(f"{n},{seed + 3 / n + (n * n * seed % 17) / 997:.6f}\n" for n in range(1, steps + 1))


def scores(model):
    return json.dumps({"results": {"arc": {"acc,none": 0.5}}, "config": {"model_args": f"pretrained={model}"}})


def names(lake):
    return [name for (name,) in query(lake, "select run from runs order by run")]


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments, answer=""):
        monkeypatch.setattr(sys, "argv", ["runlake", "forget", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_a_glob_lists_its_runs_and_asks_first(tmp_path, command):
    logs = ["sweep/a", "sweep/deep/b", "old/c", "x[1]", "x1"]
    lake = load(tmp_path, {f"{name}/metrics.csv": table(seed) for seed, name in enumerate(logs, 1)})
    code, _, said = command("sweep/*", "-w", lake, answer="n\n")
    assert code == 1 and "2 runs" in said and "sweep/deep/b (40 points)" in said
    code, _, said = command("sweep/*", "-w", lake)
    assert code == 2 and "--yes" in said
    assert command("x1", "nothing*", "--yes", "-w", lake)[0] == 2
    assert names(lake) == sorted(logs)
    assert command("sweep/*", "-w", lake, answer="y\n")[:2] == (0, "Forgot sweep/a\nForgot sweep/deep/b\n")
    assert command("old/?", "--yes", "-w", lake)[:2] == (0, "Forgot old/c\n")
    assert command("x[1]", "-w", lake)[:2] == (0, "Forgot x[1]\n")
    assert names(lake) == ["x1"]


def test_a_purge_leaves_no_trace_in_any_file_and_spares_the_other_runs(tmp_path, place, monkeypatch):
    monkeypatch.setattr(parquet, "TINY_ROWS", 1)  # So that `runs` has spare copies, and files have deleted rows.
    logs, lake = tmp_path / "logs", place / "lake"
    files = {
        "zq7team/a/metrics.csv": table(1) + "41,zq7cell\n",
        "zq7team/a/config.json": '{"note": "zq7text"}',
        "zq7team/a/checkpoint-40/model.safetensors": "weights",
        "zq7team/b/metrics.csv": timed_log(DIVERGING, 1e9).replace("timestamp", "zq7metric"),
        "zq7team/notes.txt": "Not a log.",
        "evals/results_1.json": scores(logs / "zq7team/a"),
        "evals/copy/results_1.json": scores(logs / "zq7team/a"),
        "evals/results_2.json": scores(logs / "other"),
        "other/metrics.csv": table(2),
        **{f"more/{seed}.csv": table(seed, 3) for seed in range(3, 23)},
    }
    for name, text in files.items():
        write(logs / name, text)
    with webhook() as hook:
        hook.is_down = True
        runlake.ingest(logs, lake, workers=1, notify=hook.url)
    write(logs / "zq7team/a/config.json", '{"note": "zq7later"}')
    write(logs / "other/metrics.csv", table(2, 50))
    runlake.ingest([logs, logs / "zq7team"], lake, workers=1)
    runlake.tag(["zq7team/a"], lake, set="zq7tag")
    runlake.tag(["other"], lake, set="kept")
    ids = [run_id for (run_id,) in query(lake, "select run_id from runs where run like 'zq7%'")]
    kept = [point for point in query(lake, POINTS) if "zq7" not in point[0]]
    earlier = read_snapshot(lake).number
    assert {path.rpartition(".")[2] for path in files_with("zq7", lake)} >= {"parquet", "bak", "json"}

    assert forget(["zq7team/*"], lake, print, purge=True) == ["zq7team/a", "zq7team/b"]
    assert [files_with(text, lake) for text in ("zq7", *ids)] == [[], [], []]
    assert min(manifest_numbers(resolve(lake))) > earlier and verify(lake) == []
    assert query(lake, POINTS) == kept
    assert query(lake, "select run from benchmarks union all select key from tags") == [("other",), ("kept",)]
    assert query(lake, "select distinct paths from ingests") == [(str(logs),)]


def test_a_purged_run_stays_out_until_one_of_its_files_changes(tmp_path):
    files = {"zq7/metrics.csv": table(1), "zq7/config.json": '{"lr": 0.1}', "other/metrics.csv": table(2)}
    lake = load(tmp_path, files)
    forget(["zq7"], lake, print, purge=True)
    load(tmp_path, {"other/metrics.csv": table(2, 50)})
    assert names(lake) == ["other"] and files_with("zq7/", lake) == []
    load(tmp_path, {"zq7/metrics.csv": table(1, 50)})
    assert query(lake, "select run, points, key from runs join params using (run)") == [("zq7", 50, "lr")]


def test_a_run_that_was_only_forgotten_can_be_purged_with_its_scores(tmp_path):
    results = scores(tmp_path / "logs/zq7")
    lake = load(tmp_path, {"zq7/metrics.csv": table(1), "b/metrics.csv": table(2), "evals/results_1.json": results})
    forget(["zq7"], lake, print)
    assert files_with("zq7", lake)
    forget(["zq7"], lake, print, purge=True)
    assert files_with("zq7", lake) == [] and names(lake) == ["b"]


def test_the_pieces_of_a_run_go_with_it_and_its_copy_no_longer_names_it(tmp_path):
    rows = [dict(zip(("step", "loss"), map(float, row.split(",")), strict=True)) for row in table(1).split()[1:]]
    twin = "".join(json.dumps(row | {"grad_norm": 1 / row["loss"]}) + "\n" for row in rows)
    files = {"zq7a/metrics.csv": table(1), "zq7b/log.jsonl": twin, "zq7c/metrics.csv": table(2)}
    lake = load(tmp_path, files)
    load(tmp_path, {"copy/metrics.csv": table(2)})
    assert names(lake) == ["copy", "zq7a", "zq7c"] and query(lake, "select count(duplicate_of) from runs") == [(1,)]
    forget(["zq7a", "zq7c"], lake, print, purge=True)
    assert query(lake, "select run, duplicate_of, points from runs") == [("copy", None, 40)]
    assert files_with("zq7", lake) == []


def test_a_file_that_other_runs_came_from_stays_and_is_named(tmp_path):
    rows = "".join(f"{run},{step},{len(run) / step}\n" for run in ("zq7", "kept") for step in (1, 2, 3))
    lake, said = load(tmp_path, {"sweep.csv": "run,step,loss\n" + rows}), []
    forget(["sweep/zq7"], lake, said.append, purge=True)
    assert len(said) == 1 and "sweep.csv holds other runs too" in said[0]
    assert names(load(tmp_path, {})) == ["sweep/kept"] and files_with("zq7", lake) == []


def test_a_fork_loses_the_finding_that_names_its_purged_parent(tmp_path):
    header, *rows = table(1, 80).splitlines(keepends=True)
    files = {"zq7/metrics.csv": table(1), "zq7/config.json": '{"lr": 0.1}', "fork/config.json": '{"lr": 0.2}'}
    lake = load(tmp_path, files | {"fork/metrics.csv": "".join([header, *rows[38:]])})
    assert query(lake, "select run, kind from findings where contains(message, 'zq7')") == [("fork", "forked")]
    forget(["zq7"], lake, print, purge=True)
    assert names(lake) == ["fork"] and files_with("zq7", lake) == []


def test_a_run_of_a_trackers_database_is_purged_and_the_others_go_on(tmp_path):
    (database,) = shutil.copytree(FIXTURES / "loggers/mlflow_sqlite", tmp_path / "logs").rglob("*.db")

    def change(sql):
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute(sql)

    change(
        "insert into runs (run_uuid, name, experiment_id, lifecycle_stage, status, start_time)"
        " select 'zq7id', 'zq7', experiment_id, 'active', 'FINISHED', 1 from runs limit 1"
    )
    lake = load(tmp_path, {})
    kept = repr(query(lake, POINTS))
    assert forget(["*zq7"], lake, print, purge=True) and files_with("zq7", lake) == []
    change("delete from runs where name = 'zq7'")
    assert repr(query(load(tmp_path, {}), POINTS)) == kept and files_with("zq7", lake) == []


@pytest.fixture
def lake(tmp_path):
    lake = load(tmp_path, {"zq7/metrics.csv": table(1), "other/metrics.csv": table(2)})
    shutil.rmtree(tmp_path / "logs/zq7")
    return lake


def test_a_purge_refuses_to_pass_over_files_that_a_repair_set_aside(lake):
    write(lake / "set-aside/data/runs/damaged.parquet", "zq7")
    with pytest.raises(runlake.UsageError, match="set-aside"):
        forget(["zq7"], lake, print, purge=True)
    assert names(lake) == ["other", "zq7"]


def test_files_that_cannot_be_removed_fail_the_purge_and_go_with_the_next_load(tmp_path, lake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(type(resolve(lake)), "delete", lambda root, keys: [])
        with pytest.raises(runlake.WarehouseError, match="could not be removed"):
            forget(["zq7"], lake, print, purge=True)
    assert files_with("zq7", lake)
    assert files_with("zq7", load(tmp_path, {})) == []


class Killed(BaseException):
    pass


@pytest.mark.slow
def test_a_purge_that_is_killed_at_any_step_is_undone_or_finished_by_the_next_load(tmp_path, place, lake, monkeypatch):
    def dying(call):
        def wrapped(*arguments):
            # A dead process takes no further step, so it does not clean up either.
            if next(steps) >= fatal:
                raise Killed
            return call(*arguments)

        return wrapped

    outcomes, kept = set(), [point for point in query(lake, POINTS) if point[0] == "other"]
    for fatal in itertools.count():
        own, steps = copy(lake, place / f"lake{fatal}"), itertools.count()
        with monkeypatch.context() as patch:
            for name in ("write", "create", "replace", "delete"):
                patch.setattr(type(resolve(own)), name, dying(getattr(type(resolve(own)), name)))
            try:
                forget(["zq7"], own, print, purge=True)
                break
            except Killed:
                pass
        assert verify(own) == []
        runlake.ingest(tmp_path / "logs/other", own, workers=1)
        outcomes.add(is_whole := "zq7" in names(own))
        if is_whole:
            assert query(own, POINTS) == query(lake, POINTS)
        else:
            assert query(own, POINTS) == kept and files_with("zq7", own) == []
    assert outcomes == {True, False}
