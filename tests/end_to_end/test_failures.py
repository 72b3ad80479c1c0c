"""No one file, folder or run stops a load. The rest commits, and the culprit is named and tried again next time."""

import errno
import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from support import FIXTURES, load, query, run_command, state, write

import runlake
from runlake.pipelines.checks import registry
from runlake.pipelines.extract import read
from runlake.pipelines.load import tables
from runlake.pipelines.normalize import folder
from runlake.pipelines.runners import retries, stages
from runlake.plugins import check
from runlake.warehouse.storage import disk
from runlake.warehouse.verify import verify

RUNS = "select run, points from runs order by run"
QUARANTINED = "select parse_filename(path) from files where status = 'quarantined' order by all"
HEALTHY = [("a/first", 2), ("a/last", 2), ("b/other", 2)]


def curve(seed, steps=2):
    return "step,loss\n" + "".join(f"{step},{seed + 1 / step}\n" for step in range(1, steps + 1))


@pytest.fixture
def logs(tmp_path):
    for seed, name in enumerate(["a/first", "a/poison", "a/last", "b/other"]):
        write(tmp_path / "logs" / f"{name}.csv", curve(seed))
    return tmp_path / "logs"


def test_a_setting_for_a_folder_of_logs_leaves_its_results_alone(tmp_path):
    write(tmp_path / "lake" / "runlake.toml", '[[files]]\nglob = "legacy"\nstep = "tick"\n')
    files = {
        "legacy/a.csv": "tick,loss\n5,2\n9,1\n",
        "legacy/eval_results.json": '{"eval_wer": 0.5}',
        "b.csv": curve(1),
    }
    lake = load(tmp_path, files)
    assert query(lake, "select step, split, value from metrics where run = 'legacy/a' order by all") == [
        (5, "train", 2),
        (9, "summary", 0.5),
        (9, "train", 1),
    ]
    assert query(lake, QUARANTINED) == [] and len(query(lake, RUNS)) == 2


@pytest.mark.slow
def test_a_locked_database_waits_for_the_next_load(tmp_path):
    write(tmp_path / "logs" / "a.csv", curve(1))
    database = shutil.copy(next((FIXTURES / "loggers" / "mlflow_sqlite").glob("*.db")), tmp_path / "logs")
    with closing(sqlite3.connect(database, isolation_level=None)) as training:
        training.execute("begin exclusive")
        done = run_command("ingest", tmp_path / "logs", "-w", tmp_path / "lake")
    assert (done.returncode, "mlflow.db: another program has locked it" in done.stderr) == (0, True)
    assert query(tmp_path / "lake", RUNS) == [("a", 2)]
    assert runlake.ingest(tmp_path / "logs", tmp_path / "lake").runs_added > 0
    assert query(tmp_path / "lake", QUARANTINED) == []


# Where each stage can be made to fail, and the paths that a call there is working on.
STAGES = {
    "extract": (read, "_read", lambda file: [file.path]),
    "normalize": (folder, "concatenate", lambda logs: [log.file.path for log in logs]),
    "link": (stages, "renew", lambda _, files, *rest: [file.path for file in files]),
    "check": (tables.Tables, "add_run", lambda _, run, *rest: run.row.files),
    "validate": (stages, "validate_segments", lambda segments, *rest: [each.row.path for each in segments]),
    "load": (stages, "load", lambda tables: [row.path for each in tables.outcome.rows for row in each.segments]),
}


def poison(patch, stage, error):
    owner, name, paths = STAGES[stage]
    real = getattr(owner, name)

    def failing(*arguments, **options):
        if any("poison" in path for path in paths(*arguments)):
            raise error
        return real(*arguments, **options)

    patch.setattr(owner, name, failing)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    ("error", "cause"), [(KeyError("oops"), "KeyError: 'oops'"), (MemoryError(), "not enough memory")]
)
@pytest.mark.slow
def test_a_failure_in_any_stage_costs_only_its_file(logs, tmp_path, monkeypatch, stage, error, cause):
    lake = tmp_path / "lake"
    with monkeypatch.context() as patch:
        poison(patch, stage, error)
        (problem,) = runlake.ingest(logs, lake).problems
    assert problem.path.endswith("a/poison.csv") and cause in problem.reason
    assert query(lake, RUNS) == HEALTHY
    assert [run.run for run in runlake.ingest(logs, lake).runs] == ["a/poison"]
    assert query(lake, QUARANTINED) == [] and verify(lake) == []


def test_a_stored_run_stays_as_it_was_while_its_log_fails(logs, tmp_path, monkeypatch):
    runlake.ingest(logs, lake := tmp_path / "lake")
    for seed, name in enumerate(["a/first", "a/poison"]):
        write(logs / f"{name}.csv", curve(seed, steps=3))
    with monkeypatch.context() as patch:
        poison(patch, "link", KeyError())
        runlake.ingest(logs, lake)
    assert query(lake, RUNS) == [("a/first", 3), ("a/last", 2), ("a/poison", 2), ("b/other", 2)]
    runlake.ingest(logs, lake)
    assert query(lake, RUNS) == [("a/first", 3), ("a/last", 2), ("a/poison", 3), ("b/other", 2)]


def test_a_runs_new_checkpoint_waits_while_an_old_one_fails(tmp_path, monkeypatch):
    history = [{"step": step, "loss": 1 / step} for step in (1, 2)]
    lake = load(tmp_path, {"poison/checkpoint-1/trainer_state.json": state(history[:1])})
    before = query(lake, "select run_id from runs")

    def failing(folder, files, *rest, real=stages.renew):
        if any("checkpoint-1" in file.path for file in files):
            raise MemoryError
        return real(folder, files, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(stages, "renew", failing)
        load(tmp_path, {"poison/checkpoint-2/trainer_state.json": state(history)})
    assert query(load(tmp_path, {}), "select run_id, points from runs") == [(*before[0], 2)]


def test_of_files_that_fail_only_together_the_largest_is_left_out(logs, tmp_path, monkeypatch):
    def failing(folder, files, *rest, real=stages.renew):
        if len(files) == 3:
            raise MemoryError
        return real(folder, files, *rest)

    write(logs / "a" / "poison.csv", curve(1, steps=9))
    monkeypatch.setattr(stages, "renew", failing)
    runlake.ingest(logs, tmp_path / "lake")
    assert query(tmp_path / "lake", RUNS) == HEALTHY and query(tmp_path / "lake", QUARANTINED) == [("poison.csv",)]


def test_a_row_of_runs_that_breaks_a_rule_fails_only_its_file(logs, tmp_path, monkeypatch):
    def summarise(*arguments, real=tables.summarise):
        summary = real(*arguments)
        summary.run["progress"] = 0.5 if summary.run["final_loss"] == 1.5 else None
        return summary

    monkeypatch.setattr(tables, "summarise", summarise)
    (problem,) = runlake.ingest(logs, tmp_path / "lake").problems
    assert "progress is known without max_steps" in problem.reason and query(tmp_path / "lake", RUNS) == HEALTHY


def test_a_check_that_fails_costs_only_its_findings(logs, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        failing = check("plateau", 1)(lambda run: [] if run.summary["final_loss"] != 1.5 else 1 / 0)
        patch.setitem(registry.BUILT_IN, "plateau", failing)
        report = runlake.ingest(logs, tmp_path / "lake")
        assert report.runs_added == 4
        for (warning,) in report.warnings, runlake.ingest(logs, tmp_path / "lake").warnings:
            assert "a/poison.csv: the check plateau (ZeroDivisionError" in warning
    assert runlake.ingest(logs, tmp_path / "lake").warnings == []


def test_a_fault_in_every_folder_ends_the_search_for_a_culprit(tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(retries, "MAX_CULPRITS", 2)
    monkeypatch.setattr(stages, "load", lambda work: attempts.append(work) or 1 / 0)
    lake = load(tmp_path, {f"{seed}/a.csv": curve(seed) for seed in range(64)})
    assert len(query(lake, QUARANTINED)) == 64 and len(attempts) < 20


@pytest.mark.parametrize(
    ("code", "failures", "loads"), [(errno.ESTALE, 1, True), (errno.ESTALE, 9, False), (errno.EROFS, 1, False)]
)
def test_the_warehouses_own_storage_is_never_blamed_on_a_log(logs, tmp_path, monkeypatch, code, failures, loads):
    faults = [OSError(code, os.strerror(code))] * failures

    def write_new(path, content, real=disk.write_new):
        if path.suffix == ".parquet" and faults:
            raise faults.pop()
        real(path, content)

    monkeypatch.setattr(disk, "write_new", write_new)
    if loads:
        assert runlake.ingest(logs, tmp_path / "lake").runs_added == 4
    else:
        with pytest.raises(runlake.WarehouseError, match=os.strerror(code)):
            runlake.ingest(logs, tmp_path / "lake")
    assert query(tmp_path / "lake", QUARANTINED) == []


@pytest.mark.skipif(sys.platform != "linux", reason="it sends a signal")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.slow
def test_a_file_that_gets_its_worker_killed_costs_only_itself(logs, tmp_path, workers):
    hook = """
import os, sys
sys.addaudithook(lambda event, args: event == "open" and "poison" in str(args[0]) and os.kill(os.getpid(), 9))
"""
    env = os.environ | {"PYTHONPATH": str(write(tmp_path / "hook" / "sitecustomize.py", hook).parent)}
    done = run_command("ingest", logs, "-w", tmp_path / "lake", "--workers", workers, env=env)
    assert done.returncode == 0 and "poison.csv: the worker that was loading it was killed" in done.stderr, done.stderr
    assert query(tmp_path / "lake", RUNS) == HEALTHY
    assert runlake.ingest(logs, tmp_path / "lake").runs_added == 1
