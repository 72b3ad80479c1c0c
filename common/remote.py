"""The one policy of timeouts and retries for requests to outside services, so that none of them can hang a load."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")

TIMEOUT_S = 30
"""How long a service may be silent while a client connects, sends or receives."""
ATTEMPTS = 6
SILENT_ATTEMPTS = 2
"""How many attempts may time out. It is lower than `ATTEMPTS`, since each takes the whole timeout."""
FIRST_DELAY_S = 0.25
"""The delay before the first retry. It doubles with each attempt."""
MAX_WAIT_S = 330
"""The limit on one request's total delay between attempts. The Hub's rate limit has windows of 300 s."""

TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)

_ANNOUNCED_WAIT_S = 5
_announced_until = 0.0


class FailedAttempt(Exception):
    """A request failed in a way that may be temporary. The message is the reason, and holds no secret."""

    def __init__(self, reason: str, cause: BaseException | None = None, headers: Mapping[str, str] | None = None):
        super().__init__(reason)
        self.was_silent = is_timeout(cause)
        self.asked_wait_s = _asked_wait({name.lower(): value for name, value in (headers or {}).items()})


def is_timeout(error: BaseException | None) -> bool:
    """Return whether the error is a timeout, judged by its class names, since HTTP clients share no base class."""
    return any("Timeout" in kind.__name__ for kind in type(error).__mro__)


def with_retries(service: str, attempt: Callable[[], T], cancelled: threading.Event | None = None) -> T:
    """Call `attempt` until it raises no `FailedAttempt`.

    Raise the last one once the policy gives up. `service` names the server in a warning about a long wait. Setting
    `cancelled` ends a wait with `FailedAttempt`.
    """
    import tenacity

    backoff = tenacity.wait_exponential(FIRST_DELAY_S) + tenacity.wait_random(0, FIRST_DELAY_S)
    silences = 0

    def delay(state: "RetryCallState") -> float:
        return _failure(state).asked_wait_s + backoff(state)

    def is_hopeless(state: "RetryCallState") -> bool:
        nonlocal silences
        silences += _failure(state).was_silent
        is_too_long = state.idle_for + state.upcoming_sleep > MAX_WAIT_S
        return state.attempt_number >= ATTEMPTS or silences >= SILENT_ATTEMPTS or is_too_long

    def sleep(seconds: float) -> None:
        if (cancelled or threading.Event()).wait(seconds):
            raise FailedAttempt("the load was stopped")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(FailedAttempt),
        wait=delay,
        stop=is_hopeless,
        sleep=sleep,
        before_sleep=lambda state: _announce(service, _failure(state).asked_wait_s),
        reraise=True,
    )(attempt)


def _failure(state: "RetryCallState") -> FailedAttempt:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, FailedAttempt)
    return error


def _asked_wait(headers: Mapping[str, str]) -> float:
    """Return the seconds that `Retry-After` names, or `RateLimit` for a quota that is used up.

    Return 0 if neither does.
    """
    from email.utils import parsedate_to_datetime

    if (after := headers.get("retry-after", "").strip()).isdecimal():
        return float(after)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(after).timestamp() - time.time())
    used_up = re.search(r"\br=0; *t=(\d+)", headers.get("ratelimit", ""))
    return float(used_up[1]) if used_up else 0


def _announce(service: str, seconds: float) -> None:
    """Log a warning about a long wait that the server asked for, once for all the requests that wait together."""
    global _announced_until
    if seconds >= _ANNOUNCED_WAIT_S and time.monotonic() >= _announced_until:
        _announced_until = time.monotonic() + seconds
        logging.getLogger(__name__).warning("Waiting %d s, as the server of %s asks.", math.ceil(seconds), service)


class Watchdog:
    """Puts a time limit on the calls of a client that has none and cannot be interrupted, such as libpq."""

    def __init__(self, seconds: float, advice: str) -> None:
        self.seconds, self._advice = seconds, advice
        self._last: Future[Any] | None = None
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._last and not self._last.done():
            # What a blocked call is using is closed when that call ends, or else with the process.
            self._last.add_done_callback(lambda _: self._close_late())
        else:
            with suppress(TimeoutError):
                self.call(self._opened.close)

    def _close_late(self) -> None:
        with suppress(Exception):  # The caller has long had its error.
            self._opened.close()

    def open(self, connect: Callable[[], AbstractContextManager[T]]) -> T:
        """Open a connection or a cursor, which is closed when the watchdog's block ends."""
        return self.call(lambda: self._opened.enter_context(connect()))

    def call(self, action: Callable[[], T]) -> T:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(action())
            except BaseException as error:
                future.set_exception(error)

        self._last = future
        # An executor's threads would keep the process from exiting.
        threading.Thread(target=run, daemon=True).start()
        if not wait([future], self.seconds).done:
            raise TimeoutError(f"the server gave no answer for {self.seconds:g} s ({self._advice})")
        return future.result()
