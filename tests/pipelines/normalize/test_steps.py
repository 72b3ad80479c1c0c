import math

import numpy as np
import pytest
from logs import file_of, log_of, only, points, table, trainings_of

from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.model.training import RunMetadata
from runlake.pipelines.settings import Settings


def losses(log):
    return [points(training.curves).get("train/loss") for training in trainings_of(log)]


def steps(log):
    training = only(log)
    return training.step_unit, training.curves["train", "loss"].step.tolist()


@pytest.mark.parametrize(
    ("header", "chosen", "kept"),
    [
        ("time/iterations,time/total_timesteps", 1, "time_iterations"),
        ("timesteps_total,training_iteration", 1, "timesteps_total"),
        ("global_step,step", 0, "step"),
        ("_step,iter", 1, "step"),
        ("batch_idx,Step", 1, "batch_idx"),
    ],
)
def test_the_best_counter_is_the_step_and_the_others_are_metrics(header, chosen, kept):
    rows = [(1, 10, 0.5), (2, 20, 0.25)]
    log = table(header + ",loss", *rows)
    assert steps(log) == ("step", [row[chosen] for row in rows])
    assert {name.metric for name in only(log).curves} == {"loss", kept}


@pytest.mark.parametrize(
    ("header", "axes", "unit", "expected"),
    [
        ("epoch", [(0,), (1,), (2,)], "epoch", [0, 1, 2]),
        ("epoch", [(0.5,), (1,), (1.5,)], "row", [1, 2, 3]),
        ("epoch", [(1,), (1,), (2,), (2,)], "row", [1, 2, 3, 4]),
        ("epoch", [(1,), (1,), (1,), (2,)], "row", [1, 2, 3, 4]),
        ("epoch", [("1/3",), ("Epoch 2/3",)], "epoch", [1, 2]),
        ("batch_idx", [(5,), (9,)], "row", [1, 2]),
        ("epoch,batch_idx", [(0, 0), (0, 1), (1, 0), (1, 1)], "step", [0, 1, 2, 3]),
        ("epoch,step", [(1, 10), (1, 20), (2, 10), (2, 20)], "step", [10, 20, 30, 40]),
        ("epoch,step", [(1, 10), (1, 20), (2, 30)], "step", [10, 20, 30]),
        ("epoch,step", [(1, 50), (2, 50), (3, 50)], "epoch", [1, 2, 3]),
        ("epoch,batch", [(0, 32), (1, 32)], "epoch", [0, 1]),
        ("episode,steps", [(0, 12), (1, 9), (2, 14), (3, 9)], "step", [0, 1, 2, 3]),
        ("episode,steps", [(n, min(200, 20 * n)) for n in range(1, 12)], "step", list(range(1, 12))),
        ("round", [(5,), (10,), (15,)], "step", [5, 10, 15]),
        ("episode", [(0,), (0,), (1,), (1,)], "row", [1, 2, 3, 4]),
        ("epoch,steps", [(0, 100), (0, -1), (1, 100), (1, -1)], "step", [100, 101, 201, 202]),
        ("epoch,steps", [(0, -1)], "epoch", [0]),
        ("ep", [(0,), (1,)], "epoch", [0, 1]),
        ("it", [(100,), (200,)], "step", [100, 200]),
        ("it", [(21.5,), (22.25,)], "row", [1, 2]),
        ("epoch,timestep", [(1, 0.01), (2, 0.02)], "epoch", [1, 2]),
        ("misc/nupdates,misc/total_timesteps", [(1, 2048), (2, 4096)], "step", [2048, 4096]),
        ("step", [("500",), ("1.1k",), ("2M",)], "step", [500, 1100, 2_000_000]),
        ("episode,steps", [(0, 12), (1, 21), (2, 35)], "step", [12, 21, 35]),
        ("episode,step", [(0, 0), (0, 1), (1, 0), (1, 1)], "step", [0, 1, 2, 3]),
        ("round,epoch", [(0, 1), (0, 2), (1, 1), (1, 2)], "epoch", [1, 2, 3, 4]),
        ("total_steps", [(100,), (200,), (300,)], "step", [100, 200, 300]),
        ("step", [(3,), (1,), (2,)], "step", [1, 2, 3]),
    ],
)
def test_axes(header, axes, unit, expected):
    assert steps(table(header + ",loss", *((*row, index) for index, row in enumerate(axes)))) == (unit, expected)


def test_a_counter_with_its_total_gives_the_plan():
    training = only(table("global_step/max_steps,loss", ("5/100", 2), ("10/100", 1)))
    assert points(training.curves) == {"train/loss": [(5, 2), (10, 1)]}
    assert (training.metadata.last_step, training.metadata.max_steps) == (10, 100)


@pytest.mark.parametrize("plan", ["max_epochs", "Total Epochs", "n_epochs", "epochs"])
def test_a_plan_in_epochs_reaches_the_run(plan):
    run = summarise(only(table(f"epoch,{plan},loss", (0, 2, 2), (1, 2, 1))), Settings()).run
    assert (run["max_steps"], run["status"]) == (2, "finished")


def test_a_marked_batch_counter_counts_on_where_the_epoch_is_logged():
    log = table("epoch,loss", *((row // 3, row) for row in range(6)))
    log.step = np.array([0, 1, 2, 0, 1, 2])
    assert steps(log) == ("step", [0, 1, 2, 3, 4, 5])
    assert only(table("epoch,max_epochs,loss", (1, 3, 2), (2, 3, 1))).metadata.status is None


def test_bad_steps_are_rejected_with_their_lines():
    log = table("step,loss", (1, 1), (-1, 2), (1.5, 3), (None, 4), (1e300, 5), (math.inf, 6), (2, 7), (None, None))
    assert losses(log) == [[(1, 1), (2, 7)]]
    assert sorted(reject.line for reject in log.file.rejects) == [3, 4, 5, 6, 7]


def test_rows_that_close_an_epoch_go_at_the_preceding_step():
    log = log_of([{"epoch": 1, "step": 10, "loss": 2}, {"epoch": 1, "val_loss": 3}])
    assert points(only(log).curves)["eval/loss"] == [(10, 3)]
    assert log.file.repairs == ["epoch rows placed at the preceding step"]


def test_evaluation_batches_count_on_beside_a_global_step():
    rows = [(1, "train", 5, 1), (1, "val", 0, 2), (1, "val", 1, 3), (2, "train", 10, 4), (2, "val", 0, 5)]
    found = points(only(table("epoch,phase,step,loss", *rows)).curves)
    assert found == {"train/loss": [(5, 1), (10, 4)], "eval/loss": [(0, 2), (1, 3), (2, 5)]}


def test_each_split_may_have_its_own_step_column():
    log = log_of([{"train/step": 1, "train/loss": 2}, {"val/step": 1, "val/loss": 3}])
    assert points(only(log).curves) == {"train/loss": [(1, 2)], "eval/loss": [(1, 3)]}


def test_a_long_table_has_a_metric_for_each_name():
    log = table("step,tag,value", (1, "loss", 2), (1, "val_acc", 0.5), (2, "loss", 1), (2, None, 7))
    expected = {"train/loss": [(1, 2), (2, 1)], "eval/accuracy": [(1, 0.5)], "train/value": [(2, 7)]}
    assert points(only(log).curves) == expected


def test_a_marked_step_shares_the_epoch_logged_at_it():
    log = log_of([{"step": 4, "loss": 2}, {"step": 4, "epoch": 1}, {"step": 8, "loss": 1}], marked=True)
    (curve,) = only(log).curves.values()
    np.testing.assert_equal(curve.epoch, [1, np.nan])


def test_settings_name_the_step_and_the_group():
    log = table("Tick,arm,loss", (5, 0.5, 1), (6, 2, 2), file=file_of(step="tick", group="arm"))
    assert {each.group: points(each.curves) for each in trainings_of(log)} == {
        "0.5": {"train/loss": [(5, 1)]},
        "2": {"train/loss": [(6, 2)]},
    }


@pytest.mark.parametrize("setting", ["step", "group"])
def test_a_setting_that_names_no_column_is_refused(setting):
    with pytest.raises(Unreadable, match=f"`{setting} = 'tick'` names none of its columns"):
        trainings_of(table("step,loss", (1, 1), file=file_of(**{setting: "tick"})))


@pytest.mark.parametrize(
    ("header", "rows", "groups"),
    [
        ("step,seed", [(1, 0), (2, 0), (1, 1), (2, 1)], ["0", "1"]),
        ("step,anything", [(1, "a"), (1, "b"), (2, "a"), (2, "b")], ["a", "b"]),
        ("step,model,seed", [(s, m, r) for m in "ab" for r in (1, 2) for s in (1, 2)], ["a/1", "a/2", "b/1", "b/2"]),
        ("epoch,fold", [(e, f) for f in (1, 2) for e in (1, 1, 2, 2)], ["1", "2"]),
        ("step,fold", [(1, 1), (2, 1), (3, 1), (2, 1), (1, 2), (2, 2)], ["1", "2"]),
        ("step,model", [(1, "a"), (2, "a"), (3, "b"), (4, "b")], [""]),
        ("step,note", [(1, "a"), (2, "b"), (3, "c"), (2, "d")], [""]),
        ("step,hostname", [(1, "a"), (2, "a"), (3, "a"), (2, "b"), (3, "b")], [""]),
    ],
)
def test_groups(header, rows, groups):
    log = table(header + ",loss", *((*row, 100 + index) for index, row in enumerate(rows)))
    assert [training.group for training in trainings_of(log)] == groups


def test_text_is_a_param_where_it_is_constant_and_else_named_once():
    rows = [(1, "a", "sgd", "x", 1), (2, "a", "sgd", "y", 2), (1, "b", "adam", "x", 3), (2, "b", "adam", "x", 4)]
    log = table("step,model,solver,note,loss", *rows)
    assert [training.params["solver"] for training in trainings_of(log)] == ["sgd", "adam"]
    assert [(reject.key, reject.times) for reject in log.file.rejects] == [("note", 4)]
    assert log.file.rejected == 0


def test_configuration_and_bookkeeping_become_params():
    header = "training_iteration,config.lr,config/clip,pid,done,loss"
    training = only(table(header, (1, 0.1, 1, 77, 0, 2), (2, 0.1, 2, 77, 1, 1)))
    assert training.params == {"lr": 0.1, "clip": 2, "pid": 77}
    assert set(points(training.curves)) == {"train/loss", "train/done", "train/config_clip"}
    assert training.metadata.status == "finished"


def test_logs_without_points():
    assert trainings_of(table("step,epoch", (1, 1))) == trainings_of(table("step,loss", (-1, 1))) == []
    training = only(log_of([], declared=True, params={"lr": 1}, metadata=RunMetadata(max_steps=5)))
    assert (training.curves, training.params, training.metadata.max_steps) == ({}, {"lr": 1}, 5)


def test_the_clean_path_copies_nothing():
    log = log_of([{"step": step, "loss": 1, "lr": 2} for step in range(5)], marked=True)
    for curve, column in zip(only(log).curves.values(), log.numbers, strict=True):
        assert curve.step is log.step and curve.value is column.values


def test_points_of_joined_files_keep_their_origin():
    files = [file_of(1), file_of(2)]
    log = table("step,loss", (1, 1), (2, 2), (-1, 0), (2, 3), entry_files=(files, np.array([0, 0, 1, 1])))
    training = only(log)
    for curves, sources in ((training.curves, [1, 2]), (training.replaced, [1])):
        (curve,) = curves.values()
        assert [curve.origins[index].source for index in curve.origin] == sources
    assert [file.rejected for file in files] == [0, 1]


END = {"train_loss": 1.5, "train_runtime": 4.0, "train_samples_per_second": 2.0}


@pytest.mark.parametrize("end", [END, END | {"total_flos": 5.0}])
@pytest.mark.parametrize("axis", ["step", "epoch"])
def test_the_end_of_training_and_later_evaluations_are_the_summary(end, axis):
    entries = [{"loss": 1, "train_runtime": 3}, {"eval_loss": 0.9}, end, {"eval_loss": 0.4}]
    training = only(log_of([{axis: 10} | entry for entry in entries]))
    found = points(training.curves)
    assert [found[name][0][1] for name in ("eval/loss", "summary/eval_loss", "summary/train_loss")] == [0.9, 0.4, 1.5]
    metadata = training.metadata
    assert (metadata.status, metadata.runtime_s, metadata.total_flos) == ("finished", 4, end.get("total_flos"))
    assert not training.replaced


def test_a_summary_that_was_written_one_number_at_a_time():
    keys = ["train/loss", "train/train_runtime", "train/total_flos", "train/train_loss"]
    training = only(log_of([{"step": 10, key: 1} for key in keys], marked=True))
    assert set(points(training.curves)) == {"train/loss", *(key.replace("train/", "summary/") for key in keys[1:])}


def test_training_that_goes_on_after_its_summary_is_not_finished():
    log = log_of([{"step": 1, "loss": 2}, {"step": 1, "total_flos": 1} | END, {"step": 2, "loss": 1}])
    assert only(log).metadata.status is None


@pytest.mark.parametrize(
    "entries",
    [
        [{"step": 1} | END, {"step": 2} | END],
        [{"step": 1, "loss": 2}, {"step": 1} | END, {"step": 2, "loss": 1}, {"step": 2} | END],
        [{"step": 1, "loss": 2, "total_flos": 1}, {"step": 2, "loss": 1, "total_flos": 2}],
    ],
)
def test_the_summarys_keys_can_be_ordinary_metrics(entries):
    assert {name.split for name in only(log_of(entries)).curves} == {"train"}


@pytest.mark.parametrize(("second_epoch", "own"), [((10, 20), 3), ((30, 40), 3), ((30, 40), 0)])
def test_an_evaluation_that_logs_its_own_size_is_at_the_preceding_step(second_epoch, own):
    rows = []
    for epoch, counts in enumerate(((10, 20), second_epoch), 1):
        rows += [*(("train", epoch, count, 1.0) for count in counts), ("val", epoch, own, 3.0 - epoch)]
    curves = only(table("phase,epoch,iter,loss", *rows)).curves
    assert curves["train", "loss"].step.tolist() == [10, 20, 30, 40]
    assert points(curves)["eval/loss"] == [(20, 2), (40, 1)]


def test_an_epochs_row_loads_beside_the_steps_that_share_a_key_with_it():
    rows = [(1, 10, 4.0, None), (1, 20, 2.0, None), (1, None, 3.0, 2.5), (2, 30, 1.0, None), (2, None, 0.5, None)]
    log = table("epoch,step,train_loss,val_loss", *rows)
    assert points(only(log).curves) == {
        "train/loss": [(10, 4), (20, 2), (30, 1)],
        "train/loss_epoch": [(20, 3)],
        "eval/loss": [(20, 2.5)],
    }
    assert [reject.reason for reject in log.file.rejects] == ["the step is missing"]


def test_rows_count_from_one_again_where_the_writer_begins_anew():
    log = table("loss", (3.0,), (2.0,), (4.0,), (1.0,), purges=[(2, 0)])
    assert [points(each.curves) for each in trainings_of(log)] == [
        {"train/loss": [(1, 3.0), (2, 2.0)]},
        {"train/loss": [(1, 4.0), (2, 1.0)]},
    ]
