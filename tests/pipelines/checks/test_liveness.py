import json
import os
import time

import duckdb
from support import load, query, state, write

import runlake
from runlake.warehouse.export import export
from runlake.warehouse.storage.manifest import read_snapshot

OOM = "torch.OutOfMemoryError: CUDA out of memory."
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in step\n    loss = 1\n{}\n'
CRASH = TRACEBACK.format(OOM)
CANCELLED = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2024-03-01T10:00:00 DUE TO TIME LIMIT ***"


def written(path, content, ago):
    os.utime(write(path, content), (time.time() - ago,) * 2)


def clocked(ago, every, loss):
    times = [time.time() - ago - every * back for back in range(4, -1, -1)]
    return "step,timestamp,loss\n" + "".join(f"{n},{at},{loss / n}\n" for n, at in enumerate(times, 1))


def history(steps, loss=2.0):
    return [{"step": step, "loss": loss / step} for step in range(10, steps + 1, 10)]


def states(lake):
    return dict(query(lake, "select run, state from runs"))


def test_a_runs_own_clock_and_rhythm_decide(tmp_path):
    logs = {"quick": (60, 10), "silent": (3600, 10), "slow": (3600, 1800), "old": (3 * 86400, 10), "ahead": (-7200, 10)}
    logs["planless"] = 3600, 10
    for at, (name, timing) in enumerate(logs.items(), 1):
        written(tmp_path / f"logs/{name}/metrics.csv", clocked(*timing, loss=at), ago=3600 if name == "ahead" else 0)
        if name != "planless":
            written(tmp_path / f"logs/{name}/config.json", '{"max_iters": 25}', ago=0)
    written(tmp_path / "logs/cloned/trainer_state.json", state(history(20)), ago=0)
    lake = load(tmp_path, {})
    assert states(lake) == {
        "quick": "running",
        "silent": "stalled",
        "slow": "running",
        "old": "stopped",
        "ahead": "stalled",
        "cloned": "stopped",
        "planless": "stopped",
    }
    assert query(lake, "select run, round(epoch(eta - last_seen_at)) from runs where eta is not null order by run") == [
        ("quick", 200),
        ("slow", 36000),
    ]


def test_growth_is_a_sign_of_life_and_touching_is_not(tmp_path):
    for name, loss in (("grows", 2), ("touched", 3)):
        written(tmp_path / f"logs/{name}/trainer_state.json", state(history(20, loss), max_steps=50), ago=100)
    lake, grows = load(tmp_path, {}), tmp_path / "logs/grows/trainer_state.json"
    later = grows.stat().st_mtime + 100
    os.utime(write(grows, state(history(30), max_steps=50)), (later, later))
    written(tmp_path / "logs/touched/trainer_state.json", state(history(20, 3), max_steps=50) + "\n", ago=0)
    load(tmp_path, {})
    assert query(lake, "select run, state, round(epoch(eta - last_seen_at), -1) from runs order by run") == [
        ("grows", "running", 200),
        ("touched", "stopped", None),
    ]
    commits = read_snapshot(lake).number
    assert read_snapshot(load(tmp_path, {})).number == commits
    write(lake / "runlake.toml", '[goals]\nloss = "max"')
    assert states(load(tmp_path, {}))["grows"] == "running"


def test_a_run_stalls_with_no_load_and_an_export_follows(tmp_path, monkeypatch):
    written(tmp_path / "logs/metrics.csv", clocked(0, 10, loss=2), ago=0)
    written(tmp_path / "logs/config.json", '{"max_iters": 25}', ago=0)
    lake, copy = load(tmp_path, {}), tmp_path / "copy.duckdb"
    assert export(lake, str(copy)).changed and not export(lake, str(copy)).changed
    read_text = type(copy).read_text

    def an_hour_later(path, *arguments):
        return read_text(path, *arguments).replace("epoch(current_timestamp)", "epoch(current_timestamp) + 3600")

    monkeypatch.setattr(type(copy), "read_text", an_hour_later)
    assert export(lake, str(copy)).changed
    with duckdb.connect(copy) as connection:
        assert connection.execute("select state from runs").fetchall() == [("stalled",)]


def printed(first, last, loss):
    return "".join(f"step {step} loss {loss / step**0.1:.5f}\n" for step in range(first, last + 1))


def test_an_error_belongs_to_the_run_that_it_ended(tmp_path):
    files = {
        "own/train.log": printed(1, 9, 2) + TRACEBACK.format("OSError: no api_key=madeup"),
        "jobs/slurm-1.out": printed(1, 9, 3),
        "jobs/slurm-1.err": CANCELLED,
        "jobs/slurm-2.out": printed(1, 9, 4),
        "alone/slurm-3.out": printed(1, 9, 5),
        "alone/slurm-4.out": CRASH,
        "beside/checkpoint-20/trainer_state.json": state(history(20)),
        "beside/stderr.txt": CRASH,
        "resumed/slurm-5.out": printed(1, 20, 6) + CRASH,
        "resumed/slurm-6.out": printed(19, 40, 6),
        "done/slurm-7.out": CRASH,
        "done/trainer_state.json": state([*history(20, 7), {"step": 20, "train_loss": 1, "train_runtime": 5}]),
    }
    for name, content in files.items():
        written(tmp_path / "logs" / name, content, ago=100)
    lake, failed = load(tmp_path, {}), "select run, error from runs where state = 'failed' order by run"
    own = ("own/train", "OSError: no api_key=[redacted]")
    assert query(lake, failed) == [("beside", OOM), ("jobs/slurm-1", CANCELLED), own]
    assert query(lake, "select count(*) from runs") == [(7,)]
    (tmp_path / "logs/own/train.log").unlink()
    written(tmp_path / "logs/beside/checkpoint-30/trainer_state.json", state(history(30)), ago=0)
    assert query(load(tmp_path, {}), failed) == [("jobs/slurm-1", CANCELLED), own]
    assert states(lake)["beside"] == "running"


def test_runtime_sums_the_attempts_and_at_time_follows_it(tmp_path):
    def timed(loss, seconds):
        return [entry | {"train_runtime": each} for entry, each in zip(history(40, loss), seconds, strict=True)]

    def end(step, seconds):
        return {"step": step, "train_loss": 1.0, "train_runtime": seconds, "total_flos": 1.0}

    times = [1.7e9 + each for each in (10, 20, 510, 520)]
    with_clock = [entry | {"timestamp": at} for entry, at in zip(history(40, 5), times, strict=True)]
    files = {
        "rows/trainer_state.json": state(timed(1, (3, 6, 9, 12))),
        "resumed/trainer_state.json": state([*timed(2, (5, 9, 3, 6)), end(40, 6.5)]),
        "extended/trainer_state.json": state([*history(20, 3), end(20, 4), *history(40, 3)[2:], end(40, 5)]),
        "total/trainer_state.json": state([*history(40, 4), end(40, 20)]),
        "clock/log.jsonl": "\n".join(map(json.dumps, [*with_clock, end(40, 21) | {"timestamp": times[-1]}])) + "\n",
        "pause.csv": "step,timestamp,loss\n"
        + "".join(f"{n},{1.7e9 + 4 * n + 9000 * (n > 2)},{1 / n}\n" for n in range(1, 9)),
    }
    lake = load(tmp_path, files)
    runtimes = {"rows": 12, "resumed": 15.5, "extended": 9, "total": 20, "clock": 41, "pause": 24}
    assert dict(query(lake, "select run, runtime_s from runs")) == runtimes
    assert query(lake, "select run, step, estimated from at_time(12)") == [
        ("clock", 20, False),
        ("pause", 5, False),
        ("resumed", 30, False),
        ("rows", 40, False),
        ("total", 20, True),
    ]
    assert runlake.ingest(tmp_path / "logs", lake).changed is False


def test_a_jobs_output_above_lightnings_logs_speaks_of_the_version_that_ended_with_it(tmp_path):
    endings = {0: CRASH, 1: "`Trainer.fit` stopped: `max_epochs=3` reached.", 2: "Seed set to 1"}
    for version, text in endings.items():
        log = f"step,train_loss\n1,{version}.5\n"
        written(tmp_path / f"logs/lightning_logs/version_{version}/metrics.csv", log, ago=100 * version + 1)
        written(tmp_path / f"logs/job{version}.out", text, ago=100 * version)
    assert query(load(tmp_path, {}), "select state from runs order by run") == [
        ("failed",),
        ("finished",),
        ("stopped",),
    ]


def test_the_wait_for_a_resume_is_no_runtime(tmp_path):
    rows = zip((1, 2, 3, 4, 3, 4, 5), (0, 10, 20, 30, 530, 540, 550), (9, 8, 7, 6, 7.1, 6.1, 5), strict=True)
    log = "step,timestamp,loss\n" + "".join(f"{step},{1.7e9 + at},{loss}\n" for step, at, loss in rows)
    assert query(load(tmp_path, {"a.csv": log}), "select runtime_s from runs") == [(50,)]
