import numpy as np
import pytest

from runlake.pipelines.checks.gpu_use import devices_of, sampled_seconds
from runlake.pipelines.checks.registry import run_checks
from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.model.provenance import Provenance
from runlake.pipelines.model.system_metrics import Gauge, Samples, union
from runlake.pipelines.model.training import Training
from runlake.pipelines.settings import Settings

FREE, BUSY, SLOW = (0, 1), (95, 60), (12, 60)
"""A GPU's utilization and memory."""


def machine(*gpus, claimed=(), minutes=30, start=0, node=""):
    time = (1_700_000_000 + start + np.arange(0, minutes * 60 + 1, 15)) * 1_000_000
    metrics = {}
    for index, values in enumerate(gpus):
        named = dict(zip(("gpu_utilization_percent", "gpu_memory_percent"), values, strict=True))
        for metric, value in (named | ({"gpu_in_use": 1} if index in claimed else {})).items():
            metrics[Gauge(metric, node, index)] = Samples(time, np.full(len(time), float(value)))
    return metrics


@pytest.mark.parametrize(
    ("metrics", "launch", "devices"),
    [
        (machine(BUSY, BUSY, FREE, FREE), {}, 2),
        (machine(SLOW, FREE), {}, 1),
        (machine(FREE, FREE), {}, None),
        (machine(BUSY, (80, 15)), {}, None),
        (machine(BUSY, (80, 15), claimed=[1]), {}, 1),
        (machine(BUSY, BUSY, claimed=[0, 1]), {}, 2),
        (machine(BUSY, BUSY, claimed=[0]), {}, None),
        (machine(BUSY, BUSY, claimed=[0]), {"processes": 16}, 16),
        (machine(BUSY, BUSY), {"nodes": 3}, 6),
        (machine(BUSY, BUSY, node="a") | machine(BUSY, BUSY, node="b", start=4), {"nodes": 2}, 4),
        (union([machine(BUSY, FREE), machine(FREE, BUSY, start=90_000)]), {}, 1),
        ({}, {"processes": 1}, 1),
        ({}, {}, None),
    ],
)
def test_devices_are_the_gpus_that_were_the_runs_own(metrics, launch, devices):
    assert devices_of(metrics, Provenance(**launch)) == devices


def test_the_wait_between_attempts_is_no_running_time():
    assert sampled_seconds(union([machine(BUSY), machine(BUSY, start=90_000)])) == 3600


@pytest.mark.parametrize(
    ("metrics", "params", "found"),
    [
        (machine(SLOW, SLOW, FREE), {}, "warning: Its 2 GPUs were busy 12% of the time, over 30 minutes"),
        (machine((95, 20), SLOW, claimed=[1]), {}, "warning: The run's GPU was busy 12%"),
        (machine(SLOW, (20, 15)), {}, "warning: Even the busiest GPU was busy 20%"),
        (machine(FREE), {}, "info: No GPU of the machine was used in 30 minutes"),
        (machine(FREE), {"device": "cpu"}, None),
        (machine(BUSY, FREE, FREE, FREE), {}, None),
        (machine(BUSY, (0, 20)), {}, None),
        (machine((35, 60)), {}, None),
        (machine(SLOW, minutes=9), {}, None),
        (union([machine(FREE, minutes=15), machine(BUSY, start=915)]), {}, None),
    ],
)
def test_idle_gpus_are_found_unless_they_may_be_someone_elses(metrics, params, found):
    training = Training("wandb", params=params, system_metrics=metrics)
    findings = run_checks(training, summarise(training, Settings()), ["idle_gpu"])
    said = [f"{each['severity']}: {each['message']}"[: len(found or "")] for each in findings]
    assert said == ([found] if found else [])
