"""The policy of retries, without a network."""

import threading
import time
from email.utils import formatdate

import pytest

from runlake.common.remote import ATTEMPTS, FailedAttempt, Watchdog, with_retries


class Clock(threading.Event):
    """Notes each wait instead of waiting."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def wait(self, seconds):
        self.waits.append(seconds)
        return self.is_set()


def waits_before_giving_up(failure):
    def attempt():
        raise failure

    with pytest.raises(type(failure)):
        with_retries("s3://team", attempt, clock := Clock())
    return clock.waits


def test_waits_double_and_end():
    waits = waits_before_giving_up(FailedAttempt("busy"))
    assert len(waits) == ATTEMPTS - 1 and all(0 <= wait - 2**at / 4 <= 0.25 for at, wait in enumerate(waits))


def test_silence_is_tried_once_more_and_a_refusal_is_not():
    assert len(waits_before_giving_up(FailedAttempt("silent", TimeoutError()))) == 1
    assert waits_before_giving_up(PermissionError()) == []


def test_a_wait_that_the_server_asks_for_is_announced_and_bounded(caplog, monkeypatch):
    monkeypatch.setattr("runlake.common.remote._announced_until", 0)
    [wait] = waits_before_giving_up(FailedAttempt("busy", headers={"Retry-After": "300"}))
    assert 300 < wait < 301 and caplog.messages == ["Waiting 300 s, as the server of s3://team asks."]
    assert waits_before_giving_up(FailedAttempt("busy", headers={"Retry-After": "9" * 400})) == []


def test_the_ways_to_ask_for_a_wait():
    def asked(**headers):
        return FailedAttempt("busy", headers={name.replace("_", "-"): text for name, text in headers.items()})

    assert 50 < asked(retry_after=formatdate(time.time() + 60, usegmt=True)).asked_wait_s <= 60
    assert asked(RateLimit='"api";r=0;t=55').asked_wait_s == 55
    assert asked(RateLimit='"api";r=10;t=55').asked_wait_s == asked(retry_after="soon").asked_wait_s == 0


def test_a_cancelled_request_is_not_tried_again():
    (clock := Clock()).set()

    def attempt():
        raise FailedAttempt("busy")

    with pytest.raises(FailedAttempt, match="stopped"):
        with_retries("s3://team", attempt, clock)
    assert len(clock.waits) == 1


def test_a_watchdog_closes_only_what_no_blocked_call_is_using(tmp_path):
    with Watchdog(10, "wait") as watchdog:
        file = watchdog.open(lambda: (tmp_path / "a").open("w"))
    assert file.closed
    answered = threading.Event()
    with Watchdog(10, "wait") as watchdog:
        file = watchdog.open(lambda: (tmp_path / "a").open("w"))
        watchdog.seconds = 0.01
        with pytest.raises(TimeoutError, match="no answer"):
            watchdog.call(answered.wait)
    assert not file.closed
    answered.set()
    deadline = time.monotonic() + 10
    while not file.closed and time.monotonic() < deadline:
        time.sleep(0.01)
    assert file.closed
