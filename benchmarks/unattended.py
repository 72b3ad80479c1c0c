"""Run a real `runlake schedule` over live logs while things break, and check that each fault shows and nothing is lost.

    python benchmarks/unattended.py FOLDER [--minutes 60] [--every 120]

The warehouse is in an S3 server on loopback. In turn, the schedule's Prefect server is killed while idle and during a
load, the folder of logs is emptied, and the store stops answering. FOLDER keeps the schedule's output. It needs the
groups `test` and `services`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import botocore.session
import psutil
from proxy import Proxy, proxied_s3

import runlake

LAKE = "s3://trial/lake"
SECRET = "hunter2"
RUNLAKE = str(Path(sys.executable).with_name("runlake"))
PATIENCE_S = 900
"""How long a fault may take to show, and the schedule to recover."""


class Trainings:
    """Logs a step a second as CSV, as JSON lines and as printed lines, and remembers each value."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.logged, self.lock = folder, set[tuple[str, int, float]](), threading.Lock()
        self.stopped = threading.Event()
        for name in "table", "records", "printed":
            (folder / name).mkdir(parents=True)
        (folder / "table" / "metrics.csv").write_text("step,loss\n")
        self._step, self._rng = 0, random.Random(0)
        for _ in range(20):
            self._log()

    def run(self) -> None:
        while not self.stopped.wait(1):
            with self.lock:
                self._log()

    def move(self, folder: Path) -> None:
        """Move the logs, and go on writing to them. They are then out of the schedule's sight, like a lost mount."""
        with self.lock:
            folder.mkdir(exist_ok=True)
            for run in list(self.folder.iterdir()):
                run.rename(folder / run.name)
            self.folder = folder

    def _log(self) -> None:
        step = self._step = self._step + 1
        lines = {
            "table/metrics.csv": "{0},{1}\n",
            "records/metrics.jsonl": '{{"step": {0}, "loss": {1}}}\n',
            "printed/train.log": "step {0} | loss {1}\n",
        }
        for number, (name, line) in enumerate(lines.items(), 1):
            loss = round(number + 30 / (step + 10) + self._rng.random() / 50, 5)
            with (self.folder / name).open("a") as file:
                file.write(line.format(step, loss))
            self.logged.add((name.partition("/")[0], step, loss))


class Receiver(ThreadingHTTPServer):
    """Plays both the webhook for alerts and the dead man's switch."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.alerts: list[str] = []
        self.heartbeats: list[float] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_GET(self) -> None:
        self.server.heartbeats.append(time.monotonic())
        self.send_response(200)
        self.end_headers()

    def do_POST(self) -> None:
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.alerts.append(alert["message"])
        say(f"  alert: {' | '.join(alert['message'].splitlines()[:2])}")
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Trial:
    def __init__(self, folder: Path, every_s: int, store: Proxy) -> None:
        self.folder, self.every_s, self.store = folder, every_s, store
        self.trainings, self.receiver, self.failures = Trainings(folder / "logs"), Receiver(), list[str]()
        self.output = folder / "schedule.log"

    @contextmanager
    def scheduled(self) -> Iterator[None]:
        address = f"127.0.0.1:{self.receiver.server_port}/{SECRET}"
        command = [RUNLAKE, "schedule", "logs", "-w", LAKE, "--every", f"{self.every_s}s"]
        command += ["--notify", f"json://{address}", "--heartbeat", f"http://{address}"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        environment |= {"PREFECT_HOME": str(self.folder / "prefect"), "PREFECT_SERVER_API_PORT": "0"}
        with self.output.open("w") as output:
            self.schedule = psutil.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output)
        try:
            yield
        finally:
            self.schedule.terminate()
            self.check("the schedule stops with exit code 0", self.schedule.wait(120) == 0)

    def check(self, claim: str, holds: object) -> None:
        say(f"  {'ok' if holds else 'FAILED'}: {claim}")
        self.failures += [] if holds else [claim]

    def wait_until(self, claim: str, probe: Callable[[], object]) -> None:
        began = time.monotonic()
        while not (holds := probe()) and time.monotonic() < began + PATIENCE_S:
            time.sleep(0.2)
        self.check(f"{claim} ({time.monotonic() - began:.0f} s)", holds)

    def expect_alert(self, words: str, since: int) -> None:
        self.wait_until("an alert arrives", lambda: any(words in each for each in self.receiver.alerts[since:]))

    def expect_heartbeat(self) -> None:
        before = len(self.receiver.heartbeats)
        self.wait_until("a load succeeds and calls the heartbeat", lambda: len(self.receiver.heartbeats) > before)

    def status(self) -> tuple[int, Any]:
        """Return the exit code of `status --max-age` with two intervals, and its row for the logs."""
        command = [RUNLAKE, "status", "-w", LAKE, "--json", "--max-age", f"{2 * self.every_s}s"]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, json.loads(done.stdout)["paths"][0] if done.stdout else None

    def expect_recovery(self) -> None:
        self.expect_heartbeat()
        code, row = self.status()
        self.check("status is good", code == 0 and row["succeeded"])

    def kill_the_idle_server(self) -> None:
        time.sleep(self.every_s / 4)
        self._kill_the_server()

    def kill_the_server_during_a_load(self) -> None:
        started = self.output.read_text().count("Beginning flow run")
        self.wait_until("a load begins", lambda: self.output.read_text().count("Beginning flow run") > started)
        self._kill_the_server()

    def _kill_the_server(self) -> None:
        alerts = len(self.receiver.alerts)
        (server,) = (each for each in self.schedule.children() if "persistent" in each.cmdline())
        server.kill()
        self.expect_alert("server was restarted", alerts)
        # The restart begins a load by itself. The next one shows that the schedule still fires.
        self.expect_heartbeat()

    def empty_the_folder(self) -> None:
        alerts, began = len(self.receiver.alerts), time.monotonic()
        self.trainings.move(self.folder / "unmounted")
        self.expect_alert("is now empty", alerts)
        time.sleep(max(0, began + 2.2 * self.every_s - time.monotonic()))
        code, row = self.status()
        self.check("status exits 1 and says why", code == 1 and "is now empty" in row["error"])
        self.check("no heartbeat meanwhile", self.receiver.heartbeats[-1] < began)
        self.check("the alert came once", sum("is now empty" in each for each in self.receiver.alerts[alerts:]) == 1)
        self.trainings.move(self.folder / "logs")

    def silence_the_store(self) -> None:
        alerts, began = len(self.receiver.alerts), time.monotonic()
        self.store.fault = lambda request: "hang"
        self.expect_alert("The load failed", alerts)
        time.sleep(max(0, began + 2.2 * self.every_s - time.monotonic()))
        self.check("no heartbeat meanwhile", self.receiver.heartbeats[-1] < began)
        self.store.fault = lambda request: None

    def run(self, seconds: float) -> None:
        faults = self.kill_the_idle_server, self.empty_the_folder, self.silence_the_store
        faults += (self.kill_the_server_during_a_load,)
        began, writer = time.monotonic(), threading.Thread(target=self.trainings.run, daemon=True)
        writer.start()
        with self.scheduled():
            self.expect_recovery()
            for number, fault in enumerate(faults):
                time.sleep(max(0, began + seconds * (0.05 + 0.2 * number) - time.monotonic()))
                self.expect_heartbeat()
                say(fault.__name__.replace("_", " "))
                fault()
                self.expect_recovery()
            time.sleep(max(0, began + seconds - 2 * self.every_s - time.monotonic()))
            self.expect_heartbeat()
            say("the trainings end")
            self.trainings.stopped.set()
            writer.join()
            self.expect_recovery()
            time.sleep(max(0, began + seconds - time.monotonic()))
        with runlake.connect(LAKE) as connection:
            loaded = connection.execute("select split_part(run, '/', 1), step, value from metrics").fetchall()
        self.check(
            f"all {len(self.trainings.logged):,} points are there, once",
            sorted(loaded) == sorted(self.trainings.logged),
        )
        self.check(
            "verify passes", subprocess.run([RUNLAKE, "verify", "-w", LAKE], capture_output=True).returncode == 0
        )
        output = self.output.read_text()
        self.check("the output has no secret", SECRET not in output)
        self.check("the output has no traceback", "Traceback" not in output)
        say(f"{len(self.receiver.heartbeats)} heartbeats and {len(self.receiver.alerts)} alerts")


def say(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--every", type=int, default=120, help="Seconds between loads.")
    arguments = parser.parse_args()
    with proxied_s3() as store:
        os.environ |= store.environment
        botocore.session.get_session().create_client("s3").create_bucket(Bucket="trial")
        trial = Trial(arguments.folder.resolve(), arguments.every, store)
        trial.run(arguments.minutes * 60)
    sys.exit(f"Failed: {'; '.join(trial.failures)}" if trial.failures else 0)


if __name__ == "__main__":
    main()
