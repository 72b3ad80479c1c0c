"""Joins the attempts of one training. Each attempt replaces what earlier ones logged from its first step on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runlake.pipelines.link.compare.attempts import overlap, renamed_like
from runlake.pipelines.model import points
from runlake.pipelines.model.training import Curve, Curves, Name, RunMetadata, Training, last_step
from runlake.pipelines.normalize.axes.durations import runtime
from runlake.pipelines.normalize.cutting.restarts import final_and_replaced

_NEVER = np.iinfo(np.int64).max


def cut_step(earlier: Training, later: Training, reached: int, whole_histories: bool = False) -> int | None:
    """Return the step from which `later` replaces the earlier attempts' points, or None if it only adds to them.

    `reached` is the last step of all earlier attempts, of which `earlier` is the latest. `whole_histories` says that
    each log holds every step so far, so only a conflict replaces points.
    """
    # A script that goes on in its own log gives up all that it had logged from there.
    agreeing, conflict = (0, None) if later.begins == "step back" else overlap(earlier, later, whole_histories)
    if whole_histories or not later.curves:
        return conflict
    cut = conflict if agreeing else int(_leading_curve(later.curves).step[0])
    if cut is None or (not agreeing and earlier.curves.keys().isdisjoint(later.curves)):
        return None
    # When the current step is logged again, only the keys that are logged again are replaced.
    return cut if cut < reached else None


def join_attempts(attempts: Sequence[Training], cuts: Sequence[int | None]) -> Training:
    """Join attempts, given oldest first, into one training. `cuts` has the `cut_step` of each attempt but the first."""
    last = next((each for each in reversed(attempts) if each.curves), attempts[-1])
    # An attempt ends at the lowest step that any later one goes back to.
    ends = np.minimum.accumulate([_NEVER, *(_NEVER if cut is None else cut for cut in reversed(cuts))])[::-1].tolist()
    numbers = np.cumsum([0, *(cut is not None for cut in cuts)]).tolist()
    pieces: dict[Name, list[tuple[Curve, int, int]]] = {}
    withdrawn: dict[Name, list[Curve]] = {}
    for attempt, end, number in zip(attempts, ends, numbers, strict=True):
        reach = 2 * int(_leading_curve(attempt.curves).step[-1]) if attempt.curves else 0
        for name, curve in renamed_like(attempt.curves, last.curves).items():
            # A key that counts samples or tokens is far ahead of the steps. It ends where its own count goes back.
            pieces.setdefault(name, []).append((curve, end if curve.step[-1] <= reach else _NEVER, number))
        for name, curve in attempt.replaced.items():
            withdrawn.setdefault(name, []).append(curve)
    curves, replaced = {}, {}
    for name in dict.fromkeys([*pieces, *withdrawn]):
        curves[name], replaced[name] = _settled(pieces.get(name, ()), withdrawn.get(name, ()))
    curves, replaced = ({name: curve for name, curve in each.items() if len(curve)} for each in (curves, replaced))
    checkpoints = {
        each.path: each._replace(abandoned=True) if (each.step_in_log or each.step) >= end else each
        for attempt, end in zip(attempts, ends, strict=True)
        for each in attempt.checkpoints
    }
    return replace(
        last,
        begins=attempts[0].begins,
        curves=curves,
        replaced=replaced,
        metadata=_metadata(attempts, cuts, curves),
        params={key: value for attempt in attempts for key, value in attempt.params.items()},
        checkpoints=list(checkpoints.values()),
    )


def _leading_curve(curves: Curves) -> Curve:
    return curves[max(curves, key=lambda name: (name.split == "train", len(curves[name])))]


def _settled(pieces: Sequence[tuple[Curve, int, int]], withdrawn: Sequence[Curve]) -> tuple[Curve, Curve]:
    """Divide one metric's points into the final curve and the replaced points.

    Each piece is an attempt's curve, the step from which later attempts replace it, and the attempt's number.
    `withdrawn` has the points that were already replaced.
    """
    if len(pieces) == 1 and not withdrawn and pieces[0][0].step[-1] < pieces[0][1]:
        return pieces[0][0], pieces[0][0][:0]
    every = [*((curve, -1, 0) for curve in withdrawn), *pieces]
    curve = Curve.concatenate([piece[0] for piece in every])
    end, attempt = (np.repeat([piece[at] for piece in every], [len(piece[0]) for piece in every]) for at in (1, 2))
    return final_and_replaced(curve, attempt, curve.step >= end)


def _metadata(attempts: Sequence[Training], cuts: Sequence[int | None], curves: Curves) -> RunMetadata:
    metadata, reached = attempts[0].metadata, _reached(attempts[0])
    for attempt, cut in zip(attempts[1:], cuts, strict=True):
        if cut is None and _reached(attempt) < reached:
            metadata = attempt.metadata.updated(metadata)
            continue
        metadata = metadata.updated(attempt.metadata)
        if cut is not None or _reached(attempt) > reached:
            metadata = metadata.changed(status=attempt.metadata.status, last_step=attempt.metadata.last_step)
        reached = _reached(attempt)
    started_at = min(filter(None, (attempt.metadata.started_at for attempt in attempts)), default=None)
    # Each attempt's own total covers only that attempt.
    runtime_s = max(metadata.runtime_s or 0, runtime(curves) or 0) or None
    return metadata.changed(started_at=started_at, runtime_s=runtime_s)


def _reached(attempt: Training) -> int:
    return max(attempt.metadata.last_step or -1, last_step(attempt.curves))


def curves_so_far(earlier: Curves, later: Curves, cut: int | None) -> Curves:
    """Return the points of `earlier` before step `cut`, overlaid with `later`.

    This is a quick form of `join_attempts` for comparing with the next attempt. It discards the replaced points. If
    `cut` is None, no point is cut.
    """
    kept = earlier if cut is None else points.select(earlier, lambda curve: curve.step < cut)
    return points.fill_missing_steps(later, kept)[0]
