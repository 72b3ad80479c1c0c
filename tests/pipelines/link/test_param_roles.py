import json
import random

import pytest
from simulated_launches import stretch
from simulated_trainings import as_csv
from support import load, query

from runlake.pipelines.checks.hyperparameters import hyperparameters
from runlake.pipelines.link.compare.params import differing_params

SETTINGS = [
    ("dataset_config_name", "sst2", "mrpc"),
    ("backbone_name", "resnet50", "vit_b"),
    ("activation_name", "relu", "gelu"),
    ("train_file", "data/web.json", "data/chat.json"),
    ("data_path", "/data/web", "/data/chat"),
    ("dataset.name", "web", "chat"),
    ("dataset_version", "1", "2"),
    ("drop_path", 0.0, 0.1),
    ("drop_path_rate", 0.1, 0.2),
    ("max_path_length", 100, 200),
    ("rank", 8, 16),
]
INCIDENTAL = [
    ("output_dir", "out/a", "out/b"),
    ("save_dir", "1", "2"),
    ("save_model_path", "a.pt", "b.pt"),
    ("run_name", "a", "b"),
    ("hub_model_id", "acme/a", "acme/b"),
    ("wandb.name", "a", "b"),
    ("start_time", "12:00", "13:00"),
    ("transformers_version", "4.1.0", "4.2.0"),
]


@pytest.mark.parametrize(("key", "first", "second"), SETTINGS + INCIDENTAL)
def test_the_linker_and_config_id_agree_on_what_a_setting_is(key, first, second):
    params = [{"lr": 0.1, key: value} for value in (first, second)]
    is_setting = (key, first, second) in SETTINGS
    assert differing_params(*params, resuming=True) == [key] * is_setting
    assert len({hyperparameters(each)["config_id"] for each in params}) == 1 + is_setting


@pytest.mark.parametrize(
    ("key", "values", "parent"), [("lr", (0.1, 0.01), "version_0"), ("seed", (1, 2), None), ("model", "ab", None)]
)
def test_the_next_launch_is_no_fork_if_it_has_another_seed_or_model(tmp_path, key, values, parent):
    files = {}
    for number, (first, last) in enumerate([(10, 600), (510, 1000)]):
        files[f"version_{number}/metrics.csv"] = as_csv(list(stretch(random.Random(number), first, last, 2).items()))
        files[f"version_{number}/config.json"] = json.dumps({key: values[number]})
    found = query(load(tmp_path, files), "select run, parent_run from provenance order by run")
    assert found == [("version_0", None), ("version_1", parent)]
