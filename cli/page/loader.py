"""Keeps loading folders for `runlake serve`.

The loads run in a process of their own, which can fork its workers and cannot crash the server.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from typing import Self

from runlake.cli.output.terminal import counted, say, warn
from runlake.errors import RunlakeError
from runlake.pipelines.model.request import Request

_START = (
    "from runlake.cli import tune_interpreter; from runlake.cli.page import loader; "
    "tune_interpreter(); loader.load_continuously()"
)
_LOADS_PER_PROCESS = 2000
"""After this many loads a new process takes over, so that no library's cache or leak can grow for days."""
_RESTART_PAUSE_S = 10


class BackgroundLoader:
    """Keeps loading the request's paths in a child process during a `with` block. Without a request it does nothing."""

    def __init__(self, request: Request | None = None, pause_s: float | None = None) -> None:
        self._request, self._pause_s = request, pause_s
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self.is_first = request is not None
        """Whether the first load is still under way."""
        self.problem = ""
        """Why the last load failed, if it did."""

    def __enter__(self) -> Self:
        if self._request:
            threading.Thread(target=self._keep_running, args=[self._request], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopped.set()
        if self._process:
            self._process.terminate()
            self._process.wait()
        if self._request and not self.is_first:
            from runlake.pipelines.load.changing import end_provisional_commits

            # If another writer has the lock, its own commit updates the catalog.
            with suppress(RunlakeError):
                end_provisional_commits(self._request.warehouse, warn, timeout_s=1)

    def _keep_running(self, request: Request) -> None:
        while not self._stopped.is_set():
            try:
                problem = self._run_process(request)
            except OSError as error:
                problem = f"The load could not start: {error}"
            if problem and not self._stopped.is_set():
                self._note(problem)
                self._stopped.wait(min(self._pause_s or _RESTART_PAUSE_S, _RESTART_PAUSE_S))

    def _run_process(self, request: Request) -> str:
        """Start a loading process and record each load's outcome until it exits.

        Return why it crashed, or "" if it did not crash.
        """
        with tempfile.TemporaryFile("w+", errors="replace") as messages:
            with self._lock:
                if self._stopped.is_set():
                    return ""
                # In its own session the child does not receive Ctrl-C. Only `__exit__` ends it.
                process = self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=messages,
                    text=True,
                    start_new_session=True,
                )
            assert process.stdin and process.stdout
            with process:
                with process.stdin:
                    json.dump([asdict(request), self._pause_s], process.stdin)
                for outcome in map(json.loads, process.stdout):
                    if self.is_first and "runs" in outcome:
                        say(f"{outcome['warehouse']} holds {counted(outcome['runs'], 'run')}. Watching for changes.")
                        sys.stdout.flush()
                    self._note(outcome["problem"])
            messages.seek(0)
            cause = messages.read().strip()[-1000:] or f"Its exit code was {process.returncode}."
        return f"The last load failed. {cause}" if process.returncode else ""

    def _note(self, problem: str) -> None:
        if problem and problem != self.problem:
            warn(problem)
        self.problem, self.is_first = problem, False


def load_continuously() -> None:
    """Run in the child process: read the request from stdin, and print one line of JSON after each load."""
    from runlake.pipelines.continuous import ContinuousLoad

    (fields, pause_s), server, output = json.load(sys.stdin), os.getppid(), sys.stdout
    results = ContinuousLoad(Request(**fields), pause_s, lambda message: None).results(lambda: os.getppid() != server)
    # What a plug-in prints must not mix with the JSON on stdout.
    with redirect_stdout(sys.stderr):
        for result in itertools.islice(results, _LOADS_PER_PROCESS):
            if isinstance(result, RunlakeError):
                outcome: dict[str, object] = {"problem": f"The last load failed. {result}"}
            else:
                problem = "\n".join(result.errors[:5])
                outcome = {"warehouse": result.warehouse, "runs": result.total_runs, "problem": problem}
            print(json.dumps(outcome), file=output, flush=True)
