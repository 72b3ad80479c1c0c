"""The Prefect API that a command talks to: the configured one, or else a server that runlake starts on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import filelock
import httpx
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from runlake.common.urls import without_secrets
from runlake.errors import RunlakeError
from runlake.warehouse.storage.lock import acquire

_START_S = 180
_STOP_S = 15
_HOST = "127.0.0.1"
_MAX_DEATHS, _DEATHS_WITHIN_S = 3, 600


class Server:
    """A Prefect server in a process of its own. A `temporary` one records runs, and has neither a scheduler nor a UI.

    The listening socket belongs to this process. So no other program can take the port while the server starts, and
    while it restarts, its clients wait for their answers instead of failing.
    """

    def __init__(self, temporary: bool) -> None:
        self._temporary = temporary
        self._listener = _listen(0 if temporary else get_current_settings().server.api.port)
        self._port = self._listener.getsockname()[1]
        self.address = f"http://{_HOST}:{self._port}"
        self._process: subprocess.Popen[bytes] | None = None
        self._deaths: list[float] = []

    def start(self) -> None:
        """Start the server's process, and wait until it answers."""
        home = get_current_settings().home
        home.mkdir(parents=True, exist_ok=True)
        # Two servers that build a new database at once both fail.
        lock = filelock.FileLock(home / "runlake-server.lock", preserve_lock_file=True)
        with ExitStack() as starting:
            acquire(lock, -1)
            starting.callback(lock.release)
            self._process = self._launch()
            self._wait_until_healthy()

    def ending(self) -> str | None:
        """Describe how the server's process ended, as in "exited with code 1". Return None if it has not ended."""
        if (code := self._process.poll() if self._process else None) is None:
            return None
        return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"

    def restart(self) -> None:
        """Start the server again after it died. Raise `RunlakeError` if it keeps dying or does not start."""
        now = time.monotonic()
        self._deaths = [*(each for each in self._deaths if now - each < _DEATHS_WITHIN_S), now]
        try:
            if len(self._deaths) >= _MAX_DEATHS:
                raise RunlakeError(
                    f"Prefect's server died {_MAX_DEATHS} times within {_DEATHS_WITHIN_S // 60} minutes. "
                    f"Check the machine's memory and the database in {get_current_settings().home}, then start again."
                )
            self._stop()
            self.start()
        except RunlakeError:
            self.close()  # Clients that wait for an answer now fail at once.
            raise

    def close(self) -> None:
        self._stop()
        self._listener.close()

    def _launch(self) -> subprocess.Popen[bytes]:
        defaults = {
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            # By default the UI is unpacked into Prefect's own package, which may be read-only.
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(get_current_settings().home / "ui"),
        }
        overrides = {"PREFECT_SERVER_UI_API_URL": "/api", "PREFECT_SERVER_API_PORT": str(self._port)}
        overrides |= {"PREFECT_SERVER_UI_ENABLED": "false"} if self._temporary else {}
        module = "runlake.pipelines.runners.prefect.server"
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, "temporary" if self._temporary else "persistent"],
            env=defaults | os.environ | overrides,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=() if sys.platform == "win32" else [self._listener.fileno()],
            # Ctrl-C must not reach the server, which still has to record how the run ended.
            start_new_session=True,
        )
        assert process.stdin
        handle = str(self._listener.fileno())
        if sys.platform == "win32":
            handle = self._listener.share(process.pid).hex()
        os.write(process.stdin.fileno(), f"{handle}\n".encode())
        return process

    def _wait_until_healthy(self) -> None:
        deadline = time.monotonic() + _START_S
        with httpx.Client(timeout=1, trust_env=False) as client:
            while not self.ending() and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(f"{self.address}/api/health").is_success:
                        return
                time.sleep(0.1)
        raise RunlakeError(
            f"Prefect's server did not start. Check its database in {get_current_settings().home}, "
            "or name another folder in PREFECT_HOME."
        )

    def _stop(self) -> None:
        if self._process:
            with self._process as process:
                process.terminate()
                try:
                    process.wait(_STOP_S)
                except subprocess.TimeoutExpired:
                    process.kill()


@contextmanager
def prefect_api(temporary: bool) -> Iterator[Server | None]:
    """Make a Prefect API available within the block.

    Yield None for the configured API, or else a new `Server`. A `temporary` server has neither a scheduler nor a UI.
    """
    if url := get_current_settings().api.url:
        _require_healthy(url)
        yield None
        return
    with closing(Server(temporary)) as server:
        server.start()
        with temporary_settings({PREFECT_API_URL: f"{server.address}/api"}) as settings:
            settings.ui_url = None if temporary else server.address
            try:
                yield server
            finally:
                if not server.ending():
                    _flush_workers()


def _flush_workers() -> None:
    """Wait for the logs and task states that Prefect sends in the background."""
    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=_STOP_S)


def _require_healthy(url: str) -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise RunlakeError(
                f"The Prefect API at {without_secrets(url)} does not answer ({type(error).__name__}). "
                "Start it, or unset PREFECT_API_URL and runlake starts a server of its own."
            )


def _listen(port: int) -> socket.socket:
    """Listen at `port`, or at a free one if that is taken."""
    with suppress(OSError):
        return socket.create_server((_HOST, port), backlog=2048)
    return socket.create_server((_HOST, 0), backlog=2048)
