"""Each `[[files]]` setting that corrects a reading takes effect, or says why not."""

import json

import pytest
from support import load, query, state, write

import runlake

TABLE = "step,loss,acc\n1,3.5,0.2\n2,2.5,0.4\n3,1.5,0.6\n"


def reload(folder, keys, glob="logs"):
    write(folder / "lake/runlake.toml", f'[[files]]\nglob = "{glob}"\n{keys}\n')
    return runlake.ingest(folder / "logs", folder / "lake")


def test_an_ignored_log_loses_its_run_and_gets_it_back(tmp_path):
    lake = load(tmp_path, {"a.csv": TABLE})
    before = query(lake, "select run_id, points from runs")
    write(tmp_path / "logs/a.csv", TABLE + "4,1.2,0.7\n")
    reload(tmp_path, 'role = "ignore"')
    assert query(lake, "select count(*), (select max(status) from files) from runs") == [(0, "skipped")]
    reload(tmp_path, 'role = "evaluation"')
    assert query(lake, "select count(*), max(task), (select count(*) from runs) from benchmarks") == [(8, "a", 0)]
    reload(tmp_path, 'role = "training"')
    assert query(lake, "select run_id, points, (select count(*) from benchmarks) from runs") == [(before[0][0], 8, 0)]


@pytest.mark.parametrize(
    ("keys", "text", "sql", "expected"),
    [
        ('split = "test"', TABLE, "select distinct split from metrics", [("test",)]),
        (
            'split = { ACC = "eval" }',
            TABLE,
            "select distinct metric from metrics where split = 'eval'",
            [("accuracy",)],
        ),
        ("resume = false", TABLE + "3,1.4,0.6\n4,1.3,0.7\n", "select points from runs order by 1", [(4,), (6,)]),
        ("resume = false", TABLE + "2,2.5,0.4\n3,1.5,0.6\n4,1,1\n", "select count(*) from runs", [(2,)]),
        (
            "resume = true",
            "step,loss\n0,3\n1,2\n0,9\n1,8\n",
            "select list(value order by step) from metrics",
            [([3, 2, 9, 8],)],
        ),
        ("every = 25", "loss\n3.5\n2.5\n1.5\n", "select step_unit, last_step from runs", [("step", 75)]),
        (
            r"params = '(?P<name>\w+) is (?P<value>[^;]+)'",
            "rate is 0.5; net is 'big'\nstep 1 loss 3.5\nstep 2 loss 2.5\n"
            "rate is 2\nstep 1 loss 9.5\nstep 2 loss 8.5\n",
            "select key, value from params where key in ('rate', 'net') order by all",
            [("net", "big"), ("net", "big"), ("rate", "0.5"), ("rate", "2")],
        ),
        (
            r"extra_pattern = 'held out~(?P<val_loss>\S+)'",
            "step 1 loss 3.5\nheld out~3.75\nstep 2 loss 2.5\nheld out~2.75\n",
            "select final_loss, best_eval_loss from runs",
            [(2.5, 2.75)],
        ),
        (
            r"""pattern = '"i": (?P<step>\d+).*ce (?P<loss>[\d.]+)'""",
            "".join(json.dumps({"i": n, "loss": 9, "note": f"ce {n}.5"}) + "\n" for n in (1, 2)),
            "select final_loss from runs",
            [(2.5,)],
        ),
    ],
)
def test_a_setting_takes_effect(tmp_path, keys, text, sql, expected):
    write(tmp_path / "logs/a.txt", text)
    assert reload(tmp_path, keys).warnings == []
    assert query(tmp_path / "lake", sql) == expected


def test_the_files_of_each_folder_are_one_run(tmp_path):
    for at, folder in enumerate("xy"):
        write(tmp_path / f"logs/{folder}/first.csv", f"step,loss\n1,3.{at}\n2,2.{at}\n")
        write(tmp_path / f"logs/{folder}/second.log", f"step 1 reward 0.{at}1\nstep 2 reward 0.{at}7\n")
    assert sorted(run.points for run in reload(tmp_path, 'run = "{folder}"').runs) == [4, 4]
    with pytest.raises(runlake.UsageError, match="no other name in braces"):
        reload(tmp_path, 'run = "{parent}"')


@pytest.mark.parametrize(
    ("keys", "name", "text", "why"),
    [
        ("every = 5", "a.csv", TABLE, "has steps of its own"),
        ('split = { f1 = "eval" }', "a.csv", TABLE, "none of the log's keys (loss, acc)"),
        ("params = 'seed (?P<seed>.)'", "a.csv", TABLE, "no line matches"),
        ("pattern = 'ce (?P<loss>.)'", "a.jsonl", '{"step": 1, "loss": 2.5}\n{"step": 2, "loss": 2}\n', "no line"),
        ('decimal = ","', "a.log", "step 1 loss 3.5\nstep 2 loss 2.5\n", "it is for tables"),
        ('step = "epoch"', "trainer_state.json", state([{"step": 1, "loss": 2.5}]), "a saved state"),
    ],
)
def test_a_setting_with_no_effect_says_why(tmp_path, keys, name, text, why):
    write(tmp_path / "logs" / name, text)
    report = reload(tmp_path, keys)
    assert (report.total_runs, [why in warning for warning in report.warnings]) == (1, [True])


def test_a_block_that_matches_no_file_is_named(tmp_path):
    write(tmp_path / "logs/a.csv", TABLE)
    assert "the block for *.cvs has no effect" in reload(tmp_path, "every = 2", "*.cvs").warnings[0]


def test_an_alias_keeps_the_split(tmp_path):
    write(tmp_path / "lake/runlake.toml", '[aliases]\nCE = "loss"\n')
    lake = load(tmp_path, {"a.csv": "step,CE,val_top1\n10,2.3,41.5\n20,1.6,52.25\n"})
    assert query(lake, "select final_loss, best_eval_loss from runs") == [(1.6, None)]
