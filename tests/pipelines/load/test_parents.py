import json
import shutil

import pytest
from support import load, query, run_command, write

import runlake
from runlake.pipelines.checks.provenance import columns_of
from runlake.pipelines.load.parents import find_parents
from runlake.pipelines.load.segment_rows import SegmentRows
from runlake.pipelines.model.provenance import Provenance
from runlake.pipelines.model.rows import RunRow, from_rows
from runlake.schemas.stored import CHECKPOINTS

PARENTS = "select run, parent_run, parent_step from provenance where parent_run is not null order by run"


def run(path, params=(), **fields):
    row = {"run_id": path, "root": "/logs", "path": f"/logs/{path}"} | columns_of(Provenance(), dict(params))
    return RunRow(**row | fields)


def parents(*runs):
    found = find_parents(SegmentRows(runs, []), lambda: from_rows(CHECKPOINTS, []))
    return {run_id: (row["parent_run_id"], row["parent_step"]) for run_id, row in found.items()}


@pytest.mark.parametrize(
    ("params", "parent"),
    [
        ({"model_name_or_path": "/logs/nlp/sft/checkpoint-30"}, ("nlp/sft", 30)),
        ({"model.path": "/logs/nlp/sft/final/"}, ("nlp/sft", 50)),
        ({"_name_or_path": "./sft"}, ("nlp/sft", 50)),
        ({"init_from": "nlp\\sft\\checkpoints\\step_20.pt"}, ("nlp/sft", 20)),
        ({"pretrained": "/scratch/me/nlp/sft"}, ("nlp/sft", 50)),
        ({"base_model": "/cluster/out/7/checkpoint-10"}, ("nlp/sft", 10)),
        ({"model_name_or_path": "/logs/vision/sft", "adapter_name_or_path": "/logs/nlp/sft"}, ("nlp/sft", 50)),
        ({"model_name_or_path": "/logs/nlp/sft", "resume": "/logs/nlp/dpo/checkpoint-5"}, ("nlp/sft", 50)),
        ({"model": "sft"}, None),
        ({"model_name_or_path": "acme/sft"}, None),
        ({"model_name_or_path": "/scratch/me/sft"}, None),
        ({"teacher_model_name_or_path": "/logs/nlp/sft"}, None),
        ({"reward_model": "/logs/nlp/sft", "tokenizer_name_or_path": "/logs/nlp/sft"}, None),
        ({"save_model_path": "/logs/nlp/sft"}, None),
    ],
)
def test_the_parent_is_the_run_whose_folder_the_params_name_as_the_model(params, parent):
    sft = run("nlp/sft", {"output_dir": "/cluster/out/7"}, status="finished", last_step=50)
    assert parents(sft, run("vision/sft"), run("nlp/dpo", params)).get("nlp/dpo") == parent


def test_a_run_named_after_the_model_that_it_loads_is_not_that_model():
    assert parents(*(run(name, {"model_name_or_path": "gpt2"}) for name in ("gpt2", "gpt2-long"))) == {}


def test_a_bare_model_name_is_a_run_only_if_that_run_saved_under_it():
    child = run("long", {"model_name_or_path": "gpt2"})
    assert parents(run("gpt2"), child) == {}
    assert parents(run("gpt2", {"output_dir": "./gpt2"}), child) == {"long": ("gpt2", None)}


def test_a_trackers_run_is_found_by_its_output_dir_within_its_project():
    def tracked(name, project, params):
        return run(f"{project}/wandb", params, run_id=name, part=name, project=project)

    runs = [tracked(f"sft-{project}", project, {"output_dir": "./out/sft"}) for project in "ab"]
    assert parents(*runs, tracked("dpo", "b", {"model_name_or_path": "out/sft"})) == {"dpo": ("sft-b", None)}


@pytest.mark.parametrize(("started_at", "parent"), [(5, None), (15, "first"), (25, "second")])
def test_of_the_trainings_in_one_folder_it_is_the_one_of_that_time(started_at, parent):
    first, second = run("sft", run_id="first", started_at=10), run("sft", run_id="second", started_at=20)
    found = parents(first, second, run("dpo", {"model": "/logs/sft"}, started_at=started_at))
    assert found == ({"dpo": (parent, None)} if parent else {})


def test_runs_that_name_each_other_make_no_circle():
    runs = run("a", {"model": "/logs/b"}, modified_at=1), run("b", {"model": "/logs/a"}, modified_at=2)
    assert parents(*runs) == {"b": ("a", None)}


def curve(first, last, height):
    return "step,loss\n" + "".join(f"{step},{height / (step + 7):.5f}\n" for step in range(first, last + 1, 10))


@pytest.mark.slow
def test_a_chain_is_found_in_any_order_and_lasts_until_a_link_is_purged(tmp_path):
    logs, lake = tmp_path / "logs", tmp_path / "lake"
    write(logs / "base/metrics.csv", curve(10, 400, 90))
    write(logs / "base/checkpoint-300/model.safetensors", "x")
    for name, start, height in (("sft", "base/checkpoint-300", 40), ("dpo", "sft", 20)):
        write(logs / name / "metrics.csv", curve(10, 100, height))
        write(logs / name / "args.json", json.dumps({"model_name_or_path": f"{logs}/{start}"}))
    for name in ("dpo", "sft", "base"):
        runlake.ingest(logs / name, lake)
    assert query(lake, PARENTS) == [("dpo", "sft", None), ("sft", "base", 300)]
    shown = " ".join(run_command("show", "dpo", "-w", lake).stdout.split())
    assert "Lineage ancestor base parent sft, from its parent's step 300 this run dpo" in shown

    (logs / "base").rename(logs / "pretraining")
    load(tmp_path, {})
    shutil.rmtree(logs / "sft")
    assert query(load(tmp_path, {}), PARENTS) == [("dpo", "sft", None), ("sft", "pretraining", 300)]
    assert run_command("forget", "sft", "--purge", "-w", lake).returncode == 0
    assert query(lake, PARENTS) == []


def test_a_fork_has_the_run_that_it_left_as_its_parent(tmp_path):
    files = {"base/metrics.csv": curve(10, 400, 90), "base/args.json": '{"lr": 0.1}'}
    files["fork/metrics.csv"] = curve(310, 500, 89)
    files["fork/args.json"] = '{"lr": 0.01, "resume_from_checkpoint": "base/checkpoint-300"}'
    lake = load(tmp_path, files)
    assert query(lake, PARENTS) == [("fork", "base", 300)]
    assert query(lake, "select run from findings where kind = 'forked'") == [("fork",)]
