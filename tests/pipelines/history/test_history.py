import os
import shutil
from dataclasses import replace

import pytest
from support import FIXTURES, load, query, state, write

import runlake
from runlake.pipelines import ingest
from runlake.pipelines.extract import registry
from runlake.pipelines.ingest import forget

CURVES = "select run, list(value order by step) from metrics where metric = 'loss' group by run order by run"
REPLACED = "select step, value from replaced_points order by step, value"


def losses(*values, first=10, **fields):
    return state([{"loss": value, "step": first + 10 * n} for n, value in enumerate(values)], **fields)


def ids(lake):
    return dict(query(lake, "select run, run_id from runs"))


def test_loading_twice_commits_nothing(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n", "bad/trainer_state.json": "{", "notes.txt": "hello"})
    before = sorted(lake.rglob("*"))
    assert not runlake.ingest(tmp_path / "logs", lake).changed
    assert sorted(lake.rglob("*")) == before


def test_a_touched_file_is_no_change(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n"})
    points = sorted((lake / "data" / "metrics").iterdir())
    load(tmp_path, {"a.csv": "step,loss\n1,2\n"})
    assert query(lake, "select count(*) from ingests") == [(1,)]
    assert sorted((lake / "data" / "metrics").iterdir()) == points


def test_a_change_that_keeps_size_and_mtime_is_seen(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n2,1\n"})
    path = tmp_path / "logs" / "a.csv"
    status = path.stat()
    path.write_text("step,loss\n1,2\n2,5\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    load(tmp_path, {})
    assert query(lake, CURVES) == [("a", [2, 5])]
    assert query(lake, REPLACED) == [(2, 1)]


def test_only_the_changed_run_is_written_again(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n", "b.csv": "step,loss\n1,3\n"})
    write(tmp_path / "logs" / "a.csv", "step,loss\n1,2\n2,1\n")
    report = runlake.ingest(tmp_path / "logs", lake)
    assert [(run.run, run.change) for run in report.runs] == [("a", "updated")]
    assert query(lake, f"select count(*) from '{lake}/data/metrics/*.parquet' where value = 3") == [(1,)]


def test_rotation_and_purge_keep_the_run(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-10/trainer_state.json": losses(3)})
    shutil.rmtree(tmp_path / "logs" / "exp")
    load(tmp_path, {"exp/checkpoint-20/trainer_state.json": losses(3, 2)})
    assert query(lake, "select step, on_disk from checkpoints order by step") == [(10, False), (20, True)]
    shutil.rmtree(tmp_path / "logs" / "exp")
    assert "mounted" in runlake.ingest(tmp_path / "logs", lake).warnings[0]
    assert query(lake, CURVES) == [("exp", [3, 2])]
    assert query(lake, "select distinct status from files") == [("missing",)]


def test_deleting_the_newest_checkpoint_keeps_its_points_and_facts(tmp_path):
    files = {"exp/checkpoint-10/trainer_state.json": losses(3), "exp/trainer_state.json": losses(3, 2, max_steps=20)}
    lake = load(tmp_path, files)
    (tmp_path / "logs" / "exp" / "trainer_state.json").unlink()
    load(tmp_path, {})
    assert query(lake, "select last_step, status, points from runs") == [(20, "finished", 2)]


def test_an_abandoned_branch_stays_abandoned_when_the_new_one_is_purged(tmp_path):
    old = {"exp/checkpoint-10/trainer_state.json": losses(4), "exp/checkpoint-30/trainer_state.json": losses(4, 3, 2)}
    lake = load(tmp_path, old | {"exp/checkpoint-20/trainer_state.json": losses(4, 3.5)})
    shutil.rmtree(tmp_path / "logs" / "exp" / "checkpoint-20")
    load(tmp_path, {})
    assert query(lake, CURVES) == [("exp", [4, 3.5])]
    assert query(lake, REPLACED) == [(20, 3), (30, 2)]
    assert query(lake, "select step from checkpoints where abandoned") == [(30,)]


def test_a_longer_plan_continues_a_finished_run(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-20/trainer_state.json": losses(3, 2, max_steps=20)})
    load(tmp_path, {"exp/checkpoint-30/trainer_state.json": losses(3, 2, 1, max_steps=40)})
    assert query(lake, "select run, status, max_steps from runs") == [("exp", "incomplete", 40)]


def test_states_that_part_with_different_plans_are_two_trainings(tmp_path):
    files = {"exp/checkpoint-10/trainer_state.json": losses(4), "exp/checkpoint-20/trainer_state.json": losses(4, 3)}
    lake = load(tmp_path, files | {"exp/checkpoint-30/trainer_state.json": losses(4, 2, 1, max_steps=50)})
    assert query(lake, CURVES) == [("exp", [4, 2, 1]), ("exp#1", [4, 3])]


def test_an_empty_history_joins_a_training_with_its_plan(tmp_path):
    lake = load(
        tmp_path,
        {
            "a/checkpoint-5/trainer_state.json": state([], global_step=5),
            "a/checkpoint-10/trainer_state.json": losses(2),
            "b/trainer_state.json": state([], global_step=5),
        },
    )
    assert query(lake, "select run, points, last_step from runs order by run") == [("a", 1, 10), ("b", 0, 5)]


def test_in_a_clone_the_longest_training_keeps_the_name(tmp_path):
    write(tmp_path / "logs/exp/checkpoint-20/trainer_state.json", losses(2, 1))
    write(tmp_path / "logs/exp/checkpoint-10/trainer_state.json", losses(5))
    for offset, path in enumerate(sorted((tmp_path / "logs").rglob("*.json"), reverse=True)):
        os.utime(path, (1e9 + offset,) * 2)
    assert query(load(tmp_path, {}), CURVES) == [("exp", [2, 1]), ("exp#1", [5])]


def test_superseded_runs_are_never_renumbered(tmp_path):
    for value in (1, 2, 3):
        lake = load(tmp_path, {"exp/trainer_state.json": losses(value)})
    os.utime(write(tmp_path / "logs/exp/checkpoint-10/trainer_state.json", losses(9)), (1e9, 1e9))
    load(tmp_path, {})
    assert query(lake, CURVES) == [("exp", [3]), ("exp#1", [1]), ("exp#2", [2]), ("exp#3", [9])]


def test_a_file_that_is_wiped_twice_keeps_all_it_held(tmp_path):
    for rows in ("1,9\n2,8\n3,7\n", "3,6\n4,5\n", "3,6\n4,5\n3,4\n", "4,3\n"):
        lake = load(tmp_path, {"exp/metrics.csv": "step,loss\n" + rows})
    assert query(lake, CURVES) == [("exp", [9, 8, 4, 3])]
    assert query(lake, REPLACED) == [(3, 6), (3, 7), (4, 5)]


def test_a_rotated_and_compressed_log_is_the_same_run(tmp_path):
    lake = load(tmp_path, {"train.log": "step,loss\n1,3\n2,2\n"})
    before = ids(lake)
    (tmp_path / "logs" / "train.log").rename(tmp_path / "logs" / "train.log.1")
    load(tmp_path, {"train.log": "step,loss\n3,1\n"})
    assert query(lake, CURVES) == [("train", [3, 2, 1])]
    assert ids(lake) == before


def test_a_moved_run_keeps_its_id_its_history_and_its_predecessors(tmp_path):
    for rows in ("1,7\n2,6\n", "1,3\n2,2\n", "3,1\n4,0.5\n5,0.25\n"):
        lake = load(tmp_path, {"exp/metrics.csv": "step,loss\n" + rows})
    before = ids(lake)
    (tmp_path / "logs" / "exp").rename(tmp_path / "logs" / "kept")
    load(tmp_path, {"kept/metrics.csv": "step,loss\n3,1\n4,0.5\n5,0.25\n6,0\n"})
    assert query(lake, CURVES) == [("kept", [3, 2, 1, 0.5, 0.25, 0]), ("kept#1", [7, 6])]
    assert ids(lake) == {"kept": before["exp"], "kept#1": before["exp#1"]}


def test_a_run_that_is_moved_aside_for_a_new_training_keeps_its_id(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-20/trainer_state.json": losses(3, 2)})
    before = ids(lake)
    (tmp_path / "logs" / "exp").rename(tmp_path / "logs" / "old")
    load(tmp_path, {"exp/checkpoint-20/trainer_state.json": losses(9, 8)})
    assert query(lake, CURVES) == [("exp", [9, 8]), ("old", [3, 2])]
    assert ids(lake)["old"] == before["exp"]
    assert query(lake, "select run, on_disk, path like '%/' || run || '/%' from checkpoints order by run") == [
        ("exp", True, True),
        ("old", True, True),
    ]


def test_a_run_that_moved_out_of_another_root_keeps_its_id(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n"})
    before = ids(lake)
    (tmp_path / "logs").rename(tmp_path / "archive")
    runlake.ingest(tmp_path / "archive", lake)
    assert ids(lake) == before
    assert query(lake, "select path from runs") == [(f"{tmp_path}/archive/a.csv",)]


def test_a_copy_stays_a_copy_until_it_goes_its_own_way(tmp_path):
    copies = "select run from runs where duplicate_of = (select run_id from runs where run = 'z')"
    start = "step,loss\n1,2.7183\n2,1.6487\n3,1.3956\n"
    lake = load(tmp_path, {"z.csv": start})
    load(tmp_path, {"a.csv": start})
    load(tmp_path, {"z.csv": start + "4,1.2840\n"})
    assert query(lake, copies) == [("a",)]
    load(tmp_path, {"a.csv": start + "4,7\n"})
    assert query(lake, copies) == []


def test_a_forgotten_run_stays_out_until_its_files_change(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n", "b.csv": "step,loss\n1,3\n"})
    assert forget(["a"], lake, print) == ["a"]
    load(tmp_path, {"b.csv": "step,loss\n1,3\n2,1\n"})
    assert query(lake, CURVES) == [("b", [3, 1])]
    load(tmp_path, {"a.csv": "step,loss\n1,2\n2,0\n"})
    assert query(lake, CURVES) == [("a", [2, 0]), ("b", [3, 1])]


def test_forgetting_is_all_or_nothing(tmp_path):
    lake = load(tmp_path, {"alpha.csv": "step,loss\n1,2\n", "b.csv": "step,loss\n1,3\n"})
    with pytest.raises(runlake.UsageError, match="Did you mean 'alpha'"):
        forget(["b", "alpa"], lake, print)
    assert len(ids(lake)) == 2


def test_a_changed_setting_replaces_only_the_points_of_the_bytes_on_disk(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,top\n1,0.1\n2,0.2\n"})
    load(tmp_path, {"a.csv": "step,top\n3,0.3\n", "b.csv": "tick,loss\n100,2\n200,1\n"})
    before = ids(lake)
    write(lake / "runlake.toml", '[aliases]\ntop = "accuracy"\n[[files]]\nglob = "b.csv"\nstep = "tick"\n')
    load(tmp_path, {})
    assert query(lake, "select run, metric, list(step order by step) from metrics group by all order by run") == [
        ("a", "accuracy", [1, 2, 3]),
        ("b", "loss", [100, 200]),
    ]
    assert query(lake, REPLACED) == []
    assert ids(lake) == before


def test_a_group_setting_splits_a_run_and_leaves_no_remnant(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,width,loss\n1,8,4\n2,8,3\n3,16,2\n4,16,1\n"})
    write(lake / "runlake.toml", '[[files]]\nglob = "a.csv"\ngroup = "width"\n')
    load(tmp_path, {})
    assert query(lake, CURVES) == [("a/16", [2, 1]), ("a/8", [4, 3])]
    assert query(lake, "select count(*) from runs") == [(2,)]


def test_an_upgrade_reads_again_and_drops_no_history(tmp_path, monkeypatch):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,3\n2,2\n"})
    load(tmp_path, {"a.csv": "step,loss\n3,1\n"})
    monkeypatch.setitem(registry.FORMATS, "csv", replace(registry.FORMATS["csv"], version=99))
    assert runlake.ingest(tmp_path / "logs", lake).runs_updated == 1
    assert query(lake, CURVES) == [("a", [3, 2, 1])]
    assert query(lake, REPLACED) == []


def test_a_changed_goal_rebuilds_the_summary_of_a_purged_run(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss,val_odd\n1,2,5\n2,1,3\n"})
    (tmp_path / "logs" / "a.csv").unlink()
    load(tmp_path, {})
    write(lake / "runlake.toml", '[goals]\nodd = "min"\n')
    load(tmp_path, {})
    assert query(lake, "select goal, best_step from run_metrics where metric = 'odd'") == [("min", 2)]


def test_a_move_survives_a_commit_between_the_old_place_and_the_new(tmp_path, monkeypatch):
    lake = load(tmp_path, {"exp/metrics.csv": "step,loss\n1,2\n", "exp/eval_results.json": '{"eval_wer": 0.5}'})
    before = ids(lake)
    monkeypatch.setattr(ingest, "COMMIT_EVERY_S", -1)
    for copy in ("one", "two"):
        shutil.copytree(tmp_path / "logs" / "exp", tmp_path / "logs" / copy)
    shutil.rmtree(tmp_path / "logs" / "exp")
    load(tmp_path, {})
    assert query(lake, CURVES) == [("one", [2]), ("two", [2])]
    assert query(lake, "select run_id, duplicate_of from runs order by run") == [
        (before["exp"], None),
        (ids(lake)["two"], before["exp"]),
    ]


def test_a_rerun_that_begins_alike_takes_no_points_from_the_training_it_overwrote(tmp_path):
    for rows in ("1,9\n2,8\n3,7\n4,6\n", "1,9\n2,8\n", "1,9\n2,8\n3,5\n"):
        lake = load(tmp_path, {"a.csv": "step,loss\n" + rows})
    assert query(lake, CURVES) == [("a", [9, 8, 5]), ("a#1", [9, 8, 7, 6])]
    assert query(lake, REPLACED) == []


def test_a_growing_rerun_stays_with_its_own_run(tmp_path):
    for rows in ("1,9\n2,8\n3,7\n", "1,9\n2,4\n3,3\n", "1,9\n"):
        lake = load(tmp_path, {"a.csv": "step,loss\n" + rows})
    assert query(lake, CURVES) == [("a", [9, 4, 3]), ("a#1", [9, 8, 7])]


def test_a_file_that_reads_worse_as_it_grows_loses_no_point(tmp_path):
    text = "step,loss\n1,3\n2,2\n3,1\n"
    lake = load(tmp_path, {"a.log": text})
    load(
        tmp_path, {"a.log": text + "".join(f"{{'loss': 0.{n}, 'learning_rate': 0.1, 'epoch': {n}}}\n" for n in (7, 8))}
    )
    assert {3, 2, 1} <= {value for (value,) in query(lake, "select value from metrics")}


def test_purging_an_earlier_offline_attempt_leaves_the_later_one_at_its_steps(tmp_path):
    shutil.copytree(FIXTURES / "loggers" / "wandb", tmp_path / "logs")
    every_point = "select run, split, metric, step, value::text from metrics order by all"
    lake = load(tmp_path, {})
    before = query(lake, every_point), query(lake, REPLACED)
    for attempt in sorted((tmp_path / "logs" / "wandb").iterdir()):
        shutil.rmtree(attempt)
        load(tmp_path, {})
        assert (query(lake, every_point), query(lake, REPLACED)) == before


def test_a_folder_that_fills_up_with_logs_keeps_joined_ones_together(tmp_path):
    other = '{"step": 1, "loss": 3.5}\n{"step": 2, "loss": 2.5}\n'
    lake = load(tmp_path, {"a.csv": "step,loss\n1,3.5\n2,2.5\n", "b.jsonl": other})
    load(tmp_path, {f"{n}.csv": f"step,loss\n1,{n}\n" for n in range(40)})
    load(tmp_path, {"b.jsonl": other + '{"step": 3, "loss": 1.5}\n'})
    assert query(lake, "select run, points from runs where points > 1") == [("a", 3)]


LEARNING_RATES = "select run, number from params where key = 'lr' order by run"


@pytest.mark.parametrize("meanwhile", ["untouched", "emptied", "deleted"])
def test_a_run_keeps_its_params_when_the_next_writes_its_own_before_it_logs(tmp_path, meanwhile):
    load(tmp_path, {"a/config.json": '{"lr": 0.1}', "a/metrics.csv": "step,loss\n1,3\n2,2\n3,1\n"})
    if meanwhile == "deleted":
        (tmp_path / "logs/a/metrics.csv").unlink()
    emptied = {"a/metrics.csv": "step,loss\n"} if meanwhile == "emptied" else {}
    lake = load(tmp_path, {"a/config.json": '{"lr": 0.9, "warmup": 5}'} | emptied)
    assert query(lake, LEARNING_RATES) == [("a", 0.9 if meanwhile == "untouched" else 0.1)]
    load(tmp_path, {"a/metrics.csv": "step,loss\n1,9\n2,8\n"})
    assert query(lake, LEARNING_RATES) == [("a", 0.9), ("a#1", 0.1)]
    assert query(lake, "select run from params where key = 'warmup'") == [("a",)]


def test_params_that_change_for_a_resume_stay_with_the_run(tmp_path):
    load(tmp_path, {"a/config.json": '{"lr": 0.1}', "a/metrics.csv": "step,loss\n1,3\n2,2\n"})
    load(tmp_path, {"a/config.json": '{"lr": 0.2}'})
    load(tmp_path, {"a/metrics.csv": "step,loss\n1,3\n2,2\n3,1\n"})
    lake = load(tmp_path, {"a/config.json": '{"lr": 0.9}', "a/metrics.csv": "step,loss\n1,9\n2,8\n"})
    assert query(lake, LEARNING_RATES) == [("a", 0.9), ("a#1", 0.2)]


def test_too_few_column_names_do_not_split_at_decimal_commas(tmp_path):
    write(tmp_path / "lake/runlake.toml", '[[files]]\nglob = "*.csv"\ncolumns = ["step", "loss"]')
    lake = load(tmp_path, {"a.csv": "1;1;2,5\n2;1;2,1\n3;1;1,9\n"})
    assert query(lake, "select status, reason like '%columns%' from files") == [("quarantined", True)]
