"""Time every reader and every command, at a small size and at ten times that, and print a Markdown table.

    uv run --all-extras --no-extra pandas benchmarks/wide.py [TEXT...]

TEXT keeps the rows with a word that begins so, such as `read`, `cli`, `python`, `flow` or `mlflow`. Each is timed once.
The sizes are 20 and 200 runs of 400 steps, and 500 and 5,000 metrics for the widest logs. A reader's rate is in values
per second of processor time, start-up included. `schedule` repeats the flow, which has its own rows.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import logs
from formats import WRITERS, Training
from measure import RUNLAKE, free_port, is_listening, prefect_server, require, seconds

import runlake

SCALES = 1, 10
RUNS, STEPS = 20, 400
WIDEST = "Twin logs, wide"
LEADERBOARD = "select run, min(value) from metrics where metric = 'loss' group by run order by 2"

Job = Callable[[Path, Path], object]
"""Takes a folder of logs and a warehouse."""


def logs_of(name: str, scale: int) -> Path:
    trainings = [Training(number, STEPS) for number in range(RUNS * scale)]
    if name == WIDEST:
        keys = ["loss", *(f"layer{number}/norm" for number in range(1, 500 * scale))]
        trainings = [Training(number, 20, keys) for number in range(2)]
    write = WRITERS[name.removesuffix(", wide")]
    return logs.written_once(f"wide-{re.sub(r'[^a-z]+', '-', name.lower())}-{scale}", lambda to: write(to, trainings))


def command(*arguments: str) -> Job:
    """`{logs}` and `{lake}` stand for those paths, and `{tenth}` for the names of a tenth of the runs."""

    def run(folder: Path, lake: Path) -> None:
        tenth = sorted(each.name for each in folder.iterdir())[::10]
        words = [word for each in arguments for word in (tenth if each == "{tenth}" else [each])]
        filled = [word.format(logs=folder, lake=lake) for word in words]
        done = subprocess.run([RUNLAKE, *filled], capture_output=True, env=os.environ | {"RUNLAKE_WAREHOUSE": lake})
        require(done.returncode == 0, f"{arguments} failed: {done.stderr.decode()}")

    return run


def first_page(_: Path, lake: Path) -> None:
    port = free_port()
    serve = [RUNLAKE, "serve", "-w", lake, "--port", str(port)]
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                require(server.poll() is None, "`serve` did not start")
                time.sleep(0.02)
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/").read()
        finally:
            server.terminate()


def first_answer(_: Path, lake: Path) -> None:
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "wide", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "run_sql", "arguments": {"sql": LEADERBOARD}}},
    ]
    with subprocess.Popen([RUNLAKE, "mcp", "-w", lake], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        for message in messages:
            server.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
            server.stdin.flush()
            answer = server.stdout.readline() if "id" in message else b""
        require(b"run0" in answer, f"`mcp` answered {answer[:200]!r}")


def query(_: Path, lake: Path) -> None:
    with runlake.connect(lake) as connection:
        connection.execute(LEADERBOARD).fetchall()


# Each group runs in order on a new warehouse, so a job can undo the one before it.
COMMANDS: dict[str, dict[str, Job]] = {
    "CLI": {
        "ingest": command("ingest", "{logs}"),
        "ingest, unchanged": command("ingest", "{logs}"),
        **{name: command(name) for name in ("status", "review", "runs", "table", "sweep", "checkpoints")},
        # It only lists the receiver, and sends nothing.
        "notify": command("notify", "--notify", f"json://127.0.0.1:{free_port()}"),
        "sql": command("sql", LEADERBOARD),
        "show": command("show", "run0"),
        "compare, a tenth of the runs": command("compare", "{tenth}"),
        "explain PATH": command("explain", "{logs}"),
        "explain RUN": command("explain", "run0", "run1"),
        "report": command("report", "-o", "{lake}.html"),
        "serve, first page": first_page,
        "mcp, first answer": first_answer,
        "export": command("export", "{lake}.duckdb"),
        "verify": command("verify"),
        "tag": command("tag", "{tenth}", "--set", "kept"),
        "merge": command("merge", "run0", "run1"),
        "split": command("split", "run0"),
        "forget": command("forget", "run2", "--yes"),
        "plugins": command("plugins"),
        "examples": command("examples", "{lake}-examples"),
    },
    "Python": {
        "ingest": runlake.ingest,
        "ingest, unchanged": runlake.ingest,
        "connect and query": query,
        "table": lambda _, lake: runlake.table(warehouse=lake),
        "explain": runlake.explain,
        "tag": lambda _, lake: runlake.tag(["run0"], lake, set=["kept"]),
        "merge": lambda _, lake: runlake.merge(["run0", "run1"], lake),
        "split": lambda _, lake: runlake.split("run0", lake),
    },
    "Flow": {
        "ingest": command("ingest", "{logs}", "--prefect"),
        "ingest, unchanged": command("ingest", "{logs}", "--prefect"),
    },
}


def read_row(name: str, scratch: Path) -> str:
    times = []
    for scale in SCALES:
        folder, lake = logs_of(name, scale), scratch / "lake"
        before = os.times()
        times.append(seconds(RUNLAKE, "ingest", folder, "-w", lake))
        after = os.times()
        with runlake.connect(lake) as connection:
            counts = "select (select count(*) from metrics) + (select count(*) from benchmarks)"
            [(values,)] = connection.execute(counts).fetchall()
        require(values >= RUNS * STEPS * scale, f"{name} gave only {values} values")
        shutil.rmtree(lake)
    processor = after.children_user + after.children_system - before.children_user - before.children_system
    return row(f"Read {name}", times, f"{values / processor / 1e3:,.0f}k")


def command_rows(group: str, names: list[str], scratch: Path) -> Iterator[str]:
    places = [(logs_of("CSV with a config", scale), scratch / f"{group}-{scale}") for scale in SCALES]
    if group == "Python":
        runlake.ingest(places[0][0], scratch / "imports")
    for name, job in COMMANDS[group].items():
        # Other jobs need what these leave.
        if name in names or name == "ingest" or (name == "merge" and "split" in names):
            yield row(f"{group}: {name}", [timed(partial(job, *place)) for place in places])


def timed(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def row(name: str, times: list[float], rate: str = "") -> str:
    return f"| {name:34} | {times[0]:6.2f} | {times[1]:9.2f} | {rate:>6} |"


def rows(texts: list[str], scratch: Path) -> Iterator[str]:
    def is_chosen(name: str) -> bool:
        return not texts or any(re.search(rf"(?i)\b{re.escape(text)}", name) for text in texts)

    yield f"| {'Work':34} | Small, s | Tenfold, s | Rate |\n|---|--:|--:|--:|"
    yield from (read_row(name, scratch) for name in (*WRITERS, WIDEST) if is_chosen(f"Read {name}"))
    for group, jobs in COMMANDS.items():
        if names := [name for name in jobs if is_chosen(f"{group}: {name}")]:
            with prefect_server(scratch) if group == "Flow" else nullcontext():
                yield from command_rows(group, names, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for line in rows(sys.argv[1:], Path(folder)):
            print(line, flush=True)
