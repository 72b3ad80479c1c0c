import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
from buckets import copy, new_bucket
from installing import EXAMPLE, install_example
from servers import QUIET, contents, curve, environment, eventually, free_port, outcomes, running, write_many_runs
from support import COMMAND, EXAMPLES, query, run_command, write

import runlake

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3_server):
    """A scheduler's address, a client of it, and the processes of its two workers."""
    pytest.importorskip("prefect_dask")
    import distributed

    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    options = {"env": environment(folder / "home") | QUIET | s3_server.environment, "cwd": folder}
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", "--port", port, *common, log=folder / "scheduler", **options))
        workers = {
            name: stack.enter_context(
                running(
                    *("dask", "worker", address, "--name", name, "--nthreads", 1, "--no-nanny", *common),
                    log=folder / name,
                    **options,
                )
            )
            for name in ("first", "second")
        }
        client = stack.enter_context(distributed.Client(address, timeout=240, set_as_default=False))
        client.wait_for_workers(2, timeout=240)
        yield address, client, workers
        assert not (folder / "home" / "prefect.db").exists(), "a worker started a Prefect server"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """A folder of logs, and what the direct driver loads from it."""
    folder = tmp_path_factory.mktemp("many")
    runlake.ingest(write_many_runs(folder / "logs"), folder / "lake")
    return folder / "logs", contents(folder / "lake")


def test_the_cluster_loads_what_one_machine_does(api, cluster, logs, tmp_path):
    done = run_command("ingest", logs[0], "-w", tmp_path / "lake", "--dask", cluster[0], "--json", env=api.env)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["runs_added"] == 420 and contents(tmp_path / "lake") == logs[1]
    (run,) = api.runs_into(tmp_path / "lake")
    names = [
        "discover",
        "plan",
        "commit",
        *["batch", "extract", "normalize", "validate", "link", "check", "load"] * 2,
    ]
    assert outcomes(api.ended_tasks(run, 17)) == sorted((name, "COMPLETED") for name in names)


def test_workers_read_one_bucket_and_write_to_another(api, cluster, bucket, proxy, tmp_path):
    logs = copy(EXAMPLES, new_bucket())
    done = run_command(
        "ingest", logs, "-w", bucket, "--dask", cluster[0], env=api.env | proxy.environment, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.iterdir()) == []
    (run,) = api.runs_into(bucket)
    assert ("batch", "COMPLETED") in outcomes(api.ended_tasks(run, 10))
    runlake.ingest(logs, tmp_path / "lake")
    assert contents(bucket) == contents(tmp_path / "lake") and len(contents(bucket)["runs"]) == 4


def test_workers_on_other_hosts_need_no_way_to_a_loopback_api_but_must_see_the_logs(api, cluster, tmp_path):
    write(tmp_path / "logs" / "a.csv", curve(1))
    script = f"""
import os, platform, runlake
from runlake.pipelines.runners import committer
platform.node = lambda: "another-host"
print(runlake.ingest_flow("logs", dask={cluster[0]!r}).total_points)

def discover(*arguments, real=committer.discover):
    listing = real(*arguments)
    os.rename("logs", "unmounted")
    return listing

committer.discover = discover
os.utime("logs/a.csv")
try:
    runlake.ingest_flow("logs", dask={cluster[0]!r})
except runlake.RunlakeError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=api.env, capture_output=True, text=True)
    assert done.stdout.startswith("3\nThe Dask worker on") and "does not see" in done.stdout, done.stderr
    assert "out of the workers' reach" in done.stderr and "Task run 'extract" not in done.stderr


def test_a_worker_that_is_killed_midway_loses_nothing(api, cluster, logs, tmp_path):
    address, client, workers = cluster

    def reading():
        return [worker for worker, tasks in client.call_stack().items() if "in process_batch" in str(tasks)]

    command = [COMMAND, "ingest", logs[0], "-w", tmp_path / "lake", "--dask", address]
    with subprocess.Popen(command, env=api.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as load:
        names = {worker: info["name"] for worker, info in client.scheduler_info()["workers"].items()}
        workers[names[eventually(reading, pause=0.01)[0]]].kill()
        _, errors = load.communicate(timeout=300)
    assert load.returncode == 0, errors
    assert contents(tmp_path / "lake") == logs[1]


def test_a_scheduler_that_does_not_answer_gets_a_short_message(api, tmp_path):
    pytest.importorskip("prefect_dask")
    done = run_command("ingest", ".", "--dask", f"127.0.0.1:{free_port()}", cwd=tmp_path, env=api.env)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: The Dask scheduler at")


def test_plugins_run_on_prefect_and_on_workers_that_have_them(api, tmp_path):
    pytest.importorskip("prefect_dask")
    site, address = tmp_path / "site", f"tcp://127.0.0.1:{(port := free_port())}"
    install_example(site)
    env = api.env | QUIET | {"PYTHONPATH": str(site)}
    common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with (
        running("dask", "scheduler", "--port", port, *common, log=tmp_path / "scheduler", env=env),
        running("dask", "worker", address, "--nthreads", 1, "--no-nanny", *common, log=tmp_path / "worker", env=env),
    ):
        eventually(lambda: "Registered to" in (tmp_path / "worker").read_text())
        for name, how in {"flow": ["--prefect"], "cluster": ["--dask", address]}.items():
            done = run_command("ingest", EXAMPLE / "logs", "-w", tmp_path / name, *how, env=env)
            assert done.returncode == 0, done.stderr
            assert query(tmp_path / name, "select run, kind, step from findings") == [("demo", "accuracy_range", 20)]
        done = run_command("ingest", EXAMPLE / "logs", "-w", tmp_path / "lake", "--dask", address, env=api.env)
        assert done.returncode == 1 and "the reader ticker of runlake_example 1.0" in done.stderr
