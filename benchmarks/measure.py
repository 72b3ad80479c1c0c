"""Whole-process times, peak memory over all processes, and results against their targets."""

import os
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

RUNLAKE = Path(sys.executable).with_name("runlake")
REPEATS = 3

# An installed package has its bytecode, so a checkout must be allowed to keep it too.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Result(NamedTuple):
    work: str
    measured: str
    figure: float
    target: float
    """The most that `figure` may be."""

    @property
    def holds(self) -> bool:
        return self.figure <= self.target

    def __str__(self) -> str:
        verdict = "" if self.holds else "MISSED"
        return f"{self.work:46}{self.figure:7.2f}  (at most {self.target:g})  {self.measured}  {verdict}"


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def ingest(logs: Path, lake: Path) -> float:
    return seconds(RUNLAKE, "ingest", logs, "-w", lake)


def duckdb_statement(sql: str) -> float:
    return seconds(sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", sql)


def peak_gigabytes(*command: object) -> float:
    """The highest sum of proportional set sizes, which counts shared pages once. Sampling slows the command."""
    process, peak, done = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL), 0, threading.Event()

    def sample() -> None:
        nonlocal peak
        while not done.wait(0.05):
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))

    sampler = threading.Thread(target=sample)
    sampler.start()
    code = process.wait()
    done.set()
    sampler.join()
    require(code == 0, f"{command} exited with {code}")
    return peak / 1e9


def ratio(work: str, ours: Iterable[float], theirs: Iterable[float], target: float) -> Result:
    """The median of the ratios of times that were taken side by side."""
    pairs = list(zip(ours, theirs, strict=True))
    first, second = (statistics.median(side) for side in zip(*pairs, strict=True))
    measured = f"{first:.2f} s / {second:.2f} s" if second >= 1 else f"{first * 1e3:.0f} ms / {second * 1e3:.0f} ms"
    return Result(work, measured, statistics.median(a / b for a, b in pairs), target)


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        sys.exit(f"The benchmark is void: {otherwise}")


def bytes_under(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def prefect_server(home: Path) -> Iterator[None]:
    port = free_port()
    os.environ.update(
        PREFECT_HOME=str(home), PREFECT_API_URL=f"http://127.0.0.1:{port}/api", PREFECT_LOGGING_LEVEL="ERROR"
    )
    import runlake.pipelines.runners.prefect  # noqa: F401  Turns Prefect's telemetry off.

    command = [RUNLAKE.with_name("prefect"), "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(server.terminate)
        while not is_listening(port):
            require(server.poll() is None, "Prefect's server did not start")
            time.sleep(0.2)
        yield
