import json
import random

import pytest
from simulated_trainings import as_csv, as_events, as_rounded_lines, losses, project
from support import load, query, write
from tracker_logs import history, scalars, wandb_file

import runlake
from runlake.cli.commands.explain import explain
from runlake.cli.commands.runs import runs, show
from runlake.pipelines.discover import batches
from runlake.pipelines.ingest import forget

CURVES = """
    select list((step, value) order by step) from metrics join runs using (run_id)
    where duplicate_of is null and metric = 'loss' group by run_id
"""
LINKED = "select kind from findings where kind in ('resumed', 'forked', 'no_effect') order by kind"
RUNS = "select run, points, duplicate_of is not null from runs order by run"


def curve(seed, steps=range(10, 110, 10)):
    return list(losses(random.Random(seed), steps, 3).items())


def at_once(tmp_path, made):
    load(tmp_path, made.files())


def folder_by_folder(tmp_path, made):
    for name, content in made.files().items():
        write(tmp_path / "logs" / name, content)
    for folder in ("three", "two", "one"):
        runlake.ingest(tmp_path / "logs" / folder, tmp_path / "lake")


def while_growing(tmp_path, made):
    for share in (0.3, 1):
        load(tmp_path, made.files(share))


def with_two_workers(tmp_path, made):
    for name, content in made.files().items():
        write(tmp_path / "logs" / name, content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "MIN_PARALLEL_WORK", 0)
        runlake.ingest(tmp_path / "logs", tmp_path / "lake", workers=2)


@pytest.mark.parametrize(("seed", "way"), list(enumerate([at_once, folder_by_folder, while_growing, with_two_workers])))
def test_each_training_is_one_run_however_it_is_loaded(tmp_path, seed, way):
    made = project(seed)
    way(tmp_path, made)
    assert sorted(points for (points,) in query(tmp_path / "lake", CURVES)) == sorted(
        sorted(each.items()) for each in made.curves
    )
    assert [kind for (kind,) in query(tmp_path / "lake", LINKED)] == sorted(made.findings)


def test_runs_that_turn_out_to_be_one_keep_their_points_names_and_ids(tmp_path, capsys):
    points = curve(1)
    lake = load(tmp_path, {"tb/events.out.tfevents.1.box": as_events(points), "tb/hparams.yaml": "width: 8\n"})
    [(run_id,)] = query(lake, "select run_id from runs")
    (tmp_path / "logs/tb/events.out.tfevents.1.box").unlink()
    load(tmp_path, {"csv/metrics.csv": as_csv(points[:6]), "old/metrics.csv": as_csv(points[:6])})
    assert query(lake, RUNS) == [("csv", 10, False), ("old", 6, True)]
    assert query(lake, "select run_id, run, number from params") == [(run_id, "csv", 8)]

    show("tb", str(lake), as_json=True)
    assert json.loads(capsys.readouterr().out)["run"] == "csv"
    explain("tb", str(lake))
    explained = capsys.readouterr().out
    assert "tb is another log of csv: they agree in 6 points of train/loss." in explained
    assert "old is a copy of csv: their logs have the same bytes." in explained
    assert "events.out.tfevents.1.box (tensorboard, missing)" in explained
    runs(warehouse=str(lake))
    assert "Left out as copies of other runs: 1." in capsys.readouterr().out

    assert forget(["tb"], lake, print) == ["csv"]
    assert query(lake, RUNS) == [("old", 6, False)]


def test_evidence_decides_and_settings_overrule_it(tmp_path):
    schedule = history(*({"lr": 0.1 / n} for n in range(1, 9)))
    batch = curve(2, range(1, 21))
    means = [(epoch, sum(value for _, value in batch[4 * epoch : 4 * epoch + 4]) / 4) for epoch in range(5)]
    files = {
        "means/log.jsonl": as_rounded_lines(means),
        "means/tb/events.out.tfevents.1.box": as_events(batch),
        "round/a.csv": as_csv([(1, 3), (2, 2), (3, 1)]),
        "far/b.jsonl": as_rounded_lines([(1, 3), (2, 2), (3, 1)]),
        "twin/a.csv": as_csv(curve(3)),
        "twin/b.jsonl": as_rounded_lines(curve(3)),
        "used/metrics.csv": as_csv(curve(4)),
        "used/events.out.tfevents.1.box": as_events(curve(5)),
        "used/events.out.tfevents.2.box": as_events(curve(4)),
    }
    files |= {f"wandb/run-20300101_101010-{id}/run-{id}.wandb": wandb_file(*schedule) for id in ("aaaa", "bbbb")}
    lake = load(tmp_path, files)
    unchanged = [("means", 5, False), ("means/tb", 20, True)]
    others = [
        ("used", 10, False),
        ("used/tensorboard#1", 10, False),
        ("wandb/aaaa", 8, False),
        ("wandb/bbbb", 8, False),
    ]
    assert query(lake, RUNS) == [("far/b", 3, False), *unchanged, ("round/a", 3, False), ("twin/a", 10, False), *others]

    blocks = [("round", 'run = "x"'), ("far", 'run = "x"'), ("twin/b.jsonl", "separate = true")]
    write(lake / "runlake.toml", "".join(f'[[files]]\nglob = "{glob}"\n{setting}\n' for glob, setting in blocks))
    load(tmp_path, {})
    assert query(lake, RUNS) == [
        *unchanged,
        ("round/a", 3, False),
        ("twin/a", 10, False),
        ("twin/b", 10, False),
        *others,
    ]


def test_a_short_curve_is_not_resumed_by_a_log_of_another_name(tmp_path):
    lake = load(tmp_path, {"wide.csv": as_csv([(0, 2), (1, 1)]), "deep.csv": as_csv([(3, 0.5), (4, 0.4)])})
    assert query(lake, RUNS) == [("deep", 2, False), ("wide", 2, False)]


def table(header, points, line="{},{!r}"):
    return "\n".join([header, *(line.format(*point) for point in points), ""])


def test_the_original_leads_a_table_or_chart_that_was_made_from_it(tmp_path):
    files = {
        "told/report.md": table("| Step | Loss |\n|---|---|", curve(1), "| {} | {:.4f} |"),
        "told/history.jsonl": "".join(json.dumps({"step": step, "loss": value}) + "\n" for step, value in curve(1)),
        "near/run-.-tag-train_loss.csv": table("Wall time,Step,Value", curve(2), "1700000000,{},{:.6f}"),
        "near/events.out.tfevents.1.box": as_events(curve(2)),
        "plots/loss.csv": table("Wall time,Step,Value", curve(3), "1700000000,{},{:.6f}"),
        "far/events.out.tfevents.1.box": as_events(curve(3)),
    }
    lake = load(tmp_path, files)
    assert query(lake, RUNS) == [("far", 10, False), ("near", 10, False), ("told", 10, False)]
    assert query(lake, "select step, value from metrics where run = 'told' order by step") == curve(1)


def test_what_is_one_training_although_curves_differ_and_two_although_they_agree(tmp_path):
    printed = table("starting", curve(9, range(1, 5)), "epoch {} | loss {:.4f}")
    first, again = curve(3, range(10, 310, 10)), curve(4, range(200, 410, 10))
    decay = [(step, 1 - step / 1000) for step, _ in curve(5)]
    files = {
        "wandb/run-20300101_101010-aaaa/run-aaaa.wandb": wandb_file(*history(*({"loss": v} for _, v in curve(1)))),
        "wandb/run-20300101_101010-aaaa/files/output.log": printed,
        "sacred/1/metrics.json": json.dumps(
            {"loss": {"steps": [1, 2, 3], "timestamps": ["2030-01-01T10:10:10"] * 3, "values": [2.71, 1.93, 1.42]}}
        ),
        "sacred/1/cout.txt": table("starting", curve(8, range(1, 5)), "epoch {} | loss {:.4f}"),
        "seeded/version_0/metrics.csv": as_csv(curve(2)),
        "seeded/version_1/metrics.csv": as_csv(curve(2)),
        "resumed/metrics.csv": as_csv(first + again),
        "spliced/metrics.csv": as_csv(first + again[11:]),
        "stopped/metrics.csv": as_csv(curve(7)[:2]),
        "retried/metrics.csv": as_csv(curve(7)[:2] + curve(10)[1:]),
        "decay/metrics.csv": table(
            "step,epsilon,acc", [(*a, b[1] / 9) for a, b in zip(decay, curve(5), strict=True)], "{},{},{}"
        ),
        "decay/events.out.tfevents.1.box": scalars(*(("epsilon", *point) for point in decay)) + as_events(curve(6)),
    }
    counted = query(load(tmp_path, files), "select run from runs where duplicate_of is null order by run")
    assert [run for (run,) in counted] == [
        "decay",
        "decay/tensorboard",
        "resumed",
        "retried",
        "sacred/1",
        "seeded/version_0",
        "seeded/version_1",
        "stopped",
        "wandb/aaaa",
    ]


def test_a_log_that_is_written_anew_from_a_later_step_resumes_only_with_evidence(tmp_path):
    load(tmp_path, {"other/metrics.csv": as_csv(curve(1)), "same/metrics.csv": as_csv(curve(2))})
    other = [(step, 3 * value) for step, value in curve(3, range(50, 300, 50))]
    lake = load(
        tmp_path, {"other/metrics.csv": as_csv(other), "same/metrics.csv": as_csv(curve(4, range(80, 210, 10)))}
    )
    assert query(lake, RUNS) == [("other", 5, False), ("other#1", 10, False), ("same", 20, False)]
    assert query(lake, "select run, count(*) from replaced_points group by run") == [("same", 3)]
    late = [(step, 5 * value) for step, value in curve(5, range(120, 210, 10))]
    load(tmp_path, {"same/metrics.csv": as_csv(late)})
    assert query(lake, "select kind, fix from doubts") == [("same_run", "runlake merge 'same#1' same")]
