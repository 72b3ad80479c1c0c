"""Parse the time between scheduled loads."""

import re
from datetime import timedelta

from runlake.errors import UsageError

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_AMOUNT = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) *({'|'.join(_UNITS)})(?![a-z]) *")
_LONGEST_S = 366 * 86400


def read_interval(every: str, option: str = "--every") -> timedelta:
    """Parse a time such as `30s` or `1h30m`. If it is invalid, raise a `UsageError` that names `option`."""
    text = every.strip().lower()
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in _AMOUNT.findall(text))
    if _AMOUNT.sub("", text) or not 1 <= seconds <= _LONGEST_S:
        raise UsageError(f"{option} {every}: give a time from 1s to 366d with its unit, such as 30s, 10m or 1h30m.")
    return timedelta(seconds=seconds)
