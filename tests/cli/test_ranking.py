"""`runs`, `sweep`, `compare` and `table` by main metrics and benchmarks."""

import json
import math
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import load, query, state, write

import runlake


def trained(**curves):
    rows = zip(*curves.values(), strict=True)
    return state([{"step": at * 10} | dict(zip(curves, row, strict=True)) for at, row in enumerate(rows, 1)])


def scores(model, date=1e9, shots=0, limit=None, **metrics):
    results = {"quiz": {f"{name},none": value for name, value in metrics.items()}}
    about = {"n-shot": {"quiz": shots}, "higher_is_better": {"quiz": dict.fromkeys(metrics, True)}, "date": date}
    return json.dumps({"results": results, "config": {"model_args": f"pretrained={model}", "limit": limit}} | about)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    params = {
        "sft/a": {"lr": 0.1, "seed": 1, "width": 2**60 + 1, "amp": True, "clip": None, "state": "x", "act": "=1+1"},
        "sft/b": {"lr": 0.1, "seed": 2, "width": 8, "amp": False, "clip": 0.5, "state": "y", "act": 2, "late": 1},
        "sft/c": {"lr": 0.2, "seed": 1, "clip": 1},
        "grpo/a": {"lr": 0.1},
        "grpo/b": {"lr": 0.2},
    }
    files = {f"{run}/args.json": json.dumps(own) for run, own in params.items()}
    files |= {
        "sft/a/trainer_state.json": trained(loss=[3, 2, 1.5], eval_loss=[2.5, 2.25, 2.375]),
        "sft/b/trainer_state.json": trained(loss=[3.5, 2.5, 1.25], eval_loss=[2.75, 2.625, 2.5]),
        "sft/b/eval_results.json": json.dumps({"eval_loss": 2.125}),
        "sft/c/trainer_state.json": trained(loss=[4, 3, 2.75]),
        "grpo/a/trainer_state.json": trained(loss=[0, 0, 0, 0, 0, 1e-9], reward=[0, 0, 0, 0.25, 0, 1.25]),
        "grpo/b/trainer_state.json": trained(loss=[0, 0, 0, 0, 0, 2e-9], reward=[0, 0.5, 0.5, 1.0, 1.25, 0.75]),
        "asr/metrics.csv": "step,val_wer\n1,0.5\n2,0.25\n",
        "evals/a10.json": scores("sft/a/checkpoint-10", acc=0.5, f1=0.25),
        "evals/a20.json": scores("sft/a/checkpoint-20", acc=0.375),
        "evals/b-stale.json": scores("sft/b/checkpoint-20", date=9e8, acc=0.875),
        "evals/b.json": scores("sft/b/checkpoint-20", acc=0.625),
        "evals/b-shots.json": scores("sft/b/checkpoint-20", shots=5, f1=0.75),
        "evals/c-partial.json": scores("sft/c/checkpoint-20", limit=4, acc=1.0),
    }
    return load(tmp_path_factory.mktemp("ranking"), files)


@pytest.fixture
def answer(command, lake):
    return lambda *arguments, lake=lake: json.loads(command(*arguments, "--json", "-w", lake).out)


def board(runs):
    return [(run["run"], run["sorted_by"], run["value"]) for run in runs if run["value"] is not None]


def test_the_main_metric_stands_in_for_a_loss_that_is_absent_or_means_nothing(answer, command, lake):
    assert board(answer("runs")) == [
        ("sft/b", "train/loss", 1.25),
        ("sft/a", "train/loss", 1.5),
        ("sft/c", "train/loss", 2.75),
        ("grpo/b", "train/reward", 1.0),
        ("grpo/a", "train/reward", 0.5),
        ("asr", "eval/wer", 0.25),
    ]
    assert command("runs", "-w", lake).out.count("last_step") == 3
    assert "some of them ranked by eval/wer, train/reward" in command("runs", "--limit", 2, "-w", lake).out
    assert board(answer("runs", "grpo", "--sort", "train/loss"))[0] == ("grpo/a", "train/loss", 1e-9)
    assert answer("sweep", "grpo")["groups"][0]["best_run"] == "grpo/b"


def test_a_final_evaluation_competes_with_those_of_the_log(answer, lake):
    expected = [("sft/b", "eval/loss", 2.125), ("sft/a", "eval/loss", 2.25)]
    assert board(answer("runs", "--sort", "eval/loss")) == expected
    assert board(answer("runs", "sft", "--sort", "main")) == [*expected, ("sft/c", "train/loss", 2.75)]
    assert query(lake, "select best_eval_loss from runs where run = 'sft/b'") == [(2.125,)]
    sweep = answer("sweep")
    assert (sweep["metric"], sweep["left_out"]) == ("eval/loss", 4)


def test_benchmarks_rank_by_the_best_checkpoint_and_its_latest_complete_evaluation(answer, command, lake):
    assert board(answer("runs", "--sort", "quiz/acc")) == [("sft/b", "quiz/acc", 0.625), ("sft/a", "quiz/acc", 0.5)]
    assert board(answer("runs", "--sort", "quiz/f1@5")) == [("sft/b", "quiz/f1@5", 0.75)]
    assert answer("sweep", "--metric", "quiz/acc", "--by", "lr")["groups"][0]["mean"] == 0.5625
    for name in ("quiz", "quiz/f1"):
        refused = command("runs", "--sort", name, "-w", lake)
        assert refused.code == 2 and "'quiz/f1@0', 'quiz/f1@5'" in refused.err
    compared = answer("compare", "sft/a", "sft/b", "sft/c")["benchmarks"][0]
    assert (compared["best_values"], compared["best_steps"]) == ([0.5, 0.625, None], [10, 20, None])
    assert "0.625 *" in command("compare", "sft/a", "sft/b", "-w", lake).out


def test_a_table_has_typed_columns_for_what_varies(lake):
    table = runlake.table("sft", lake, metrics=["train/loss", "eval/loss:best", "eval/loss:last", "quiz/acc:last"])
    assert table.drop_columns(["run_id", "state", "last_step"]).to_pydict() == {
        "run": ["sft/a", "sft/b", "sft/c"],
        "learning_rate": [0.1, 0.1, 0.2],
        "seed": [1, 2, 1],
        "act": ["=1+1", "2", None],
        "amp": [True, False, None],
        "clip": [None, 0.5, 1.0],
        "params.state": ["x", "y", None],
        "width": [2**60 + 1, 8, None],
        "train/loss": [1.5, 1.25, 2.75],
        "eval/loss:best": [2.25, 2.125, None],
        "eval/loss:last": [2.375, 2.125, None],
        "quiz/acc:last": [0.375, 0.625, None],
    }
    assert [table[name].type for name in ("amp", "width", "clip")] == [pa.bool_(), pa.int64(), pa.float64()]
    assert runlake.table("grpo", lake).column_names[4:] == ["learning_rate", "train/reward", "train/loss"]
    assert runlake.table("", lake, params="late", where="seed = 2")["late"].to_pylist() == [1]
    assert len(runlake.table("nothing", lake)) == 0
    with pytest.raises(runlake.UsageError, match="Did you mean 'width'"):
        runlake.table("", lake, params="widht")


def test_a_table_is_written_in_each_format(command, lake, tmp_path):
    for name in ("t.csv", "t.json", "t.parquet"):
        assert command("table", "sft", "-o", tmp_path / name, "-w", lake).code == 0
    rows = runlake.table("sft", lake).to_pylist()
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == json.loads((tmp_path / "t.json").read_text()) == rows
    assert ",'=1+1," in (tmp_path / "t.csv").read_text()
    assert command("table", "--where", "seed = 2", "--param", "lr", "-w", lake).out.count("sft/") == 1


def swept(folder, runs):
    files = {f"{at}/args.json": json.dumps(params) for at, (params, _) in enumerate(runs)}
    return load(folder, files | {f"{at}/log.csv": f"step,val_loss\n1,{loss}\n" for at, (_, loss) in enumerate(runs)})


def test_a_sweep_says_whether_the_winner_is_clear(answer, command, tmp_path):
    losses = {0.1: (1.0, 1.1, 1.2), 0.2: (1.05, 1.15, 1.3), 0.3: (2.0, 2.1, 2.2)}
    runs = [({"lr": lr, "seed": seed}, loss) for lr, own in losses.items() for seed, loss in enumerate(own)]
    for params, _ in runs[1:]:
        params["saved_at_the_end"] = "gelu"
    lake = swept(tmp_path, runs)
    close = answer("sweep", lake=lake)
    assert (close["by"], close["partly_known"]) == (["learning_rate"], ["saved_at_the_end"])
    assert (close["winner_is_clear"], close["importances"]) == (False, None)
    assert close["groups"][0]["ci_high"] == pytest.approx(1.1 + 4.302653 * 0.1 / 3**0.5)
    assert "cannot be told from the next" in command("sweep", "-w", lake).out
    assert "more than chance" in command("sweep", "--where", "learning_rate <> 0.2", "-w", lake).out


def test_a_random_search_names_the_param_that_mattered(answer, command, tmp_path):
    random = Random(0)
    tried = [{"lr": 10 ** random.uniform(-5, -1), "dropout": random.random()} for _ in range(16)]
    lake = swept(
        tmp_path, [(each, (math.log10(each["lr"]) + 3) ** 2 if each["lr"] < 0.05 else "nan") for each in tried]
    )
    assert [each["name"] for each in answer("sweep", lake=lake)["importances"]] == ["learning_rate"]
    assert "%  learning_rate (p = 0.00" in command("sweep", "-w", lake).out


def test_the_setting_overrules_the_loss_and_needs_no_log(answer, tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss,val_f1\n1,1,0.25\n", "b.csv": "step,loss,val_f1\n1,2,0.5\n"})
    for log in (tmp_path / "logs").iterdir():
        log.unlink()
    write(lake / "runlake.toml", 'main_metric = ["absent", "val_f1"]\n')
    load(tmp_path, {})
    assert board(answer("runs", lake=lake)) == [("b", "eval/f1", 0.5), ("a", "eval/f1", 0.25)]
