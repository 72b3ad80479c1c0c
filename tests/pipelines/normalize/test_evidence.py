"""What is decided within one log by its curves."""

import numpy as np
from logs import file_of, log_of, only, points, table, trainings_of

from runlake.pipelines.normalize.siblings.concatenate import concatenate


def loss_at(step, scale=1.0):
    return scale * (0.5 + 4 / (1 + step / 5))


def events(digest, steps, began, scale=1.0, pace=10.0):
    entries = [{"step": step, "loss": loss_at(step, scale)} for step in steps]
    return log_of(entries, file=file_of(digest), marked=True, wall_time=began + pace * np.arange(len(entries)))


def lengths(log):
    return [len(training.curves["train", "loss"]) for training in trainings_of(log)]


def test_a_step_that_goes_back_is_a_resume_only_on_the_old_curve():
    first = [(step, loss_at(step)) for step in range(1, 21)]
    assert lengths(table("step,loss", *first, *((step, loss_at(step, 1.02)) for step in range(11, 31)))) == [30]
    assert lengths(table("step,loss", *first, *((step, loss_at(step, 0.5)) for step in range(11, 31)))) == [20, 20]


def test_files_that_overlap_in_time_are_two_trainings():
    first = events(1, range(20), 0)
    assert lengths(concatenate([first, events(2, range(10, 30), 500, 1.01)])) == [30]
    assert lengths(concatenate([first, events(2, range(10, 30), 105, 1.01)])) == [20, 20]


def test_files_in_lockstep_are_ranks():
    training = only(concatenate([events(1, range(20), 0), events(2, range(20), 0.1, 1.1)]))
    assert {name.metric: curve.value[0] for name, curve in training.curves.items()} == {"loss": 4.5, "loss_rank1": 4.95}


def test_a_training_that_follows_a_summary_is_another():
    def trained(*steps):
        summary = {"step": steps[-1], "train_loss": 1, "total_flos": 1}
        return [*({"step": step, "loss": loss_at(step)} for step in steps), summary]

    assert lengths(log_of(trained(1, 2, 3, 4) + trained(3, 6))) == [4, 2]
    assert lengths(log_of(trained(1, 2, 3, 4) + trained(5, 6))) == [6]
    assert lengths(log_of(trained(1, 2, 3, 4) + trained(1, 2), purges=[(5, 0)])) == [4, 2]


def test_a_step_that_restarts_while_the_loss_goes_on_is_counted_on():
    def passes(count, learned):
        rows = [
            (batch, loss_at(learned * done + batch, 1 + done * (not learned) / 50))
            for done in range(count)
            for batch in range(10)
        ]
        return table("step,loss", *rows)

    assert points(only(passes(3, learned=10)).curves)["train/loss"] == [(step, loss_at(step)) for step in range(30)]
    assert lengths(passes(3, learned=0)) == [10, 10, 10]
    assert lengths(passes(2, learned=10)) == [10, 10]


def test_a_key_that_restarts_while_training_goes_on_keeps_its_points():
    entries = []
    for epoch in range(2):
        entries += [{"step": 10 * epoch + batch, "loss": loss_at(10 * epoch + batch)} for batch in range(10)]
        entries += [{"step": batch, "val_loss": 10 * epoch + batch} for batch in range(3)]
    training = only(log_of(entries, marked=True))
    assert points(training.curves)["eval/loss"] == list(enumerate([0, 1, 2, 10, 11, 12]))
    assert not training.replaced


def test_batches_are_not_reported_as_epochs():
    entries = [{"step": 470 * epoch, "running_loss": 1} for epoch in range(1, 11)]
    entries += [{"step": epoch, "epoch_accuracy": 0.5} for epoch in range(10)]
    training = only(log_of(entries, marked=True, step_unit="epoch"))
    assert (training.metadata.last_step, training.metadata.last_epoch) == (9, 9)
    assert np.isnan(training.curves["train", "loss"].epoch).all()
