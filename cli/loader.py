"""Keeps loading folders for `runlake serve`."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import Self

from runlake.cli.terminal import counted, say, warn

# A load in a process of its own can fork its workers, gives its memory back, and cannot crash the server.
_INGEST = sys.executable, "-P", "-c", "from runlake.cli import run; run()", "ingest", "--json"


class Loader:
    """Runs `runlake ingest` with these arguments, if there are any, for the length of a `with` block."""

    def __init__(self, arguments: Sequence[str] = (), pause_s: float = 0) -> None:
        self._arguments, self._pause_s = arguments, pause_s
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self.is_first = bool(arguments)
        """Whether the first load is still under way."""
        self.problem = ""
        """Why the last load failed, if it did."""

    def __enter__(self) -> Self:
        if self._arguments:
            threading.Thread(target=self._repeat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopped.set()
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _repeat(self) -> None:
        while not self._stopped.is_set():
            started = time.monotonic()
            try:
                problem = self._load()
            except OSError as error:
                problem = f"The load could not start: {error}"
            if problem and problem != self.problem:
                warn(problem)
            self.problem, self.is_first = problem, False
            # On a large tree, loads would otherwise take the machine from the training.
            self._stopped.wait(max(self._pause_s, time.monotonic() - started))

    def _load(self) -> str:
        with self._lock:
            if self._stopped.is_set():
                return ""
            # In its own session it is spared Ctrl-C, and is ended by `__exit__` alone.
            process = self._process = subprocess.Popen(
                [*_INGEST, *self._arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        output, messages = process.communicate()
        if self._stopped.is_set():
            return ""
        try:
            report = json.loads(output)
        except ValueError:
            return f"The last load failed. {messages.strip()[-1000:] or f'Its exit code was {process.returncode}.'}"
        if self.is_first:
            say(f"{report['warehouse']} holds {counted(report['total_runs'], 'run')}. Watching for changes.")
            sys.stdout.flush()
        return "\n".join(report["errors"][:5])
