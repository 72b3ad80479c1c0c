"""The exceptions with which a reader quarantines or skips a file. Their messages are shown after its path."""

from runlake.pipelines.extract.limits import MAX_METRICS, MAX_NESTING


class Unreadable(Exception):
    """The file looks like a log and cannot be read. The message says what is wrong, where, and what to do."""


class Busy(Unreadable):
    """The file is locked or changing, so it cannot be read now. The next load tries again."""


class TooDeep(Unreadable):
    def __init__(self) -> None:
        super().__init__(f"it is past the limit of {MAX_NESTING} levels of nesting. Log flatter values.")


class TooManyMetrics(Unreadable):
    def __init__(self) -> None:
        super().__init__(
            f"it is past the limit of {MAX_METRICS:,} metrics a run. Log fewer, and keep steps and ids out of names."
        )


class NotALog(Exception):
    """The file is not a training log, and is skipped. The message says what it is instead."""
