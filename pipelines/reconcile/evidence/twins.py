"""What shows two runs to hold the same steps of one training. Folders and formats only say where to look."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model import layout, part_names
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.training import LOSS, Curves, Name, Param, Training
from runlake.pipelines.model.vocabulary import is_loss, is_schedule_or_progress
from runlake.pipelines.reconcile import points
from runlake.pipelines.reconcile.evidence import agreement
from runlake.pipelines.reconcile.evidence.agreement import Match, Values
from runlake.pipelines.reconcile.evidence.param_differences import differing_params
from runlake.pipelines.reconcile.evidence.samples import is_measured, telling
from runlake.pipelines.settings import FileSettings, Settings

_PROOF_DIGITS = 6.0
"""Three losses with four decimals have about this many."""
_MIN_DISTINCT_SCORES = 5
"""A score on a small set takes few values, however many digits they have."""
_MAX_COMPARED_CURVES = 12
_NOISE_SAMPLE = 1000
_SAME_CALL_S = 0.25
_CLOCK_SKEW_S = 20.0
_TIME_ZONE_STEP_S = 900.0


@dataclass(eq=False)
class Record:
    """A run as its own folder gave it, or several such that were found to be one."""

    row: RunRow
    training: Training
    params: dict[str, Param]
    """With those in its path."""
    setting: FileSettings
    _values: dict[Name, Values] = field(default_factory=dict, init=False)
    agreements: "WeakKeyDictionary[Record, Agreement | None]" = field(default_factory=WeakKeyDictionary, init=False)

    def values(self, name: Name) -> Values:
        if name not in self._values:
            self._values[name] = Values(self.training.curves[name], self.training.replaced.get(name))
        return self._values[name]

    @cached_property
    def telling(self) -> list[Name]:
        return [name for name in telling(tuple(self.training.curves))[:_MAX_COMPARED_CURVES] if len(self.values(name))]


class Agreement(NamedTuple):
    ours: Name
    theirs: Name
    match: Match


class Same(NamedTuple):
    reason: str
    strength: float = np.inf


def priority(format: str) -> tuple[int, str]:
    """Lower is better."""
    return FORMATS[format].priority, format


def is_excerpt(path: str, training: Training) -> bool:
    """Whether someone made this log from another: a table in a report, or an exported chart. It never leads a run."""
    # A chart from TensorBoard that was renamed still has this column.
    is_chart = all(curve.origins[0].key == "Value" for curve in training.curves.values())
    return path.lower().endswith(".md") or part_names.is_chart(path) or (is_chart and bool(training.curves))


def tracker_folder(row: RunRow) -> str:
    """What is equal for a tracker's log and the console output that it captured."""
    folder = layout.parent(row.files[0])
    return FORMATS.run_folder(folder) or folder


def tracker_id(row: RunRow) -> tuple[str, str] | None:
    return (row.format, row.part) if row.part and FORMATS[row.format].has_run_ids else None


def run_setting(row: RunRow, settings: Settings) -> FileSettings:
    """The settings of the first of the run's logs that says which run it belongs to."""
    logs = [row.files[0], *(path for path in row.files[1:] if FORMATS.sidecar_for(path) is None)]
    found = [settings.for_file(path) for path in (logs if settings.files else logs[:1])]
    return next((each for each in found if each.run or each.separate), found[0])


def are_set_apart(first: FileSettings, second: FileSettings) -> bool:
    if first.run and second.run:
        return first.run != second.run
    return bool(first.separate or second.separate)


def is_forced(first: Record, second: Record) -> bool:
    return first.setting.run is not None and first.setting.run == second.setting.run


def same_training(first: Record, second: Record, was_copy: bool = False) -> Same | None:
    """`was_copy` says that one has exactly the points that the other had before it went on."""
    a, b = first.row, second.row
    if a.source_key == b.source_key:
        return None
    if is_forced(first, second):
        return Same(f"runlake.toml puts both in the run {first.setting.run!r}")
    if are_told_apart(first, second):
        return None
    if was_copy:
        return Same("it has the points that the other had at an earlier load")
    if a.fingerprint == b.fingerprint and a.digests[0] == b.digests[0] and a.part == b.part:
        return Same("their logs have the same bytes")
    # Early trackers know a run only by its name, so even an id needs a point in common.
    if tracker_id(a) and tracker_id(a) == tracker_id(b) and _share_a_point(first, second):
        return Same(f"both have the {a.format} id {a.part}")
    found = agreeing_curves(first, second)
    if found is None and _is_capture(first, second):
        return Same("the tracker captured it as that run's console output", 0.0)
    if found is None or (a.fingerprint != b.fingerprint and _clocks_differ(first, second, found)):
        return None
    ours, theirs = ("/".join(name) for name in found[:2])
    curves = ours if ours == theirs else f"{ours} and {theirs}"
    what = "epoch means" if found.match.is_mean else "points"
    return Same(f"they agree in {len(found.match.ours):,} {what} of {curves}", found.match.digits)


def are_told_apart(first: Record, second: Record) -> bool:
    """Whether something shows that they are not two logs of the same steps of one training."""
    a, b = first.row, second.row
    if is_forced(first, second):
        return False
    if a.source_key == b.source_key or are_set_apart(first.setting, second.setting):
        return True
    # A script may print running means, or count in another unit than it gives its tracker.
    return not _is_capture(first, second) and (
        (a.format == b.format and (tracker_id(a) != tracker_id(b) or layout.are_separate_launches(a.path, b.path)))
        or bool(differing_params(first.params, second.params, across_loggers=a.format != b.format))
        or (a.fingerprint != b.fingerprint and (_curves_part(first, second) or _is_rerun(first, second)))
    )


def _is_capture(first: Record, second: Record) -> bool:
    """Whether one is the console output of the other. It counts by itself if the tracker has no measured curve."""
    for output, tracked in ((first, second), (second, first)):
        if layout.is_captured_output(output.row.files[0]) and tracker_folder(output.row) == tracker_folder(tracked.row):
            is_better = priority(tracked.row.format) < priority(output.row.format)
            return is_better and any(is_measured(name) and len(tracked.values(name)) > 1 for name in tracked.telling)
    return False


def agreeing_curves(first: Record, second: Record) -> Agreement | None:
    """A curve of each that holds the same measurements, enough of them to rule out chance."""
    if second not in first.agreements:
        first.agreements[second] = _agreeing_curves(first, second)
    return first.agreements[second]


def _agreeing_curves(first: Record, second: Record) -> Agreement | None:
    pairs = [(name, name) for name in first.telling if name in second.telling]
    # The densest curve best shows how the steps of the two relate.
    pairs.sort(key=lambda pair: (not is_measured(pair[0]), -len(first.values(pair[0]))))
    if first.row.keys_hash != second.row.keys_hash:
        touching = agreement.touching(*([each.values(name) for name in each.telling] for each in (first, second)))
        named = ((first.telling[a], second.telling[b]) for a, b in np.argwhere(touching))
        pairs += [(a, b) for a, b in named if a != b]
    found, matched = [], []
    for ours, theirs in pairs:
        values = first.values(ours), second.values(theirs)
        match = agreement.match(*values) or (agreement.match_means(*values) if ours.metric == theirs.metric else None)
        if match is None:
            continue
        match = match._replace(digits=agreement.proving_digits(*values, match))
        matched.append(Agreement(ours, theirs, match))
        if _can_prove(ours, theirs, values[0].value[match.ours]):
            found.append(matched[-1])
            if match.digits >= _PROOF_DIGITS and not match.is_mean:
                return found[-1]
    # Short curves prove it together.
    if sum({each.ours: each.match.digits for each in found}.values()) >= _PROOF_DIGITS:
        return max(found, key=lambda each: each.match.digits)
    return _agreeing_losses(first, second, matched) if first.row.format != second.row.format else None


def _agreeing_losses(first: Record, second: Record, matched: list[Agreement]) -> Agreement | None:
    """A training of an epoch or two logs few losses, so their first values must count too.

    They do only between loggers, and where one has the other's whole curve: the runs of a sweep begin alike.
    Half the digits will do if both loggers wrote that first value at the same moment.
    """
    by_opening: dict[float, Agreement] = {}
    for name, other, match in matched:
        ours, theirs = first.values(name), second.values(other)
        is_whole = not match.is_mean and len(match.ours) == min(len(ours), len(theirs))
        if name == other and is_loss(name.metric) and is_whole:
            digits = match.digits + agreement.opening_digits(ours, theirs, match)
            if abs(ours.wall_time[match.ours[0]] - theirs.wall_time[match.theirs[0]]) <= _SAME_CALL_S:
                digits *= 2
            by_opening[ours.value[match.ours[0]]] = Agreement(name, name, match._replace(digits=digits))
    if sum(each.match.digits for each in by_opening.values()) < _PROOF_DIGITS:
        return None
    return max(by_opening.values(), key=lambda each: (len(each.match.ours), each.match.digits))


def _can_prove(ours: Name, theirs: Name, values: np.ndarray) -> bool:
    if is_loss(ours.metric) or is_loss(theirs.metric):
        return len(values) > 1
    is_telling = is_measured(ours) or is_measured(theirs) or agreement.is_noisy(values)
    return is_telling and len(np.unique(values)) >= _MIN_DISTINCT_SCORES


def comparison_metrics(first: Curves, second: Curves) -> list[Name]:
    """The metrics by which two logs in one run folder are compared, starting with the most telling."""
    shared = {
        name: values[:_NOISE_SAMPLE]
        for name in first.keys() & second.keys()
        if not is_schedule_or_progress(name.metric) and len(values := first[name].value[np.isfinite(first[name].value)])
    }
    noisy = {name for name, values in shared.items() if agreement.is_noisy(values)}
    # A smooth curve of an unknown name has to do only if one of the logs has nothing better.
    if not noisy and not any(map(is_measured, shared)) and all(any(map(is_measured, each)) for each in (first, second)):
        return []

    def weight(name: Name) -> tuple[bool, bool, bool, bool, int, Name]:
        length = min(len(first[name]), len(second[name]))
        return name != LOSS, "loss" not in name.metric, name not in noisy, not is_measured(name), -length, name

    return sorted(shared, key=weight)


def _share_a_point(first: Record, second: Record) -> bool:
    curves = first.training.curves
    return points.count(points.without(curves, second.training.curves)) < points.count(curves)


def _curves_part(first: Record, second: Record) -> bool:
    """Whether a measured curve differs at the same step.

    Two loggers can mean different things by one name, so between them that counts only if no measurement agrees.
    """
    verdicts = []
    for name in filter(is_measured, set(first.telling) & set(second.telling)):
        ours, theirs = first.values(name), second.values(name)
        equal = agreement.equal_at(ours, theirs, *agreement.at_same_steps(ours, theirs))
        if len(equal):
            verdicts.append(bool(equal.all()))
    if all(verdicts):
        return False
    if first.row.keys_hash == second.row.keys_hash:
        return True
    found = agreeing_curves(first, second)
    return found is None or not (is_measured(found.ours) or is_measured(found.theirs))


def _is_rerun(first: Record, second: Record) -> bool:
    """Whether a curve of one script differs at most steps. With the same seed, the timings still do."""
    if first.row.keys_hash != second.row.keys_hash:
        return False
    for name in first.training.curves.keys() & second.training.curves.keys():
        ours, theirs = first.values(name), second.values(name)
        if len(theirs):
            equal = agreement.equal_at(ours, theirs, *agreement.at_same_steps(ours, theirs))
            if 2 * equal.sum() < len(equal):
                return True
    return False


def _clocks_differ(first: Record, second: Record, found: Agreement) -> bool:
    """Whether one logger wrote the same values at two times, as it does for a rerun with the same seed."""
    if first.row.format != second.row.format:
        return False
    at = found.match.ours[-1], found.match.theirs[-1]
    gap = abs(first.values(found.ours).wall_time[at[0]] - second.values(found.theirs).wall_time[at[1]])
    # A printed clock may be in any zone.
    return bool(_CLOCK_SKEW_S < gap % _TIME_ZONE_STEP_S < _TIME_ZONE_STEP_S - _CLOCK_SKEW_S or gap > 86400)


def without_effect(first: Record, second: Record) -> list[str]:
    """The params in which two runs differ although all that they measured is the same."""
    a, b = first.row, second.row
    if a.keys_hash != b.keys_hash or a.last_step != b.last_step or a.source_key == b.source_key:
        return []
    keys = differing_params(first.params, second.params)
    if not keys or _curves_part(first, second) or agreeing_curves(first, second) is None:
        return []
    return keys
