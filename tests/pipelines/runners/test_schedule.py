import os
import re
import shutil
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import filelock
import httpx
import pytest
from receivers import DIVERGING, FALLING, SECRET, smtp, timed_log, webhook
from servers import QUIET, Api, curve, environment, eventually, free_port, running
from support import ROOT, query, run_command, write

from runlake.errors import UsageError
from runlake.pipelines.runners.interval import read_interval


@pytest.mark.parametrize(("text", "seconds"), [("30s", 30), ("10m", 600), ("1h30m", 5400), ("1.5 Hours", 5400)])
def test_intervals(text, seconds):
    assert read_interval(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "10", "0s", "-5m", "5ms", "1 month", "10m!", "400d", "9" * 30 + "d"])
def test_an_unclear_interval_is_refused(text):
    with pytest.raises(UsageError, match="with its unit"):
        read_interval(text)


def survivors(mark):
    """The processes that inherited the variable `mark`, wherever they have been reparented."""
    psutil = pytest.importorskip("psutil")
    return [each for each in psutil.process_iter(["environ", "cmdline"]) if mark in (each.info["environ"] or ())]


def states(api, lake):
    return [run["state_type"] for run in api.runs_into(lake)]


@pytest.mark.services
def test_a_schedule_starts_a_server_outlasts_a_failed_load_and_stops_on_sigterm(tmp_path):
    logs, lake, log = tmp_path / "logs", tmp_path / "lake", tmp_path / "schedule.log"
    write(logs / "first.csv", curve(1))
    cut = write(logs / "cut" / "trainer_state.json", "")
    mark = f"STARTED_BY_{os.getpid()}"
    env = environment(tmp_path / "home", PREFECT_SERVER_API_PORT=str(free_port()), **{mark: "1"})
    with running("runlake", "schedule", "logs", "--every", "4s", "--strict", log=log, env=env, cwd=tmp_path) as process:
        address = eventually(lambda: re.search(r"Prefect UI: (http://127.0.0.1:\d+)", log.read_text()))[1]
        api = Api(f"{address}/api")
        assert "<html" in httpx.get(address, follow_redirects=True, timeout=60).text
        eventually(lambda: "FAILED" in states(api, lake))
        assert query(lake, "select run from runs") == [("first",)]
        write(tmp_path / "second.csv", curve(2)).rename(logs / "second.csv")
        cut.unlink()
        eventually(lambda: "COMPLETED" in states(api, lake))
        assert query(lake, "select run from runs order by run") == [("first",), ("second",)]
        assert len(survivors(mark)) > 1
        process.send_signal(signal.SIGTERM)
        assert process.wait(90) == 0
    eventually(lambda: not survivors(mark), seconds=10)
    assert "Traceback" not in log.read_text(), log.read_text()


@pytest.mark.services
def test_a_server_that_dies_is_started_again_and_its_third_death_ends_the_schedule(tmp_path):
    log, mark = tmp_path / "schedule.log", f"REVIVED_BY_{os.getpid()}"
    write(tmp_path / "logs" / "0.csv", curve(1))
    env = environment(tmp_path / "home", PREFECT_SERVER_API_PORT=str(free_port()), **{mark: "1"})
    command = "runlake", "schedule", "logs", "--every", "1h"
    with webhook() as hook, running(*command, "--notify", hook.url, log=log, env=env, cwd=tmp_path) as process:
        for deaths in 1, 2, 3:
            eventually(lambda deaths=deaths: loaded(tmp_path) == deaths)
            eventually(lambda: not [each for each in survivors(mark) if "--multiprocessing-fork" in each.cmdline()])
            write(tmp_path / "logs" / f"{deaths}.csv", curve(deaths + 1))
            (server,) = (each for each in survivors(mark) if "persistent" in each.cmdline())
            server.kill()
        assert process.wait(60) == 1
        alerts = [text.partition("\n")[0] for text in hook.take()]
    assert alerts == [*["runlake: Prefect's server was restarted"] * 2, "runlake: The schedule has stopped"]
    assert "died 3 times" in log.read_text() and "Traceback" not in log.read_text(), log.read_text()


@pytest.mark.services
def test_a_load_outlives_the_death_of_its_server_without_a_traceback(tmp_path):
    log, mark = tmp_path / "schedule.log", f"ORPHANED_BY_{os.getpid()}"
    write(tmp_path / "logs" / "0.csv", curve(1))
    (tmp_path / "lake").mkdir()
    env = environment(tmp_path / "home", PREFECT_SERVER_API_PORT=str(free_port()), **{mark: "1"})
    command, lock = ("runlake", "schedule", "logs", "--every", "1h"), filelock.FileLock(tmp_path / "lake/runlake.lock")
    with lock, running(*command, log=log, env=env, cwd=tmp_path) as process:
        eventually(lambda: "Waiting up to" in log.read_text())
        (server,) = (each for each in survivors(mark) if "persistent" in each.cmdline())
        server.kill()
        eventually(lambda: log.read_text().count("Beginning flow run") == 2)
        lock.release()
        eventually(lambda: log.read_text().count("1 in all") >= 2)
        process.terminate()
        assert process.wait(90) == 0
    assert loaded(tmp_path) == 1 and "Traceback" not in log.read_text(), log.read_text()


def loaded(folder):
    return (folder / "lake" / "status").exists() and query(folder / "lake", "select count(*) from runs")[0][0]


@pytest.mark.services
def test_the_server_listens_on_loopback_only_and_does_not_outlive_a_killed_command(tmp_path):
    log, mark = tmp_path / "ingest.log", f"KILLED_BY_{os.getpid()}"
    write(tmp_path / "logs" / "first.csv", curve(1))
    (tmp_path / "lake").mkdir()
    options = {"log": log, "env": environment(tmp_path / "home", **{mark: "1"}), "cwd": tmp_path}
    lock = filelock.FileLock(tmp_path / "lake" / "runlake.lock")
    with lock, running("runlake", "ingest", "logs", "--prefect", **options) as process:
        eventually(lambda: "Waiting up to" in log.read_text())
        sockets = [each for started in survivors(mark) for each in started.net_connections()]
        assert [ip for ip, _ in {each.laddr for each in sockets if each.status == "LISTEN"}] == ["127.0.0.1"]
        process.kill()
    eventually(lambda: not survivors(mark), seconds=30)


@pytest.mark.services
def test_a_long_load_builds_no_backlog_and_ctrl_c_ends_it(api, tmp_path):
    lake, log = tmp_path / "lake", tmp_path / "schedule.log"
    write(tmp_path / "logs" / "first.csv", curve(1))
    lake.mkdir()
    mark = f"INTERRUPTED_BY_{os.getpid()}"
    arguments = "schedule", "logs", "--every", "2s", "--export", "postgresql://u:hunter2@127.0.0.1:1/db"
    options = {"log": log, "env": api.env | {mark: "1"}, "cwd": tmp_path, "start_new_session": True}
    with filelock.FileLock(lake / "runlake.lock"), running("runlake", *arguments, **options) as process:
        eventually(lambda: "Waiting up to" in log.read_text() and states(api, lake).count("CANCELLED") >= 2)
        assert states(api, lake).count("RUNNING") == 1
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(90) == 0
    eventually(lambda: not survivors(mark), seconds=10)
    assert "RUNNING" not in states(api, lake)
    (deployment,) = [each for each in api.find("deployments") if each["parameters"]["warehouse"] == str(lake)]
    assert deployment["paused"] and "hunter2" not in repr([deployment, api.runs_into(lake)])
    assert "Traceback" not in log.read_text(), log.read_text()


@pytest.mark.services
def test_a_scheduled_load_gets_the_password_unless_its_url_was_edited(monkeypatch):
    from runlake.pipelines.runners.prefect.parameters import pass_to_subprocesses, redacted, restored

    monkeypatch.setenv("RUNLAKE_SCHEDULED_URLS", "{}")
    parameters = {"paths": ["/logs"], "export": ["copy", "postgresql://u:hunter2@h/db?schema=s"]}
    pass_to_subprocesses(parameters)
    assert restored("export", redacted(parameters)["export"]) == parameters["export"]
    assert restored("export", ["copy", "postgresql://other/db"]) == ["copy", "postgresql://other/db"]


@pytest.mark.services
def test_a_bad_cron_expression_is_refused_before_a_server_starts(tmp_path):
    done = run_command("schedule", ".", "--cron", "hourly", cwd=tmp_path, env=environment(tmp_path / "home"))
    assert done.returncode == 2 and done.stderr.startswith("Error: --cron hourly")


@pytest.mark.services
def test_the_example_deployment_runs_on_a_work_pool(api, tmp_path):
    def prefect(*arguments):
        command = [Path(sys.executable).with_name("prefect"), "--no-prompt", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=api.env | QUIET, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    shutil.copy(ROOT / "examples" / "prefect.yaml", tmp_path)
    logs, lake = write(tmp_path / "logs" / "a.csv", curve(1)).parent, tmp_path / "lake"
    prefect("work-pool", "create", "runlake", "--type", "process")
    prefect("deploy", "--all")
    (deployment,) = api.find("deployments", deployments={"name": {"any_": ["training-logs"]}})
    assert deployment["concurrency_options"]["collision_strategy"] == "CANCEL_NEW"
    (schedule,) = deployment["schedules"]
    assert schedule["schedule"]["interval"] == 600
    path = f"deployments/{deployment['id']}"
    api.send("DELETE", f"{path}/schedules/{schedule['id']}")
    parameters = {"paths": [str(logs)], "warehouse": str(lake)}
    api.send("POST", f"{path}/create_flow_run", {"parameters": parameters, "state": {"type": "SCHEDULED"}})
    prefect("worker", "start", "--pool", "runlake", "--run-once")
    assert states(api, lake) == ["COMPLETED"] and query(lake, "select count(*) from metrics") == [(3,)]


AUTOMATED = """
from prefect.client.orchestration import get_client
with get_client(sync_client=True) as client:
    deployment_id = client.create_deployment(client.create_flow_from_name("cancel-job"), "cancel-job")
"""


@pytest.mark.services
def test_a_divergence_and_a_stall_each_arrive_once_across_an_outage_and_a_kill(api, tmp_path):
    logs, lake = tmp_path / "logs", tmp_path / "lake"
    documented = re.search(r"```python\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", AUTOMATED + documented], env=api.env | QUIET, check=True, timeout=300)

    def log(name, losses, silent_s=0):
        (tmp_path / name).write_text(timed_log(losses, time.time() - silent_s, plan=100))
        (tmp_path / name).rename(logs / name)

    def wait_for_a_whole_load():
        now = datetime.now(UTC)

        def ended(run):
            return run["state_type"] == "COMPLETED" and datetime.fromisoformat(run["start_time"]) > now

        eventually(lambda: any(map(ended, api.runs_into(lake))))

    def events():
        wanted = {"event": {"prefix": ["runlake."]}, "order": "ASC"}
        found = api.find("events", filter=wanted)["events"]
        return [
            (each["event"], each["payload"]["subject"]) for each in found if each["payload"]["warehouse"] == str(lake)
        ]

    logs.mkdir()
    log("healthy.csv", [loss + 0.1 for loss in FALLING])
    log("wild.csv", FALLING)
    with webhook() as hook, smtp() as mail:
        arguments = "runlake", "schedule", "logs", "--every", "3s", "--notify", hook.url
        options = {"env": api.env | {"RUNLAKE_NOTIFY": mail.url}, "cwd": tmp_path, "start_new_session": True}
        with running(*arguments, log=tmp_path / "first.log", **options) as process:
            wait_for_a_whole_load()
            assert not hook.messages and not mail.messages
            hook.is_down = True
            log("wild.csv", DIVERGING)
            eventually(lambda: "HTTP 503" in (tmp_path / "first.log").read_text())
            os.killpg(process.pid, signal.SIGKILL)
        assert len(mail.messages) == 1 and not hook.messages
        hook.is_down, mail.is_down = False, True
        with running(*arguments, log=tmp_path / "second.log", **options):
            eventually(lambda: hook.messages)
            # It has 15 minutes of patience, of which these leave 10 s. No file changes after this.
            log("silent.csv", [2 * loss for loss in FALLING], silent_s=890)
            written = time.time()
            eventually(lambda: mail.refused)
            assert time.time() > written + 9
            mail.is_down = False
            eventually(lambda: len(mail.messages) == 2)
            wait_for_a_whole_load()
    expected = ["runlake: wild: diverged at step 31", "runlake: silent: stalled at step 30 of 100"]
    for receiver in hook, mail:
        assert [text.partition("\n")[0] for text in receiver.take()] == expected
    assert events() == [("runlake.error", "wild"), ("runlake.stalled", "silent")]
    assert eventually(lambda: [run for run in api.find("flow_runs") if run["parameters"] == {"run": "wild"}])
    kept = [api.find("deployments"), api.runs_into(lake), [api.of_run("logs", run) for run in api.runs_into(lake)]]
    assert SECRET not in repr(kept) + "".join(path.read_text() for path in tmp_path.glob("*.log"))
