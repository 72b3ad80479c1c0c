"""The page in Chromium: its first chart beside TensorBoard's, its answers to much data, and a report's size."""

import json
import math
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import TYPE_CHECKING

import logs
from measure import REPEATS, RUNLAKE, Result, free_port, ingest, is_listening, ratio, require, seconds

import runlake

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

TENSORBOARD = "tensorboard==2.22.0"
EXAMPLES = Path(__file__).parents[1] / "examples" / "logs"
WINDOW = {"width": 1400, "height": 900}
PATIENCE_S = 300

# Playwright's own waits poll up to half a second apart. A timer that is set in a frame runs once that is painted.
_FIRST_CHART = """() => new Promise((done) => {
  const look = () => document.querySelector("metric-chart canvas") && requestAnimationFrame(() => setTimeout(done));
  new MutationObserver(look).observe(document, { childList: true, subtree: true });
  look();
})"""

# The milliseconds from using a control until the list, and every chart on the screen, have been painted.
# The value is null for a click, and for a drag it is two places as shares of the control's width and height.
_USE = """async ([selector, value]) => {
  const control = document.querySelector(selector), box = control.getBoundingClientRect(), start = performance.now();
  if (value === null) control.click();
  else if (Array.isArray(value)) {
    for (const [type, [x, y]] of [["down", value[0]], ["move", value[1]], ["up", value[1]]]) {
      const place = { clientX: box.left + x * box.width, clientY: box.top + y * box.height };
      control.dispatchEvent(new PointerEvent(`pointer${type}`, { ...place, pointerId: 1, bubbles: true }));
    }
  } else {
    control.value = value;
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type));
  }
  const isOnScreen = (chart) => chart.offsetHeight && chart.getBoundingClientRect().top < innerHeight;
  const isBusy = () => document.body.ariaBusy
    || [...document.querySelectorAll("metric-chart[aria-busy]")].some(isOnScreen);
  do await new Promise(requestAnimationFrame);
  while (isBusy());
  await new Promise((done) => setTimeout(done));
  return performance.now() - start;
}"""


def everything(scratch: Path) -> Iterator[Result]:
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program is not None, "Chromium is not installed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-gpu"])
        yield from first_chart(browser, scratch)
        yield from ten_thousand_runs(browser, scratch)
        yield from long_curve(browser, scratch)
    yield report_size(scratch)


def first_chart(browser: "Browser", scratch: Path) -> Iterator[Result]:
    """The browser is open already. On a second start, both keep their files and what the browser has cached."""
    folder, tensorboard = logs.event_files(1000), _install_tensorboard(scratch)

    def ours(tab: "Page", port: int, lake: Path) -> float:
        start = time.perf_counter()
        with _serving(port, RUNLAKE, "serve", folder, "-w", lake) as url:
            tab.goto(url, wait_until="commit")
            tab.evaluate(_FIRST_CHART)
            took = time.perf_counter() - start
            require(tab.inner_text("#listed .note") == "1,000 runs, 8 chosen", "the page lacks runs")
        return took

    def theirs(tab: "Page", port: int) -> float:
        """Past 500 runs it draws no curve until one is ticked, so its time ends when a chart's data arrives."""
        start = time.perf_counter()
        with _serving(port, tensorboard, "--logdir", folder, "--host", "127.0.0.1") as url:
            # Opened before it has found a run, its page would stay empty.
            while not json.loads(_get(port, "/data/runs")):
                time.sleep(0.02)
            with tab.expect_response("**/timeseries/timeSeries", timeout=1000 * PATIENCE_S) as answer:
                tab.goto(url, wait_until="commit")
            took = time.perf_counter() - start
            require(any(each.get("runToSeries") for each in answer.value.json()), "TensorBoard gave no curve")
        return took

    our_times: dict[str, list[float]] = {"first": [], "second": []}
    their_times: dict[str, list[float]] = {"first": [], "second": []}
    for repeat in range(REPEATS):
        ports = free_port(), free_port()
        with browser.new_context(viewport=WINDOW) as profile:
            for start in our_times:
                with profile.new_page() as tab:
                    our_times[start].append(ours(tab, ports[0], scratch / f"events-{repeat}"))
                with profile.new_page() as tab:
                    their_times[start].append(theirs(tab, ports[1]))
    for start, target in ("first", 1), ("second", 0.2):
        yield ratio(f"First chart / TensorBoard's, {start} start", our_times[start], their_times[start], target)


def ten_thousand_runs(browser: "Browser", scratch: Path) -> Iterator[Result]:
    """Each round has a new tab, which has cached no answer. A search or a sort also charts its first eight runs."""
    lake = scratch / "sweep"
    ingest(logs.sweep(10_000), lake)
    with runlake.connect(lake) as connection:
        rates = [
            rate for (rate,) in connection.sql("select learning_rate from hyperparameters order by all").fetchall()
        ]
    times: dict[str, list[float]] = {}
    with _serving(free_port(), RUNLAKE, "serve", "-w", lake) as url:
        for repeat in range(REPEATS):
            with browser.new_page(viewport=WINDOW) as tab:
                start = time.perf_counter()
                tab.goto(url, wait_until="commit")
                tab.evaluate(_FIRST_CHART)
                times.setdefault("open the page", []).append(1000 * (time.perf_counter() - start))
                hundred = f"lr>={rates[100 * repeat]} lr<={rates[100 * repeat + 99]}"
                for work, control, value, listed in (
                    ("sort by a metric", "sort", "train/loss", "10,000 runs, 8 chosen"),
                    ("sort by name", "sort", "run", "10,000 runs, 8 chosen"),
                    ("search for words", "q", "lion trial", "3,333 runs, 8 chosen"),
                    ("search by a param", "q", hundred, "100 runs, 8 chosen"),
                    ("overlay 100 curves", "all", None, "100 runs, 100 chosen"),
                ):
                    times.setdefault(work, []).append(tab.evaluate(_USE, [f"#{control}", value]))
                    require(tab.inner_text("#listed .note") == listed, f"to {work} did not give {listed}")
                drawn = tab.locator("metric-chart").evaluate("chart => chart.drawn && chart.picture.lines.length")
                require(drawn == 100, f"{drawn} curves were drawn")
                tab.evaluate(_USE, ["#q", ""])
                times.setdefault("open the sweep", []).append(tab.evaluate(_USE, ["#tab-sweep", None]))
                tab.wait_for_selector("#verdict:not([aria-busy]) table")
                times.setdefault("brush half", []).append(tab.evaluate(_USE, ["#brush-metric", [[0, 1], [0, 0.5]]]))
                brushed = int(tab.inner_text("#brushed").split()[0].replace(",", ""))
                require(4000 < brushed < 6000, f"the brush holds {brushed} runs")
    yield from _results("10,000 runs", times)


def long_curve(browser: "Browser", scratch: Path) -> Iterator[Result]:
    """Zoom from a smoothed curve of 200,000 noisy points to half of them, which are then all fetched."""
    lake, times = scratch / "long", []
    ingest(logs.tables(1, 200_000), lake)
    with _serving(free_port(), RUNLAKE, "serve", "-w", lake) as url:
        for _ in range(REPEATS):
            with browser.new_page(viewport=WINDOW) as tab:
                tab.goto(f"{url}#metrics=train/loss&smooth=0.9", wait_until="commit")
                tab.evaluate(_FIRST_CHART)
                times.append(tab.evaluate(_USE, [".u-over", [[0.25, 0.5], [0.75, 0.5]]]))
                points = tab.locator("metric-chart").evaluate("chart => chart.picture.lines[0].points.length")
                require(points >= 100_000, f"the zoom has {points} points")
    yield from _results("One long curve", {"zoom to 100,000 points": times})


def _results(subject: str, times: dict[str, list[float]]) -> Iterator[Result]:
    for work, each in times.items():
        measured, target = f"{min(each):.0f} to {max(each):.0f} ms", math.inf if work.startswith("open") else 300
        yield Result(f"{subject}, ms: {work}", measured, statistics.median(each), target)


def report_size(scratch: Path) -> Result:
    ingest(EXAMPLES, scratch / "examples")
    seconds(RUNLAKE, "report", "-w", scratch / "examples", "-o", scratch / "report.html")
    size = (scratch / "report.html").stat().st_size
    return Result("Report of the example logs, kB", f"{size:,} bytes", size / 1000, 300)


def _install_tensorboard(scratch: Path) -> Path:
    """In an environment of its own, with its bytecode and its fast loader, and without TensorFlow's slow import."""
    home = scratch / "tensorboard"
    seconds("uv", "venv", "--quiet", "--python", sys.executable, home)
    seconds("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", home, TENSORBOARD)
    return home / "bin" / "tensorboard"


@contextmanager
def _serving(port: int, *command: object) -> Iterator[str]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command), "--port", str(port)], **quiet) as server:
        try:
            while not is_listening(port):
                require(server.poll() is None, f"{command} exited with {server.returncode}")
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.terminate()


def _get(port: int, path: str) -> bytes:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    connection.request("GET", path)
    with connection.getresponse() as answer:
        return answer.read()
