"""`merge`, `split`, `explain` and the doubts about links."""

import os
import random
import shlex
import shutil
import time

import pytest
from simulated_launches import as_printed, stretch
from simulated_trainings import as_csv
from support import FIXTURES, load, query, run_command, write

import runlake
from runlake.cli.commands.explain_run import explain_pair, explain_run

RUNS = "select run, points from runs where duplicate_of is null order by run"
WHOLE = "select run_id, run, metric, step, value from metrics order by all"
DOUBTS = "select kind, fix from doubts where kind in ('same_run', 'several_runs')"


def points(seed, first, last):
    return list(stretch(random.Random(seed), first, last, 2).items())


def two_attempts(first, second):
    return {f"{first}/metrics.csv": as_csv(points(1, 10, 600)), f"{second}/metrics.csv": as_csv(points(2, 510, 1000))}


def test_runs_that_merely_fit_stay_apart_and_the_printed_fix_joins_them(tmp_path, capsys):
    lake = load(tmp_path, two_attempts("seed 0", "seed 1"))
    assert query(lake, RUNS) == [("seed 0", 60), ("seed 1", 50)]
    explain_pair("seed 1", "seed 0", str(lake))
    assert "but nothing proves that it went on from that run" in capsys.readouterr().out

    [(kind, fix)] = query(lake, DOUBTS)
    assert kind == "same_run"
    assert run_command(*shlex.split(fix)[1:], "-w", lake).stdout == "Merged into seed 0 (100 points).\n"
    assert query(lake, DOUBTS) == [] and query(lake, "select count(*) from replaced_points") == [(10,)]
    explain_run("seed 1", str(lake))
    assert "seed 1 resumes seed 0: `runlake merge` joined them." in capsys.readouterr().out


def test_a_merged_resume_cuts_only_the_log_that_it_goes_on_from(tmp_path):
    scores = "step,eval_accuracy\n" + "".join(f"{step},0.{step}\n" for step in range(10, 601, 10))
    lake = load(tmp_path, two_attempts("seed 0", "seed 1") | {"z/scores.csv": scores})
    runlake.merge(["seed 0", "seed 1", "z/scores"], lake)
    counts = query(lake, "select metric, count(*) from metrics group by metric order by metric")
    assert counts == [("accuracy", 60), ("loss", 100)]


def test_merge_and_split_undo_each_other_without_the_logs(tmp_path):
    lake = load(tmp_path, two_attempts("version_0", "version_1"))
    joined = query(lake, WHOLE)
    shutil.rmtree(tmp_path / "logs")
    load(tmp_path, {})
    names = runlake.split("version_0", lake)
    apart = query(lake, WHOLE)
    assert query(lake, RUNS) == [("version_0", 60), ("version_1", 50)] and query(lake, DOUBTS) == []
    assert runlake.merge(names, lake) == "version_0" and query(lake, WHOLE) == joined
    assert runlake.split("version_1", lake) == names and query(lake, WHOLE) == apart


def test_corrections_survive_growth_and_a_move(tmp_path):
    files = two_attempts("a/version_0", "a/version_1")
    lake = load(
        tmp_path, files | {"a/x.csv": as_csv(points(3, 10, 50)), "a/y/train.log": as_printed(points(4, 10, 50))}
    )
    runlake.split("a/version_0", lake)
    runlake.merge(["a/x", "a/y/train"], lake)
    (tmp_path / "logs/a").rename(tmp_path / "logs/b")
    load(tmp_path, {"b/version_1/metrics.csv": as_csv(points(2, 510, 1100))})
    assert query(lake, RUNS) == [("b/version_0", 60), ("b/version_1", 60), ("b/x", 10)]
    assert query(lake, "select distinct metric from metrics where run = 'b/x' order by all") == [
        ("loss",),
        ("loss_console",),
    ]


def test_a_resume_that_replaces_most_points_is_in_doubt_until_it_is_split(tmp_path):
    lake = load(tmp_path, {"a.csv": as_csv(points(1, 10, 1000) + points(2, 200, 400))})
    assert query(lake, DOUBTS) == [("several_runs", "runlake split a")]
    runlake.split("a", lake)
    assert query(lake, RUNS) == [("a", 21), ("a#1", 100)] and query(lake, DOUBTS) == []


def test_a_copy_can_be_made_to_count(tmp_path):
    lake = load(tmp_path, dict.fromkeys(("a/metrics.csv", "b/metrics.csv"), as_csv(points(1, 10, 100))))
    runlake.split("b", lake)
    assert query(lake, RUNS) == [("a", 10), ("b", 10)]


def test_single_runs_of_a_trackers_database_are_merged_and_split(tmp_path):
    shutil.copytree(FIXTURES / "loggers/mlflow_sqlite", tmp_path / "logs")
    lake = load(tmp_path, {})
    before, runs = repr(query(lake, WHOLE)), query(lake, RUNS)
    merged = runlake.merge([name for name, _ in runs[:2]], lake)
    write(tmp_path / "logs/args.yaml", "note: makes the folder load again\n")
    assert len(query(load(tmp_path, {}), RUNS)) == len(runs) - 1
    runlake.split(merged, lake)
    assert repr(query(lake, WHOLE)) == before


def test_a_correction_that_makes_no_sense_is_refused(tmp_path):
    lake = load(tmp_path, {"a.csv": as_csv(points(1, 10, 100))})
    with pytest.raises(runlake.UsageError, match="two or more different runs"):
        runlake.merge(["a", "a"], lake)
    with pytest.raises(runlake.UsageError, match="nothing to split"):
        runlake.split("a", lake)


def test_explain_names_the_setting_that_keeps_a_fine_tune_apart(tmp_path, capsys):
    configs = {"stage1/config.json": '{"dataset": "acme/web"}', "stage2/config.json": '{"dataset": "acme/chat"}'}
    lake = load(tmp_path, two_attempts("stage1", "stage2") | configs)
    explain_pair("stage1", "stage2", str(lake))
    assert "stage2 is not joined to stage1: dataset is acme/chat here and acme/web there." in capsys.readouterr().out
    assert query(lake, DOUBTS) == []


def test_a_changed_alias_applies_to_points_whose_log_is_gone(tmp_path):
    lake = load(tmp_path, {"a/metrics.csv": "step,val_top1\n1,0.5\n2,0.6\n"})
    shutil.rmtree(tmp_path / "logs/a")
    for settings, metric in (('[aliases]\n"eval/top1" = "accuracy"\n', "accuracy"), ("", "top1")):
        write(lake / "runlake.toml", settings)
        assert query(load(tmp_path, {}), "select split, metric, points from run_metrics") == [("eval", metric, 2)]


@pytest.mark.parametrize("logs_epochs", [True, False])
def test_a_run_setting_puts_epochs_on_the_runs_steps(tmp_path, logs_epochs):
    write(tmp_path / "lake/runlake.toml", '[[files]]\nglob = "*.csv"\nrun = "one"\n')
    rows = "".join(f"{step},{value},{step / 200}\n" for step, value in points(1, 10, 800))
    files = {
        "a/train.csv": f"step,loss,{'epoch' if logs_epochs else 'lr'}\n{rows}",
        "b/scores.csv": "epoch,val_accuracy\n1,0.5\n2,0.6\n3,0.65\n4,0.7\n",
    }
    steps = "select list(step order by step) from metrics where metric = 'accuracy'"
    assert query(load(tmp_path, files), steps) == [([200, 400, 600, 800],)]


def test_a_purged_run_is_not_taken_over_by_one_with_the_same_start(tmp_path):
    start = points(1, 10, 400)
    lake = load(tmp_path, {"base/metrics.csv": as_csv(start + points(2, 410, 900)), "base/args.yaml": "lr: 0.1\n"})
    runlake.tag("base", lake, set=["ship"])
    shutil.rmtree(tmp_path / "logs/base")
    load(tmp_path, {"anneal/metrics.csv": as_csv(start + points(3, 410, 900)), "anneal/args.yaml": "lr: 0.2\n"})
    tagged = "select params.run, number, tags.key from params left join tags using (run_id) order by all"
    assert query(lake, tagged) == [("anneal", 0.2, None), ("base", 0.1, "ship")]


def test_a_rerun_that_begins_alike_leaves_the_earlier_run_its_params(tmp_path):
    load(tmp_path, {"a/args.yaml": "decay_at: 500\n", "a/metrics.csv": as_csv(points(1, 10, 1000))})
    load(tmp_path, {"a/args.yaml": "decay_at: 300\n", "a/metrics.csv": as_csv(points(1, 10, 200))})
    lake = load(tmp_path, {"a/metrics.csv": as_csv(points(1, 10, 300) + points(2, 310, 1000))})
    assert query(lake, "select run, number from params order by run") == [("a", 300), ("a#1", 500)]


def test_a_resume_is_found_among_any_number_of_siblings(tmp_path):
    siblings = {f"other{number}/metrics.csv": as_csv(points(10 + number, 10, 30)) for number in range(60)}
    lake = load(tmp_path, two_attempts("exp", "exp_resumed") | siblings)
    assert query(lake, "select run, points from runs where run like 'exp%'") == [("exp", 100)]


def test_a_merge_is_no_sign_that_a_run_is_alive(tmp_path):
    for age, (name, text) in zip((20, 10), two_attempts("seed 0", "seed 1").items(), strict=True):
        os.utime(write(tmp_path / "logs" / name, text), (time.time() - age,) * 2)
    lake = load(tmp_path, {})
    runlake.merge(["seed 0", "seed 1"], lake)
    assert query(lake, "select state, last_seen_at from runs") == [("stopped", None)]
