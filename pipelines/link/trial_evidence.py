"""What shows that a log is that of a tuner's trial. The tuner keeps the trial's params and result, and no path."""

import re
from collections.abc import Iterator

from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compare.agreement import significant_digits
from runlake.pipelines.link.compare.samples import is_measured
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.training import Name
from runlake.pipelines.model.vocabulary import is_loss

_LAST_NUMBER = re.compile(r"(?:^|[_\-= a-zA-Z])([0-9]{1,6})(?:\.[a-z]\w*)?$")
_NUMBERED_NAMES = 3


def trial_number(row: RunRow) -> str:
    return row.part.partition("/")[0].rpartition(":")[2]


def numbers_in_path(row: RunRow) -> set[str]:
    """Return the numbers that end the last names of a log's path, as in `trial_3/version_0` or `run-03.csv`."""
    found = map(_LAST_NUMBER.search, row.path.split("/")[-_NUMBERED_NAMES:])
    return {str(int(each[1])) for each in found if each}


def drawn_param(log: LinkedRun, trial: LinkedRun) -> str | None:
    """Find a param whose value the log and the trial share in so many digits that the tuner must have sampled it.

    Return its key, or None.
    """
    logged = {(key.rpartition(".")[2], _as_number(value)) for key, value in log.params.items()}
    for key, value in trial.training.params.items():
        number = _as_number(value) or 0.0
        is_drawn = not number.is_integer() and significant_digits(number) >= thresholds.PROOF_DIGITS
        if is_drawn and (key.rpartition(".")[2], number) in logged:
            return key
    return None


def curves_with_result(log: LinkedRun, trial: LinkedRun) -> Iterator[tuple[Name, int]]:
    """Yield each metric of the log whose last, lowest or highest value is the trial's result, with its digit count."""
    results = [float(curve.value[-1]) for curve in trial.training.curves.values()]
    for name in filter(is_measured, log.comparable):
        values = log.values(name)
        for at in {len(values) - 1, int(values.value.argmin()), int(values.value.argmax())}:
            own = float(values.value[at])
            if any(abs(own - result) <= 1.001 * values.tolerance[at] for result in results):
                yield name, significant_digits(own)


def loss_with_result(log: LinkedRun, trial: LinkedRun) -> str | None:
    """Name a loss of the log that precisely equals the trial's result.

    Scores are ignored, as many trials share one. Return None if no loss does.
    """
    found = curves_with_result(log, trial)
    proving = (name for name, digits in found if is_loss(name.metric) and digits >= thresholds.PROOF_DIGITS)
    return next(("/".join(name) for name in proving), None)


def was_written_during(log: LinkedRun, trial: LinkedRun) -> bool:
    began, seconds = trial.training.metadata.started_at, trial.training.metadata.runtime_s
    if began is None or seconds is None:
        return False
    written = log.training.metadata.started_at or max(segment.written for segment in log.segments)
    return began - thresholds.CLOCK_SKEW_S <= written <= began + seconds + thresholds.CLOCK_SKEW_S


def _as_number(value: object) -> float | None:
    try:
        return float(str(value))
    except ValueError:
        return None
