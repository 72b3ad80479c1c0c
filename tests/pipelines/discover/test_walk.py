import os

import pytest
from support import load, query, state, write

import runlake
from runlake.pipelines.discover import sources, walk
from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.formats.csv import reader as csv

NAMES = "select run from runs order by run"


def log(value=1):
    return f"step,loss\n1,{value}\n"


def names(lake):
    return [name for (name,) in query(lake, NAMES)]


def test_runs_are_named_by_folder_or_file(tmp_path):
    files = ["a/metrics.csv", "a/progress.csv", "b.csv", "b.tsv", "c/lr=0.1.csv", "results.csv", "d.csv", "d/log.csv"]
    lake = load(tmp_path, {name: log(n) for n, name in enumerate(files)})
    assert names(lake) == ["a", "a/progress", "b", "b.tsv", "c/lr=0.1", "d", "d.csv", "logs"]


def test_a_newcomer_with_a_taken_name_gains_a_parent_folder(tmp_path):
    for n, team in enumerate(("one", "two")):
        runlake.ingest(write(tmp_path / team / "exp" / "metrics.csv", log(n)).parent.parent, tmp_path / "lake")
    assert names(tmp_path / "lake") == ["exp", "two/exp"]


def test_a_log_is_the_same_run_by_any_path(tmp_path, monkeypatch):
    lake = load(tmp_path, {"team/exp/checkpoint-1/trainer_state.json": state([{"loss": 1, "step": 1}])})
    before = query(lake, "select run_id, run from runs")
    (tmp_path / "link").symlink_to(tmp_path / "logs")
    monkeypatch.chdir(tmp_path / "logs" / "team")
    for n, path in enumerate(
        [".", "exp/checkpoint-1", tmp_path, tmp_path / "link", "exp/checkpoint-1/trainer_state.json"]
    ):
        history = [{"loss": 1, "step": step} for step in range(1, n + 3)]
        write(tmp_path / "logs/team/exp/checkpoint-1/trainer_state.json", state(history))
        assert runlake.ingest(path, lake).points_added == 1
        assert query(lake, "select run_id, run from runs") == before


def test_what_is_not_a_run_folder_is_passed_over(tmp_path):
    hidden = [".git/a.csv", "node_modules/a.csv", "env/pyvenv.cfg", "env/a.csv", "._a.csv", "model.safetensors"]
    for name in ["a.csv", *hidden]:
        write(tmp_path / name, log())
    for _ in range(2):
        runlake.ingest(tmp_path, tmp_path / "lake")
    assert query(tmp_path / "lake", "select path from files") == [(f"{tmp_path}/a.csv",)]


def test_links_are_followed_once_and_odd_entries_stop_nothing(tmp_path):
    logs = write(tmp_path / "logs" / "z" / "metrics.csv", log(1)).parent.parent
    write(tmp_path / "elsewhere" / "metrics.csv", log(2))
    write(tmp_path / "beside.csv", log(3))
    write(logs / os.fsdecode(b"caf\xe9.csv"), log(4))
    links = {"latest": "z", "far": "../elsewhere", "z/up": "../..", "loop.csv": "loop.csv", "broken.csv": "nowhere"}
    for name, target in links.items():
        (logs / name).symlink_to(target)
    os.mkfifo(logs / "pipe.csv")
    assert runlake.ingest(logs, tmp_path / "lake").ok
    write(tmp_path / "elsewhere" / "metrics.csv", log(2) + "2,1\n")
    assert runlake.ingest(logs, tmp_path / "lake").points_added == 1
    assert names(tmp_path / "lake") == ["caf\\xe9", "far", "z"]


def test_an_excluded_file_is_neither_read_nor_missing(tmp_path):
    lake = load(tmp_path, {"old/a.csv": log(1)})
    for n, name in enumerate(["old/b.csv", "x/debug_1.csv", "x/keep.csv"], 2):
        write(tmp_path / "logs" / name, log(n))
    runlake.ingest(tmp_path / "logs", lake, exclude=["old", "debug_*", tmp_path.name])
    assert names(lake) == ["old/a", "x/keep"]
    assert query(lake, "select distinct status from files") == [("loaded",)]


def test_a_folder_that_cannot_be_listed_is_an_error_and_nothing_goes_missing(tmp_path, monkeypatch):
    lake = load(tmp_path, {"shut/a.csv": log(1)})
    write(tmp_path / "logs" / "b.csv", log(2))
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("shut"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(walk.os, "scandir", refusing)
    report = runlake.ingest(tmp_path / "logs", lake)
    assert ["shut" in error and "Permission denied" in error for error in report.errors] == [True]
    assert query(lake, "select status, count(*) from files group by status") == [("loaded", 2)]


@pytest.mark.parametrize(
    ("error", "is_tried_again"), [(Unreadable("it is wrong."), False), (OSError(5, "I/O error"), True)]
)
def test_a_failure_in_one_file_quarantines_only_that_file(tmp_path, monkeypatch, error, is_tried_again):
    read = csv.read

    def failing(file):
        if file.name == "a.csv":
            raise error
        return read(file)

    with monkeypatch.context() as patch:
        patch.setattr(csv, "read", failing)
        lake = load(tmp_path, {"a.csv": log(1), "b.csv": log(2)})
    assert query(lake, "select status from files order by path") == [("quarantined",), ("loaded",)]
    assert runlake.ingest(tmp_path / "logs", lake).runs_added == is_tried_again


def test_a_named_file_is_read_under_any_extension_and_does_not_go_missing(tmp_path):
    path = write(tmp_path / "logs" / "a.history", log())
    assert runlake.ingest(path, tmp_path / "lake").runs_added == 1
    assert not runlake.ingest(tmp_path / "logs", tmp_path / "lake").changed


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="the system does not count bytes read")
def test_a_large_dataset_costs_one_look_at_its_head(tmp_path):
    path = write(tmp_path / "logs" / "train.csv", "id,text,label\n" + "1,some words,0\n" * 20_000)
    os.truncate(path, 5 << 30)
    with open("/proc/self/io") as before:
        start = int(before.readline().split()[1])
    lake = load(tmp_path, {})
    with open("/proc/self/io") as after:
        assert int(after.readline().split()[1]) - start < 64 << 20
    assert query(lake, "select status from files") == [("skipped",)]


def test_a_path_in_another_case_is_the_same_path_only_where_the_file_system_says_so(tmp_path, monkeypatch):
    real = str(write(tmp_path / "Logs" / "Run.csv", ""))
    typed = str(tmp_path / "LOGS" / "run.CSV")
    assert sources.as_named_on_disk(typed) == typed
    monkeypatch.setattr(os.path, "lexists", lambda path: real.casefold().startswith(path.casefold()))
    assert sources.as_named_on_disk(typed) == real
