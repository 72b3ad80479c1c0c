"""The real loggers' folders, through `ingest` and SQL."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support import load, query
from tracker_logs import LOGGERS, comparable, logged, scalars

import runlake

TRAINER = logged("trainer")
LOSS = "from {} where split = 'train' and metric = 'loss' order by step"


def ingest(folder, fixture, *left_out):
    """Lay a fixture over `folder/logs`, as its logger would have written it there, and load that."""
    ignore = shutil.ignore_patterns("*.out", *left_out)
    shutil.copytree(LOGGERS / fixture, folder / "logs", dirs_exist_ok=True, ignore=ignore)
    runlake.ingest(folder / "logs", warehouse=folder / "lake")
    return folder / "lake"


def stored(lake, run, where="true"):
    return comparable(query(lake, f"select key, step, value from metrics where run = '{run}' and {where}"))


def losses(calls):
    return [(call["step"], call["loss"]) for call in calls if "loss" in call]


def coarse(points):
    return [(*point[:-1], float(np.float32(point[-1]))) for point in points]


def test_tensorboardx(tmp_path):
    lake = ingest(tmp_path, "tensorboardx")
    assert query(lake, "select run, last_step from runs") == [("exp", 60)]
    curves = "split <> 'summary' and key not like 'norm/%'"
    assert stored(lake, "exp", curves) == comparable(coarse(logged("tensorboardx")["points"]))
    assert query(lake, "select distinct epoch(wall_time) - step from metrics where split <> 'summary'") == [(1.7e9,)]
    assert query(lake, "select value from metrics where split = 'summary'") == [(0.75,)]
    assert query(lake, "select count(*) from metrics where key like 'norm/%'") == [(12,)]
    assert query(lake, "select number from params where key = 'lr'") == [(0.01,)]


@pytest.mark.parametrize(("fixture", "prefix"), [("mlflow_files", "mlruns/"), ("mlflow_sqlite", "mlflow/tuning/")])
def test_mlflow(tmp_path, fixture, prefix):
    lake = ingest(tmp_path, fixture)
    (crashed, failed), (first, finished) = query(lake, "select run, status from runs order by run")
    assert first.startswith(prefix) and first.endswith("/first") and (failed, finished) == ("failed", "finished")
    assert stored(lake, first) == comparable(logged(fixture)["points"])
    assert stored(lake, crashed) == comparable(
        ("loss", *point) for point in enumerate(logged(fixture)["without_steps"])
    )
    assert query(lake, "select distinct number from params where key = 'lr'") == [(0.01,)]


def test_wandb(tmp_path):
    lake = ingest(tmp_path, "wandb")
    assert query(lake, "select run, status, last_step from runs order by run") == [
        ("wandb/def456", "finished", 3),
        ("wandb/two-attempts", "finished", 120),
    ]
    curves = "split <> 'summary' and key <> 'nested.a'"
    assert stored(lake, "wandb/two-attempts", curves) == comparable(logged("wandb")["points"])
    assert query(lake, "select count(*) from replaced_points") == [(0,)]


def test_trackio(tmp_path):
    lake = ingest(tmp_path, "trackio")
    assert query(lake, "select run from runs order by run") == [("demo/first",), ("demo/second",)]
    assert stored(lake, "demo/second") == comparable(logged("trackio")["points"])


def test_lightning(tmp_path):
    for run, left_out in (("events/version_0", ["csv"]), ("csv/version_0", [])):
        lake = ingest(tmp_path, "lightning", *left_out)
        assert stored(lake, run) == comparable(logged("lightning")["points"])
        epochs = query(lake, "select list(epoch order by step) from metrics where split = 'eval' group by run")
        assert epochs == [([0, 1, 2],)]


def test_a_stopped_trainer_has_its_last_steps_from_the_events(tmp_path):
    lake = ingest(tmp_path, "trainer/stopped")
    assert query(lake, "select run, status, last_step, max_steps from runs") == [("sft", "incomplete", 11, 12)]
    rates = [(call["step"], call["learning_rate"]) for call in TRAINER["stopped"] if "loss" in call]
    assert query(lake, "select step, value from metrics where metric = 'learning_rate' order by step") == (
        rates[:8] + coarse(rates[8:])
    )
    assert query(lake, "select count(*) from metrics where wall_time is null or epoch is null") == [(0,)]


@pytest.mark.parametrize(
    "earlier_loads",
    [[], [("trainer/stopped",)], [("trainer/stopped", "checkpoint-*"), ("trainer/stopped",)]],
    ids=["at once", "also at the stop", "events before any checkpoint"],
)
def test_a_resumed_trainer_is_one_run(tmp_path, earlier_loads):
    identities = {query(ingest(tmp_path, *each), "select run_id from runs")[0] for each in earlier_loads}
    lake = ingest(tmp_path, "trainer/resumed")
    assert query(lake, "select run, status, last_step from runs") == [("sft", "finished", 12)]
    assert identities <= set(query(lake, "select run_id from runs"))
    calls = [call for call in TRAINER["stopped"] if call["step"] <= 8] + TRAINER["resumed"]
    assert stored(lake, "sft") == comparable(
        (key, call["step"], value) for call in calls for key, value in call.items() if key not in ("step", "epoch")
    )
    assert query(lake, "select count(*) from metrics where wall_time is null") == [(0,)]
    assert query(lake, "select step, value " + LOSS.format("replaced_points")) == coarse(losses(TRAINER["stopped"])[8:])


def test_the_trainers_console_output_joins_its_run(tmp_path):
    shutil.copytree(LOGGERS / "trainer", tmp_path / "logs" / "sft", ignore=shutil.ignore_patterns("stopped", "resumed"))
    lake = ingest(tmp_path, "trainer/resumed")
    assert query(lake, "select run from runs") == [("sft",)]
    expected = losses(TRAINER["stopped"])[:8] + losses(TRAINER["resumed"])
    assert query(lake, "select step, value " + LOSS.format("metrics")) == expected


def test_every_tracker_tells_the_trainers_summary_from_its_curves(tmp_path):
    calls = logged("trainer_trackers")["calls"]
    # They logged one training, so together they are one run too.
    for run in ("mlruns", "sft", "wandb", "all"):
        lake = ingest(tmp_path / run, "trainer_trackers" if run == "all" else f"trainer_trackers/{run}")
        runs = query(lake, "select status, last_step, last_epoch, total_flos from runs")
        assert runs == [("finished", 4, 0.5, calls[3]["total_flos"])]
        found = "select split, metric, step, value from metrics where metric like '%loss'"
        assert sorted(coarse(query(lake, found))) == coarse(
            [
                ("eval", "loss", 4, calls[2]["eval_loss"]),
                # MLflow's run had ended before the last evaluation.
                *([] if run.startswith("mlruns") else [("summary", "eval_loss", 4, calls[4]["eval_loss"])]),
                ("summary", "train_loss", 4, calls[3]["train_loss"]),
                *(("train", "loss", *point) for point in losses(calls)),
            ]
        )


@pytest.fixture(scope="module")
def keras(tmp_path_factory):
    train, validation = b"", b""
    for epoch in range(3):
        train += scalars(("epoch_loss", epoch, 3 - epoch), time=1000.0 + epoch)
        rows = ("evaluation_loss_vs_iterations", 100 * (epoch + 1), 4 - epoch), ("epoch_loss", epoch, 4 - epoch)
        validation += scalars(*rows, time=1000.5 + epoch)
    name = "events.out.tfevents.1.host.v2"
    files = {f"fit/train/{name}": train, f"fit/validation/{name}": validation}
    return load(tmp_path_factory.mktemp("keras"), files)


def test_keras_is_one_run_counted_in_epochs(keras):
    assert query(keras, "select run, step_unit, points from runs") == [("fit", "epoch", 9)]
    curves = "select split, list(value order by step) from metrics where metric = 'loss' group by split order by split"
    assert query(keras, curves) == [("eval", [4, 3, 2]), ("train", [3, 2, 1])]


def test_keras_ends_at_its_last_epoch(keras):
    assert query(keras, "select last_step, last_epoch from runs") == [(2, 2)]


def curves_of(lake, run, table="metrics"):
    """For each `split/metric`, the value at each step."""
    found, rows = {}, query(lake, f"select split, metric, step, value from {table} where run like '{run}'")
    for split, metric, step, value in rows:
        found.setdefault(f"{split}/{metric}", {})[step] = value
    return found


def test_scalars_without_steps_are_numbered(tmp_path):
    expected = {"train/loss": {0: 3, 1: 2, 2: 1}, "train/learning_rate": {0: 0.75, 1: 0.5, 2: 0.25}}
    assert curves_of(ingest(tmp_path, "tensorboardx_no_steps"), "exp") == expected


@pytest.fixture(scope="module")
def mlflow_models(tmp_path_factory):
    return ingest(tmp_path_factory.mktemp("mlflow"), "mlflow_models")


@pytest.mark.parametrize("store", ["mlruns", "mlflow"])
def test_logging_an_mlflow_model_adds_no_points(mlflow_models, store):
    expected = {"train/loss": {0: 2.5, 1: 1.5, 2: 0.5}, "summary/score": {2: 0.75}}
    assert curves_of(mlflow_models, f"{store}/%/model") == expected


@pytest.mark.parametrize("store", ["mlruns", "mlflow"])
def test_mlflow_results_without_a_step_go_to_the_last_step(mlflow_models, store):
    expected = {"train/loss": {1: 3, 2: 2, 3: 1}, "summary/loss": {3: 0.5}, "test/accuracy": {3: 0.25}}
    assert curves_of(mlflow_models, f"{store}/%/results") == expected
    assert curves_of(mlflow_models, f"{store}/%/results", "replaced_points") == {"summary/loss": {3: 0.75}}


def test_mlflow_keeps_datasets_apart(mlflow_models):
    expected = {"train/accuracy": {1: 0.25, 2: 0.5}, "eval/accuracy": {1: 0.125, 2: 0.25}}
    assert curves_of(mlflow_models, "mlruns/%/datasets") == expected


def test_the_mlflow_database_has_the_datasets_of_a_models_values(tmp_path):
    (tmp_path / "logs").mkdir()
    database = shutil.copy(LOGGERS / "mlflow_models" / "mlflow.db", tmp_path / "logs")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            """
            insert into logged_model_metrics
            select 'm', key, timestamp, step, value, 1, run_uuid, null, iif(value = step / 4.0, 'train', 'test'), 'ab'
            from metrics where key = 'accuracy'
            """
        )
    expected = {"train/accuracy": {1: 0.25, 2: 0.5}, "test/accuracy": {1: 0.125, 2: 0.25}}
    assert curves_of(load(tmp_path, {}), "%/datasets") == expected


@pytest.fixture(scope="module")
def wandb_declared(tmp_path_factory):
    return ingest(tmp_path_factory.mktemp("wandb"), "wandb_declared")


def test_wandb_has_the_declared_axis_and_the_edited_summary(wandb_declared):
    assert curves_of(wandb_declared, "wandb/axis") == {
        "train/loss": {500: 3, 1000: 2, 1500: 1},
        "eval/loss": {500: 3.5, 1000: 2.5, 1500: 1.5},
        "summary/test_accuracy": {1500: 0.75},
        "summary/test_f1_macro": {1500: 0.5},
        "summary/test_recall": {1500: 0.25},
        "summary/old_b": {1500: 2},
    }


def test_the_finest_of_two_declared_axes_is_the_step(wandb_declared):
    expected = {"train/loss": {10: 1, 20: 0.5, 30: 0.5, 40: 0.25}, "eval/loss": {20: 1, 40: 0.5}}
    assert curves_of(wandb_declared, "wandb/axes") == expected


def test_calls_after_the_trainer_has_ended_are_all_kept(wandb_declared):
    found = curves_of(wandb_declared, "wandb/after")
    assert (found["train/loss"], found["train/rollout_reward"]) == ({10: 2, 20: 1}, {0: 1, 1: 2, 2: 3})
    assert (found["summary/train_loss"], found["summary/test_bleu"]) == ({20: 1.5}, {20: 30})
    assert query(wandb_declared, "select count(*) from replaced_points") == [(0,)]


def test_sacred(tmp_path):
    lake = ingest(tmp_path, "sacred")
    assert stored(lake, "1") == stored(lake, "2") == comparable(logged("sacred")["points"])
    assert query(lake, "select run, count(wall_time) from metrics group by run order by run") == [("1", 15), ("2", 0)]
    assert query(lake, "select number from params where key = 'lr'") == [(0.01,)] * 2


def test_sacreds_info_adds_no_copy_of_its_metrics(tmp_path):
    paths = LOGGERS / "sacred/1/metrics.json", LOGGERS / "sacred/2/info.json"
    lake = load(tmp_path, {f"1/{path.name}": path.read_bytes() for path in paths})
    assert query(lake, "select run, points from runs") == [("1", 15)]
    assert query(lake, "select reason from files where status = 'skipped'") == [("it repeats metrics.json",)]
