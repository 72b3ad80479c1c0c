import numpy as np
import pytest
from trainings import training_of

from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.model.training import Curve, Origin
from runlake.pipelines.settings import Settings

IMPROVING, LEVEL = [4, 3, 2, 1], [4, 1, 2, 3]


def at(*steps):
    return {"loss": dict.fromkeys(steps, 1.0)}


def in_epochs(*epochs):
    steps = np.arange(1, len(epochs) + 1) * 50
    return {"loss": Curve.of(steps, 1 / steps, Origin("loss", 0, "csv/1"), epoch=np.array(epochs, float))}


@pytest.mark.parametrize(
    ("curves", "options", "expected"),
    [
        pytest.param(at(1, 2), {}, False, id="no plan"),
        pytest.param(at(1, 2), {"status": "incomplete"}, True, id="the tracker never closed it"),
        pytest.param(at(1, 2), {"status": "finished", "max_steps": 9}, False, id="it was told to stop"),
        (at(800, 900), {"max_steps": 1000}, True),
        pytest.param(at(300, 600, 900), {"max_steps": 1000}, False, id="no further point was due"),
        pytest.param(at(0, 300, 600), {"max_steps": 900}, False, id="counted from 0"),
        (in_epochs(0, 1, 2), {"params": {"trainer.max_epochs": 10}}, True),
        pytest.param(in_epochs(7, 8, 9), {"params": {"max_epochs": 10}}, False, id="epochs counted from 0"),
        pytest.param(in_epochs(2, 5, 8), {"params": {"max_epochs": 10}}, False, id="short epochs"),
        pytest.param(in_epochs(0, 1, 2), {"params": {"max_epochs": -1}}, False, id="no limit"),
    ],
)
def test_what_shows_that_a_run_had_more_to_do(curves, options, expected):
    assert summarise(training_of(curves, **options), Settings()).run["has_work_left"] is expected


@pytest.mark.parametrize(
    ("params", "evaluated", "expected"),
    [
        ({"patience": 2}, LEVEL, False),
        ({"trainer.callbacks.0.class_path": "lightning.pytorch.callbacks.EarlyStopping"}, LEVEL, False),
        ({"early_stopping": True}, LEVEL, False),
        ({"patience": 2}, IMPROVING, True),
        ({"patience": 100}, LEVEL, True),
        ({"scheduler.patience": 2, "early_stopping": False}, LEVEL, True),
    ],
)
def test_a_plan_proves_nothing_once_early_stopping_may_have_ended_the_run(params, evaluated, expected):
    training = training_of({"loss": IMPROVING, "eval/loss": evaluated}, params=params, max_steps=100)
    assert summarise(training, Settings()).run["has_work_left"] is expected
