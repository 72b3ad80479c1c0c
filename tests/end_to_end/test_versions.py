"""What a new version of one reader, or of one check, makes the next load do."""

import shutil
from dataclasses import replace

import pytest
from support import load, query, state, write

import runlake
from runlake.pipelines.checks import registry
from runlake.pipelines.checks.versions import CHECKS
from runlake.pipelines.extract import content
from runlake.pipelines.extract.registry import FORMATS
from runlake.plugins import Finding, check

LOGS = {
    "a.csv": "step,loss\n1,3\n2,2\n",
    "b/trainer_state.json": state([{"step": 1, "loss": 5.0}]),
    "notes.txt": "Hello.",
}
POINTS = "from metrics order by all"


@pytest.fixture
def opened(monkeypatch):
    names, real = set(), content.open_listed
    monkeypatch.setattr(
        content, "open_listed", lambda listed: names.add(listed.path.rpartition("/")[2]) or real(listed)
    )
    return names


def test_a_new_reader_version_reads_its_own_files_again_and_those_that_nothing_loaded(tmp_path, monkeypatch, opened):
    lake = load(tmp_path, {f"{at}/{name}": text for at, (name, text) in enumerate(LOGS.items())})
    opened.clear()
    monkeypatch.setitem(FORMATS, "csv", replace(FORMATS["csv"], version=99))
    runlake.ingest(tmp_path / "logs", lake)
    assert opened == {"a.csv", "notes.txt"}
    opened.clear()
    assert not runlake.ingest(tmp_path / "logs", lake).changed and not opened


@check("plateau", version=99)
def always(run):
    yield Finding("info", f"{run.summary['points']} points")


@pytest.mark.parametrize("logs_are_gone", [False, True])
def test_a_new_check_version_runs_on_stored_points_and_reads_no_log(tmp_path, monkeypatch, opened, logs_are_gone):
    lake = load(tmp_path, LOGS)
    points, path = query(lake, POINTS), tmp_path / "logs"
    if logs_are_gone:
        shutil.rmtree(path)
        (path := tmp_path / "elsewhere").mkdir()
    opened.clear()
    monkeypatch.setitem(registry.BUILT_IN, "plateau", always)
    assert not runlake.ingest(path, lake).changed
    monkeypatch.setitem(CHECKS, "plateau", 99)
    assert runlake.ingest(path, lake).runs_updated == 2
    assert query(lake, "select run, message from findings order by run") == [("a", "2 points"), ("b", "1 points")]
    assert query(lake, POINTS) == points and not opened
    manifests = sorted((lake / "manifests").iterdir())
    assert not runlake.ingest(path, lake).changed and sorted((lake / "manifests").iterdir()) == manifests


def test_goals_and_path_patterns_apply_without_reading_a_log_and_unchanged_runs_are_not_rewritten(tmp_path, opened):
    lake = load(tmp_path, {"x/a.csv": "step,loss,val_odd\n1,2,5\n2,1,3\n", "b.csv": "step,loss\n1,2\n"})
    opened.clear()
    write(lake / "runlake.toml", 'path_pattern = "{team}/*"\n[goals]\nodd = "min"\n')
    assert [run.run for run in runlake.ingest(tmp_path / "logs", lake).runs] == ["x/a"]
    assert query(lake, "select best_step from run_metrics where metric = 'odd'") == [(2,)]
    assert query(lake, "select run, key, value from params") == [("x/a", "team", "x")] and not opened


def test_new_rules_for_checkpoints_read_only_the_folders_that_have_any(tmp_path, monkeypatch, opened):
    lake = load(tmp_path, {"a/a.csv": "step,loss\n10,2\n", "a/step_10.pt": "x", "b/b.csv": "step,loss\n10,3\n"})
    opened.clear()
    monkeypatch.setattr("runlake.pipelines.discover.checkpoints._RULES", 0)
    runlake.ingest(tmp_path / "logs", lake)
    assert opened == {"a.csv"}
