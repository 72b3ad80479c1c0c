"""Install Apache Superset in its own environment, start it on loopback, and import the runlake dashboard.

    uv run examples/superset/demo.py           # on made-up runs and examples/logs
    uv run examples/superset/demo.py -w lake   # on your own warehouse, which is only read

It asks Superset for each chart's data. On the made-up runs it then loads more, and checks that every chart follows.
Superset keeps running until Ctrl-C, unless you give --check. Needs uv, and Linux or macOS.
"""

import argparse
import json
import math
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import runlake

HERE = Path(__file__).resolve().parent
PLACEHOLDER = "duckdb:////path/to/lake/runlake.duckdb"
# Superset 6.1 imports rich and cachetools without requiring them, and does not start with a later Flask-Caching.
PACKAGES = "apache-superset==6.1.0 duckdb==2.0.1 duckdb-engine==0.17.0 flask-caching==2.3.1 rich cachetools"
CONFIG = """\
import os

SECRET_KEY = os.environ["SUPERSET_SECRET_KEY"]
SQLALCHEMY_DATABASE_URI = "sqlite:///" + os.path.join(os.environ["SUPERSET_HOME"], "superset.db")
# The browser loads nothing from elsewhere, which also stops Superset's usage pixel.
TALISMAN_CONFIG = {
    "content_security_policy": {"default-src": ["'self'", "'unsafe-inline'", "data:", "blob:"]},
    "force_https": False,
    "session_cookie_secure": False,
}
"""

_CURRENT = "duplicate_of is null and not superseded"
_CURVES = f"""
select count(distinct run) from metrics join runs using (run_id, run)
where metric = 'loss' and isfinite(value) and step_unit = 'step' and {_CURRENT} and split ="""
# For each chart: one of its columns, and a query for that column's sum, or its number of runs, from the warehouse.
EXPECTED = {
    "Runs": ("runs", f"select count(*) from runs where {_CURRENT}"),
    "Points": ("total_points", f"select count(*) from metrics join runs using (run_id) where {_CURRENT}"),
    "Errors and warnings": ("problems", "select count(*) from findings where severity in ('error', 'warning')"),
    "Quarantined files": ("quarantined", "select count(*) from files where status = 'quarantined'"),
    "Training loss": ("run", f"{_CURVES} 'train'"),
    "Evaluation loss": ("run", f"{_CURVES} 'eval'"),
    "Leaderboard": ("last_step", f"select sum(last_step) from runs where {_CURRENT}"),
    "Findings": ("run", "select count(distinct run) from findings"),
    "Latest loads": ("points_added", "select count(*) from metrics"),
    "Files by status": ("files", "select count(*) from files"),
}


def write_run(logs: Path, name: str, floor: float, pace: float, *, steps: int = 2000, fault: str = "") -> None:
    """A made-up Trainer run whose loss falls towards `floor`."""
    noise, history = random.Random(name), []
    for step in range(10, steps + 1, 10):
        loss = floor + 1.5 / (1 + step / pace)
        held_out, epoch = loss + 0.06, step / 1000
        if fault == "overfits" and step > 900:
            loss, held_out = loss - (step - 900) / 2500, held_out + (step - 900) / 2000
        if fault == "diverges" and step > 1100:
            loss = held_out = loss * math.exp((step - 1100) / 130) if step < 1230 else math.nan
        history.append({"step": step, "epoch": epoch, "loss": round(loss + noise.gauss(0, 0.02), 4)})
        if step % 100 == 0:
            history.append({"step": step, "epoch": epoch, "eval_loss": round(held_out + noise.gauss(0, 0.005), 4)})
    write(
        logs / name / "trainer_state.json",
        json.dumps({"global_step": steps, "max_steps": 2000, "log_history": history}),
    )


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_first_logs(logs: Path) -> None:
    shutil.copytree(HERE.parent / "logs", logs, dirs_exist_ok=True)
    write_run(logs, "lora/rank-8", 1.25, 200)
    write_run(logs, "lora/rank-64", 1.05, 170)
    write_run(logs, "full/lr-1e-5", 0.95, 420)
    write_run(logs, "full/lr-5e-5", 0.72, 160, steps=800)
    write_run(logs, "full/no-dropout", 0.8, 130, fault="overfits")


def write_later_logs(logs: Path) -> None:
    write_run(logs, "full/lr-5e-5", 0.72, 160)
    write_run(logs, "full/lr-1e-3", 0.9, 60, steps=1400, fault="diverges")
    write(logs / "full/disk-full/trainer_state.json", "")


class Superset:
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port, self.url = folder, port, f"http://127.0.0.1:{port}"
        self.password = secrets.token_urlsafe(12)
        self._programs, self._home = folder / "environment" / "bin", folder / "home"
        self._environment = os.environ | {
            "SUPERSET_HOME": str(self._home),
            "SUPERSET_CONFIG_PATH": str(self._home / "superset_config.py"),
            "SUPERSET_SECRET_KEY": secrets.token_urlsafe(42),
            "SCARF_ANALYTICS": "false",
        }
        self._headers = {"Content-Type": "application/json"}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def install(self) -> None:
        self._run("uv", "venv", "--allow-existing", "--python", "3.11", self._programs.parent)
        self._run("uv", "pip", "install", "--python", self._programs / "python", *PACKAGES.split())

    def set_up(self, bundle: Path) -> None:
        write(self._home / "superset_config.py", CONFIG)
        superset = self._programs / "superset"
        admin = ("--username=admin", "--firstname=Admin", "--lastname=Admin", "--email=admin@example.org")
        self._run(superset, "db", "upgrade")
        self._run(superset, "fab", "create-admin", *admin, f"--password={self.password}")
        self._run(superset, "init")
        self._run(superset, "import-dashboards", "--path", bundle, "--username", "admin")

    @contextmanager
    def running(self) -> Iterator["subprocess.Popen[bytes]"]:
        # Without threads a worker has one connection at a time, so each query opens the newest catalog.
        options = ["--bind", f"127.0.0.1:{self.port}", "--workers=2", "--timeout=300", "superset.app:create_app()"]
        with (self.folder / "superset.log").open("ab") as log:
            server = subprocess.Popen(
                [self._programs / "gunicorn", *options], env=self._environment, cwd=self._home, stdout=log, stderr=log
            )
        try:
            self._log_in(server)
            yield server
        finally:
            server.terminate()
            server.wait()

    def call(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        try:
            with self._opener.open(urllib.request.Request(f"{self.url}/api/v1/{path}", data, self._headers)) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            sys.exit(f"Superset refused {path}: {error.read().decode()}")

    def _log_in(self, server: "subprocess.Popen[bytes]") -> None:
        while server.poll() is None:
            with suppress(OSError):
                answer = self.call("security/login", {"username": "admin", "password": self.password, "provider": "db"})
                self._headers["Authorization"] = f"Bearer {answer['access_token']}"
                return
            time.sleep(1)
        sys.exit(f"Superset did not start. See {self.folder / 'superset.log'}")

    def _run(self, *command: str | Path) -> None:
        with (self.folder / "superset.log").open("ab") as log:
            if subprocess.run(command, env=self._environment, cwd=self.folder, stdout=log, stderr=log).returncode:
                sys.exit(f"`{Path(command[0]).name} {command[1]}` failed. See {log.name}")


def write_bundle(bundle: Path, catalog: Path) -> None:
    """The dashboard as the ZIP file that Superset imports, pointed at `catalog`."""
    with zipfile.ZipFile(bundle, "w") as archive:
        for path in sorted((HERE / "dashboard").rglob("*.yaml")):
            text = path.read_text().replace(PLACEHOLDER, json.dumps(f"duckdb:///{catalog}"))
            archive.writestr(path.relative_to(HERE).as_posix(), text)


def chart_rows(superset: Superset, chart: dict[str, Any]) -> list[dict[str, Any]]:
    """Ask for a chart's data. Superset builds this query in the browser, so it is built here from the same settings."""
    form = chart["form_data"]
    axis = [form["x_axis"]] if "x_axis" in form else []
    query = {
        "columns": form.get("all_columns", [*axis, *form.get("groupby", [])]),
        "metrics": [form["metric"]] if "metric" in form else form.get("metrics"),
        "filters": [
            {"col": each["subject"], "op": each["operator"], "val": each["comparator"]}
            for each in form.get("adhoc_filters", [])
        ],
    }
    if "limit" in form:
        query |= {"series_columns": form["groupby"], "series_limit": form["limit"], "order_desc": form["order_desc"]}
    datasource = {"id": int(form["datasource"].partition("__")[0]), "type": "table"}
    answer = superset.call("chart/data", {"datasource": datasource, "queries": [query], "force": True})
    return list(answer["result"][0]["data"])


def check_charts(superset: Superset, lake: Path) -> dict[str, float]:
    """Hold each chart against the warehouse: the sum of a column, or the number of runs that it shows."""
    figures: dict[str, float] = {}
    with runlake.connect(lake) as connection:
        for chart in superset.call("dashboard/runlake/charts")["result"]:
            name = chart["slice_name"]
            column, sql = EXPECTED[name]
            values = [row[column] for row in chart_rows(superset, chart)]
            figures[name] = len(set(values)) if column == "run" else sum(filter(None, values))
            [(expected,)] = connection.execute(sql).fetchall()
            print(f"  {name:20} {column:13} {figures[name]:9,.0f}")
            if figures[name] != expected:
                sys.exit(f"{name} shows {figures[name]}, and the warehouse has {expected}.")
    if missing := EXPECTED.keys() - figures.keys():
        sys.exit(f"The dashboard lacks {sorted(missing)}.")
    return figures


def check_further_ingest(superset: Superset, logs: Path, lake: Path) -> None:
    print("Charts after the first load:")
    before = check_charts(superset, lake)
    write_later_logs(logs)
    runlake.ingest(logs, warehouse=lake)
    print("Charts after a further load, without a restart:")
    after = check_charts(superset, lake)
    if same := [name for name in before if before[name] == after[name]]:
        sys.exit(f"The further load did not change {same}.")


def prepare_folder(folder: Path) -> None:
    """Keep the installed environment, and start afresh otherwise."""
    if folder.exists() and any(folder.iterdir()) and not (folder / "superset.log").exists():
        sys.exit(f"{folder} is not from an earlier run of this script. Name a new folder with --folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write(folder / "superset.log", "")
    for name in ("home", "demo"):
        shutil.rmtree(folder / name, ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-w", "--warehouse", type=Path, help="show this warehouse instead of made-up runs")
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache" / "runlake-superset")
    parser.add_argument("--port", type=int, default=8088)
    parser.add_argument("--check", action="store_true", help="stop Superset after the checks")
    options = parser.parse_args()
    folder = options.folder.resolve()
    logs, lake = folder / "demo" / "logs", (options.warehouse or folder / "demo" / "lake").resolve()
    if options.warehouse and not (lake / "runlake.duckdb").exists():
        sys.exit(f"{lake} has no runlake.duckdb. Run `runlake ingest` first.")
    try:
        socket.create_server(("127.0.0.1", options.port)).close()
    except OSError:
        sys.exit(f"Port {options.port} is taken. Name another with --port.")

    # Superset must stop with this script, however that is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    prepare_folder(folder)
    if not options.warehouse:
        write_first_logs(logs)
        runlake.ingest(logs, warehouse=lake)
    write_bundle(folder / "dashboard.zip", lake / "runlake.duckdb")
    superset = Superset(folder, options.port)
    print(f"Installing and setting up Superset in {folder}. This takes a few minutes.", flush=True)
    superset.install()
    superset.set_up(folder / "dashboard.zip")
    with superset.running() as server, suppress(KeyboardInterrupt):
        if options.warehouse:
            for chart in superset.call("dashboard/runlake/charts")["result"]:
                print(f"  {chart['slice_name']:20} {len(chart_rows(superset, chart)):6,} rows")
        else:
            check_further_ingest(superset, logs, lake)
        if not options.check:
            print(f"Open {superset.url}/superset/dashboard/runlake/ as admin, password {superset.password}", flush=True)
            server.wait()


if __name__ == "__main__":
    main()
