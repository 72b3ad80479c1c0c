"""Serve the ingest flow as a Prefect deployment: one load now, and then on a schedule."""

import asyncio
import logging
import multiprocessing
import os
import platform
import re
import signal
from collections.abc import Callable
from typing import Any
from uuid import UUID

import httpx
import xxhash
from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from runlake.errors import RunlakeError, UsageError
from runlake.pipelines.discover.walk import require_paths
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.model.request import Request
from runlake.pipelines.runners.interval import read_interval
from runlake.pipelines.runners.prefect.api import Server, prefect_api
from runlake.pipelines.runners.prefect.dask import require_dask
from runlake.pipelines.runners.prefect.parameters import pass_to_subprocesses, redacted
from runlake.pipelines.settings import read_settings
from runlake.warehouse.storage.location import resolve

_POLL_S = 2
_GRACE_S = 5

# A runner's own limit would queue the loads that come due during a long one.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def schedule(
    flow: Flow[..., Any],
    request: Request,
    dask: str | None,
    *,
    every: str | None,
    cron: str | None,
    notice: Callable[[str], None],
    alert: Callable[[str, str], None],
) -> None:
    """Run the load `flow` at once, and afterwards at the interval `every` or by `cron`, until SIGTERM or Ctrl-C.

    A Prefect server is started unless an API is configured. `alert` is called with a headline and a message if the
    schedule stops or that server is restarted. `dask` is a Dask scheduler's address, and `notice` gets status messages.
    """
    timing = _timing(every, cron)
    require_paths(request.paths)
    root = resolve(request.warehouse)
    read_settings(root)
    if dask:
        require_dask()
    absolute = [path if is_url(path) else os.path.abspath(path) for path in request.paths]
    parameters = vars(request) | {"paths": absolute, "warehouse": str(root), "dask": dask}
    pass_to_subprocesses(parameters)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    try:
        with prefect_api(temporary=False) as server:
            if server:
                # It logs a traceback when the server dies, which `_keep_alive` reports in one line.
                logging.getLogger("prefect.FlowRunCancellingObserver").setLevel(logging.ERROR)
            when = f"every {every}" if every else f"at `{cron}` (UTC)"
            notice(f"Loading into {root} now, and then {when}. Ctrl-C stops it.")
            asyncio.run(_serve(flow, redacted(parameters), timing, server, notice, alert))
    except KeyboardInterrupt:
        pass
    except RunlakeError as error:
        alert("The schedule has stopped", str(error))
        raise
    notice("Stopped.")


def _timing(every: str | None, cron: str | None) -> dict[str, Any]:
    """Validate `--every` and `--cron`, and return the one that was given as keyword arguments for Prefect."""
    if (every is None) == (cron is None):
        raise UsageError("Give either --every, such as `--every 10m`, or --cron, such as `--cron '0 * * * *'`.")
    if every is not None:
        return {"interval": read_interval(every)}
    try:
        return {"cron": CronSchedule(cron=str(cron)).cron}
    except ValueError:
        raise UsageError(
            f"--cron {cron}: give minute, hour, day, month and weekday in quotes, such as '*/10 * * * *'."
        ) from None


async def _serve(
    flow: Flow[..., Any],
    parameters: dict[str, Any],
    timing: dict[str, Any],
    server: Server | None,
    notice: Callable[[str], None],
    alert: Callable[[str, str], None],
) -> None:
    runner = Runner(name="runlake", query_seconds=_POLL_S, prefetch_seconds=0, limit=None)
    try:
        deployment = await runner.aadd_flow(
            flow,
            name=_deployment_name(parameters),
            parameters=parameters,
            concurrency_limit=_ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
            paused=False,
            **timing,
        )
        await _load_now(deployment)
        if ui := get_current_settings().ui_url:
            notice(f"Prefect UI: {ui}/deployments/deployment/{deployment}")
        signal.signal(signal.SIGINT, runner.handle_sigterm)
        watchers = [asyncio.create_task(_terminate_leftover_loads(runner))]
        if server:
            watchers.append(asyncio.create_task(_keep_alive(server, deployment, runner, notice, alert)))
        await runner.start()
        for watcher in watchers:
            if not watcher.cancel():
                watcher.result()
    except* (httpx.HTTPError, RuntimeError) as errors:
        raise RunlakeError(f"Prefect's API failed ({errors.exceptions[0]}). Check it, then start again.") from None


async def _keep_alive(
    server: Server, deployment: UUID, runner: Runner, notice: Callable[[str], None], alert: Callable[[str, str], None]
) -> None:
    """Restart the Prefect server that the schedule started whenever it dies, and then run `deployment` at once.

    If that does not help, stop the runner and raise.
    """
    try:
        while True:
            await asyncio.sleep(0.5)
            if (ending := server.ending()) and not runner.stopping:
                notice(f"Prefect's server {ending}. Starting it again.")
                await asyncio.to_thread(server.restart)
                # The server kept the lease of a running load in memory, and would never free its slot.
                await _load_now(deployment)
                await asyncio.to_thread(alert, "Prefect's server was restarted", f"It {ending}. Loads go on.")
    except (RunlakeError, httpx.HTTPError):
        # Without a server the runner cannot pause its deployment, and would retry that for minutes.
        runner.pause_on_shutdown = False
        logging.disable()
        await runner.astop()
        raise


async def _terminate_leftover_loads(runner: Runner) -> None:
    """Terminate the loads that outlive a grace period, once the runner is stopping.

    The runner cancels its running loads itself, but would wait for a load that was still starting to run to its end.
    """
    while not runner.stopping:
        await asyncio.sleep(1)
    while True:
        await asyncio.sleep(_GRACE_S)
        for load in multiprocessing.active_children():
            load.terminate()


def _deployment_name(parameters: dict[str, Any]) -> str:
    """Derive a name from the machine, the warehouse and the paths, so that a restarted schedule keeps its history."""
    job = repr((platform.node(), parameters["warehouse"], parameters["paths"]))
    label = re.sub(r"[^\w-]+", "-", os.path.basename(parameters["warehouse"]), flags=re.ASCII)
    return f"{label}-{xxhash.xxh32_hexdigest(job.encode())}"


async def _load_now(deployment: UUID) -> None:
    async with get_client() as client:
        # After a machine crash the dead load still holds the concurrency slot, which would cancel every later load.
        if limit := (await client.read_deployment(deployment)).global_concurrency_limit:
            await client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
        await client.create_flow_run_from_deployment(deployment)
