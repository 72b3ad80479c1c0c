"""The Prefect API that a command talks to: the configured one, or else a server of its own on loopback."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import filelock
import httpx
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from runlake.errors import RunlakeError
from runlake.urls import without_secrets
from runlake.warehouse.storage.lock import acquire

_START_S = 180
_STOP_S = 15


@contextmanager
def prefect_api(temporary: bool) -> Iterator[None]:
    """A `temporary` server records runs, and has neither a scheduler nor a UI."""
    if url := get_current_settings().api.url:
        _require_healthy(url)
        yield
        return
    with _server(temporary) as address, temporary_settings({PREFECT_API_URL: f"{address}/api"}) as settings:
        settings.ui_url = None if temporary else address
        try:
            yield
        finally:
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


@contextmanager
def _server(temporary: bool) -> Iterator[str]:
    settings = get_current_settings()
    settings.home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # Two servers that build a new database at once both fail.
        lock = filelock.FileLock(settings.home / "runlake-server.lock", preserve_lock_file=True)
        with ExitStack() as starting:
            acquire(lock, -1)
            starting.callback(lock.release)
            server = _start(0 if temporary else settings.server.api.port, temporary)
            stack.callback(_stop, server)
            assert server.stdout
            address = server.stdout.readline().decode().strip()
            _wait_until_healthy(server, address)
        yield address


def _start(port: int, temporary: bool) -> subprocess.Popen[bytes]:
    home = get_current_settings().home
    defaults = {
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default the UI is unpacked into Prefect's own package, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
    }
    overrides = {"PREFECT_SERVER_UI_API_URL": "/api"}
    overrides |= {"PREFECT_SERVER_UI_ENABLED": "false"} if temporary else {}
    module = "runlake.pipelines.runners.prefect.server"
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(port), "temporary" if temporary else "persistent"],
        env=defaults | os.environ | overrides,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Ctrl-C must not reach the server, which still has to record how the run ended.
        start_new_session=True,
    )


def _wait_until_healthy(server: subprocess.Popen[bytes], address: str) -> None:
    deadline = time.monotonic() + _START_S
    while address and server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{address}/api/health", timeout=_START_S, trust_env=False).is_success:
                return
        time.sleep(0.1)
    raise RunlakeError(
        f"Prefect's server did not start. Check its database in {get_current_settings().home}, "
        "or name another folder in PREFECT_HOME."
    )


def _stop(server: subprocess.Popen[bytes]) -> None:
    with server:
        server.terminate()
        try:
            server.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            server.kill()
