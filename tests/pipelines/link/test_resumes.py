import numpy as np
import pytest

from runlake.pipelines.link.compare.resumes import resume_fit
from runlake.pipelines.model.training import LOSS, Curve, Name, Origin


def attempt(first, last, every=10, scale=1.0, delay=0, clock=0.0):
    """A noisy falling loss. With a `delay` it is that many steps behind, as a training is that began anew."""
    step = np.arange(first, last + 1, every)
    loss = scale * (0.5 + 4 * np.exp(-(step - delay) / 200)) + np.random.default_rng(first).normal(0, 0.02, len(step))
    return {LOSS: Curve.of(step, loss, Origin("loss", 0, "csv/1"), wall_time=clock + step.astype(float))}


@pytest.mark.parametrize(
    ("later", "resumes"),
    [
        pytest.param(attempt(810, 2000, clock=5000), True, id="from a checkpoint"),
        pytest.param(attempt(1010, 2000, clock=5000), True, id="from the last step"),
        pytest.param(attempt(10, 2000, clock=5000), False, id="from the start"),
        pytest.param(attempt(30, 2000, clock=5000), False, id="without its first lines"),
        pytest.param(attempt(100, 2000, every=100, clock=5000), False, id="logged less often"),
        pytest.param(attempt(1500, 2000, clock=5000), False, id="past where the other stopped"),
        pytest.param(attempt(810, 2000), False, id="at the same time"),
        pytest.param(attempt(810, 2000, delay=800, clock=5000), False, id="with an untrained model's loss"),
        pytest.param(attempt(310, 2000, scale=0.5, clock=5000), False, id="on another curve"),
    ],
)
def test_a_resume_begins_where_the_other_was(later, resumes):
    assert (resume_fit(attempt(10, 1000), later) is not None) == resumes


def test_a_run_that_blew_up_is_resumed_from_before_that():
    earlier = attempt(10, 1000)
    earlier[LOSS].value[80:] = 50
    assert "step 810" in resume_fit(earlier, attempt(810, 2000, clock=5000)).reason


def test_an_agent_is_known_by_its_reward():
    def agent(first, last, scale, clock):
        reward = attempt(first, last, clock=clock)[LOSS]
        return attempt(first, last, scale=scale, clock=clock) | {Name("train", "ep_rew_mean"): reward}

    assert "ep_rew_mean" in resume_fit(agent(10, 1000, 1, 0), agent(810, 2000, 50, 5000)).reason
