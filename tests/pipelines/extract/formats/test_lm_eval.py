import json
import shutil

import pyarrow.parquet as pq
from support import load, query, state

import runlake


def results(model_args, **scores):
    task = {"alias": "quiz", "sample_len": 9} | (scores or {"acc,none": 0.5, "acc_stderr,none": "N/A"})
    about = {"n-shot": {"quiz": 5}, "higher_is_better": {"quiz": {"acc": True}}}
    return json.dumps({"results": {"quiz": task}, "config": {"model_args": model_args}} | about)


def trained(loss):
    return state([{"step": 10, "loss": loss}], max_steps=10)


def test_scores(tmp_path):
    scores = {"acc,none": 0.5, "acc_stderr,none": 0.25, "em,strict": 1, "em,loose": float("nan"), "bleu,none": "N/A"}
    old = {"results": {"old": {"acc": 0.75, "acc_stderr": 0.5}}, "config": {"model_args": "", "num_fewshot": 0}}
    lake = load(
        tmp_path, {"a.json": results("pretrained=acme/x,token=madeup", **scores), "results.json": json.dumps(old)}
    )
    assert query(
        lake, "select task, metric, filter, value::text, stderr, shots, goal, model from benchmarks order by all"
    ) == [
        ("old", "acc", "none", "0.75", 0.5, 0, None, None),
        ("quiz", "acc", "none", "0.5", 0.25, 5, "max", "acme/x"),
        ("quiz", "em", "loose", "nan", None, 5, None, "acme/x"),
        ("quiz", "em", "strict", "1.0", None, 5, None, "acme/x"),
    ]
    assert query(lake, "select count(*) from runs") == [(0,)]


def test_results_find_the_run_that_they_name_when_it_is_loaded_later(tmp_path):
    named = {
        "relative": ("pretrained=./a/exp/checkpoint-10/,dtype=auto", "a/exp", 10),
        "other host": ({"pretrained": "/scratch/me/b/exp/checkpoint-5"}, "b/exp", 5),
        "by output_dir": ("pretrained=/gpu/out/first-name/checkpoint-10", "gpt2", 10),
        "adapter": ("pretrained=acme/base,peft=a/exp/checkpoint-10", "a/exp", 10),
        "final model": (f"pretrained={tmp_path}/logs/b/exp", "b/exp", 10),
        "ambiguous": ("pretrained=exp/checkpoint-10", None, 10),
        "elsewhere": ("pretrained=/scratch/c/exp/checkpoint-10", None, 10),
        "hub": ("pretrained=acme/gpt2", None, None),
    }
    lake = load(tmp_path, {f"evals/{name}.json": results(arguments) for name, (arguments, *_) in named.items()})
    runlake.ingest(tmp_path / "logs", lake, export=tmp_path / "out")
    files = {
        f"{run}/checkpoint-10/trainer_state.json": trained(at) for at, run in enumerate(("a/exp", "b/exp", "gpt2"))
    }
    load(tmp_path, files | {"gpt2/args.json": '{"output_dir": "/gpu/out/first-name/"}'})
    shutil.move(tmp_path / "logs/evals", tmp_path / "logs/moved")
    runlake.ingest(tmp_path / "logs", lake, export=tmp_path / "out")
    shutil.rmtree(tmp_path / "logs/moved")
    found = query(load(tmp_path, {}), "select parse_filename(path, true), run, step from benchmarks")
    assert sorted(found) == sorted((name, run, step) for name, (_, run, step) in named.items())
    assert pq.read_table(tmp_path / "out/benchmarks")["run"].null_count == 3


def test_results_stay_with_the_training_that_was_overwritten(tmp_path):
    load(
        tmp_path,
        {"exp/checkpoint-10/trainer_state.json": trained(1), "1.json": results("pretrained=exp/checkpoint-10")},
    )
    lake = load(tmp_path, {"exp/checkpoint-10/trainer_state.json": trained(2), "2.json": results("pretrained=exp")})
    assert query(lake, "select run, step from benchmarks order by path") == [("exp#1", 10), ("exp", 10)]


def test_results_follow_a_run_that_is_renamed(tmp_path):
    files = {"exp/metrics.csv": "step,loss\n10,2.5\n20,1.5\n", "exp/step_10.pt": "x"}
    files |= {"exp/args.json": '{"output_dir": "exp"}', "1.json": results("pretrained=exp/step_10.pt")}
    load(tmp_path, files | {"2.json": results(f"pretrained={tmp_path}/logs/exp/step_20.pt")})
    (tmp_path / "logs/exp").rename(tmp_path / "logs/kept")
    load(tmp_path, {})
    lake = load(tmp_path, {"exp/metrics.csv": "step,loss\n10,7.5\n", "3.json": results("path=exp/step_10.pt")})
    assert query(lake, "select run, step from benchmarks order by path") == [("kept", 10), ("kept", 20), ("exp", 10)]


def test_partial_results_are_marked(tmp_path):
    def with_keys(**keys):
        return json.dumps(json.loads(results("pretrained=acme/x")) | keys)

    files = {
        "a.json": with_keys(config={"model_args": "", "limit": 0.1}),
        "b.json": with_keys(**{"n-samples": {"quiz": {"original": 90, "effective": 10}}}),
        "c.json": with_keys(**{"n-samples": {"quiz": {"original": 90, "effective": 90}}}),
    }
    assert query(load(tmp_path, files), "select partial from benchmarks order by path") == [(True,), (True,), (False,)]


def test_revisions_subfolders_and_checkpoint_names_give_only_certain_steps(tmp_path):
    named = {
        "pretrained=acme/x,revision=step3000": (None, 3000, "step3000", None, None),
        "pretrained=acme/x,revision=main": (None, None, None, None, None),
        "pretrained=acme/x,subfolder=ema": (None, None, None, "ema", None),
        "pretrained=acme/x,revision=step3000,peft=acme/lora": (None, None, "step3000", None, None),
        "pretrained=exp,subfolder=checkpoint-5": ("exp", 5, None, "checkpoint-5", "checkpoint-5"),
        "pretrained=exp,revision=0a1b2c": ("exp", None, "0a1b2c", None, None),
        "pretrained=loop/checkpoint_1": ("loop", None, None, None, "checkpoint_1"),
        "pretrained=loop/epoch_0": ("loop", 10, None, None, "epoch_0"),
    }
    files = {f"{at}.json": results(arguments) for at, arguments in enumerate(named)}
    files |= {"exp/trainer_state.json": trained(1), "loop/metrics.csv": "step,epoch,loss\n10,0,3\n20,1,2\n"}
    files |= {f"loop/{name}/model.bin": "x" for name in ("checkpoint_1", "epoch_0", "epoch_1")}
    sql = "select run, step, model_revision, subfolder, checkpoint from benchmarks order by path"
    assert query(load(tmp_path, files), sql) == list(named.values())
