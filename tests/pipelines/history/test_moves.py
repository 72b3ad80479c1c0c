"""Runs that change place, are copied, or are forgotten."""

import shutil
import sqlite3

import pytest
from support import FIXTURES, load, query, state, write
from tracker_logs import scalars

import runlake
from runlake.pipelines.ingest import forget

CURVES = "select run, list(value order by step) from metrics where metric = 'loss' group by run order by run"
COPIES = "select copy.run, original.run from runs copy join runs original on copy.duplicate_of = original.run_id"


def table(*values):
    return "step,loss\n" + "".join(f"{step},{value}\n" for step, value in enumerate(values, 1))


def losses(*values):
    return state([{"loss": value, "step": 10 * n} for n, value in enumerate(values, 1)])


def ids(lake):
    return dict(query(lake, "select run, run_id from runs"))


def move(folder, *pairs):
    for old, new in pairs:
        (folder / "logs" / old).rename(folder / "logs" / new)


@pytest.mark.parametrize("aside", ["a_old", "z"])
def test_a_file_that_is_renamed_to_make_room_keeps_its_id(tmp_path, aside):
    lake = load(tmp_path, {"b.csv": table(3, 2)})
    before = ids(lake)
    move(tmp_path, ("b.csv", f"{aside}.csv"))
    load(tmp_path, {"b.csv": table(9, 8)})
    assert dict(query(lake, CURVES)) == {aside: [3, 2], "b": [9, 8]}
    assert ids(lake)[aside] == before["b"]


@pytest.mark.parametrize(
    ("first", "second", "log", "ending"),
    [
        ("a.csv", "b.csv", table, ".csv"),
        ("a/metrics.csv", "b/metrics.csv", table, ""),
        ("a/checkpoint-20/trainer_state.json", "b/trainer_state.json", losses, ""),
    ],
)
def test_runs_that_swap_places_keep_their_ids(tmp_path, first, second, log, ending):
    lake = load(tmp_path, {first: log(3, 2), second: log(9, 8)})
    before = ids(lake)
    move(tmp_path, (f"a{ending}", "aside"), (f"b{ending}", f"a{ending}"), ("aside", f"b{ending}"))
    load(tmp_path, {})
    assert query(lake, CURVES) == [("a", [9, 8]), ("b", [3, 2])]
    assert ids(lake) == {"a": before["b"], "b": before["a"]}


def test_folders_that_each_move_down_one_keep_their_ids(tmp_path):
    lake = load(tmp_path, {"last/metrics.csv": table(1, 0), "exp/metrics.csv": table(3, 2)})
    before = ids(lake)
    move(tmp_path, ("last", "older"), ("exp", "last"))
    load(tmp_path, {"exp/metrics.csv": table(9, 8)})
    assert query(lake, CURVES) == [("exp", [9, 8]), ("last", [3, 2]), ("older", [1, 0])]
    assert (ids(lake)["last"], ids(lake)["older"]) == (before["exp"], before["last"])


def test_a_log_that_is_moved_away_from_its_sidecar_keeps_its_id(tmp_path):
    lake = load(tmp_path, {"new/a.csv": table(3, 2), "new/config.json": '{"lr": 0.1}', "done/b.csv": table(5, 4)})
    before = ids(lake)
    move(tmp_path, ("new/a.csv", "done/a.csv"))
    load(tmp_path, {})
    assert ids(lake) == {"done/a": before["new/a"], "done/b": before["done/b"]}


def test_a_moved_sweep_whose_runs_begin_alike_keeps_each_id(tmp_path):
    runs = {f"{name}/version_0/metrics.csv": table(5, 4, 3, 2)[: 10 + 4 * n] for n, name in enumerate("abcd", 1)}
    lake = load(tmp_path, {f"x/{name}": text for name, text in runs.items()})
    before = ids(lake)
    move(tmp_path, ("x/a", "x/z"), ("x", "y"))
    load(tmp_path, {})
    assert ids(lake) == {name.replace("x/a", "x/z").replace("x/", "y/"): run_id for name, run_id in before.items()}
    assert query(lake, "select points from runs order by run") == [(2,), (3,), (4,), (1,)]


@pytest.mark.parametrize("store", ["mlflow_files", "mlflow_sqlite", "trackio", "wandb"])
def test_a_moved_tracker_store_keeps_its_ids(tmp_path, store):
    shutil.copytree(FIXTURES / "loggers" / store, tmp_path / "logs" / "x")
    lake = load(tmp_path, {})
    before = ids(lake)
    move(tmp_path, ("x", "y"))
    load(tmp_path, {})
    assert ids(lake) == {"y" + name[1:]: run_id for name, run_id in before.items()}


@pytest.mark.parametrize("copy", ["backup/metrics.csv", "exp/backup.csv"])
def test_a_copy_is_known_though_its_original_has_grown_since(tmp_path, copy):
    start = 2.7183, 1.6487, 1.3956
    lake = load(tmp_path, {"exp/metrics.csv": table(*start)})
    before = ids(lake)
    load(tmp_path, {copy: table(*start), "exp/metrics.csv": "lr," + table(*start, 1).replace("\n", "\n,")[:-1]})
    assert ids(lake)["exp"] == before["exp"]
    assert [original for _, original in query(lake, COPIES)] == ["exp"]


def test_a_training_that_is_repeated_in_its_place_is_no_copy(tmp_path):
    lake = load(tmp_path, {"a.csv": table(3, 2)})
    load(tmp_path, {"a.csv": table(3, 2) + "1,9\n2,8\n1,3\n2,2\n"})
    assert query(lake, CURVES) == [("a", [3, 2]), ("a#1", [3, 2]), ("a#2", [9, 8])]
    assert query(lake, COPIES) == []


def test_a_forgotten_run_stays_out_while_others_write_to_its_database(tmp_path):
    shutil.copytree(FIXTURES / "loggers" / "mlflow_sqlite", tmp_path / "logs")
    lake = load(tmp_path, {})
    [(unwanted,)] = query(lake, "select arg_max(run, points) from runs")
    forget([unwanted], lake, print)
    database = sqlite3.connect(tmp_path / "logs" / "mlflow.db")
    with database:
        database.execute(
            "update metrics set value = value + 1 where run_uuid not in"
            " (select run_uuid from metrics group by 1 order by count(*) desc limit 1)"
        )
    database.close()
    assert runlake.ingest(tmp_path / "logs", lake).runs
    assert unwanted not in ids(lake)


def test_a_forgotten_run_comes_back_whole(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-10/trainer_state.json": losses(3), "exp/log.csv": table(3)})
    forget(["exp"], lake, print)
    load(tmp_path, {"exp/log.csv": table(3, 2)})
    assert query(lake, "select run, format from runs") == [("exp", "trainer")]
    forget(["exp"], lake, print)
    load(tmp_path, {"exp/checkpoint-20/trainer_state.json": losses(3, 2)})
    assert query(lake, "select run, step from checkpoints order by step") == [("exp", 10), ("exp", 20)]


def test_a_forgotten_run_stays_out_when_its_folder_is_used_again(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-20/trainer_state.json": losses(3, 2)})
    forget(["exp"], lake, print)
    load(tmp_path, {"exp/checkpoint-10/trainer_state.json": losses(9)})
    assert query(lake, CURVES) == [("exp", [9])]


def test_forgetting_one_training_of_a_file_spares_the_other_when_settings_change(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,tick,loss\n1,10,3\n2,20,2\n1,10,9\n2,20,8\n"})
    before = ids(lake)
    forget(["a#1"], lake, print)
    write(lake / "runlake.toml", '[[files]]\nglob = "a.csv"\nstep = "tick"\n')
    load(tmp_path, {})
    assert query(lake, CURVES) == [("a", [9, 8])]
    assert ids(lake) == {"a": before["a"]}


def test_each_restart_of_an_event_folder_has_only_its_own_files(tmp_path):
    def restart(n):
        return {f"exp/events.out.tfevents.{n}.host": scalars(("loss", 1, n + 0.5), ("loss", 2, n), time=1000.0 * n)}

    lake = load(tmp_path, restart(2) | restart(3))
    forget(["exp#1"], lake, print)
    load(tmp_path, restart(4))
    load(tmp_path, restart(1))
    assert query(lake, CURVES) == [("exp", [4.5, 4]), ("exp#1", [3.5, 3]), ("exp#2", [1.5, 1])]
    assert query(lake, "select count(*) from run_files") == [(3,)]
