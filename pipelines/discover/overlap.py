"""Overlap calls to a file system that is slow to answer, as network storage is. A local disk gets no threads."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREADS = 32
SLOW_CALL_S = 0.0002
"""A local disk answers in a tenth of this. Threads would make it half again as slow."""
_SAMPLE = 8
_WINDOW = 32 * THREADS
"""After this many calls in threads the latency is measured again, since a busy moment passes."""


def overlapped(call: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `call(item)` for each item in order, and move on to threads once several calls in a row were slow.

    No thread is left when the iterator ends, so the process can still fork.
    """
    remaining, slow_in_a_row = iter(items), 0
    for item in remaining:
        started = time.perf_counter()
        result = call(item)
        slow_in_a_row = slow_in_a_row + 1 if time.perf_counter() - started > SLOW_CALL_S else 0
        yield result
        if slow_in_a_row == _SAMPLE:
            yield from in_threads(call, itertools.islice(remaining, _WINDOW))
            slow_in_a_row = 0


def is_slow(call: Callable[[T], object], items: Iterable[T]) -> bool:
    """Time `call` on the first eight items, and return True only if there are that many and every call was slow."""
    for count, item in enumerate(items, 1):
        started = time.perf_counter()
        call(item)
        if time.perf_counter() - started <= SLOW_CALL_S:
            return False
        if count == _SAMPLE:
            return True
    return False


def in_threads(call: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(THREADS) as pool:
        yield from pool.map(call, items)
