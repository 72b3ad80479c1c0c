"""Finds the reasons to keep each checkpoint. One is deletable only if its series has a better and a later one."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from runlake.warehouse.query.overview import Record

_NAMED_BEST = re.compile(r"(?<![a-z])best(?![a-z])", re.IGNORECASE)
_NAMED_LAST = re.compile(r"(?<![a-z])(?:last|latest|final)(?![a-z])", re.IGNORECASE)
_ENDS = {"min": [(1, "best")], "max": [(-1, "best")], None: [(1, "lowest"), (-1, "highest")]}
"""For each goal, the sign that makes lower better and the word for the winner. Without a goal, both ends win."""


class CheckpointScore(NamedTuple):
    """One checkpoint's value of a logged metric or a benchmark. Only scores with the same `scale` are comparable."""

    path: str
    name: str
    scale: str
    goal: str | None
    value: float
    is_checked: bool
    """False for a benchmark that an earlier release loaded, which may have been partial."""


class RunFacts(NamedTuple):
    reported_best: str | None
    keeps_all: str | None
    """Why none of its checkpoints can go: more may be written, or it may hold several trainings."""


def reasons_to_keep(
    checkpoints: Sequence[Record], scores: Sequence[CheckpointScore], run: RunFacts, series_of: Callable[[str], str]
) -> dict[str, list[str]]:
    """Return the reasons to keep each of one run's checkpoints, by path.

    A checkpoint with no reason is deletable. `series_of` maps a path to a key that the successive saves of one model
    share. Only those are ranked together.
    """
    by_path: defaultdict[str, list[CheckpointScore]] = defaultdict(list)
    for score in scores:
        by_path[score.path].append(score)
    reasons = {each["path"]: list(_lack_of_proof(each, by_path[each["path"]])) for each in checkpoints}
    series = defaultdict(list)
    for checkpoint in filter(_can_be_ranked, checkpoints):
        series[series_of(checkpoint["path"])].append(checkpoint)
    for members in series.values():
        for path, reason in dict.fromkeys([*sorted(_unbeaten(members, by_path)), *_latest(members)]):
            reasons[path].append(reason)
    reported = _name((run.reported_best or "").replace("\\", "/").rstrip("/"))
    for checkpoint in checkpoints:
        own = reasons[path := checkpoint["path"]]
        is_named_best = _NAMED_BEST.search(_name(path)) or _name(path) == reported
        if is_named_best and not any(reason.startswith("best ") for reason in own):
            own.append("the trainer's best")
        if _NAMED_LAST.search(_name(path)) and "latest" not in own:
            own.append("latest")
        if run.keeps_all:
            own.append(run.keeps_all)
        if own and checkpoint["complete"] is False and _defect(checkpoint) not in own:
            own.append(_defect(checkpoint))
    return reasons


def _can_be_ranked(checkpoint: Record) -> bool:
    """Tell whether a checkpoint can be ranked: its completeness was checked, its step is known, and it is not
    abandoned.
    """
    return checkpoint["complete"] is not None and checkpoint["logged_step"] is not None and not checkpoint["abandoned"]


def _lack_of_proof(checkpoint: Record, scores: Sequence[CheckpointScore]) -> Iterator[str]:
    if checkpoint["abandoned"]:
        yield "of an abandoned attempt"
    elif checkpoint["complete"] is None:
        yield "no weights" if checkpoint["has_weights"] is False else "not checked: ingest its folder"
    elif checkpoint["logged_step"] is None:
        yield f"step unknown: {checkpoint['doubt']}"
    elif not all(score.is_checked for score in scores):
        yield "benchmark not checked: ingest its results"
    elif not scores:
        yield "not evaluated"


def _unbeaten(members: Sequence[Record], scores: Mapping[str, Sequence[CheckpointScore]]) -> Iterator[tuple[str, str]]:
    """Yield the path of each checkpoint that no complete checkpoint beats on some score, with the reason to keep it.

    `members` are the saves of one model, and `scores` has their scores by path. On a tie, the earlier step wins.
    """
    scales = defaultdict(list)
    for member in members:
        for score in scores[member["path"]]:
            if score.is_checked:
                scales[score.name, score.scale, score.goal].append((score.value, member))
    for (name, _, goal), entries in scales.items():
        for sign, word in _ENDS[goal]:
            ranked = sorted(entries, key=lambda entry: (_cost(sign * entry[0]), entry[1]["step"]))
            winner = next((each for value, each in ranked if each["complete"] and math.isfinite(value)), None)
            is_beaten = False
            for value, member in ranked:
                # A save can be several files, which then share a step.
                if is_beaten and winner and member["step"] != winner["step"]:
                    continue
                is_beaten = is_beaten or member is winner
                if member["step"] == ranked[0][1]["step"] and math.isfinite(value):
                    yield member["path"], f"{word} {name}"
                elif member["complete"] and math.isfinite(value):
                    yield member["path"], f"{word} complete by {name}"
                else:
                    yield member["path"], f"no finite {name}" if member["complete"] else _defect(member)


def _cost(value: float) -> float:
    return value if math.isfinite(value) else math.inf


def _latest(members: Sequence[Record]) -> Iterator[tuple[str, str]]:
    """Yield the path of each checkpoint that has no complete checkpoint at a later step, with the reason to keep it."""
    newest = max(member["step"] for member in members)
    newest_complete = max((member["step"] for member in members if member["complete"]), default=-1)
    for member in members:
        if member["step"] < newest_complete:
            continue
        if member["complete"]:
            yield member["path"], "latest" if member["step"] == newest else "latest complete"
        else:
            yield member["path"], _defect(member)


def _defect(checkpoint: Record) -> str:
    return "incomplete" if checkpoint["has_weights"] else "no weights"


def _name(path: str) -> str:
    return path.rpartition("/")[2]
