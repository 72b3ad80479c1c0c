"""Columns that are judged by how they behave, nested counters, printed settings, and the account of each template."""

import time

import numpy as np
import pytest
from printed import WRITERS, curves, read, twice
from support import load, query

from runlake.pipelines.model.behaviour import behaviour_of
from runlake.pipelines.model.vocabulary import is_loss

EPOCHS = "".join(f"Epoch {n} loss 0.{9 - n}\n" for n in range(1, 5))


def lines(template, count=4):
    return "".join(template.replace("<e>", str(n)) + "\n" for n in range(1, count + 1))


@pytest.mark.parametrize(
    ("values", "behaviour"),
    [
        ([], "constant"),
        ([0.5, np.nan, 0.5], "constant"),
        ([1, 1, 2, 2, 5], "counter"),
        ([10, 20, 30, 10, 20, 30], "restarting counter"),
        ([1.7e9, 1.7e9 + 3], "clock"),
        ([1.5, 3.1, 4.6, 6.0, 7.6], "clock"),
        ([0.1, 0.5, 0.7, 0.75, 0.76], "measurement"),
        ([30, 42, 50, 38, 34, 41, 56, 57, 36], "measurement"),
    ],
)
def test_behaviour(values, behaviour):
    assert behaviour_of(np.array(values, float)) == behaviour


def test_one_definition_of_a_loss():
    losses = ["loss", "Val Loss", "loss2", "boxloss", "cross_entropy", "Train Cost", "nll", "scale_loss", "loss_epoch"]
    others = ["loss_scale", "loss_std", "best_loss", "packet_loss", "token_cost", "accuracy"]
    assert list(filter(is_loss, losses + others)) == losses


@pytest.mark.parametrize(
    "template",
    [
        "Epoch <e> 0.<e> train loss 1.<e> val loss",
        "Epoch <e>: loss → 0.<e> (train), 1.<e> (val)",
        "Epoch <e> train loss (lower is better) : 0.<e>, val loss (lower is better) : 1.<e>",
        "Loss of Train set in round <e>: 0.<e>\nLoss of Validation set in round <e>: 1.<e>",
        "load took 2s, epoch <e> loss 0.<e> val_loss 1.<e>\nwrote 3 files after step 0",
        "Epoch <e> loss 0.<e> val_loss 1.<e>\ntensor(7.<e>, grad_fn=<MeanBackward0>)",
        "[rank0] step <e> loss -1.0 val_loss 0.0\n[rank3] step <e> loss 0.<e> val_loss 1.<e>",
    ],
)
def test_both_losses_are_found(tmp_path, template):
    found = curves(tmp_path, lines(template, 3))
    assert (found["train/loss"], found["eval/loss"]) == ({1: 0.1, 2: 0.2, 3: 0.3}, {1: 1.1, 2: 1.2, 3: 1.3})


def test_the_split_in_a_key_covers_no_other_key(tmp_path):
    found = curves(tmp_path, lines("step:<e> - loss:0.<e> - val/score:0.5 - critic/score:1.<e> - timing/testing:2.5"))
    assert set(found) == {"train/loss", "eval/score", "train/critic_score", "train/timing_testing"}


def test_a_label_before_a_closing_line_covers_all_its_keys(tmp_path):
    found = curves(tmp_path, lines("step <e> val_loss:1.<e> val_acc:0.<e>") + "ema val_loss:0.75 val_acc:0.95\n")
    assert (found["eval/accuracy"][4], found["eval/ema_acc"]) == (0.4, {4: 0.95})


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [
        ("job.log", lines("Epoch <e> accuracy 0.<e>"), {"eval/accuracy"}),
        ("job.log", lines("Epoch <e> accuracy 0.<e> loss 2.5"), {"train/accuracy", "train/loss"}),
        ("sts_evaluation_results.csv", "epoch,cosine,f1\n" + lines("<e>,0.<e>,0.5"), {"eval/cosine", "eval/f1"}),
    ],
)
def test_a_score_is_of_training_only_beside_a_training_loss(tmp_path, name, content, names):
    assert set(curves(tmp_path, content, name=name)) == names


def test_each_validation_between_steps_is_kept(tmp_path):
    found = curves(tmp_path, lines("Iter(train) [<e>00/400] loss: 0.<e>\nIter(val) [9/9] mIoU: 4<e>.5"))
    assert found["eval/miou"] == {100: 41.5, 200: 42.5, 300: 43.5, 400: 44.5}


def test_a_column_that_counts_within_epochs_is_the_step(tmp_path):
    content = "".join(f"epoch {n // 3} seen: {n + 1}00 loss 0.{n + 1}\n" for n in range(9))
    file, (training,) = read(tmp_path, content)
    assert training.curves["train", "loss"].step.tolist() == list(range(100, 1000, 100))
    assert [each.step_from for each in file.templates] == ["unnamed counter"]


def test_such_a_column_is_the_step_of_a_table_too(tmp_path):
    content = "epoch,seen,loss\n" + "".join(f"{n // 3},{n + 1}00,0.{n + 1}\n" for n in range(9))
    assert list(curves(tmp_path, content, name="m.csv")["train/loss"]) == list(range(100, 1000, 100))


def test_a_long_table_has_no_metrics_of_its_index_or_its_settings(tmp_path):
    rows = "".join(f"{n},{n}0,{k}.{n},run{k},0.{k},loss\n" for k in (1, 2) for n in range(1, 5))
    _, trainings = read(tmp_path, "idx,step,value,run.hash,run.hparams.lr,metric.name\n" + rows, name="m.csv")
    assert [(each.params["lr"], list(each.curves)) for each in trainings] == [
        (k, [("train", "loss")]) for k in (0.1, 0.2)
    ]


def test_episodes_below_an_evaluation_heading_are_no_second_training(tmp_path):
    found = curves(
        tmp_path, lines("Episode <e> reward <e>.5", 9) + "== EVALUATION ==\n" + lines("Episode <e> reward 9.<e>")
    )
    assert {name: len(points) for name, points in found.items()} == {"train/reward": 9, "eval/reward": 4}


@pytest.mark.parametrize(
    ("opening", "client", "closing"),
    [
        ("Round {n}\n", "", ""),
        ("Round {n}\n", "", "Test accuracy: 0.{n}\n"),
        ("", "Client {k} ", "Round {n} test accuracy: 0.{n}\n"),
        ("", "Round {n} ", ""),
    ],
)
def test_epochs_that_restart_within_rounds_are_one_training(tmp_path, opening, client, closing):
    def one_round(n):
        local = (f"{client}Epoch {e} loss {n}.{k}{e}\n".format(n=n, k=k) for k in (1, 2, 3) for e in (1, 2))
        return opening.format(n=n) + "".join(local) + closing.format(n=n)

    found = curves(tmp_path, "".join(map(one_round, range(1, 5))))
    assert list(found["train/loss"]) == list(range(1, 25))
    assert found.get("test/accuracy") == ({6: 0.1, 12: 0.2, 18: 0.3, 24: 0.4} if closing else None)


def test_rounds_nest_in_a_table_too(tmp_path):
    rows = "".join(f"{n},{e},{n}.{k}{e}\n" for n in (1, 2, 3) for k in (1, 2) for e in (1, 2))
    assert list(curves(tmp_path, "round,epoch,loss\n" + rows, name="m.csv")["train/loss"]) == list(range(1, 13))


def test_trainings_that_print_only_validation_stay_apart(tmp_path):
    early = lines("Epoch <e> val loss 1.<e>") + lines("Epoch <e> val loss 2.<e>")
    _, trainings = read(tmp_path, early + lines("Epoch <e> train loss 0.<e>\nEpoch <e> val loss 3.<e>"))
    assert [each.curves["eval", "loss"].value[0] for each in trainings] == [1.1, 2.1, 3.1]


def test_a_known_writer_silences_no_lines_that_outnumber_its_own(tmp_path):
    dicts = twice("{'eval_loss': 1.<e>, 'eval_samples_per_second': 4.5, 'epoch': 12.0}")
    assert len(curves(tmp_path, lines("Epoch <e> loss 0.<e>5", 12) + dicts.split("\n")[0])["train/loss"]) == 12


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.md", "".join(f"Try {n}:\n```\n{twice(f'Iter <e>: Train loss {n}.<e>')}```\n" for n in (1, 2))),
        (
            "trials.csv",
            "batch_size,val_accuracy,epochs\n" + "".join(f"{n},0.{n},{n**3 % 23 + 9}\n" for n in range(20)),
        ),
    ],
)
def test_quotations_and_trials_give_no_points(tmp_path, name, content):
    assert read(tmp_path, content, name=name)[1] == []


@pytest.mark.parametrize(
    ("printed", "params"),
    [
        ("Namespace(lr=0.01, net='tiny', hook=<function f at 0x7f>)", {"lr": 0.01, "net": "tiny"}),
        (
            "{'optim': {'lr': 3e-06,\n           'betas': [0.9, 0.95]}}",
            {"optim.lr": 3e-06, "optim.betas": "[0.9, 0.95]"},
        ),
        ("stages = [\n    dict(\n        end=40,\n        power=0.9)\n]", {"stages.0.end": 40, "stages.0.power": 0.9}),
        ("TrainingArguments(\nseed=7,\nbf16=True,\n)", {"seed": 7, "bf16": True}),
        ("optimizer = dict(type='SGD', lr=0.1)", {"optimizer.type": "SGD", "optimizer.lr": 0.1}),
        (
            "Options:\n  depth: 4\n  data: cifar\nsolver:\n  decay: 0.5",
            {"depth": 4, "data": "cifar", "solver.decay": 0.5},
        ),
        ("Using device: cuda\nThe data is ready.\nBatch size: 32", {"Batch_size": 32}),
        ("import os\ndef main():\n    lr = 0.1\n    seed = 3", {}),
    ],
)
@pytest.mark.parametrize("prefix", ["", "2030-01-02 03:04:05,678 - fit - INFO - ", "(Runner pid=77) "])
def test_settings_above_the_first_measurement_are_params(tmp_path, prefix, printed, params):
    _, (training,) = read(tmp_path, "".join(f"{prefix}{line}\n" for line in f"{printed}\n{EPOCHS}".splitlines()))
    assert (training.params, list(training.curves)) == (params, [("train", "loss")])


def test_each_launch_has_its_own_settings(tmp_path):
    content = "".join(f"Namespace(lr=0.{n})\n" + lines(f"Epoch <e> loss {n}.<e>") for n in (1, 2))
    assert [each.params for each in read(tmp_path, content)[1]] == [{"lr": 0.1}, {"lr": 0.2}]


def test_a_text_file_of_options_describes_the_run_beside_it(tmp_path):
    options = "--- Options ---\n   lr: 0.002 \t[default: 0.1]\n netG: unet\ntoken: hunter2hunter2\n--- End ---\n"
    lake = load(tmp_path, {"a/opt.txt": options, "a/train.log": EPOCHS})
    found = dict(query(lake, "select key, value from params"))
    assert (found["lr"], found["netG"], "hunter2" in found["token"]) == ("0.002", "unet", False)


def test_every_varying_column_is_accounted_for(tmp_path):
    content = "".join(f"Epoch {n} loss 0.{n} acc 0.5\nval acc 0.{n}\n~ {n * 7 % 5}.25 ~\n" for n in range(1, 13))
    file, _ = read(tmp_path, content)
    counted, placed, unread = file.templates
    assert counted.examples == tuple(f"Epoch {n} loss 0.{n} acc 0.5" for n in (1, 2, 3))
    assert counted.columns == (
        ("epoch", "counter", "axis"),
        ("loss", "measurement", "metric"),
        ("acc", "constant", "metric"),
    )
    assert (counted.guessed_step, counted.guessed_split) == (False, ("acc",))
    assert (placed.step_from, placed.guessed_split, placed.read) == ("nearest counter", (), 12)
    assert (unread.is_unread, unread.line, unread.lines) == (True, 3, 12)
    assert [(each.reason, each.times) for each in file.rejects] == list(unread.left_out)


@pytest.mark.parametrize("name", ["XGBoost", "torchtune", "Flair", "episodes", "ordinals"])
def test_the_patterns_of_the_templates_read_the_same_values(tmp_path, name):
    content = twice(WRITERS[name][0])
    patterns = tuple(each.pattern for each in read(tmp_path, content)[0].templates)
    found = curves(tmp_path, content, pattern=patterns)
    assert all(points in found.values() for points in WRITERS[name][1].values())


@pytest.mark.parametrize("piece", ["\\'", "{'a': ", "a: 1, ", "Namespace(\n", "[x] ", "a/b,"])
def test_no_preamble_takes_long(tmp_path, piece):
    began = time.process_time()
    assert "train/loss" in curves(tmp_path, "{'" + piece * (60_000 // len(piece)) + "\n" + EPOCHS)
    assert time.process_time() - began < 3
