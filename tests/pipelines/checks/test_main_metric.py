import math

import numpy as np
import pytest

from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.model.training import Curve, Name, Origin, RunMetadata, Training
from runlake.pipelines.settings import Settings


def rows_of(curves, params=None, best=None):
    made = {
        Name(*name.split("/")): Curve.of(np.arange(len(values)), np.array(values, float), Origin(name, 0, "csv/1"))
        for name, values in curves.items()
    }
    training = Training("csv", curves=made, params=params or {}, metadata=RunMetadata(best_metric=best))
    return summarise(training, Settings()).metrics


def main_of(names, params=None, best=None):
    curves = {name: [at + 0.25, at + 0.75, at + 0.5] for at, name in enumerate(names.split())}
    return next((row for row in rows_of(curves, params, best) if row["main_reason"]), None)


@pytest.mark.parametrize(
    ("names", "expected", "reason", "replaces_loss"),
    [
        ("train/loss train/accuracy", "train/loss", "loss", False),
        ("train/loss eval/loss eval/mean_token_accuracy", "eval/loss", "loss", False),
        ("eval/loss eval/precision eval/accuracy eval/f1 eval/f1_class_3", "eval/f1", "score", False),
        ("eval/map50_b eval/map50_95_b eval/recall_b", "eval/map50_95_b", "score", False),
        ("train/loss test/accuracy eval/accuracy", "eval/accuracy", "score", False),
        ("train/loss summary/eval_accuracy", "summary/eval_accuracy", "score", False),
        ("train/loss train/reward train/reward_std train/rewards_format_mean", "train/reward", "reward", True),
        ("train/loss eval/loss train/reward eval/reward", "eval/reward", "reward", True),
        ("train/value_loss train/rollout_ep_rew_mean", "train/rollout_ep_rew_mean", "reward", True),
        ("train/loss train/rewards_chosen train/rewards_margins", "train/loss", "loss", False),
        ("train/loss train/mean_reward train/margin", "train/loss", "loss", False),
        ("train/g_loss train/d_loss eval/fid", "eval/fid", "score", True),
        ("train/box_loss eval/recall", "eval/recall", "score", False),
    ],
)
def test_the_main_metric_by_names(names, expected, reason, replaces_loss):
    row = main_of(names)
    assert (f"{row['split']}/{row['metric']}", row["main_reason"], row["replaces_loss"]) == (
        expected,
        reason,
        replaces_loss,
    )


def test_a_run_in_which_nothing_has_a_goal_has_no_main_metric():
    assert main_of("train/learning_rate eval/score") is None


@pytest.mark.parametrize(
    ("params", "best", "goal", "value"),
    [
        ({"metric_for_best_model": "score", "greater_is_better": True}, None, "max", 0.75),
        ({"callbacks.checkpoint.monitor": "val/score", "callbacks.checkpoint.mode": "min"}, None, "min", 0.25),
        ({}, 0.75, "max", 0.75),
    ],
)
def test_the_trainer_names_the_metric_and_its_direction(params, best, goal, value):
    row = main_of("eval/score eval/accuracy", params, best)
    assert (row["metric"], row["main_reason"], row["main_goal"], row["rank_value"]) == ("score", "trainer", goal, value)
    assert row["goal"] is None


def test_a_monitored_loss_that_means_nothing_is_passed_over():
    assert main_of("eval/loss train/reward", {"metric_for_best_model": "loss"})["metric"] == "reward"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7], 7),
        (list(range(100, 0, -1)), 1),
        ([9] * 90 + [3, 1] * 5, 2),
        ([9] * 7 + [4, math.nan, 1, 5, 2], 3),
        ([3, 1] * 10 + [math.inf], math.inf),
        ([1.5e308, 0.5e308] * 4, 1e308),
    ],
)
def test_a_training_metric_ranks_by_its_last_stretch_if_that_is_noisy(values, expected):
    assert rows_of({"train/loss": values})[0]["rank_value"] == pytest.approx(expected)
