"""Logs in which a name is missing, stale or misleading, so that the numbers' order and course must tell."""

import pytest
from support import load, query, write

FALLING = [2.51, 1.93, 1.48, 1.22, 1.07, 0.96]
RISING = [0.52, 0.71, 0.78, 0.83, 0.86, 0.88]


def each(template, values=FALLING, start=0):
    return "".join(template.format(n=n, value=value) + "\n" for n, value in enumerate(values, start))


def conll(split):
    return (
        f"evaluate:{split}\nprocessed 900 tokens with 80 phrases; found: 70 phrases; correct: 60.\n"
        "accuracy:  9{n}.00%; precision:  {value}%; recall:  50.00%; FB1:  {value}\n"
        "              LOC: precision:  40.00%; recall:  30.00%; FB1:  3{n}.25  12\n"
    )


def batches(epoch, values):
    return each(f"Epoch: [{epoch}][{{n}}0]\tLoss {{value}} (3.1)", values)


BOOSTING = "{n}:\tlearn: {value}\ttest: {value}5\tbest: {value}5 ({n})\ttotal: 9ms\tremaining: 1s"
FILES = {
    "ranked.log": each(BOOSTING, RISING),
    "fitted.log": each(BOOSTING, RISING[::-1]),
    "tagger.log": each(conll("dev") + conll("test"), RISING),
    "scoring.log": each(conll("test"), RISING),
    "relaunched.log": batches(0, FALLING) + "".join(batches(epoch, [3.5 - epoch, 3.25 - epoch]) for epoch in range(3)),
    "capital.log": each("[1, {n}0] loss: {value}", start=1) + "Epoch 1/1, Loss: 1.53\n",
    "tutorial.log": each("0m 9s ({n}00 {n}0%) training loss = {value}", start=1),
    "stale.csv": "epoch,loss\n" + each("{n},{value}", FALLING[:4]) + each("{n},{value},7.5", RISING),
    "stale_twice.csv": "epoch,loss\n"
    + each("{n},{value}")
    + each("{n},{value},1", RISING[:3])
    + "0,4,3\n1,3,2\n2,2,1\n",
    "commas.csv": "epoch,loss\n0,3\n1,2,5\n2,2,1\n3,1,9\n4,1\n5,1\n6,1\n7,1\n",
    "lr_error.csv": "lr_0.1,lr_0.01\n" + each("{value},{value}7"),
    "width_error.csv": "width_64,width_128\n" + each("{value},{value}3", FALLING[1:]),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """The files share their curves, which must not make them one run."""
    folder = tmp_path_factory.mktemp("unnamed")
    write(folder / "lake/runlake.toml", '[[files]]\nglob = "*"\nseparate = true\n')
    return load(folder, FILES)


def curves(lake, run):
    sql = f"select split || '/' || metric, list(value order by step) from metrics where run = '{run}' group by all"
    return dict(query(lake, sql))


def last_steps(lake, prefix):
    return dict(query(lake, f"select run, last_step from runs where run like '{prefix}%'"))


def test_catboosts_rising_metric_is_no_loss(lake):
    assert curves(lake, "ranked")["train/score"] == RISING
    assert curves(lake, "fitted")["train/loss"] == RISING[::-1]
    assert query(lake, "select kind from findings where run = 'ranked'") == []


def test_validations_and_tests_in_turn_are_a_training(lake):
    found = curves(lake, "tagger")
    assert found["eval/fb1"] == found["test/fb1"] == RISING
    assert found["eval/loc_fb1"] == [30.25 + n for n in range(6)]
    assert last_steps(lake, "tagger") == {"tagger": 6}
    assert last_steps(lake, "scoring") == {}


def test_a_launch_that_died_in_its_first_epoch_does_not_lengthen_the_next(lake):
    assert last_steps(lake, "relaunched") == {"relaunched#1": 50, "relaunched": 32}


def test_an_epochs_mean_may_be_spelled_with_a_capital(lake):
    assert curves(lake, "capital") == {"train/loss": FALLING, "train/loss_epoch": [1.53]}


def test_the_tutorials_counter_may_be_followed_by_a_label(lake):
    assert last_steps(lake, "tutorial") == {"tutorial": 600}


def test_a_training_under_a_stale_header_gets_no_wrong_name(lake):
    assert curves(lake, "stale#1") == {"train/loss": FALLING[:4]}
    assert curves(lake, "stale") == {"train/column_2": RISING, "train/column_3": [7.5] * 6}
    assert query(lake, "select line from rejects where path like '%stale.csv'") == [(6,)]
    assert sorted(last_steps(lake, "stale_twice").values()) == [2, 2, 5]


def test_rows_that_count_on_with_more_cells_are_rejects(lake):
    assert curves(lake, "commas") == {"train/loss": [3, 1, 1, 1, 1]}


def test_each_value_of_a_swept_setting_is_a_run(lake):
    assert last_steps(lake, "lr_error") == {"lr_error/lr_0.1": 6, "lr_error/lr_0.01": 6}
    assert curves(lake, "lr_error/lr_0.1") == {"train/error": FALLING}
    assert curves(lake, "width_error/width_64") == {"train/error": FALLING[1:]}
