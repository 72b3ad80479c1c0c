"""Whether two runs hold the same measurements, in enough digits to rule out chance."""

from typing import NamedTuple, cast

import numpy as np

from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compare import agreement
from runlake.pipelines.link.compare.agreement import Match
from runlake.pipelines.link.compare.samples import is_measured
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model.arrays import Floats, Mask
from runlake.pipelines.model.training import Name
from runlake.pipelines.model.vocabulary import is_loss

_TIME_ZONE_STEP_S = 900.0
_DAY_S = 86400.0


class Agreement(NamedTuple):
    ours: Name
    theirs: Name
    match: Match

    def reversed(self) -> "Agreement":
        return Agreement(self.theirs, self.ours, self.match._replace(ours=self.match.theirs, theirs=self.match.ours))

    def __str__(self) -> str:
        curves = " and ".join(dict.fromkeys("/".join(name) for name in (self.ours, self.theirs)))
        return f"{len(self.match.ours):,} {'epoch means' if self.match.is_mean else 'points'} of {curves}"


def agreeing_curves(first: LinkedRun, second: LinkedRun) -> Agreement | None:
    """Find a curve of each run that holds the same measurements, whatever its name, steps and precision.

    Return None if no curves prove that.
    """
    if second not in first.agreements:
        first.agreements[second] = found = _agreeing_curves(first, second)
        second.agreements[first] = found and found.reversed()
    return cast(Agreement | None, first.agreements[second])


def is_last_step_of(short: LinkedRun, long: LinkedRun) -> bool:
    """Return whether `short` holds only the last step of `long`, with at least two distinct, precise values."""
    ours, theirs = short.training.curves, long.training.curves
    if short.keys_hash != long.keys_hash or not short.points == len(ours) < long.points:
        return False
    ends = ((own, theirs[name]) for name, own in ours.items())
    if any(own.step[0] != other.step[-1] or own.value[0] != other.value[-1] for own, other in ends):
        return False
    values = {float(ours[name].value[0]) for name in short.comparable}
    return sum(agreement.significant_digits(value) >= thresholds.PROOF_DIGITS for value in values) > 1


def _agreeing_curves(first: LinkedRun, second: LinkedRun) -> Agreement | None:
    pairs = [(name, name) for name in first.comparable if name in second.comparable]
    # The densest curve best shows how the steps of the two relate.
    pairs.sort(key=lambda pair: (not is_measured(pair[0]), -len(first.values(pair[0]))))
    if first.keys_hash != second.keys_hash:
        may_match = agreement.share_an_opening(
            *([run.values(name) for name in run.comparable] for run in (first, second))
        )
        named = ((first.comparable[a], second.comparable[b]) for a, b in np.argwhere(may_match))
        pairs += [(a, b) for a, b in named if a != b]
    proving, matched = [], []
    for ours, theirs in pairs:
        values = first.values(ours), second.values(theirs)
        match = agreement.match(*values) or (agreement.match_means(*values) if ours.metric == theirs.metric else None)
        if match is None:
            continue
        match = match._replace(digits=agreement.proving_digits(*values, match))
        matched.append(Agreement(ours, theirs, match))
        if _can_prove(ours, theirs, values[0].value[match.ours]):
            proving.append(matched[-1])
            if match.digits >= thresholds.PROOF_DIGITS and not match.is_mean:
                return proving[-1]
    # Short curves prove it together.
    if sum({each.ours: each.match.digits for each in proving}.values()) >= thresholds.PROOF_DIGITS:
        return max(proving, key=lambda each: each.match.digits)
    return _agreeing_short_curves(first, second, matched) if first.logger != second.logger else None


def _agreeing_short_curves(first: LinkedRun, second: LinkedRun, matched: list[Agreement]) -> Agreement | None:
    """Look for proof in short curves from two loggers by counting their first values too.

    `matched` has the pairs of curves that agree. Return the longest match, or None if together they prove too little. A
    first value counts only if the shorter curve matches in full, because the runs of a sweep begin alike. Only losses
    count, unless one log was derived from another, as a report's table is. A match counts double if both loggers wrote
    its first value at the same moment.
    """
    by_opening: dict[float, Agreement] = {}
    for name, other, match in matched:
        ours, theirs = first.values(name), second.values(other)
        is_whole = not match.is_mean and len(match.ours) == min(len(ours), len(theirs))
        counts = is_loss(name.metric) or (is_measured(name) and (first.is_excerpt or second.is_excerpt))
        if name == other and counts and is_whole:
            digits = match.digits + agreement.opening_digits(ours, theirs, match)
            if abs(ours.wall_time[match.ours[0]] - theirs.wall_time[match.theirs[0]]) <= thresholds.SAME_CALL_S:
                digits *= 2
            by_opening[ours.value[match.ours[0]]] = Agreement(name, name, match._replace(digits=digits))
    if sum(each.match.digits for each in by_opening.values()) < thresholds.PROOF_DIGITS:
        return None
    return max(by_opening.values(), key=lambda each: (len(each.match.ours), each.match.digits))


def _can_prove(ours: Name, theirs: Name, values: Floats) -> bool:
    if is_loss(ours.metric) or is_loss(theirs.metric):
        return len(values) > 1
    may_measure = is_measured(ours) or is_measured(theirs) or agreement.is_noisy(values)
    return may_measure and len(np.unique(values)) >= thresholds.MIN_DISTINCT_SCORES


def differing_curve(first: LinkedRun, second: LinkedRun) -> Name | None:
    """Find a measured metric, such as a loss, in which the two runs differ at some shared step, or return None."""
    shared = (name for name in first.comparable if name in second.comparable and is_measured(name))
    return next((name for name in shared if not _equal_at_same_steps(first, second, name).all()), None)


def mostly_differing_curve(first: LinkedRun, second: LinkedRun) -> Name | None:
    """Find any metric that differs at most shared steps, as the timings of a rerun with the same seed do.

    Return None if there is none.
    """
    shared = sorted(first.training.curves.keys() & second.training.curves.keys())
    compared = ((name, _equal_at_same_steps(first, second, name)) for name in shared if len(second.values(name)))
    return next((name for name, equal in compared if 2 * equal.sum() < len(equal)), None)


def _equal_at_same_steps(first: LinkedRun, second: LinkedRun, name: Name) -> Mask:
    ours, theirs = first.values(name), second.values(name)
    return agreement.equal_at(ours, theirs, *agreement.at_same_steps(ours, theirs))


def clocks_differ(first: LinkedRun, second: LinkedRun, found: Agreement) -> bool:
    """Return whether the two runs wrote their last agreeing value at different times, allowing for time zones.

    `found` is the pair of curves on which they agree.
    """
    ours, theirs = first.values(found.ours), second.values(found.theirs)
    gap = abs(ours.wall_time[found.match.ours[-1]] - theirs.wall_time[found.match.theirs[-1]])
    off_by = min(gap % _TIME_ZONE_STEP_S, -gap % _TIME_ZONE_STEP_S)
    return bool(off_by > thresholds.RERUN_GAP_S or gap > _DAY_S)
