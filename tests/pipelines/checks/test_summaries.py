import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from trainings import curve_of, training_of

from runlake.pipelines.checks.curve_statistics import statistics_of
from runlake.pipelines.checks.goals import goal_of
from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.model.training import Name
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import RUN_METRICS, RUNS


def run_of(curves, **options):
    return summarise(training_of(curves, **options), Settings()).run


@pytest.mark.filterwarnings("error")
@given(st.lists(st.floats() | st.just(1.0), min_size=1), st.sampled_from([("loss", min), ("accuracy", max)]))
def test_a_curves_row_matches_a_plain_model(values, metric_and_best):
    metric, best = metric_and_best
    [row] = summarise(training_of({metric: values}), Settings()).metrics
    finite = [value for value in values if math.isfinite(value)]
    assert list(row) == [column.name for column in RUN_METRICS.columns[1:]]
    assert (row["points"], row["non_finite"]) == (len(values), len(values) - len(finite))
    assert (row["first_step"], row["last_step"]) == (1, len(values))
    assert repr((row["first_value"], row["last_value"])) == repr((values[0], values[-1]))
    assert (row["min_value"], row["max_value"]) == (min(finite, default=None), max(finite, default=None))
    assert row["best_value"] == best(finite, default=None)
    assert row["best_step"] == (values.index(best(finite)) + 1 if finite else None)
    if finite:
        exact = float(sum(map(Fraction, finite)) / len(finite))
        assert row["mean_value"] == pytest.approx(exact, abs=1e-12 * max(map(abs, finite)) + 1e-300)
    else:
        assert row["mean_value"] is None


def test_what_is_unknown_is_none():
    run = run_of({}, max_steps=0, tokens=0, total_flos=0.0, train_batch_size=10**30, last_step=-1, started_at=1e18)
    assert set(run) <= {column.name for column in RUNS.columns}
    known = {name: value for name, value in run.items() if value is not None}
    assert known == {"status": "unknown", "step_unit": "step", "points": 0, "has_work_left": False}


@pytest.mark.parametrize(
    ("steps", "options", "expected"),
    [
        ([10, 20], {}, ("unknown", 20, None)),
        ([10, 20], {"max_steps": 50, "last_step": 25}, ("incomplete", 25, 0.5)),
        ([10, 50], {"max_steps": 50, "last_step": 25, "status": "incomplete"}, ("finished", 50, 1)),
        ([10, 60], {"max_steps": 50}, ("finished", 60, 1)),
        ([10, 20], {"max_steps": 50, "status": "finished"}, ("finished", 20, 0.4)),
        ([10, 50], {"max_steps": 50, "status": "failed"}, ("failed", 50, 1)),
        ([0, 49], {"max_steps": 50}, ("finished", 49, 1)),
        ([9, 19, 49], {"max_steps": 50}, ("finished", 49, 1)),
        ([1, 2, 49], {"max_steps": 50}, ("incomplete", 49, 0.98)),
        ([1, 2], {"max_steps": 50, "unit": "row"}, ("unknown", 2, None)),
        ([1, 2], {"max_steps": 50, "unit": "epoch"}, ("unknown", 2, None)),
        ([1, 2], {"unit": "epoch", "params": {"epochs": 4}}, ("incomplete", 2, 0.5)),
        ([0, 3], {"params": {"max_iters": "4"}}, ("finished", 3, 1)),
        ([1, 2], {"params": {"epochs": 4}}, ("unknown", 2, None)),
    ],
)
def test_status_and_progress(steps, options, expected):
    run = run_of({"loss": dict.fromkeys(steps, 1.0)}, **options)
    assert (run["status"], run["last_step"], run["progress"]) == expected


@pytest.mark.parametrize(
    ("counted", "tokens"),
    [
        ([100, 200, 300], 300),
        ([100, 200, 100, 200], 400),
        ([100, 200, 300, 90, 200, math.nan, 400, 110], 810),
        ([100, 120, 90, 110, 95, 105, 99], None),
        ([512, 512, 512], None),
        ([0, 0], None),
        ([1e300], None),
    ],
)
def test_tokens_add_up_the_attempts(counted, tokens):
    assert run_of({"num_tokens": counted})["tokens"] == tokens


@pytest.mark.parametrize(
    ("curves", "seconds"),
    [
        ({"summary/train_runtime": [90], "loss": curve_of([2, 1], wall_time=[1e9, 1e9 + 5])}, 90),
        pytest.param({"loss": curve_of([4, 3, 2, 1], wall_time=[1e9, 1e9 + 5, 1.1e9, 1.1e9 + 5])}, 10, id="a pause"),
        ({"loss": [1]}, None),
    ],
)
def test_runtime(curves, seconds):
    assert run_of(curves)["runtime_s"] == seconds


def test_the_start_is_the_first_clock_reading():
    run = run_of({"loss": curve_of([2, 1], wall_time=[86400, 86460])})
    assert (run["started_at"], run["runtime_s"]) == (86400 * 10**6, 60)


GOALS = {
    "min": "loss g0_loss dice_loss loss_epoch epoch_loss wer top1_error perplexity rmse cross_entropy reward_loss",
    "max": "accuracy mean_token_accuracy map50_95_b bbox_ap50 f1_0 rouge1 exact_match rollout_ep_rew_mean acc_step",
    None: "learning_rate runtime grad_norm entropy loss_scale reward_std rewards_rejected neg_mse mystery gen_len",
}


@pytest.mark.parametrize("goal", GOALS)
def test_goals(goal):
    assert [metric for metric in GOALS[goal].split() if goal_of(Name("eval", metric), {}) != goal] == []


def test_settings_override_goals():
    goals = {"score": "max", "test/score": "min", "loss": "none"}
    names = Name("eval", "score"), Name("test", "score"), Name("eval", "loss"), Name("eval", "wer")
    assert [goal_of(name, goals) for name in names] == ["max", "min", None, "min"]


@pytest.mark.parametrize(("updates", "status"), [(19, "finished"), (18, "incomplete")])
def test_a_plan_in_timesteps_is_rounded_down_to_whole_updates(updates, status):
    training = training_of({"value_loss": {512 * update: 1.0 for update in range(1, updates + 1)}})
    training.params["total_timesteps"] = 10_000
    assert summarise(training, Settings()).run["status"] == status


@given(st.lists(st.lists(st.floats() | st.floats(0, 1), min_size=11, max_size=13), min_size=2, max_size=5))
def test_a_curves_summary_does_not_depend_on_its_batch(batch):
    trainings = [training_of({"loss": values}) for values in batch]
    together = statistics_of(curve for training in trainings for curve in training.curves.values())
    for training in trainings:
        assert repr(summarise(training, Settings(), together).metrics) == repr(summarise(training, Settings()).metrics)
