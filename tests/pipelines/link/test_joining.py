import json

import pytest
from support import load, query, state

LOSSES = "select step, value from metrics where split = 'train' and metric = 'loss' order by step"
RUNS = "select run, format from runs order by run"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def trainer(*values, **fields):
    return state([{"loss": value, "step": 10 * n} for n, value in enumerate(values, 1)], **fields)


def logged(*values, first=10):
    steps = range(first, first + 10 * len(values), 10)
    return lines(*({"step": n, "loss": v, "timestamp": 1.7e9 + n} for n, v in zip(steps, values, strict=True)))


def test_a_coarser_logger_adds_its_clock_and_its_further_steps(tmp_path):
    files = {"exp/checkpoint-20/trainer_state.json": trainer(2.12345678, 1.87654321)}
    lake = load(tmp_path, files | {"exp/trainer_log.jsonl": logged(2.1235, 1.8765, 1.5)})
    assert query(lake, RUNS) == [("exp", "trainer")]
    assert query(lake, LOSSES) == [(10, 2.12345678), (20, 1.87654321), (30, 1.5)]
    assert query(lake, "select count(wall_time), (select count(*) from replaced_points) from metrics") == [(3, 0)]


def test_what_a_purged_second_logger_added_is_kept(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-10/trainer_state.json": trainer(3), "exp/log.jsonl": logged(3, 2, 1)})
    (tmp_path / "logs/exp/log.jsonl").unlink()
    load(tmp_path, {"exp/checkpoint-20/trainer_state.json": trainer(3, 2)})
    assert query(lake, LOSSES) == [(10, 3), (20, 2), (30, 1)]
    assert query(lake, "select count(wall_time) from metrics") == [(3,)]


def test_the_run_keeps_its_id_when_a_better_logger_appears(tmp_path):
    lake = load(tmp_path, {"exp/log.jsonl": logged(2.1235)})
    before = query(lake, "select run_id, run from runs")
    load(tmp_path, {"exp/checkpoint-10/trainer_state.json": trainer(2.12345678)})
    assert query(lake, "select run_id, run from runs") == before
    assert query(lake, LOSSES) == [(10, 2.12345678)]


def test_a_tail_that_the_run_resumed_away_from_is_replaced(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-10/trainer_state.json": trainer(4), "exp/log.jsonl": logged(4, 3, 2)})
    load(tmp_path, {"exp/checkpoint-20/trainer_state.json": trainer(4, 3.5), "exp/log.jsonl": logged(3.5, first=20)})
    assert query(lake, RUNS) == [("exp", "trainer")]
    assert query(lake, LOSSES) == [(10, 4), (20, 3.5)]
    assert query(lake, "select step, value from replaced_points order by step") == [(20, 3), (30, 2)]


def test_steps_that_are_labelled_differently_go_on_the_runs_axis(tmp_path):
    other = lines(*({"epoch": n, "loss": value, "extra": n + 0.5} for n, value in enumerate([0.9, 0.7, 0.8, 0.5])))
    lake = load(tmp_path, {"exp/results.csv": "epoch,loss\n1,0.9\n2,0.7\n3,0.8\n", "exp/log.txt": other})
    assert query(lake, LOSSES) == [(1, 0.9), (2, 0.7), (3, 0.8), (4, 0.5)]
    assert query(lake, "select min(step), min(value) from metrics where metric = 'extra'") == [(1, 0.5)]


def test_console_output_without_steps_continues_at_the_runs_interval(tmp_path):
    printed = "".join(f"{{'loss': {v}, 'learning_rate': 0.1, 'epoch': 0.{n}}}\n" for n, v in enumerate([3, 2, 1], 1))
    lake = load(tmp_path, {"exp/trainer_state.json": trainer(3, 2), "exp/slurm-1.out": printed})
    assert query(lake, LOSSES) == [(10, 3), (20, 2), (30, 1)]


def test_a_metric_under_another_key_is_not_stored_twice(tmp_path):
    table = "step,loss,top\n1,3,0.11\n2,2,0.35\n3,1,0.22\n"
    other = lines(*({"step": n, "loss": 4 - n, "best": v} for n, v in enumerate([0.11, 0.35, 0.22], 1)))
    lake = load(tmp_path, {"exp/metrics.csv": table, "exp/log.jsonl": other})
    assert query(lake, "select points from runs") == [(6,)]


def test_a_log_that_disagrees_is_its_own_run_and_supersedes_nothing(tmp_path):
    lake = load(tmp_path, {"exp/trainer_state.json": trainer(3, 2), "exp/trainer_log.jsonl": logged(3.2, 2.1)})
    assert query(lake, RUNS) == [("exp", "trainer"), ("exp/trainer_log", "jsonl")]
    assert query(lake, "select count(*) from runs where superseded") == [(0,)]


def test_a_shared_schedule_does_not_make_two_trainings_one(tmp_path):
    other = lines({"step": 1, "lr": 0.1, "reward": 5}, {"step": 2, "lr": 0.2, "reward": 6})
    lake = load(tmp_path, {"a.csv": "step,lr,loss\n1,0.1,3\n2,0.2,2\n", "b.jsonl": other})
    assert query(lake, RUNS) == [("a", "csv"), ("b", "jsonl")]


def test_each_training_of_a_reused_folder_gets_its_own_share(tmp_path):
    files = {"exp/checkpoint-20/trainer_state.json": trainer(3, 2), "exp/checkpoint-10/trainer_state.json": trainer(9)}
    lake = load(tmp_path, files | {"exp/log.jsonl": logged(3, 2, 1) + logged(9, 8)})
    assert query(lake, "select run, points from runs order by run") == [("exp", 2), ("exp#1", 3)]


def test_results_stay_with_their_training_when_the_folder_is_used_again(tmp_path):
    lake = load(tmp_path, {"exp/trainer_state.json": trainer(3), "exp/eval_results.json": '{"eval_wer": 0.25}'})
    load(tmp_path, {"exp/trainer_state.json": trainer(9)})
    assert query(lake, "select run, step, value from metrics where split = 'summary'") == [("exp#1", 10, 0.25)]


def test_a_tagged_sidecar_describes_only_its_own_log(tmp_path):
    files = {f"summary_{n}.csv": f"epoch,loss\n0,{n}\n" for n in range(40)}
    files |= {"args_3.yaml": "lr: 0.3\n", "config.json": '{"seed": 7}'}
    lake = load(tmp_path, files)
    assert query(lake, "select run, number from params where key = 'lr'") == [("summary_3", 0.3)]
    assert query(lake, "select count(*) from params where key = 'seed'") == [(40,)]
    assert query(lake, "select distinct status from files") == [("loaded",)]


@pytest.mark.parametrize(
    ("jobs", "replaced"),
    [
        ([[9.1, 8.2, 7.3, 6.4], [7.5, 6.6, 5.7, 4.8]], [(30, 7.3), (40, 6.4)]),
        ([[9.1, 8.2, 7.3, 6.4, 7.5, 6.6, 5.7, 4.8]], [(30, 7.3), (40, 6.4)]),
        ([[9.1, 8.2, 7.5, 7.5, 6.6, 5.7, 4.8]], []),
    ],
    ids=["a file for each job", "appended", "repeated exactly"],
)
def test_console_output_without_steps_follows_the_run_through_a_resume(tmp_path, jobs, replaced):
    files = {"exp/checkpoint-50/trainer_state.json": trainer(9.1, 8.2, 7.5, 6.6, 5.7, save_steps=20)}
    for job, values in enumerate(jobs):
        printed = ({"loss": value, "learning_rate": 0.1, "epoch": 0.01} for value in values)
        files[f"exp/slurm-{job}.out"] = "".join(f"{entry}\n" for entry in printed)
    lake = load(tmp_path, files)
    assert query(lake, RUNS) == [("exp", "trainer")]
    assert query(lake, LOSSES) == [(10, 9.1), (20, 8.2), (30, 7.5), (40, 6.6), (50, 5.7), (60, 4.8)]
    assert query(lake, "select step, value from replaced_points where metric = 'loss' order by step") == replaced


def test_a_checkpoint_that_was_saved_before_the_first_entry_joins_the_log(tmp_path):
    lake = load(tmp_path, {"exp/checkpoint-5/trainer_state.json": state([], global_step=5), "exp/log.jsonl": logged(3)})
    assert query(lake, "select run, format, points from runs") == [("exp", "trainer", 1)]


def test_past_the_last_checkpoint_console_output_takes_its_steps_from_another_logger(tmp_path):
    printed = "".join(f"{{'loss': {v}, 'learning_rate': 0.1, 'epoch': 0.01}}\n" for v in (9.1, 8.2, 7.3, 6.4, 7.5))
    files = {"exp/checkpoint-20/trainer_state.json": trainer(9.1, 8.2), "exp/job.out": printed}
    lake = load(tmp_path, files | {"exp/log.jsonl": logged(9.1, 8.2, 7.3, 6.4) + logged(7.5, first=30)})
    assert query(lake, LOSSES) == [(10, 9.1), (20, 8.2), (30, 7.5)]
    assert query(lake, "select value from replaced_points where metric = 'loss' order by step") == [(7.3,), (6.4,)]


@pytest.mark.parametrize("folder", ["exp", "elsewhere"])
@pytest.mark.parametrize(("params", "runs"), [({"num_train_epochs": 3}, 1), ({"train_batch_size": 4}, 2)])
def test_params_tell_loggers_apart_wherever_they_lie_but_plans_do_not(tmp_path, folder, params, runs):
    losses = 2.1235, 1.8765, 1.5432, 1.3579
    files = {"exp/trainer_state.json": trainer(*losses, num_train_epochs=2, train_batch_size=8)}
    lake = load(
        tmp_path,
        files | {f"{folder}/log.jsonl": lines({"lr": 0.1, "epochs": 3, "loss": "mse"} | params) + logged(*losses)},
    )
    assert query(lake, "select count(*) from runs") == [(runs,)]


@pytest.mark.parametrize(("second", "runs"), [("aaaa", 1), ("bbbb", 2)])
def test_the_outputs_of_two_wandb_runs_stay_apart_although_a_seed_makes_them_agree(tmp_path, second, runs):
    printed = "".join(f"step {step} loss {3.1 / step:.6f}\n" for step in range(1, 9))
    folders = "a/wandb/run-20300101_101010-aaaa", f"b/wandb/run-20300101_101010-{second}"
    lake = load(tmp_path, {f"{folder}/files/output.log": printed for folder in folders})
    assert query(lake, "select count(*) from runs where duplicate_of is null") == [(runs,)]
