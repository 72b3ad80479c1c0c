"""The search finds what people type."""

import json
from datetime import datetime

import pytest
from browser import IN_BOTH
from page_logs import csv, reported
from support import load

pytestmark = pytest.mark.services

FOUND = {
    "imagenet": "a b vit",
    "shared-folder": "a b vit bare",
    "ResNet-50": "a",
    "vitb16": "vit",
    "resnet_18": "b",
    "model=ResNet-50": "a",
    "started>2026-03-01": "b vit bare",
    "started>=2026-03-01 started<2026-03-02": "a",
    "started_at=2026-03": "a b",
    "Started = 2026-03-02 09:00": "b",
    "started<today": "a b vit bare",
    "lr!=0.01": "b vit",
    "lr<1e-3": "b vit",
    "backbone.lr<1e-3": "a vit",
    "last_step=15,630": "a",
    "last step>10k": "a",
    "runtime>1h": "a",
    "runtime=1h 30m": "a",
    "runtime > 1 h": "a",
    "runtime<1.5 hours": "b vit bare",
    "runtime>1 min seed=1": "a vit",
    "runtime<=5m": "b vit bare",
    "final_loss=1.2346": "a",
    "size>1b": "b",
    "val_loss<0.6": "b",
    "eval_loss<0.6": "b",
    "Top1-Acc>0.5": "a",
    "loss<1.5": "a",
    "lr=0.01,seed=1": "a",
    "imagenet, seed=1 and lr<1": "a vit",
    "seed=2 or vit": "b vit",
    "betas=[0.9, 0.99]": "a",
}
SAID = {
    "lr<small": "“lr<small” is not understood: it needs a number, such as 1e-3, 20k or 1h.",
    "started>noon": "“started>noon” is not understood: it needs a date, such as 2026-03-01 or today.",
    "model>3": "“model>3” is not understood: “model” and “3” are not both numbers or dates.",
    "nothing=1": "No run has a param, column, metric or tag “nothing”, so “nothing=1” is looked for as text.",
    "lr:0.01": "“lr:0.01” is looked for as text. A filter is a key, one of = != < <= > >=, and a value.",
    "seed=1,2": "“2” is looked for as text. For either value, write seed=1 or seed=2.",
    "val_loss<1": "“val_loss” is read as best eval/loss.",
    "zebra": "No run has “zebra”.",
}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    def log(began, seconds, steps, loss, **more):
        start = datetime.fromisoformat(began).timestamp()
        return csv(step=[1, steps], timestamp=[start, start + seconds], loss=[loss + 1, loss], **more)

    params = {
        "a": {
            "model": "resnet50",
            "lr": 0.01,
            "backbone": {"lr": 1e-4},
            "seed": 1,
            "betas": [0.9, 0.99],
            "size": "350m",
        },
        "b": {"model": "resnet18", "lr": 1e-4, "seed": 2, "size": "7b"},
        "vit": {"model": "ViT-B/16", "backbone": {"lr": 1e-5}, "seed": 1},
    }
    files = {
        "a/log.csv": log("2026-03-01 12:00", 5400, 15_630, 1.23456789, val_loss=[1, 0.9], **{"Top1-Acc": [0.1, 0.7]}),
        "b/log.csv": log("2026-03-02 09:00", 60, 100, 2.5, val_loss=[1, 0.5]),
        "vit/log.csv": log("2026-04-01 09:00", 70, 200, 3.5),
        "bare/log.csv": log("2026-04-02 09:00", 80, 300, 4.5),
    }
    files |= {f"{run}/config.json": json.dumps(own | {"data": "imagenet", "loss": "ce"}) for run, own in params.items()}
    return reported(load(tmp_path_factory.mktemp("shared-folder"), files))


@IN_BOTH
def test_what_people_type_is_found_or_explained(visit, searched):
    tab = visit(searched, "#view=table&sort=final_loss")

    def after(text, selector):
        tab.do("fill", "#q", text)
        return " ".join(tab.texts(selector))

    assert {text: after(text, "#list tbody a") for text in FOUND} == FOUND
    assert {text: after(text, "#listed p") for text in SAID} == SAID


def test_runs_that_count_epochs_have_a_last_epoch(visit, tmp_path):
    files = {f"epochs-{last}.csv": csv(epoch=[1, last], loss=[2.5, 1 / last]) for last in (5, 20)}
    tab = visit(reported(load(tmp_path, files | {"steps.csv": csv(step=[1, 50], loss=[3.5, 1.5])})), "#view=table")
    assert tab.texts("#sort-last_step") == ["Last step"]
    tab.do("fill", "#q", "last epoch>10")
    assert tab.texts("#list tbody a") == ["epochs-20"] and tab.texts("#sort-last_step") == ["Last epoch"]


def test_a_key_means_its_own_metric_before_others_that_were_logged_under_it(visit, tmp_path):
    """llm.c calls its HellaSwag accuracy `eval`, which is read under the key `eval loss`."""
    lines = (
        f"s:{n} tel:{4.5 - n / 10}\ns:{n} eval:0.2{n}\ns:{n} trl:{4.4 - n / 10} lr:0.001 norm:1.5\n" for n in range(6)
    )
    files = {"gpt/main.log": "".join(lines), "low.csv": csv(step=[1, 2], eval_loss=[0.6, 0.2])}
    tab = visit(reported(load(tmp_path, files)), "#view=table&q=eval_loss<0.5")
    assert tab.texts("#listed p") == ["“eval_loss” is read as best eval/loss, or else best eval/hellaswag."]
    assert tab.texts("#list tbody a") == ["low"]
