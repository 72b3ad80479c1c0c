"""Evidence at its thinnest: few points, round values, and files that an earlier training left."""

import json
import random

import pytest
from simulated_trainings import as_csv, as_events, as_rounded_lines, losses
from support import load, query, state
from tracker_logs import scalars


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def notebook(*outputs):
    cells = [{"cell_type": "code", "outputs": [{"output_type": "stream", "text": [text]}]} for text in outputs]
    return json.dumps({"cells": cells, "nbformat": 4})


def trainer_events(steps, epochs, values, key="eval/loss", ends=True):
    logged = []
    for step, epoch, value in zip(steps, epochs, values, strict=True):
        logged += [(key, step, value), ("train/epoch", step, epoch)]
    closing = [("train/train_runtime", 9.5), ("train/total_flos", 1e9), ("train/train_loss", values[0] + 1)]
    return scalars(*logged, *((key, steps[-1], value) for key, value in closing if ends))


def trainer_dicts(values, reported):
    closing = {"train_runtime": 60 * reported, "train_samples_per_second": 4.5, "train_loss": reported, "epoch": 1.0}
    logged = [{"loss": value, "learning_rate": 0.001, "epoch": n / 8} for n, value in enumerate(values, 1)]
    return [*logged, closing]


def beside_a_state(folder, seeded, ends):
    """A finished training that saved every 20 steps, and the output of a job whose losses part from it."""
    printed = trainer_dicts([*seeded[:3], *(round(value + 0.003, 4) for value in seeded[3:])], 1.7321)
    entries = [entry | {"step": min(10 * n, 60)} for n, entry in enumerate(trainer_dicts(seeded, 1.7312), 1)]
    return {
        f"{folder}/trainer_state.json": state(entries, max_steps=60, save_steps=20),
        f"{folder}/slurm-7.out": "".join(f"{entry}\n" for entry in (printed if ends else printed[:5])),
    }


def begun_twice(folder, values, first_at):
    """A log with a clock, and far from it an event file that holds only its first loss."""
    rows = "".join(f"{n}0,{value},{1_700_000_000 + n}\n" for n, value in enumerate(values, 1))
    return {
        f"{folder}/a/b/metrics.csv": f"step,loss,timestamp\n{rows}",
        f"{folder}/c/d/events.out.tfevents.1.box": scalars(("loss", 10, values[0]), time=1_700_000_000 + first_at),
    }


THREE = [(50, 0.6318), (100, 0.5127), (150, 0.4903)]
FRACTIONS = [1 / 3, 1 / 4, 1 / 5]
BATCHES = list(losses(random.Random(7), range(1, 31), 3).items())
EPOCHS = list(losses(random.Random(8), range(10, 90, 10), 2).items())
EPISODES = "".join(f"episode: {n} reward: {n * n - 40.25}\n" for n in range(1, 9))
FILES = {
    "three/out/trainer_state.json": state([{"step": step, "loss": value} for step, value in THREE]),
    "three/log.jsonl": as_rounded_lines(THREE),
    "one/out/trainer_state.json": state([{"step": 70, "loss": 0.8213, "eval_loss": 0.73519284}]),
    "one/log.csv": "epoch,loss,val_loss\n1,0.821300,0.735193\n",
    "chance/out/trainer_state.json": state([{"step": 70, "loss": 0.9157, "eval_loss": 0.61230977}]),
    "chance/log.csv": "epoch,loss,val_loss\n1,0.915700,0.644021\n",
    "fractions/a.csv": as_csv(zip((3, 4, 5), FRACTIONS, strict=True)),
    "fractions/tb/events.out.tfevents.1.box": as_events(zip((20, 30, 40), FRACTIONS, strict=True)),
    "longer/events.out.tfevents.1.box": trainer_events((20, 40, 60), (1, 2, 3), (2.913, 2.871, 2.866)),
    "longer/events.out.tfevents.2.box": trainer_events((90, 180, 270), (1, 2, 3), (2.514, 2.432, 2.391)),
    "aborted/events.out.tfevents.1.box": trainer_events((500,), (0.1,), (4.127,), "train/loss", ends=False),
    "aborted/events.out.tfevents.2.box": trainer_events((20, 40, 60), (1, 2, 3), (3.913, 3.871, 3.866)),
    "sparse/checkpoint-20/trainer_state.json": state([{"step": 10, "loss": 7.31}, {"step": 20, "loss": 7.02}]),
    "sparse/events.out.tfevents.1.box": as_events([(100, 6.113), (200, 5.871), (300, 5.502)]),
    "boost/catboost_training.json": '{\n"meta":{"test_sets":[],"learn_sets":["learn"]},\n"iterations":[]}',
    "boost/learn_error.tsv": "iter\tLogloss\n0\t0.691\n1\t0.672\n2\t0.655\n3\t0.641\n",
    "boost/test_error.tsv": "iter\tLogloss\n0\t0.612\n1\t0.563\n",
    "watched/learn_error.tsv": "iter\tRMSE\n0\t31.52817\n50\t12.90436\n",
    "watched/test_error.tsv": "iter\tRMSE\n0\t35.17742\n50\t19.33081\n",
    "watched/learn/events.out.tfevents": scalars(("RMSE", 0, 31.52817), ("RMSE", 50, 12.90436)),
    "watched/test/events.out.tfevents": scalars(("RMSE", 0, 35.17742), ("RMSE", 50, 19.33081)),
    **beside_a_state("seeded", [2.8413, 2.2179, 1.7052, 1.4327, 1.1868, 1.0031], ends=True),
    **beside_a_state("abandoned", [3.1147, 2.4093, 1.8861, 1.3514, 1.0972, 0.9236], ends=False),
    **begun_twice("together", [5.4417, 4.2093, 3.3861], first_at=1.01),
    **begun_twice("later", [6.2219, 4.8127, 3.9054], first_at=9),
    "sample/README.md": "It prints:\n```\nEpoch 1/9 | Loss: 2.3456\nEpoch 2/9 | Loss: 1.2345\n...\n```\n",
    "agent/agent.ipynb": notebook(EPISODES, "".join(f"test episode: {n} reward: {n % 3 + 90.5}\n" for n in range(8))),
    "finer/a/job.out": "".join(
        f"step {step} loss {value:.4f} val_loss {dict(EPOCHS)[step * 2]:.4f}\n"
        if step % 5 == 0
        else f"step {step} loss {value:.4f}\n"
        for step, value in BATCHES
    ),
    "finer/b/metrics.csv": "epoch,val_loss\n" + "".join(f"{n},{v!r}\n" for n, (_, v) in enumerate(EPOCHS[:6], 1)),
    "mm/vis_data/scalars.json": lines(
        {"lr": 0.1, "data_time": 0.1, "loss": 1.71, "epoch": 1, "iter": 40, "step": 40},
        {"accuracy/top1": 51.5, "data_time": 0.1, "step": 1},
        {"lr": 0.1, "data_time": 0.1, "loss": 1.23, "epoch": 2, "iter": 80, "step": 80},
        {"accuracy/top1": 62.5, "data_time": 0.1, "step": 2},
    ),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return load(tmp_path_factory.mktemp("short"), FILES)


@pytest.mark.parametrize(
    ("folder", "last_steps"),
    [
        ("three", [150]),
        ("one", [70]),
        ("chance", [1, 70]),
        ("fractions", [5, 40]),
        ("longer", [60, 270]),
        ("aborted", [60, 500]),
        ("sparse", [20, 300]),
        ("boost", [1, 3]),
        ("watched", [50]),
        ("seeded", [7, 60]),
        ("abandoned", [60]),
        ("together", [30]),
        ("later", [10, 30]),
        ("sample", []),
        ("agent", [8]),
        ("finer", [30]),
    ],
)
def test_each_training_counts_once(lake, folder, last_steps):
    found = query(lake, f"select last_step from runs where run like '{folder}%' and duplicate_of is null order by 1")
    assert [step for (step,) in found] == last_steps


def test_a_finished_training_with_the_same_seed_is_no_abandoned_attempt(lake):
    assert query(lake, "select run from findings where kind = 'resumed'") == [("abandoned",)]


def test_a_console_log_that_leads_takes_the_better_loggers_digits(lake):
    found = query(lake, "select step, value from metrics where run like 'finer%' and split = 'eval' order by step")
    assert found == [(step // 2, value) for step, value in EPOCHS[:6]]


def test_mmengine_validation_keeps_its_epoch(lake):
    found = query(lake, "select step, epoch from metrics where run = 'mm' and metric = 'accuracy_top1' order by step")
    assert found == [(40, 1), (80, 2)]
