import itertools
import json
import select
import shutil
import socket
import subprocess
import sys
from dataclasses import asdict

import filelock
import pytest
from servers import contents, curve, environment, free_port, outcomes, write_many_runs
from support import EXAMPLES, query, run_command, write

import runlake
from runlake.pipelines.model.report import Report, RunChange
from runlake.pipelines.runners.prefect.artifact import as_markdown

STAGES = [(name, "COMPLETED") for name in ("extract", "normalize", "validate", "link", "check", "load")]
AROUND = [(name, "COMPLETED") for name in ("discover", "plan", "commit")]


def python(script, folder, env):
    (folder / "script.py").write_text(script)
    return subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=env, capture_output=True, text=True, timeout=300
    )


@pytest.mark.slow
def test_the_flow_loads_what_the_direct_driver_does_and_shows_it_in_prefect(api, tmp_path):
    logs, lake = shutil.copytree(EXAMPLES, tmp_path / "logs"), tmp_path / "lake"
    write(logs / "cut" / "trainer_state.json", "")
    refused = f"postgresql://analyst:hunter2@127.0.0.1:{free_port()}/db"
    exports = "--export", refused, "--export", tmp_path / "copy"
    done = run_command("ingest", logs, "-w", lake, "--prefect", "--json", *exports, env=api.env)
    direct = asdict(runlake.ingest(logs, tmp_path / "direct"))

    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    report = json.loads(done.stdout)
    assert len(report["errors"]) == 1 and report["total_points"] == 2321
    own = {"seconds": 0, "warehouse": "", "errors": []}
    assert report | own == direct | own
    assert contents(lake) == contents(tmp_path / "direct")
    assert any((tmp_path / "copy").rglob("*.parquet"))

    (run,) = api.runs_into(lake)
    tasks, logged = api.ended_tasks(run, 11), api.of_run("logs", run)
    (artifact,) = [each for each in api.of_run("artifacts", run) if each["key"] == "runlake-report"]
    assert run["state_type"] == "FAILED"
    assert outcomes(tasks) == sorted([("export", "COMPLETED"), ("export", "FAILED"), *AROUND, *STAGES])
    names = {task["id"]: task["name"] for task in tasks}
    edges = {(names[each["id"]], task["name"]) for task in tasks for each in task["task_inputs"].get("wait_for", ())}
    chain = ["discover logs", "plan 5 files", *(f"{name} logs, cut" for name, _ in STAGES), "commit lake"]
    assert edges == {*itertools.pairwise(chain), ("commit lake", "export db"), ("commit lake", "export copy")}
    assets = api.assets_of(run, 3)
    assert assets[f"file://{lake}"] == ("succeeded", {"runs": 4, "points": 2321, "points_added": 2321})
    assert assets[f"file://{tmp_path}/copy"] == ("succeeded", {"runs": 4, "points": 2321, "points_written": 2321})
    assert assets[refused.replace("analyst:hunter2@", "")] == ("failed", {})
    assert r"| gaudi\-lora | added | incomplete | 2,000 | 1,200 |" in artifact["data"]
    assert run["parameters"]["export"][0] == refused.replace("analyst:hunter2@", "")
    assert logged and "hunter2" not in repr([run, tasks, logged, artifact, done.stdout, done.stderr])


def test_names_stay_text_in_the_artifact():
    name = "![x](http://a.b/c) <img src=x> | `*_\n# h\x1b"
    markdown = as_markdown(Report("lake", runs=[RunChange("1", name, "added", "csv", "unknown", None, 1, 0.5)]))
    assert markdown.splitlines()[-1] == (
        r"| \!\[x\]\(http\:\/\/a\.b\/c\) \<img src\=x\> \| \`\*\_\\n\# h\\x1b | added | unknown |  | 1 | 0.5 |"
    )


@pytest.mark.services
def test_the_command_needs_no_set_up_and_exits_as_the_direct_driver_does(tmp_path):
    write(tmp_path / "lake" / "runlake.toml", "prefect = true\nlock_timeout_s = 0")
    with filelock.FileLock(tmp_path / "lake" / "runlake.lock"):
        done = run_command("ingest", EXAMPLES, "--json", cwd=tmp_path, env=environment(tmp_path / "home"))
    assert (done.returncode, done.stdout) == (75, "")
    assert "Finished in state Failed" in done.stderr and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: Gave up after 0 s")


@pytest.mark.services
@pytest.mark.parametrize("has_server", [False, True])
def test_calls_to_loopback_do_not_go_to_the_proxy(api, tmp_path, has_server):
    env = api.env if has_server else environment(tmp_path / "home")
    env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        env["http_proxy"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        done = run_command("ingest", EXAMPLES, "--prefect", "--json", cwd=tmp_path, env=env)
        assert select.select([proxy], [], [], 0)[0] == []
    assert done.returncode == 0 and json.loads(done.stdout)["total_points"] == 2321, done.stderr


@pytest.mark.services
def test_an_api_that_does_not_answer_gets_a_short_message(tmp_path):
    env = environment(tmp_path, PREFECT_API_URL=f"http://127.0.0.1:{free_port()}/api")
    done = run_command("ingest", EXAMPLES, "--prefect", cwd=tmp_path, env=env)
    assert done.returncode == 1 and len(lines := done.stderr.splitlines()) == 2, done.stderr
    assert lines[0].startswith("Alerts were not delivered") and lines[1].startswith("Error: The Prefect API at")


@pytest.mark.services
def test_a_large_load_from_a_plain_script_runs_its_tasks_in_worker_processes(api, tmp_path):
    logs, lake = write_many_runs(tmp_path / "logs"), tmp_path / "lake"
    script = f"""
import sys, runlake
report = runlake.ingest_flow({str(logs)!r}, {str(lake)!r}, workers=2)
print(report.runs_added, "runlake.pipelines.extract.formats.csv.reader" in sys.modules)
"""
    done = python(script, tmp_path, api.env)
    assert done.stdout == "420 False\n", done.stderr
    (run,) = api.runs_into(lake)
    tasks = api.ended_tasks(run, 15)
    assert run["state_type"] == "COMPLETED" and outcomes(tasks) == sorted(AROUND + STAGES * 2)
    stage = {task["id"]: task["name"].split()[0] for task in tasks}
    edges = [
        (stage[each["id"]], stage[task["id"]]) for task in tasks for each in task["task_inputs"].get("wait_for", ())
    ]
    assert edges.count(("plan", "extract")) == edges.count(("load", "commit")) == 2 and len(edges) == 15
    runlake.ingest(logs, tmp_path / "direct")
    assert contents(lake) == contents(tmp_path / "direct")


@pytest.mark.services
def test_batches_after_the_eighth_are_one_task_each(api, tmp_path):
    logs, lake = tmp_path / "logs", tmp_path / "lake"
    for number in range(10):
        write(logs / f"run-{number}" / "metrics.csv", curve(number))
    script = f"""
import runlake
from runlake.pipelines.discover import batches

batches.BATCH_WORK = 1
print(runlake.ingest_flow({str(logs)!r}, {str(lake)!r}, workers=1).runs_added)
"""
    done = python(script, tmp_path, api.env)
    assert done.stdout == "10\n", done.stderr
    (run,) = api.runs_into(lake)
    assert outcomes(api.ended_tasks(run, 53)) == sorted(AROUND + STAGES * 8 + [("extract-to-load", "COMPLETED")] * 2)
    runlake.ingest(logs, tmp_path / "direct")
    assert contents(lake) == contents(tmp_path / "direct")


@pytest.mark.services
def test_only_transient_errors_are_retried_and_a_copy_of_the_flow_hides_passwords_too(api, tmp_path):
    write(tmp_path / "logs" / "a.csv", curve(1))
    script = """
import errno, os, runlake
from runlake.errors import WarehouseError
from runlake.warehouse.storage import disk

def write_new(path, content, real=disk.write_new):
    if faults and path.suffix == ".parquet":
        raise faults.pop()
    return real(path, content)

disk.write_new = write_new
faults = [OSError(errno.ESTALE, "stale")]
runlake.ingest_flow("logs", os.path.abspath("passing"))
faults = [WarehouseError("damaged")]
try:
    runlake.ingest_flow.with_options(name="copy")("logs", os.path.abspath("lasting"), export="postgresql://u:pw@h/db")
except WarehouseError as error:
    print(error)
"""
    done = python(script, tmp_path, api.env)
    assert done.stdout == "damaged\n" and "Traceback" not in done.stderr, done.stderr
    assert query(tmp_path / "passing", "select count(*) from metrics") == [(3,)]
    (passing,), (lasting,) = api.runs_into(tmp_path / "passing"), api.runs_into(tmp_path / "lasting")
    assert outcomes(task for task in api.ended_tasks(passing, 9) if task["run_count"] == 2) == [("load", "COMPLETED")]
    failed = [task for task in api.ended_tasks(lasting, 8) if task["state_type"] == "FAILED"]
    assert [task["run_count"] for task in failed] == [1]
    assert lasting["parameters"]["export"] == "postgresql://h/db"
