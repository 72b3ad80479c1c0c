"""Process batches on this machine's cores."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache, partial

from runlake.pipelines.discover.batches import MIN_PARALLEL_WORK, Batch, estimated_work
from runlake.pipelines.load.outcome import Outcome
from runlake.pipelines.runners.retries import BatchResult, Runner
from runlake.schemas.stored import FILES, INGESTS, RUNS
from runlake.schemas.validation import import_pandera, pandera_schema

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_workers(always_in_workers: bool = False) -> Iterator[tuple[Runner, int]]:
    """Yield a runner that processes batches on this machine, and the number of cores.

    With `always_in_workers`, even a small load runs in worker processes.
    """
    yield partial(run_locally, always_in_workers=always_in_workers), cores()


def run_locally(
    batches: Sequence[Batch],
    workers: int,
    process: Callable[[Batch], Outcome] | None = None,
    always_in_workers: bool = False,
) -> Iterator[tuple[Batch, BatchResult]]:
    """Process the batches in up to `workers` processes, and yield each with its outcome or exception.

    A small load runs in this process, unless `always_in_workers`. Any other runs in workers, so that if memory runs out
    the kernel kills one of them instead. `process` defaults to `stages.process_batch`.
    """
    from runlake.pipelines.runners.stages import process_batch

    process = process or process_batch
    is_small = sum(estimated_work(folder) for batch in batches for folder in batch.folders) < MIN_PARALLEL_WORK
    if is_small and not always_in_workers and not any(batch.own_process for batch in batches):
        for batch in batches:
            yield batch, _result_of(process, batch)
        return
    waiting = deque(batches)
    while waiting:
        yield from _until_a_worker_dies(waiting, min(workers, len(waiting)), process)


def _result_of(process: Callable[[Batch], Outcome], batch: Batch) -> BatchResult:
    try:
        return process(batch)
    except Exception as error:
        # Its traceback would keep the batch's points in memory during the retries.
        return error.with_traceback(None)


def _until_a_worker_dies(
    waiting: deque[Batch], workers: int, process: Callable[[Batch], Outcome]
) -> Iterator[tuple[Batch, BatchResult]]:
    """Take batches from `waiting`, and yield each with its result, until none is left or a worker dies.

    Only two batches for each worker are submitted at a time, since a crash fails all that are.
    """
    running: dict[Future[Outcome], Batch] = {}
    with _worker_pool(workers) as pool:
        while True:
            with suppress(BrokenExecutor):
                while waiting and len(running) < 2 * workers:
                    future = pool.submit(process, waiting[0])
                    running[future] = waiting.popleft()
            if not running:
                return
            import_for_the_commit()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.exception() or future.result()


def import_for_workers() -> None:
    import runlake.pipelines.runners.stages  # noqa: F401

    import_pandera()


@cache
def import_for_the_commit() -> None:
    """Import and set up what the commit needs, while this process would otherwise only wait."""
    import runlake.pipelines.load.relinking  # noqa: F401
    from runlake.warehouse.query.connection import open_duckdb

    # Each is slow the first time.
    open_duckdb().close()
    for table in RUNS, FILES, INGESTS:
        pandera_schema(table)


@contextmanager
def _worker_pool(workers: int) -> Iterator[Executor]:
    pool = _forked_pool(workers) or _spawned_pool(workers)
    try:
        yield pool
    except BaseException:
        # A running batch cannot be cancelled, and it must not write on after the lock is released.
        _terminate(pool)
        raise
    finally:
        pool.shutdown()


def _forked_pool(workers: int) -> ProcessPoolExecutor | None:
    """Return a pool of forked workers, which start with every import done, or None if forking is unsafe or fails.

    Forking is only safe on Linux, in a process with one thread.
    """
    if sys.platform != "linux" or threading.active_count() > 1:
        return None
    import_pandera()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (os.getpid(),))
    try:
        pool.submit(int)  # The first task starts all workers.
    except OSError:
        # Linux will not fork a process that has reserved more memory than there is. Two DuckDB 1.5 connections do.
        _terminate(pool)
        return None
    return pool


def _spawned_pool(workers: int) -> ProcessPoolExecutor:
    from loky.backend import get_context

    # Unlike `spawn`, loky does not run the user's script again in each worker.
    return ProcessPoolExecutor(workers, get_context("loky"), _start_worker, (os.getpid(),))


def _terminate(pool: ProcessPoolExecutor) -> None:
    for process in list((pool._processes or {}).values()):
        process.terminate()


def _start_worker(committer: int) -> None:
    def leave_with_committer() -> None:
        while os.getppid() == committer:
            time.sleep(0.1)
        os._exit(1)

    # Collecting a DuckDB connection that was inherited without its threads crashes the worker.
    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=leave_with_committer, daemon=True).start()
    _reuse_freed_memory()


def _reuse_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    By default it hands large freed blocks back to the kernel, and faulting them in again takes a tenth of a load.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
