"""Real Prefect and Dask processes on loopback, and comparing what different drivers loaded."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from support import write

import runlake

QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
COMPARED = "runs metrics replaced_points params checkpoints run_metrics findings files run_files rejects"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(home, **more):
    """One that knows nothing of the developer's own Prefect."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return kept | {"PREFECT_HOME": str(home)} | more


def eventually(probe, seconds=240, pause=0.3):
    """The first true value of `probe`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, runlake.WarehouseError):
            if value := probe():
                return value
        time.sleep(pause)
    raise TimeoutError(f"{probe} did not come true")


@contextmanager
def running(program, *arguments, log, **options):
    with log.open("w") as output:
        command = [Path(sys.executable).parent / program, *map(str, arguments)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Api:
    def __init__(self, url, env=None):
        self.url, self.env = url, env

    def find(self, kind, **filters):
        return self.send("POST", f"{kind}/filter", filters).json()

    def send(self, method, path, body=None):
        def answer():
            response = httpx.request(method, f"{self.url}/{path}", json=body, timeout=60)
            return response.status_code != 503 and response  # Its SQLite database is busy.

        return eventually(answer).raise_for_status()

    def runs_into(self, lake):
        runs = self.find("flow_runs", sort="EXPECTED_START_TIME_ASC")
        return [run for run in runs if run["parameters"].get("warehouse") == str(lake)]

    def of_run(self, kind, run):
        one = {"any_": [run["id"]]}
        return self.find(kind, **{"flow_runs": {"id": one}} if kind == "task_runs" else {kind: {"flow_run_id": one}})

    def ended_tasks(self, run, count):
        """The server records tasks a moment after they end."""

        def ended():
            tasks = [task for task in self.of_run("task_runs", run) if task["end_time"]]
            return len(tasks) >= count and tasks

        return eventually(ended)

    def assets_of(self, run, count):
        """The outcome and the metadata of each asset that the run wrote, by key."""
        prefix = "prefect.asset.materialization."
        wanted = {"event": {"prefix": [prefix]}, "related": {"id": [f"prefect.flow-run.{run['id']}"]}}
        events = eventually(lambda: len(found := self.find("events", filter=wanted)["events"]) >= count and found)
        return {
            each["resource"]["prefect.resource.id"]: (each["event"].removeprefix(prefix), each["payload"])
            for each in events
        }


def outcomes(tasks):
    return sorted((re.sub(r" .*|-[0-9a-f]+$", "", task["name"]), task["state_type"]) for task in tasks)


def contents(lake):
    """Every published row, as text so that NaN equals NaN."""
    timeless = "select columns(lambda name: name <> 'first_seen_at')"
    with runlake.connect(lake) as connection:
        return {
            table: sorted(map(repr, connection.execute(f"{timeless} from {table}").fetchall()))
            for table in COMPARED.split()
        }


def curve(seed, steps=3):
    return "step,loss\n" + "".join(f"{step},{seed + 1 / step}\n" for step in range(1, steps + 1))


def write_many_runs(folder):
    """Enough to be cut into several batches."""
    for number in range(420):
        write(folder / f"run-{number}" / "metrics.csv", curve(number))
    return folder
