import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trainings import curve_of, training_of

from runlake.pipelines.checks.registry import run_checks
from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.model.training import Checkpoint, Curve, Origin
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import FINDINGS, SEVERITIES

NAN, INF = math.nan, math.inf


def findings(curves, settings=None, **options):
    training = training_of(curves, **options)
    return run_checks(training, summarise(training, settings or Settings()))


def found(curves, **options):
    return [(row["kind"], row["severity"], row["step"]) for row in findings(curves, **options)]


def noise(points, scale=0.02, seed=0):
    return 1 + np.random.default_rng(seed).normal(0, scale, points)


def healthy(points=200):
    return (1 + 2 * np.exp(-np.linspace(0, 8, points))) * noise(points)


def changed(values, start, replacement):
    values = np.array(values, float)
    values[start : start + len(replacement)] = replacement
    return values


@pytest.mark.parametrize(
    ("curves", "expected"),
    [
        ({"loss": [3, 2, NAN, NAN]}, [("non_finite", "error", 3)]),
        ({"loss": [NAN, NAN]}, [("non_finite", "error", 1)]),
        ({"loss": [3, INF, 2, 1]}, [("non_finite", "warning", 2)]),
        ({"loss": [3, NAN], "box_loss": [1, NAN], "eval/loss": [3, NAN]}, [("non_finite", "error", 2)]),
        ({"box_loss": [2, 1, NAN], "cls_loss": [2, 1, 0.5]}, [("non_finite", "error", 3)]),
        ({"loss": [3, 2, 1], "eval/loss": [3, NAN, NAN]}, [("non_finite", "warning", 2)]),
        ({"grad_norm": [1, 1, NAN, NAN, NAN]}, [("non_finite", "error", 3)]),
        ({"grad_norm": [INF, 1, 1] * 6}, [("non_finite", "warning", 1)]),
        pytest.param({"loss": [3, 2, 1], "eval/loss": [NAN] * 3}, [], id="never measured"),
        ({"eval/loss": [NAN] * 2, "eval/runtime": [8, 9]}, [("non_finite", "warning", 1)]),
        pytest.param({"eval/loss": [NAN] * 2, "eval/accuracy": [0, 0]}, [], id="filled rows"),
        pytest.param({"eval/loss": [NAN, 3, NAN, 2, NAN]}, [], id="measured now and then"),
        pytest.param({"loss": [NAN, 3, 2]}, [], id="row before training"),
        pytest.param({"loss": [6, NAN, 5, NAN, 4, NAN]}, [], id="evaluation rows"),
        pytest.param({"grad_norm": [INF, INF, 1, 1, 1, INF]}, [], id="loss scale search"),
        pytest.param({"loss": [3, 2], "aux_loss": [NAN, NAN], "reward_std": [1, NAN]}, [], id="unused part"),
    ],
)
def test_non_finite(curves, expected):
    assert found(curves) == expected


@pytest.mark.parametrize(
    ("curves", "expected"),
    [
        ({"loss": [2, 1.9, 0, 0, 0]}, [("zero_loss", "error", 3)]),
        ({"loss": [0, 0, 0]}, [("zero_loss", "error", 1)]),
        ({"loss": [2, *[0] * 10, 1.9]}, [("zero_loss", "warning", 2)]),
        (
            {"loss": [0.002, 0, 0, 0], "grad_norm": [1, NAN, NAN, NAN]},
            [("non_finite", "error", 2), ("zero_loss", "error", 2)],
        ),
        pytest.param({"loss": [2, 0.1, 0.002, 0.0001, 0, 0, 0]}, [], id="rounded away"),
        pytest.param({"loss": [2, 0, 1.8, 1.7]}, [], id="one masked batch"),
        pytest.param({"loss": [0, 0, 0, 0], "reward": [1, 2, 3, 4]}, [], id="policy gradient"),
    ],
)
def test_zero_loss(curves, expected):
    assert found(curves) == expected


def test_a_loss_that_leaves_and_stays_away_has_diverged():
    assert found({"loss": changed(healthy(), 150, 7 * noise(50))}) == [("diverged", "error", 151)]
    assert found({"loss": [2, 1, 1.2, 70, 900]}) == [("diverged", "error", 4)]


@pytest.mark.parametrize("marker", ["reward", "rollout_ep_rew_mean", "d_loss", "loss_g", "policy_loss"])
def test_rl_and_gan_losses_need_not_fall(marker):
    assert found({"loss": changed(healthy(), 150, 7 * noise(50)), marker: [1]}) == []
    assert found({"loss": noise(200), marker: [1]}) == []


def test_preference_tuning_has_an_ordinary_loss():
    assert found({"loss": 0.693 * noise(200), "rewards_chosen": [1]}) == [("plateau", "warning", 1)]


def test_divergence_is_dated_from_when_the_loss_left_its_level():
    loss = changed(healthy(), 150, np.repeat([7, 1.6, 7, 7, 7], 10) * noise(50))
    assert found({"loss": loss}) == [("diverged", "error", 151)]


def test_a_noisy_loss_that_fell_and_crept_back_has_diverged():
    trend = np.interp(np.arange(1000), [0, 40, 200, 999], [4.8, 1.8, 1.8, 4.5])
    assert [kind for kind, _, _ in found({"loss": trend * noise(1000, 0.2)})] == ["diverged"]


def test_a_spike_is_not_hidden_by_the_unrest_that_follows():
    loss = changed(healthy(60), 40, [4, 3, 2.8, 2.4, 1.5, 1, 1, 2.5, 2.9, 1.1])
    assert found({"loss": loss}) == [("loss_spike", "warning", 41)]


def test_a_small_rise_is_no_divergence():
    assert found({"loss": changed(healthy(), 150, 1.3 * noise(50))}) == []
    assert found({"loss": [*np.geomspace(2, 0.001, 50), *[0.004] * 20]}) == []


def test_a_loss_may_rise_while_the_model_gets_better():
    loss, diverged = {"loss": changed(healthy(), 100, 7 * noise(100))}, [("diverged", "error", 101)]
    rising, recovering = np.linspace(0.1, 0.8, 10), [0.5, 0.6, 0.7, 0.8, 0.9, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert found(loss | {"eval/map": curve_of(rising, 20)}) == []
    assert found(loss | {"eval/map": {110: 0.1, 130: 0.6, 150: 0.3, 170: 0.4, 190: 0.8}}) == []
    assert found(loss | {"eval/map": {110: 0.1, 130: 0.2, 150: 0.1, 170: 0.1, 190: 0.2}}) == diverged, "only noise"
    assert found(loss | {"eval/map": curve_of(recovering, 20)}) == diverged, "it was better before"
    assert found(loss | {"eval/map": curve_of(rising, 10)}) == diverged, "it was not evaluated since"
    assert found(loss | {"eval/recall": curve_of(rising, 20)}) == diverged, "saying yes to everything does that"


def test_an_opening_climb_is_no_spike():
    loss = np.concatenate([np.geomspace(0.2, 0.3, 25), np.geomspace(0.3, 3, 25), np.geomspace(3, 0.6, 1950)])
    assert found({"loss": loss}) == []
    assert found({"loss": changed(loss, 1500, [4])}) == [("loss_spike", "info", 1501)]


def test_a_running_mean_that_restarts_is_no_spike():
    def by_epoch(values):
        epochs = np.repeat(np.arange(4.0), 100)
        return {"loss": Curve.of(np.arange(400), values.ravel(), Origin("loss", 0, "csv/1"), epoch=epochs)}

    batches = changed(healthy(400), 300, [4]).reshape(4, 100)
    means = batches.cumsum(axis=1) / np.arange(1, 101)
    assert found(by_epoch(means)) == []
    assert found(by_epoch(batches)) == [("loss_spike", "info", 300)]
    assert found(by_epoch(changed(means.ravel(), 350, [4]))) == [("loss_spike", "info", 350)]


def test_spikes():
    assert found({"loss": changed(healthy(), 120, [4])}) == [("loss_spike", "info", 121)]
    [row] = findings({"loss": changed(changed(healthy(), 120, [6, 5, 4, 3, 2]), 170, [3])})
    assert (row["severity"], row["step"]) == ("warning", 121)
    assert "to 6 at step 121 and was back by step 125. It is the largest of at least 2" in row["message"]


def test_a_first_loss_or_a_small_bump_is_no_spike():
    assert found({"loss": changed(healthy(), 0, [50, 20])}) == []
    assert found({"loss": changed(healthy(), 120, [1.8])}) == []


def test_plateau():
    flat = noise(100)
    assert found({"loss": flat}) == found({"loss": [0.693] * 30}) == [("plateau", "warning", 1)]
    assert found({"loss": changed(flat, 0, [3])}) == [("plateau", "warning", 2)], "it is flat after the first point"
    assert found({"loss": changed(flat, 0, [30])}) == [], "it converged at once"
    assert found({"loss": np.linspace(0.253, 0.25, 100)}) == [("plateau", "warning", 1)], "it gains next to nothing"
    assert found({"loss": flat * np.linspace(1, 0.95, 100)}) == [], "it falls slowly"
    assert found({"loss": flat[:15]}) == [], "too few points"
    assert found({"loss": flat}, max_steps=10_000) == [], "it has only begun"
    assert found({"loss": dict(enumerate(flat, 5000))}) == [], "the start was not logged"
    assert found({"loss": flat, "eval/accuracy": [0.5, 0.6, 0.7, 0.8]}) == [], "the evaluation improves"
    assert found({"loss": flat, "epoch_loss": [1.1, 1.0, 0.9, 0.8]}) == [], "the means of its epochs fall"
    assert found({"loss": flat, "accuracy": 0.5 * flat}) == [("plateau", "warning", 1)]
    assert found({"box_loss": flat, "cls_loss": healthy(100)}) == [], "another part falls"


def test_overfitting():
    falling, turning = np.linspace(2, 0.2, 8), [2, 1.5, 1.2, 1.1, 1.2, 1.35, 1.5, 1.7]
    assert found({"loss": falling, "eval/loss": turning}) == [("overfitting", "warning", 4)]
    assert found({"loss": falling, "test/loss": turning}) == [("overfitting", "warning", 4)]
    assert found({"loss": falling, "eval/loss": turning, "eval/wer": falling}) == [("overfitting", "info", 4)]
    assert found({"loss": falling, "eval/loss": [2, 1.5, 1.2, 1.1, 1.11, 1.12, 1.14, 1.15]}) == [], "a small rise"
    assert found({"loss": falling, "eval/loss": [2, 1.5, 1.2, 1.1, 1.1, 1.1, 1.1, 1.7]}) == [], "one bad evaluation"
    assert found({"loss": [2, 1.5, 1, 1, 1, 1, 1, 1], "eval/loss": turning}) == [], "training stood still too"


@pytest.mark.parametrize(
    ("score", "severity"), [("precision_0", "warning"), ("recall", "warning"), ("recall_at_5", "info"), ("f1", "info")]
)
def test_precision_or_recall_alone_does_not_excuse_overfitting(score, severity):
    curves = {"loss": [4, 3, 2, 1], "eval/loss": [2, 3, 4, 5], f"eval/{score}": [0.1, 0.2, 0.3, 0.4]}
    assert found(curves) == [("overfitting", severity, 1)]


def test_a_steady_climb_is_overfitting_once_its_last_evaluation_is_high():
    def run(*evaluated):
        return found({"loss": np.linspace(2, 0.5, len(evaluated)), "eval/loss": evaluated})

    assert run(2, 2.05, 2.1, 2.14, 2.18, 2.24) == [("overfitting", "warning", 1)]
    assert run(2, 2.05, 2.1, 2.08, 2.18, 2.24) == [], "it is not steady"
    assert run(2, 2.01, 2.02, 2.03, 2.04, 2.9) == [], "one bad evaluation"


def test_the_score_of_one_class_does_not_speak_for_the_model():
    curves = {"loss": [4, 3, 2, 1], "eval/loss": [2, 3, 4, 5], "eval/misc_f1": [0.1, 0.2, 0.3, 0.4]}
    assert found(curves | {"eval/overall_f1": [0.8, 0.7, 0.6, 0.5]}) == [("overfitting", "warning", 1)]
    [row] = findings(curves | {"eval/overall_f1": [0.5, 0.6, 0.8, 0.7]})
    assert "eval/overall_f1 was best later, at step 3" in row["message"]


def test_a_small_steady_rise_is_overfitting_if_it_undoes_the_gain():
    def run(first):
        return {"loss": np.linspace(3, 2, 40), "eval/loss": np.interp(range(40), [0, 9, 39], [first, 2.9, 3])}

    assert found(run(3)) == [("overfitting", "warning", 10)]
    assert found(run(4)) == []


def trainer_report(train_loss, speed=10.0, every=100, **metadata):
    """A run of 1,000 steps that took 100 seconds, whose windows after step 600 have the mean loss 0.85."""
    curves = {"loss": np.repeat([3, 2.5, 2, 1.5, 1.3, 1.1, 1, 0.9, 0.8, 0.7], 100 // every)}
    report = {"train_loss": train_loss, "train_runtime": 100, "train_steps_per_second": speed}
    return findings(
        curves | {f"summary/{key}": {1000: value} for key, value in report.items()}, every=every, **metadata
    )


def test_the_trainers_summary_shows_a_resume():
    [old] = trainer_report(0.85 * 400 / 1000)
    assert (old["kind"], old["severity"], old["step"]) == ("resumed", "warning", 600)
    assert "average 1.48. Its 10 steps/s is 2.5 times the real 4." in old["message"]
    [new] = trainer_report(0.85, speed=4.0)
    assert (new["kind"], new["step"]) == ("resumed", 600)


def test_a_summary_that_fits_no_save_is_no_resume():
    assert trainer_report(1.48) == [], "the mean of the whole run"
    assert trainer_report(1.48 / 4) == [], "scaled by gradient accumulation"
    assert trainer_report(0.85) == [], "the speed covers every step"
    assert trainer_report(0.33, every=10, save_steps=500) == [], "no checkpoint was saved at step 610"


def test_a_restarting_token_counter_shows_a_resume():
    assert found({"num_tokens": [100, 200, 100, 200]}) == [("resumed", "info", 2)]
    assert found({"num_tokens": 1000 * noise(50)}) == []


def test_a_replaced_tail_shows_a_resume():
    loss = {"loss": [5, 4, 3, 2, 1]}
    assert found(loss, replaced={"loss": {3: 3.1, 4: 2.1}}) == [("resumed", "info", 2)]
    assert found(loss, replaced={"loss": {6: 0.5}}) == [("resumed", "info", 5)]
    assert found(loss, replaced={"loss": {3: 3.1, 5: 1.1}}) == [], "single steps were logged again"
    assert found(loss, replaced={"loss": [6, 5, 4, 3, 2]}) == [], "every step was logged twice"


def best_of(metric, values, chosen, **options):
    reported = {"best_metric": values[chosen // 10 - 1], "best_checkpoint": f"C:\\out\\checkpoint-{chosen}"}
    return found({f"eval/{metric}": values}, every=10, **reported, **options)


def test_best_mismatch():
    falling = [0.5, 0.4, 0.2, 0.3]
    assert best_of("wer", falling, 10) == [("best_mismatch", "error", 30)]
    assert best_of("accuracy", falling, 30, save_steps=10) == [("best_mismatch", "error", 10)]
    assert best_of("wer", falling, 20, save_steps=20) == [("best_mismatch", "error", 30)]
    assert best_of("wer", falling, 30) == []
    assert best_of("wer", falling, 40, save_steps=20) == [], "the best of those saved"
    assert best_of("wer", [0.5, 0.4, 0.2], 20, save_steps=20) == [], "the only one saved"
    assert found({"eval/wer": {0: 0.9, 10: 0.5}}, best_metric=0.9, save_steps=10**30) == [
        ("best_mismatch", "error", 10)
    ]
    assert best_of("mystery", falling, 10) == []
    assert best_of("wer", falling, 10, settings=Settings(goals={"wer": "max"})) == []


def test_best_missing():
    values, kept = [0.5, 0.7, 0.6], [Checkpoint(20, "a/checkpoint-20"), Checkpoint(30, "a/checkpoint-30")]
    assert best_of("loss", values, 10, checkpoints=kept) == [("best_missing", "warning", 10)]
    assert best_of("loss", values, 10, checkpoints=[Checkpoint(10, "a/checkpoint-10", on_disk=False), *kept]) != []
    assert best_of("loss", values, 10, checkpoints=[Checkpoint(10, "a/checkpoint-10"), *kept]) == []
    assert best_of("loss", values, 10) == [], "only the log was copied"
    assert best_of("loss", values, 10, checkpoints=[Checkpoint(30, "a/last-checkpoint")]) == [], "a Hub repository"


def test_memory_pressure():
    total = {"total_memory_available_gb": [80, 80]}
    assert found(total | {"max_memory_allocated_gb": [60, 78]}) == [("memory_pressure", "warning", None)]
    assert found(total | {"max_memory_allocated_gb": [60, 72]}) == []
    assert found({"system_gpu_0_memory_usage_percentage": [98]}) == [("memory_pressure", "info", None)]
    assert found({"system_gpu_0_utilization_percentage": [98]}) == []


TRENDS = {
    "power law": lambda x: 1 + 5 / np.sqrt(1 + 200 * x),
    "towards zero": lambda x: 2 * np.exp(-9 * x),
    "linear": lambda x: 3 - 1.5 * x,
    "stairs": lambda x: 2 / 2 ** np.floor(x * 2.99),
    "warm restarts": lambda x: 0.5 + 2 * np.exp(-5 * x) + 0.15 * np.cos(25 * x),
}
NOISES = {
    "normal": lambda rng, points: rng.normal(1, 0.1, points),
    "uniform": lambda rng, points: rng.uniform(0.6, 1.4, points),
    "lognormal": lambda rng, points: rng.lognormal(0, 0.7, points),
    "exponential": lambda rng, points: rng.exponential(1, points),
    "smoothed": lambda rng, points: np.convolve(rng.normal(1, 0.2, points + 9), np.full(10, 0.1), "valid"),
}


@pytest.mark.parametrize("shape", NOISES)
@pytest.mark.parametrize("trend", TRENDS)
def test_noise_raises_nothing(trend, shape):
    rng = np.random.default_rng(1)
    for points in [20, 60, 300, 3000] * 3:
        loss = TRENDS[trend](np.linspace(0, 1, points)) * NOISES[shape](rng, points)
        evaluated = TRENDS[trend](np.linspace(0, 1, 20)) * rng.normal(1, 0.03, 20)
        assert (
            found({"loss": loss, "eval/loss": dict(zip(range(0, points, points // 20), evaluated, strict=True))}) == []
        )


VALUES = st.lists(st.floats() | st.sampled_from([0.0, 1.0, 2.0]), min_size=1, max_size=60)
KEYS = ["loss", "eval/loss", "eval/wer", "grad_norm", "num_tokens", "summary/train_loss", "summary/train_runtime"]


@pytest.mark.filterwarnings("error")
@given(st.fixed_dictionaries(dict.fromkeys(KEYS, VALUES)), st.integers(), st.sampled_from([1, 10**17]))
def test_any_numbers_give_rows_that_fit_the_table(curves, save_steps, every):
    rows = findings(curves, every=every, save_steps=save_steps, best_metric=1.0, best_checkpoint="checkpoint-2")
    assert len({(row["kind"], row["split"], row["metric"]) for row in rows}) == len(rows)
    for row in rows:
        assert ["revision", *row, "first_seen_at"] == [column.name for column in FINDINGS.columns]
        assert row["severity"] in SEVERITIES
        assert row["step"] is None or type(row["step"]) is int


@pytest.mark.parametrize(("part", "kinds"), [("kl_loss", []), ("commit_loss", []), ("box_loss", ["diverged"])])
def test_a_penalty_may_rise_while_the_rest_of_the_loss_falls(part, kinds):
    curves = {"recon_loss": healthy(), part: np.linspace(1, 6, 200) * noise(200)}
    assert [kind for kind, _, _ in found(curves)] == kinds


def test_an_explosion_after_a_high_first_loss_has_diverged():
    loss = [41000, 22, 6.5, 2.4, 1.6, 1.15, 0.9, 0.7, 5.5e12, *np.geomspace(1.3e9, 1.9e5, 13)]
    assert found({"loss": loss}) == [("diverged", "error", 9)]


def test_any_lasting_explosion_has_diverged_and_none_is_a_plateau():
    random = np.random.default_rng(0)
    for _ in range(200):
        before, after = random.integers(8, 60), random.integers(4, 60)
        falling = changed(healthy(before), 0, [10 ** random.uniform(0.5, 6)])
        exploded = np.geomspace(*10 ** random.uniform(3, 13, 2), after) * noise(after, 0.2)
        assert [kind for kind, _, _ in found({"loss": [*falling, *exploded]})] == ["diverged"]
        assert "plateau" not in [kind for kind, _, _ in found({"loss": [*falling, *exploded, 1, 1, 1]})]


@pytest.mark.parametrize(("key", "severity"), [("Prec@1", "info"), ("prec1", "info"), ("prec_1", "warning")])
def test_precision_at_a_cutoff_is_a_score_of_the_whole_model(key, severity):
    rising = Curve.of(np.arange(1, 5), np.array([63.0, 78, 83, 92]), Origin(key, 0, "console/1"))
    [row] = findings({"loss": [4, 3, 2, 1], "test/loss": [2, 3, 4, 5], "test/prec_1": rising})
    assert row["severity"] == severity and "earlier checkpoint" not in row["message"]


@pytest.mark.parametrize(
    ("scores", "advises_earlier"),
    [
        ({"eval/accuracy": [0.5, 0.9, 0.9, 0.9]}, False),
        ({"eval/accuracy": {1: 0.5, 4: 0.9}}, False),
        ({"test/wer": [0.4, 0.3, 0.2, 0.1]}, False),
        ({"eval/f1": [0.9, 0.8, 0.7, 0.6], "eval/exact_match": [0.1, 0.2, 0.3, 0.4]}, False),
        ({"eval/accuracy": [0.9, 0.8, 0.7, 0.6]}, True),
        ({"eval/accuracy": [0.5] * 4}, True),
        ({"accuracy": [0.6, 0.7, 0.8, 0.9]}, True),
    ],
)
def test_no_earlier_checkpoint_is_advised_while_a_score_is_best_at_the_end(scores, advises_earlier):
    [row] = findings({"loss": [4, 3, 2, 1], "eval/loss": [2, 3, 4, 5]} | scores)
    assert ("earlier checkpoint" in row["message"]) == advises_earlier
