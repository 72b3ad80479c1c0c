import json
import re

import pytest
from reading import read_one, values
from support import as_file, write

from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.formats.sidecar import reader as sidecar


def test_json_settings_are_flat_and_bounded(tmp_path):
    settings = {"a": {"b": 1, "c": None}, "on": True, "modules": ["q", "v"], "id2label": {"0": "x"}, "ids": [0] * 101}
    settings |= {"loggers": [{"api_key": "k"}], "template": "x" * 5000, "loss_weights": [1, 2]}
    params = read_one(sidecar, tmp_path / "config.json", json.dumps(settings)).params
    assert json.loads(re.sub(r"#[0-9a-f]{6}", "#", json.dumps(params))) == {
        "a.b": 1,
        "on": True,
        "modules": '["q", "v"]',
        "id2label": "(1 items, #)",
        "ids": "(101 items, #)",
        "loggers.0.api_key": "k",
        "template": "x" * 1000 + "… (#)",
        "loss_weights": "[1, 2]",
    }


def test_params_past_the_limit_are_reported(tmp_path):
    log = read_one(sidecar, tmp_path / "args.json", json.dumps(dict.fromkeys(range(3000), 1)))
    assert (len(log.params), len(log.file.rejects)) == (2000, 1)


def test_python_tags_are_read_and_never_run(tmp_path):
    content = f"""
lr: 1e-4
day: 2024-13-01
betas: &betas !!python/tuple [0.9, 0.99]
again: *betas
act: !!python/name:torch.nn.ReLU ''
root: !!python/object/apply:pathlib.PosixPath [/, data, x]
args: !!python/object:argparse.Namespace {{seed: 1}}
call: !!python/object/apply:os.mkdir [{tmp_path / "made"}]
"""
    assert read_one(sidecar, tmp_path / "hparams.yaml", content).params == {
        "lr": 1e-4,
        "day": "2024-13-01",
        "betas": "[0.9, 0.99]",
        "again": "[0.9, 0.99]",
        "act": "torch.nn.ReLU",
        "root": "/data/x",
        "args.seed": 1,
        "call": json.dumps([str(tmp_path / "made")]),
    }
    assert not (tmp_path / "made").exists()


def test_wandb_wrappers_are_removed(tmp_path):
    content = "wandb_version: 1\n_wandb:\n  value: {t: 1}\nlr:\n  desc: null\n  value: 0.1\n"
    assert read_one(sidecar, tmp_path / "config.yaml", content).params == {"lr": 0.1}


def test_results_are_summary_metrics(tmp_path):
    log = read_one(sidecar, tmp_path / "all_results.json", '{"eval_loss": 0.5, "train_loss": 1.5, "name": "x"}')
    assert values(log) == {"eval_loss": [0.5], "train_loss": [1.5]}
    assert ({column.split for column in log.numbers}, log.entries, log.texts) == ({"summary"}, 1, {})


BOMB = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("args.yaml", BOMB, "200,000 values"),
        ("args.yaml", "a: &a [*a]", "200,000 values"),
        ("args.yaml", "a: " + "[" * 100_000, "nesting"),
        ("args.yaml", "a: " + "[" * 70 + "]" * 70, "64 levels"),
        ("args.yaml", "a: 1\n b: [", "at line 2"),
        ("hparams.yaml", "{}", "no settings"),
        ("config.json", '{"a": 1', "ends mid-value"),
        ("config.json", " " * (5 << 20), "4 MiB"),
    ],
    ids=["bomb", "cycle", "endless", "deep", "broken", "empty", "cut", "large"],
)
def test_a_broken_sidecar_is_skipped_with_the_reason(tmp_path, name, content, reason):
    with pytest.raises(NotALog, match=reason):
        read_one(sidecar, tmp_path / name, content)


@pytest.mark.parametrize("content", ['{"loss": [2, 1]}', '{"step": 1, "loss": 2}\n{"step": 2, "loss": 1}\n'])
def test_a_log_under_a_sidecars_name_is_left_alone(tmp_path, content):
    assert not sidecar.claims(as_file(write(tmp_path / "train_results.json", content)))


@pytest.mark.parametrize(("key", "is_sidecar"), [("train_loss_history", False), ("loss_per_class", True)])
def test_results_that_hold_a_history_are_a_log(tmp_path, key, is_sidecar):
    results = write(tmp_path / "probe_results.json", json.dumps({"seed": 1, key: [0.9, 0.7, 0.6]}, indent=2))
    assert sidecar.claims(as_file(results)) == is_sidecar
