import json

import pytest
from rich.cells import cell_len
from support import load, write

from runlake.cli.output.screens import sparkline

LONG = "a-very-long-team-name/" * 4 + "[bold]\x1b[31m名前"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    files = {
        "lr=0.1/metrics.csv": "step,loss,val_acc\n1,3,0.5\n2,2,0.9\n3,1,0.7\n",
        "lr=0.2/metrics.csv": "step,loss,val_acc\n1,3,0.6\n2,0.5,0.8\n",
        "old/lr=0.2/metrics.csv": "step,loss,val_acc\n1,3,0.6\n2,0.5,0.8\n",
        "broken.csv": "step,loss\n1,0.1\n2,nan\n",
        f"{LONG}/metrics.csv": f"step,loss,{'val_long_' * 12}\n1000000000,9,1e300\n",
        f"{LONG}/args.json": json.dumps({"note": "[red]x\x1b]0;title\x07" * 30}),
    }
    return load(tmp_path_factory.mktemp("looking"), files)


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ([], ["lr=0.2", "lr=0.1", LONG, "broken"]),
        (["--sort", "accuracy"], ["lr=0.1", "lr=0.2", LONG, "broken"]),
        (["--sort", "eval/accuracy", "--reverse", "--limit", 2], ["lr=0.2", "lr=0.1"]),
        (["--sort", "last_step"], [LONG, "lr=0.1", "broken", "lr=0.2"]),
        (["0.2", "--copies"], ["lr=0.2", "old/lr=0.2"]),
    ],
)
def test_the_leaderboard_is_best_first_and_leaves_out_copies(command, lake, options, order):
    assert [run["run"] for run in json.loads(command("runs", *options, "-w", lake, "--json").out)] == order


@pytest.mark.parametrize(
    "arguments", [["runs"], ["show", LONG], ["compare", "lr=0.1", LONG, "lr=0.2", "broken", "old/lr=0.2"]]
)
def test_screens_fit_80_columns_and_show_names_as_text(command, lake, arguments):
    done = command(*arguments, "-w", lake)
    assert (done.code, "\x1b" in done.out, "…" in done.out) == (0, False, False)
    assert max(map(cell_len, done.out.splitlines())) <= 80
    assert "[" in done.out


def test_show_gives_the_findings(command, examples):
    shown = " ".join(command("show", "wav2vec2-asr", "-w", examples).out.split())
    assert "best_mismatch" in shown
    assert "resumed at step 7,000" in shown
    details = json.loads(command("show", "wav2vec2-asr", "-w", examples, "--json").out)
    assert {"metrics", "params", "checkpoints", "findings", "files", "run_id"} <= details.keys()


def test_compare_gives_differing_params_and_best_metrics(command, lake):
    compared = json.loads(command("compare", "lr=0.2", "lr=0.1", "-w", lake, "--json").out)
    assert compared["params"] == [{"key": "lr", "values": ["0.2", "0.1"]}]
    assert compared["metrics"][0]["best_values"] == [0.8, 0.9]
    assert "0.9 *" in command("compare", "lr=0.2", "lr=0.1", "-w", lake).out


def test_compare_sees_past_stand_ins_and_spellings(command, tmp_path):
    same = {"long_list": [0] * 200, "long_text": "x" * 2000}
    first = {"ids": [*range(200)], "prompt": "word " * 300 + "yes", "id2label": {"0": "cat"}, "big": 2**60}
    second = {"ids": [*range(1, 201)], "prompt": "word " * 300 + "no", "id2label": {"0": "dog"}, "big": 2**60 + 1}
    first |= {
        "one": 1,
        "rate": "1e-3",
        "betas": [1, 0.5],
        "near": "the same words " * 9 + "apple",
        "old": "(500 items)",
    }
    second |= {"one": 1.0, "rate": 0.001, "betas": [1.0, 0.5], "near": "the same words " * 9 + "pear"}
    second["old"] = "(500 items)"
    files = {"a/config.json": json.dumps(same | first), "b/config.json": json.dumps(same | second)}
    lake = load(tmp_path, files | {"a/log.csv": "step,loss\n1,2.5\n", "b/log.csv": "step,loss\n1,3.5\n"})
    compared = json.loads(command("compare", "a", "b", "-w", lake, "--json").out)
    assert [row["key"] for row in compared["params"]] == ["big", "id2label", "ids", "near", "old", "prompt"]
    printed = command("compare", "a", "b", "-w", lake).out
    assert "apple" in printed and "pear" in printed


@pytest.mark.parametrize(
    ("arguments", "meant"), [(["show", "brokn"], "'broken'"), (["runs", "--sort", "eval/acuracy"], "'eval/accuracy'")]
)
def test_a_mistyped_name_gets_suggestions(command, lake, arguments, meant):
    done = command(*arguments, "-w", lake)
    assert (done.code, f"Did you mean {meant}" in done.err) == (2, True)


def test_a_sparkline_marks_what_is_not_finite():
    assert sparkline([1e308, float("nan"), -1e308]) in ("█!▁", "#!_")


def test_the_leaderboard_shows_the_column_that_it_is_sorted_by_once(command, lake):
    assert command("runs", "--sort", "status", "-w", lake).out.count("status") == 1


def test_a_launch_that_logged_nothing_is_shown_as_empty_and_last(command, tmp_path):
    run = "0" * 32
    write(tmp_path / "logs/mlruns/1" / run / "meta.yaml", f"run_id: '{run}'\nrun_name: idle\nstatus: 3\n")
    write(tmp_path / "logs/z.csv", "step,loss\n1,2\n")
    lake = tmp_path / "lake"
    summary = command("ingest", tmp_path / "logs", "-w", lake).out
    assert "2 runs added (1 empty)" in summary and summary.splitlines()[3].split()[1:3] == ["added", "empty"]
    for options in (["--sort", "run"], ["--sort", "points", "--reverse"]):
        board = json.loads(command("runs", *options, "-w", lake, "--json").out)
        assert [(run["run"], run["status"]) for run in board] == [("z", "unknown"), ("mlruns/1/idle", "finished")]
    assert command("runs", "-w", lake).out.splitlines()[-1].split() == ["mlruns/1/idle", "empty"]
    assert "empty (finished)" in command("show", "mlruns/1/idle", "-w", lake).out


def test_a_missing_argument_is_bad_usage(command, examples):
    done = command("show", "-w", examples)
    assert (done.code, "Missing argument" in done.err) == (2, True)


def test_show_keeps_to_a_screenful_of_many_metrics(command, tmp_path):
    names = ",".join(f"layer_{at}_norm" for at in range(60))
    lake = load(tmp_path, {"a.csv": f"step,{names},val_acc,loss\n1,{'1,' * 60}0.5,2\n"})
    shown = command("show", "a", "-w", lake).out
    assert "train/loss" in shown and "eval/accuracy" in shown and "and 22 more: see --all" in shown
    assert command("show", "a", "--all", "-w", lake).out.count("layer_") == 60
