import math

import numpy as np
import pytest

from runlake.warehouse.query import statistics
from runlake.warehouse.query.statistics import Sample, confidence_interval, importances, welch_p_value


def sample(values):
    return Sample(len(values), float(np.mean(values)), float(np.std(values, ddof=1)))


def search(random, runs, idle=5):
    params = {"lr": 10 ** random.uniform(-5, -1, runs), "act": random.choice(["relu", "gelu", "tanh"], runs)}
    params |= {f"idle_{at}": random.integers(0, (2, 6, 1000)[at % 3], runs) for at in range(idle)}
    return {name: values.tolist() for name, values in params.items()}


def test_groups_without_spread():
    assert confidence_interval(Sample(3, 2.0, 0.0)) == (2.0, 2.0)
    assert [welch_p_value(Sample(2, 1.0, 0.0), Sample(2, mean, 0.0)) for mean in (1.0, 2.0)] == [1, 0]


def test_a_weaker_param_is_found_behind_a_stronger_one_and_a_mere_companion_is_not():
    random = np.random.default_rng(1)
    params = search(random, 60)
    params["min_lr"] = [lr / 10 for lr in params["lr"]]
    params["companion"] = (np.log10(params["lr"]) + random.normal(0, 0.5, 60)).tolist()
    loss = (np.log10(params["lr"]) + 3) ** 2 + (np.array(params["act"]) == "tanh") + random.normal(0, 0.2, 60)
    found = importances(params, loss.tolist())
    assert [(each.name, each.varies_with) for each in found] == [("lr", ["min_lr"]), ("act", [])]
    assert 0.8 < sum(each.share for each in found) <= 1


def test_nothing_is_explained_by_lacking_a_param_or_by_a_name_of_each_runs_own():
    params = {"late": [1] * 10 + [None] * 10, "name": [f"run {at}" for at in range(20)], "unknown": [None] * 20}
    assert importances(params, [*range(19), math.inf]) == []
    assert importances({"lr": list(range(20))}, [1.0] * 20) == []


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "idle"), [(8, 2), (20, 30), (60, 5)])
def test_a_shuffled_metric_names_a_param_in_about_one_sweep_of_twenty(runs, idle):
    random = np.random.default_rng(runs)
    fooled = sum(bool(importances(search(random, runs, idle), random.lognormal(0, 2, runs))) for _ in range(300))
    assert 5 <= fooled <= 25


@pytest.mark.services
def test_intervals_and_tests_are_those_of_scipy():
    from scipy import stats

    random = np.random.default_rng(0)
    for _ in range(300):
        sizes, scale = random.choice([2, 3, 5, 30, 5000], 2), 10.0 ** random.integers(-9, 9)
        first, second = (random.normal(random.normal(), random.lognormal(), size) * scale for size in sizes)
        interval = stats.ttest_1samp(first, 0).confidence_interval()
        assert confidence_interval(sample(first)) == pytest.approx(tuple(interval), rel=1e-7, abs=0)
        expected = stats.ttest_ind(first, second, equal_var=False).pvalue
        assert welch_p_value(sample(first), sample(second)) == pytest.approx(expected, rel=1e-7, abs=1e-300)


@pytest.mark.services
def test_the_importance_of_a_choice_is_that_of_scipys_kruskal_wallis_test(monkeypatch):
    from scipy import stats

    monkeypatch.setattr(statistics, "SIGNIFICANCE", 1)
    random, choice = np.random.default_rng(0), np.arange(60) % 3
    for effect in (0, 0.1, 0.3, 1):
        values = (choice * effect + random.normal(size=60)).round(1)
        (found,) = importances({"choice": choice.tolist()}, values.tolist())
        expected = stats.kruskal(*(values[choice == level] for level in range(3)))
        assert found.share == pytest.approx(expected.statistic / 59)
        assert found.p_value == pytest.approx(expected.pvalue, abs=0.04)
