"""How a stopped or failing ingestion shows: `status`, `last_loads`, alerts, the heartbeat, and the backup."""

import json
import re
import shutil
import subprocess
import time

import duckdb
import pytest
from receivers import SECRET, webhook
from stored_rows import skip_catalog
from support import ROOT, query, write

import runlake
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.verify import verify

LOG = "step,loss\n1,3.5\n2,2.5\n"


@pytest.fixture
def hook(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    skip_catalog(monkeypatch)
    write(tmp_path / "logs" / "a" / "metrics.csv", LOG)
    with webhook() as server:
        server.heartbeat = server.url.replace("json://", "http://")
        yield server


def status(command, *arguments):
    done = command("status", "--json", *arguments)
    return done.code, json.loads(done.out)["paths"]


def test_a_load_with_nothing_new_is_fresh_and_makes_no_commit(command, hook, tmp_path, monkeypatch):
    write(tmp_path / "logs" / "cut" / "trainer_state.json", "")
    runlake.ingest("logs")
    commit, later = read_snapshot("lake").number, time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    stale = command("status", "--max-age", "30m")
    assert stale.code == 1 and "no successful load in the last 30m" in " ".join(stale.err.split())
    runlake.ingest("logs")
    code, (row,) = status(command, "--max-age", "30m")
    assert (code, row["path"], row["succeeded"], row["quarantined"]) == (0, str(tmp_path / "logs"), True, 1)
    assert read_snapshot("lake").number == commit


def test_an_emptied_folder_is_reported_once_keeps_its_runs_and_withholds_the_heartbeat(command, hook, tmp_path):
    def ingest():
        return runlake.ingest("logs", strict=True, notify=hook.url, heartbeat=hook.heartbeat)

    assert ingest().ok and hook.take() == ["GET"]
    (tmp_path / "logs" / "a").rename(tmp_path / "unmounted")
    report = ingest()
    assert not report.ok and not ingest().ok and report.empty_paths == [str(tmp_path / "logs")]
    assert [text.partition("\n")[0] for text in hook.take()] == ["runlake: A folder of logs is empty"]
    (row,) = status(command)[1]
    assert not row["succeeded"] and "is now empty" in row["error"] and row["succeeded_at"] < row["started_at"]
    assert query("lake", "select points from runs") == [(2,)]
    (tmp_path / "unmounted").rename(tmp_path / "logs" / "a")
    assert ingest().ok and hook.take() == ["GET"] and status(command)[1][0]["succeeded"]


def test_a_refused_heartbeat_is_a_warning_that_hides_the_url(hook, tmp_path, caplog):
    hook.is_down = True
    caplog.set_level("DEBUG")
    report = runlake.ingest("logs", heartbeat=hook.heartbeat)
    assert report.ok and report.warnings == ["The heartbeat was not delivered: it answered with HTTP 503."]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "lake").rglob("*") if path.is_file())
    assert SECRET not in caplog.text and SECRET.encode() not in stored
    with pytest.raises(runlake.UsageError, match="https://") as refusal:
        runlake.ingest("logs", heartbeat=f"ping.example/{SECRET}")
    assert SECRET not in str(refusal.value)


def test_a_failure_is_recorded_for_known_paths_only_and_a_path_can_be_dropped(command, hook, tmp_path):
    runlake.ingest("logs")
    shutil.rmtree(tmp_path / "logs")
    for path in "logs", "lgos":
        with pytest.raises(runlake.UsageError):
            runlake.ingest(path)
    assert [(row["path"], row["succeeded"]) for row in status(command)[1]] == [(str(tmp_path / "logs"), False)]
    assert command("status", "--drop", "lgos").code == 2
    assert command("status", "--drop", "logs").code == 0
    assert status(command, "--max-age", "1h") == (1, [])


def test_the_catalog_shows_a_load_that_made_no_commit(tmp_path):
    def finished_at():
        runlake.ingest(tmp_path / "logs", tmp_path / "lake")
        with duckdb.connect(tmp_path / "lake" / "runlake.duckdb", read_only=True) as connection:
            return connection.sql("select epoch(finished_at) from last_loads where succeeded").fetchall()[0][0]

    write(tmp_path / "logs" / "metrics.csv", LOG)
    assert finished_at() < finished_at()


def test_the_documented_backup_restores_everything_and_a_lost_settings_file_is_named(hook, tmp_path):
    lake = tmp_path / "lake"
    write(lake / "runlake.toml", '[aliases]\nloss = "train/nll"\n')
    write(lake / "views" / "names.sql", "select distinct metric from metrics")
    write(lake / "checks" / "short.sql", "select run_id, 'error' as severity, 'Too short.' as message from runs")
    runlake.ingest("logs", notify=hook.url)
    assert len(hook.take()) == 1
    script = re.search(r"## Backup\n.*?```sh\n(.*?)```", (ROOT / "docs" / "storage.md").read_text(), re.DOTALL)[1]
    subprocess.run(["sh", "-ec", script], check=True)
    shutil.rmtree(lake)
    (tmp_path / "backup").rename(lake)
    assert query(lake, "select count(*) from last_loads") == [(1,)]
    assert verify(lake, repair=True) == [] and (lake / "runlake.duckdb").exists()
    report = runlake.ingest("logs", notify=hook.url)
    assert not (report.changed or report.warnings or hook.take())
    assert query(lake, "select names.metric, kind from names, findings") == [("nll", "short")]
    (lake / "runlake.toml").unlink()
    assert all("has vanished" in runlake.ingest("logs").warnings[0] for _ in range(2))
    write(lake / "runlake.toml", "")
    assert not runlake.ingest("logs").warnings


def test_a_folder_is_empty_when_its_logs_are_gone_and_only_then(tmp_path):
    logs = tmp_path / "nested"
    log = write(logs / "team" / "a" / "metrics.csv", "step,loss\n1,0.5\n2,0.4\n")
    write(logs / "team" / "config.json", "not a log")
    paths = [logs, logs / "team"]
    assert [runlake.ingest(paths, tmp_path / "other").empty_paths for _ in range(2)] == [[], []]
    (logs / "team" / "config.json").rename(logs / "team" / "notes.txt")
    log.unlink()
    assert str(logs) in runlake.ingest(paths, tmp_path / "other").empty_paths
