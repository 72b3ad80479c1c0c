"""Run a flow's batches on a Dask cluster, whose workers see the logs and the warehouse at the same paths or URLs."""

from __future__ import annotations

import importlib.util
import os
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, cast
from urllib.parse import urlsplit

from prefect import State, get_run_logger, task
from prefect.settings import get_current_settings

from runlake.errors import RunlakeError, TransientError, UsageError
from runlake.pipelines.discover.batches import Batch
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.model.listing import is_url
from runlake.pipelines.runners.prefect.tasks import UNCACHED, Opaque, ProcessBatch, fan_out
from runlake.pipelines.runners.retries import BatchResult, Runner
from runlake.pipelines.runners.stages import process_batch
from runlake.warehouse.storage.manifest import manifest_numbers

CONNECT_S = 10
NO_WORKERS_S = 60
"""How long a cluster may be without workers. The load holds the warehouse's lock while it waits."""
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def require_dask() -> None:
    if importlib.util.find_spec("prefect_dask") is None:
        raise UsageError("Support for Dask is not installed. Install it with: pip install 'runlake[dask]'")


@contextmanager
def dask_cluster(address: str, as_tasks: ProcessBatch) -> Iterator[tuple[Runner, int]]:
    """Connect to the Dask scheduler at `address`, and yield a runner for batches and the number of worker threads.

    `as_tasks` processes a batch as Prefect tasks. It is not used if the workers cannot reach Prefect's API.
    """
    require_dask()
    from prefect_dask.task_runners import DaskTaskRunner

    with ExitStack() as stack:
        runner = stack.enter_context(DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_S}))
        try:
            client = runner.client
        except (ValueError, TypeError) as error:
            raise UsageError(f"{address} is not a Dask address ({error}). Give one such as tcp://host:8786.") from None
        except OSError:
            raise RunlakeError(
                f"The Dask scheduler at {address} did not answer within {CONNECT_S} s. "
                "Check the address, and that `dask scheduler` is running."
            ) from None
        threads = _wait_for_workers(client)
        hosts = _require_runlake(client)
        if hosts == {platform.node()} or urlsplit(get_current_settings().api.url).hostname not in _LOOPBACK:

            def submit(batch: Batch, process: ProcessBatch) -> Any:
                return runner.submit(_batch_task, {"batch": Opaque(batch), "process": Opaque(process)}).wrapped_future

        else:
            get_run_logger().warning(
                "Prefect's API is on loopback, out of the workers' reach, so their tasks will not show in it. "
                "To see them, set PREFECT_API_URL to a server that the workers can reach."
            )

            def submit(batch: Batch, process: ProcessBatch) -> Any:
                return client.submit(_run_unobserved, Opaque(batch), pure=False)

        yield fan_out(as_tasks, partial(_run_on_cluster, client, submit)), threads


def _run_on_cluster(
    client: Any,
    submit: Callable[[Batch, ProcessBatch], Any],
    batches: Sequence[Batch],
    workers: int,
    process: ProcessBatch,
) -> Iterator[tuple[Batch, BatchResult]]:
    """Submit the batches to the cluster, two for each worker at a time, and yield each with its result when done.

    Dask gives a dead worker's batch to another worker, and gives up after several deaths. That is safe, because each
    attempt writes files with new names.
    """
    from distributed import wait
    from distributed.client import ClosedClientError

    waiting = list(reversed(batches))
    running: dict[Any, Batch] = {}
    try:
        while waiting or running:
            while waiting and len(running) < 2 * workers:
                batch = waiting.pop()
                running[submit(batch, process)] = batch
            finished: set[Any] = set()
            with suppress(TimeoutError), client.as_current():
                finished, _ = wait(list(running), timeout=CONNECT_S, return_when="FIRST_COMPLETED")  # type: ignore[no-untyped-call]
            if not finished:
                _wait_for_workers(client)
            for future in finished:
                yield running.pop(future), _result(future)
    except (CancelledError, ClosedClientError, OSError):
        raise TransientError("The connection to the Dask scheduler was lost. Check it, then load again.") from None


def _result(future: Any) -> BatchResult:
    """Return a finished batch's outcome or exception. A killed worker gives a `BrokenExecutor`."""
    from distributed import KilledWorker

    if error := future.exception():
        return BrokenExecutor() if isinstance(error, KilledWorker) else cast(BaseException, error)
    result = future.result()
    if isinstance(result, State):
        result = result.result(raise_on_failure=False)
    return result if isinstance(result, BaseException) else cast(Outcome, result.content)


def _wait_for_workers(client: Any) -> int:
    """Wait until the cluster has workers, and return their total number of threads."""
    deadline = time.monotonic() + NO_WORKERS_S
    while not (threads := sum(client.nthreads().values())):
        if time.monotonic() > deadline:
            raise TransientError(
                f"The Dask cluster has had no workers for {NO_WORKERS_S} s. "
                f"Start some with: dask worker {client.scheduler.address}"
            )
        time.sleep(0.5)
    return int(threads)


def _require_runlake(client: Any) -> set[str]:
    """Check that all workers have the same versions of runlake, Prefect and the plug-ins, and return their hosts."""

    def describe() -> tuple[str, str]:
        # A nested function travels as code, so this runs where runlake is missing too.
        versions = f"{version('runlake')} with prefect {version('prefect')}"
        with suppress(ImportError):
            from runlake.pipelines.runners.plugins import all_plugins

            versions += "".join(f", {each} (version {each.version})" for each in all_plugins() if not each.problem)
        return platform.node(), versions

    hosts = set()
    for worker, answer in client.run(describe, on_error="return").items():
        if isinstance(answer, OSError):
            continue  # It has just left the cluster.
        if isinstance(answer, Exception) or answer[1] != describe()[1]:
            found = "no runlake" if isinstance(answer, Exception) else f"runlake {answer[1]}"
            raise RunlakeError(f"The Dask worker {worker} has {found}. Install runlake[dask] {describe()[1]} there.")
        hosts.add(answer[0])
    return hosts


@task(name="batch", **UNCACHED)
def _batch_task(batch: Opaque[Batch], process: Opaque[ProcessBatch]) -> Opaque[Outcome]:
    _require_shared_storage(batch.content)
    return Opaque(process.content(batch.content))


def _run_unobserved(batch: Opaque[Batch]) -> Opaque[Outcome]:
    """Process a batch without Prefect tasks, on a worker that cannot reach Prefect's API."""
    _require_shared_storage(batch.content)
    return Opaque(process_batch(batch.content))


def _require_shared_storage(batch: Batch) -> None:
    """Raise if this worker cannot see the warehouse or the logs. Without their mount, all logs would seem deleted."""
    unseen = [] if manifest_numbers(batch.snapshot.root) else [str(batch.snapshot.root)]
    for root in {folder.scope.root for folder in batch.folders if not is_url(folder.scope.root)}:
        listed = (each for folder in batch.folders if folder.scope.root == root for each in folder.listed)
        files = [each.container.location for each in listed]
        if files and not any(map(os.path.exists, files)):
            unseen.append(files[0])
    if unseen:
        raise RunlakeError(
            f"The Dask worker on {platform.node()} does not see {unseen[0]}. "
            "Mount the logs and the warehouse at the same paths on every worker, "
            "or for a bucket give each the same AWS settings."
        )
