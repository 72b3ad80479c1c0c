import json
import os

import pytest
from support import load, write


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    runs = {
        "a": ({"lr": 0.1, "seed": 1, "act": "relu", "amp": True}, 0.5),
        "b": ({"lr": "1e-1", "seed": 2, "act": "relu", "amp": True}, 0.7),
        "c": ({"lr": 0.1, "seed": 1, "act": "it's", "amp": False}, 0.9),
        "d": ({"lr": 0.2, "seed": 1, "act": "relu"}, "nan"),
    }
    files = {f"{run}/config.json": json.dumps(params | {"out_dir": run}) for run, (params, _) in runs.items()}
    files |= {f"{run}/metrics.csv": f"step,loss,val_acc\n1,{ord(run)},{score}\n" for run, (_, score) in runs.items()}
    return load(tmp_path_factory.mktemp("team"), files)


def test_a_sweep_groups_by_what_varies_and_ranks_by_the_goal(command, lake):
    sweep = json.loads(command("sweep", "--metric", "accuracy", "--json", "-w", lake).out)
    assert (sweep["metric"], sweep["by"]) == ("eval/accuracy", ["learning_rate", "act", "amp"])
    assert [(*group.pop("settings").values(), *list(group.values())[:7]) for group in sweep["groups"]] == [
        (0.1, "it's", False, 1, 0, 0, 0.9, None, 0.9, "c"),
        (0.1, "relu", True, 2, 0, 0, 0.6, pytest.approx(0.02**0.5), 0.7, "b"),
        (0.2, "relu", None, 1, 0, 1, None, None, None, "d"),
    ]


def test_a_sweep_by_a_param_or_by_nothing(command, lake):
    def counts(*options):
        return [group["runs"] for group in json.loads(command("sweep", *options, "--json", "-w", lake).out)["groups"]]

    assert (counts("--by", "lr"), counts("--by", ""), counts("a"), counts("none")) == ([3, 1], [4], [1], [])
    refused = command("sweep", "--by", "learning_rat", "-w", lake)
    assert refused.code == 2 and "Did you mean 'learning_rate'" in refused.err


def test_what_can_go(command, tmp_path):
    rows = "step,val_loss,val_acc\n10,1.0,0.5\n20,2.0,0.9\n30,3.0,0.6\n40,4.0,0.6\n"
    saved = {f"{run}/step_{step}.pt": "x" * 600 for run in "ab" for step in (10, 20, 30, 40)}
    load(tmp_path, saved | {"a/metrics.csv": rows, "b/metrics.csv": rows.replace(".0,", ".5,")})
    (tmp_path / "logs/b/metrics.csv").write_text(rows.replace(".0,", ".5,") + "50,5.5,0.6\n")
    lake = load(tmp_path, {})
    listed = json.loads(command("checkpoints", "a", "--json", "-w", lake).out)
    assert [each["keep"] for each in listed] == ["best loss", "best accuracy", None, "latest"]
    (spare,) = json.loads(command("checkpoints", "--deletable", "--json", "-w", lake).out)
    assert spare["path"] == str(tmp_path / "logs/a/step_30.pt")
    assert "8 checkpoints (4.8 kB) on disk. 1 checkpoint (600 B) can go." in command("checkpoints", "-w", lake).out
    assert len(list(tmp_path.glob("logs/*/*.pt"))) == 8


def test_what_may_be_best_or_running_is_kept(command, tmp_path):
    curves = {
        "aimless": ("val_score,val_runtime", ["5,1", "9,2", "6,9", "2,3", "4,4"]),
        "tested": ("test_acc", [0.1, 0.9, 0.3, 0.4, 0.2]),
        "agent": ("reward", [1, 2, 9, 4, 5]),
        "between": ("val_loss", [4.5, 1.5, 3.5, 2.5, 5.5]),
        "scored": ("loss", [5.25, 4.25, 3.25, 2.25, 1.25]),
        "fresh": ("loss", [5.75, 4.75, 3.75, 2.75, 1.75]),
    }
    for run, (header, rows) in curves.items():
        lines = [f"step,{header}", *(f"{at}0,{row}" for at, row in enumerate(rows, 1)), ""]
        write(tmp_path / f"logs/{run}/metrics.csv", "\n".join(lines))
        for at in range(1, 6):
            write(tmp_path / f"logs/{run}/step_{at}{3 if run == 'between' else 0}.pt", "x")
    os.utime(tmp_path / "logs/fresh/metrics.csv")
    about = {"higher_is_better": {"quiz": {"acc": True}}}
    results = {
        f"{step}.json": json.dumps(
            {"results": {"quiz": {"acc,none": score}}, "config": {"model_args": f"path=scored/step_{step}.pt"}} | about
        )
        for step, score in ((10, 0.4), (20, 0.6), (30, 0.5))
    }
    listed = json.loads(command("checkpoints", "--json", "-w", load(tmp_path, results)).out)
    assert {(each["run"], each["step"]): each["keep"] for each in listed if each["keep"] and each["step"] < 50} == {
        ("aimless", 20): "highest score",
        ("aimless", 40): "lowest score",
        ("tested", 20): "best test/accuracy",
        ("agent", 30): "best train/reward",
        **{("between", step): "not evaluated" for step in (13, 23, 33)},
        ("between", 43): "not evaluated, latest",
        ("scored", 20): "best benchmark",
        **{("fresh", step): "may be running" for step in (10, 20, 30, 40)},
    }


def test_tags_are_set_searched_and_removed(command, lake):
    assert "it's = 1" in command("tag", "a", "b", "--set", "keep", "--set", "note=it's = 1", "-w", lake).out
    command("tag", "b", "--set", "note=2", "--remove", "keep", "--remove", "absent", "-w", lake)
    for tags, runs in ((["note"], "ab"), (["note=it's = 1"], "a"), (["note=2", "keep"], "")):
        found = json.loads(command("runs", *(f"--tag={tag}" for tag in tags), "--json", "-w", lake).out)
        assert [run["run"] for run in found] == list(runs)
    for wrong in (
        ["nobody", "--set", "x"],
        ["--set", "=x"],
        ["--set", "x", "--remove", "x"],
        ["--set", "x=" + "y" * 10_001],
    ):
        assert command("tag", "c", *wrong, "-w", lake).code == 2
    assert "No tags" in command("tag", "c", "-w", lake).out
    assert "note  2" in command("show", "b", "-w", lake).out
