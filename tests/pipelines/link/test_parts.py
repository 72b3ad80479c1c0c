"""Sibling files that are parts of one run, loaded at once and one by one."""

import json
import sqlite3
from itertools import chain, zip_longest

import pytest
from support import load, query

from runlake.pipelines.ingest import forget
from runlake.pipelines.model.part_names import read_part_name

RUNS = "select run, points from runs order by run"
POINTS = "select run, split, metric, step, value from metrics order by all"


def csv(header, *rows):
    return "".join(f"{line}\n" for line in (header, *(",".join(map(str, row)) for row in rows)))


def curve(key, *values, axis="epoch", first=1):
    return csv(f"{axis},{key}", *enumerate(values, first))


def monitor(started, *episodes):
    return f"#{json.dumps({'t_start': started, 'env_id': 'Pole'})}\n" + csv("r,l,t", *episodes)


@pytest.mark.parametrize(
    ("path", "key", "expected"),
    [
        ("/a/resnet_val_acc.txt", "", ("/a/resnet", "eval", "acc", None)),
        ("/a/eval/loss.tsv", "", ("/a", "eval", "loss", None)),
        ("/a/log_rank3.txt", "", ("/a", None, None, 3)),
        ("/a/grad_std.csv", "grad/std", ("/a", None, None, None)),
        ("/a/run-wide-tag-Loss_train.csv", "", ("/a/run-wide", None, None, None)),
        ("/a/train_seed1_lr_0.1.csv", "", ("/a/seed1_lr_0.1", "train", None, None)),
    ],
)
def test_what_a_path_says(path, key, expected):
    assert read_part_name(path, key)[:4] == expected


PARTS = {
    "splits": (
        {"a/val.csv": curve("loss", 2.5, 1.5), "a/train.csv": curve("loss", 2.1, 1.1), "a/test.csv": curve("loss", 3)},
        [("a", 5)],
        {"train/loss", "eval/loss", "test/loss"},
    ),
    "folders": (
        {"a/train/loss.csv": curve("value", 2.1, 1.1), "a/eval/acc.csv": curve("value", 0.2, 0.4)},
        [("a", 4)],
        {"train/loss", "eval/accuracy"},
    ),
    "ranks": (
        {"a/log_rank1.csv": curve("loss", 2.2, 1.2), "a/log_rank0.csv": curve("loss", 2.1, 1.1)},
        [("a", 4)],
        {"train/loss", "train/loss_rank1"},
    ),
    "streams": (
        {"a/job.out": curve("val_loss", 2.5, 1.5), "a/job.err": curve("loss", 2.1, 1.1)},
        [("a/job", 4)],
        {"train/loss", "eval/loss"},
    ),
    "rotations": (
        {"a/run.csv": curve("loss", 0.9, 0.8, first=3), "a/run.1.csv": curve("loss", 2.1, 1.1)},
        [("a/run", 4)],
        {"train/loss"},
    ),
    "episodes and progress": (
        {
            "a/0.0.monitor.csv": monitor(1.7e9, (1, 10, 1), (3, 30, 3)),
            "a/progress.csv": curve("mean_reward", 1.0, 2.0, axis="steps", first=39),
        },
        [("a", 8)],
        {"train/episode_reward", "train/episode_length", "train/time", "train/mean_reward"},
    ),
    "environments": (
        {
            "a/0.monitor.csv": monitor(1.7e9, (1, 10, 1), (3, 30, 3)),
            "a/1.monitor.csv": monitor(1.7e9 + 0.1, (2, 20, 2)),
        },
        [("a", 9)],
        {"train/episode_reward", "train/episode_length", "train/time"},
    ),
}


def test_parts_are_one_run_however_they_arrive(tmp_path):
    kinds = [[(kind + path[1:], text) for path, text in files.items()] for kind, (files, _, _) in PARTS.items()]
    whole = load(tmp_path / "whole", dict(chain(*kinds)))
    found = query(whole, "select run, count(*), list(distinct split || '/' || metric) from metrics group by run")
    assert {run: (points, set(metrics)) for run, points, metrics in found} == {
        kind + run[1:]: (points, metrics) for kind, (_, [(run, points)], metrics) in PARTS.items()
    }
    for arrived in zip_longest(*kinds):
        lake = load(tmp_path / "parts", dict(filter(None, arrived)))
    assert query(lake, POINTS) == query(whole, POINTS)
    assert query(lake, "select (select count(*) from runs), count(*) from replaced_points") == [(len(PARTS), 0)]


def test_stored_runs_that_are_parts_are_absorbed_and_forgotten_together(tmp_path):
    lake = load(tmp_path, {"a/rank1.csv": curve("loss", 2.2, 1.2), "a/rank2.csv": curve("loss", 2.3, 1.3)})
    assert query(lake, RUNS) == [("a/rank1", 2), ("a/rank2", 2)]
    assert query(load(tmp_path, {"a/rank0.csv": curve("loss", 2.1, 1.1)}), RUNS) == [("a", 6)]
    forget(["a"], lake, print)
    assert query(load(tmp_path, {"a/other.csv": curve("loss", 5, 4)}), RUNS) == [("a/other", 2)]


def test_sweeps_are_not_parts(tmp_path):
    stems = ["seed1", "seed2", "fold_0", "fold_1", "run.1", "run.2", "rank8", "rank16"]
    files = {f"{stem}.csv": curve("loss", 2 + index, 1.5) for index, stem in enumerate(stems)}
    files |= {"dqn.csv": curve("reward", 1, 2), "seed1_val.csv": curve("loss", 3.5, 2.5)}
    files |= {f"{seed}.monitor.csv": monitor(1.7e9 + 100 * seed, (seed, 10, 1)) for seed in (0, 1)}
    runs = dict(query(load(tmp_path, files), RUNS))
    assert runs == dict.fromkeys([*stems, "dqn"], 2) | {"seed1": 4, "0.monitor": 3, "1.monitor": 3}


def test_epochs_go_to_their_last_step_and_stay_when_their_file_goes(tmp_path):
    train = csv("epoch,step,loss", (1, 10, 4), (1, 20, 3), (2, 30, 2), (2, 40, 1))
    load(tmp_path, {"a/train.csv": train, "a/val.csv": curve("loss", 3.5, 1.5)})
    (tmp_path / "logs/a/val.csv").unlink()
    lake = load(tmp_path, {})
    assert query(lake, "select step, value from metrics where split = 'eval' order by step") == [(20, 3.5), (40, 1.5)]
    assert [points for _, points in query(lake, RUNS)] == [6]


def test_trackios_fragments_are_the_same_run_once_imported(tmp_path):
    rows = [(step, f"2026-01-01T10:00:0{step}+00:00", {"loss": 4 - step}) for step in range(2)]
    run = {"kind": "metric", "project": "birds", "run": "kite", "run_id": "f00"}
    fragments = {
        f"inbox/{'ab' * 8}/{step:08}.jsonl": json.dumps(run | {"step": step, "timestamp": time, "metrics": metrics})
        for step, time, metrics in rows
    }
    lake = load(tmp_path, fragments)
    before = query(lake, "select run_id, run, points from runs")
    assert [row[1:] for row in before] == [("birds/kite", 2)]
    for imported, path in zip(rows, fragments, strict=True):
        database = sqlite3.connect(tmp_path / "logs/birds.db")
        database.execute("create table if not exists configs (id)")
        database.execute("create table if not exists metrics (id, run_id, run_name, step, timestamp, metrics)")
        step, time, metrics = imported
        database.execute(
            "insert into metrics values (?, 'f00', 'kite', ?, ?, ?)", (step, step, time, json.dumps(metrics))
        )
        database.commit()
        database.close()
        (tmp_path / "logs" / path).unlink()
        assert query(load(tmp_path, {}), "select run_id, run, points from runs") == before


def test_a_rank_that_missed_some_trainings_is_paired_by_its_clock(tmp_path):
    def log(rank, *trainings):
        rows = [
            (1_700_000_000 + 3600 * hour + step, step, hour + rank / 2 + 1 / step)
            for hour, length in trainings
            for step in range(1, length)
        ]
        return csv("timestamp,step,loss", *rows)

    files = {"a/log_rank0.csv": log(0, (1, 4), (2, 9), (3, 5)), "a/log_rank1.csv": log(1, (1, 4), (3, 5))}
    assert query(load(tmp_path, files), RUNS) == [("a", 8), ("a#1", 6), ("a#2", 8)]


@pytest.mark.parametrize(
    ("last", "copies"),
    [((30, 0.7131594, 0.6420388), 1), ((30, 0.7131594, 0.6420389), 0), ((40, 0.7131594, 0.6420388), 0)],
)
def test_a_last_evaluation_that_is_saved_again_is_a_copy(tmp_path, last, copies):
    header, rows = "step,val_f1,val_auc", [(10, 0.51, 0.4401276), (20, 0.6638102, 0.59), (30, 0.7131594, 0.6420388)]
    lake = load(tmp_path, {"all/scores.csv": csv(header, *rows), "final/scores.csv": csv(header, last)})
    assert query(lake, "select count(duplicate_of) from runs") == [(copies,)]


def test_round_scores_at_the_last_step_prove_no_copy(tmp_path):
    header, rows = "step,val_f1,val_auc", [(10, 0.5, 0.44), (20, 0.66, 0.59), (30, 0.75, 0.6425)]
    lake = load(tmp_path, {"all/scores.csv": csv(header, *rows), "final/scores.csv": csv(header, rows[-1])})
    assert query(lake, "select count(duplicate_of) from runs") == [(0,)]


def test_a_trainers_results_are_a_run_until_their_log_turns_up_and_stay_with_it(tmp_path):
    results = json.dumps({"predict_bleu": 21.5, "predict_runtime": 3.0})
    scores = "select run, format, value from metrics join runs using (run_id, run) where metric like '%bleu'"
    lake = load(tmp_path, {"a/predict_results.json": results, "a/all_results.json": results})
    assert query(lake, scores) == [("a", "sidecar", 21.5)] and len(query(lake, RUNS)) == 1
    load(tmp_path, {"a/metrics.csv": curve("loss", 3.5, 2.5)})
    assert query(lake, scores) == [("a", "csv", 21.5)] and len(query(lake, RUNS)) == 1
    (tmp_path / "logs" / "a" / "metrics.csv").unlink()
    load(tmp_path, {})
    assert query(lake, scores) == [("a", "csv", 21.5)] and len(query(lake, RUNS)) == 1
