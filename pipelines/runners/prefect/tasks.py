"""Run the stages of a load as Prefect tasks, in the committer and in worker processes.

Prefect draws an edge when a task's argument is the very object that another task returned in the same process, and it
searches every argument row by row to find out. Here arguments are hidden from that search, and the edges are stated.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar
from uuid import UUID

import cloudpickle
from prefect import State, get_run_logger, task
from prefect.assets import Asset, materialize
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import StateDetails
from prefect.context import AssetContext, FlowRunContext, hydrated_context, serialize_context
from prefect.states import Completed

from runlake.errors import RunlakeError, TransientError
from runlake.pipelines.discover.batches import Batch
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.runners.local import cores, run_locally
from runlake.pipelines.runners.retries import BatchResult, Runner

T = TypeVar("T")
P = ParamSpec("P")
ProcessBatch = Callable[[Batch], Outcome]

_upstream: ContextVar[tuple[UUID, ...]] = ContextVar("upstream", default=())
"""The task runs whose results the next stage takes."""


class Opaque(Generic[T]):
    """A wrapper that hides a value from Prefect and Dask, which search every argument for futures, row by row."""

    def __init__(self, content: T) -> None:
        self.content = content


def _is_transient(_task: object, _run: object, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


# Prefect's default cache is keyed on the arguments, and would answer for a changed file with its old content.
UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
_RETRIED: dict[str, Any] = {"retries": 2, "retry_delay_seconds": [1, 5], "retry_condition_fn": _is_transient}


def stage(
    subject: Callable[..., str] = lambda *arguments: "",
    *,
    retried: bool = False,
    materializes: Callable[..., tuple[Asset, list[Asset]]] | None = None,
    is_leaf: bool = False,
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Return a decorator that runs a function as a Prefect task, which follows the previous stage in the graph.

    `subject` and `materializes` are called with the function's arguments. `subject` returns the end of the task run's
    name, and `materializes` the asset that the task writes and the assets that it reads. A `retried` task runs again
    after a `TransientError`. No task follows one that `is_leaf`.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        name = function.__name__.replace("_", "-")

        def body(call: Opaque[Callable[[], T]]) -> Opaque[T]:
            return Opaque(call.content())

        @wraps(function)
        def run(*arguments: P.args, **keywords: P.kwargs) -> T:
            run_name = f"{name} {subject(*arguments)}".strip()
            # As a text, the run's name would be taken for a format string.
            options = {"name": name, "description": function.__doc__, "task_run_name": lambda: run_name}
            options |= UNCACHED | (_RETRIED if retried else {})
            declare: Any = task
            if materializes:
                written, read = materializes(*arguments)
                declare = partial(materialize, written, by="runlake", asset_deps=[*read])
            call = Opaque(partial(function, *arguments, **keywords))
            state = declare(**options)(body)(call, wait_for=_upstream_states(), return_state=True)
            result: T = state.result().content
            # Prefect's records of the task run outlive it, and must not keep a batch's points in memory.
            del call.content, state.result().content
            if not is_leaf:
                _upstream.set((state.state_details.task_run_id,))
            return result

        return run

    return decorate


def record_rows(**counts: int) -> None:
    """Put row counts on the asset that the current task writes, and in the task's log."""
    context = AssetContext.get()
    for asset in context.downstream_assets if context else ():
        asset.add_metadata(counts)
        get_run_logger().info(f"{asset.key}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}")


@contextmanager
def new_graph(after: tuple[UUID, ...] = ()) -> Iterator[None]:
    """Start a new chain of tasks: the first stage within the block follows only the task runs in `after`."""
    token = _upstream.set(after)
    try:
        yield
    finally:
        _upstream.reset(token)


def fan_out(
    process: ProcessBatch, run: Callable[[Sequence[Batch], int, ProcessBatch], Iterable[tuple[Batch, BatchResult]]]
) -> Runner:
    """Return a runner that calls `run` with `process`, and adds the batches' edges to Prefect's graph.

    Each batch follows the `plan` task, and the next `commit` task follows all batches.
    """
    planned: tuple[UUID, ...] = ()
    loads: set[UUID] = set()

    def runner(batches: Sequence[Batch], workers: int) -> Iterator[tuple[Batch, BatchResult]]:
        nonlocal planned
        planned = planned or _upstream.get()
        for batch, result in run(batches, workers, partial(_process_after, planned, process)):
            if isinstance(result, Outcome) and result.task_run:
                loads.add(result.task_run)
                _upstream.set((*filter(loads.__contains__, _upstream.get()), result.task_run))
            yield batch, result

    return runner


@contextmanager
def local_workers(process: ProcessBatch) -> Iterator[tuple[Runner, int]]:
    """Yield a runner that processes batches on this machine, and the number of cores.

    Prefect's own process runner is not used: it imports the user's script again in each worker, and its workers outlive
    a killed flow.
    """

    def run(batches: Sequence[Batch], workers: int, process: ProcessBatch) -> Iterator[tuple[Batch, BatchResult]]:
        return run_locally(batches, workers, partial(_in_flow_run, cloudpickle.dumps(serialize_context()), process))

    yield fan_out(process, run), cores()


def _upstream_states() -> list[State[Any]]:
    return [Completed(data=True, state_details=StateDetails(task_run_id=each)) for each in _upstream.get()]


def _process_after(upstream: tuple[UUID, ...], process: ProcessBatch, batch: Batch) -> Outcome:
    """Process a batch as tasks that follow `upstream`, and record the last task run's id in the outcome."""
    with new_graph(upstream):
        outcome = process(batch)
        (outcome.task_run,) = _upstream.get()
    return outcome


def _in_flow_run(context: bytes, process: ProcessBatch, batch: Batch) -> Outcome:
    """Process a batch within the flow run, whose pickled `context` is restored if this is a worker process."""
    with nullcontext() if FlowRunContext.get() else hydrated_context(cloudpickle.loads(context)):
        return process(batch)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Remove the traceback from the log record of a `RunlakeError`, whose message is enough."""
    if record.exc_info and isinstance(record.exc_info[1], RunlakeError):
        record.exc_info = None
    return True


for _logger in ("prefect.task_runs", "prefect.flow_runs", "prefect.engine"):
    logging.getLogger(_logger).addFilter(_without_traceback)
# It warns with a traceback when the server goes away, and reconnects by itself.
logging.getLogger("prefect.FlowRunSuspendingObserver").setLevel(logging.ERROR)
