"""Finds each run's parent among all runs of the warehouse, so that the order of loading does not matter."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.load.segment_rows import SegmentRows
from runlake.pipelines.model import layout, saved
from runlake.pipelines.model.links import decode_links
from runlake.pipelines.model.rows import Row, RunRow, to_rows

_EXACT, _NEAR, _BY_ENDING = 3, 2, 1
"""How well a path fits a run, best first."""


class Parent(NamedTuple):
    run: RunRow
    step: int | None


def find_parents(rows: SegmentRows, read_checkpoints: Callable[[], pa.Table]) -> dict[str, Row]:
    """Return the rows of the table `parents`. The stored checkpoints are read only if some run names one."""
    runs = {run_id: run for run_id, run in rows.published.items() if not run.forgotten}
    children = [run for run in runs.values() if run.starts_from or run.forked_from or '"fork"' in (run.evidence or "")]
    search = _ParentSearch(rows, runs, [path for run in children for path in run.starts_from or ()], read_checkpoints)
    found: dict[str, Row] = {}
    for child in sorted(children, key=lambda run: (-(_began(run) or 0), run.run_id)):
        for parent, step in search.parents_of(child):
            original = runs.get(parent.duplicate_of or "", parent).run_id
            if {child.run_id, child.duplicate_of}.isdisjoint(_ancestry(original, found)):
                found[child.run_id] = {"run_id": child.run_id, "parent_run_id": original, "parent_step": step}
                break
    return found


class _ParentSearch:
    def __init__(
        self,
        rows: SegmentRows,
        runs: Mapping[str, RunRow],
        paths: Iterable[str],
        read_checkpoints: Callable[[], pa.Table],
    ) -> None:
        self._rows, self._runs, self._read_checkpoints = rows, runs, read_checkpoints
        self._named = {path: saved.locate_model(path) for path in set(paths)}

    def parents_of(self, child: RunRow) -> Iterator[Parent]:
        """Yield the runs that `child` may have started from, with the step, strongest evidence first."""
        if forked := self._by_tracker_id.get(child.forked_from or ""):
            yield Parent(forked, child.fork_step)
        # Paths say which weights were loaded. A fork's curves only show about where it left its parent.
        named = [parent for path in child.starts_from or () if (parent := self._named_by(child, path))]
        for link in decode_links(child.evidence):
            if link.kind == "fork" and (other := self._rows.run_of(link.other_id)):
                steps = (step for run, step in named if run.run_id == other.run_id)
                yield Parent(other, next(steps, link.step))
        yield from named

    def _named_by(self, child: RunRow, path: str) -> Parent | None:
        folder, checkpoint = self._named[path]
        fits = [
            (fit, run)
            for place, run in self._places.get(layout.basename(folder), ())
            if (fit := _fit(folder, checkpoint is not None, place, run, child))
        ]
        if "/" not in path and checkpoint is None:
            # `gpt2` is the model on the Hub, unless a run says that it saved to a folder of that name.
            fits = [(fit, run) for fit, run in fits if layout.basename(run.output_dir or "") == path]
        best = max((fit for fit, _ in fits), default=0)
        runs = {run.run_id: run for fit, run in fits if fit == best}
        # A path that names the child itself is a resume. A run that also loads this path did not produce it.
        if child.run_id in runs:
            return None
        others = [run for run in runs.values() if checkpoint or path not in (run.starts_from or ())]
        parent = _latest_before([run for run in others if run.duplicate_of not in runs], child)
        return None if parent is None else Parent(parent, self._step(parent, checkpoint))

    def _step(self, run: RunRow, checkpoint: str | None) -> int | None:
        if checkpoint is None:
            ends_with_last_step = run.status == "finished" and run.reported_best_checkpoint is None
            return run.last_step if ends_with_last_step else None
        known = [
            each for each in self._checkpoints.get(run.revision, ()) if layout.basename(each["path"]) == checkpoint
        ]
        steps = {None if each["doubt"] else each["step"] for each in known}
        return saved.step_in_name(checkpoint) if not steps else steps.pop() if len(steps) == 1 else None

    @cached_property
    def _by_tracker_id(self) -> dict[str, RunRow]:
        if not any(run.forked_from for run in self._runs.values()):
            return {}
        segments = (row for row in self._rows.segments.values() if row.part and row.format == "wandb")
        return {row.part: run for row in segments if (run := self._rows.run_of(row.run_id))}

    @cached_property
    def _checkpoints(self) -> dict[int, list[Row]]:
        """The stored checkpoints whose name some run's params mention, by the revision of their run."""
        by_revision = defaultdict(list)
        if names := {checkpoint for _, checkpoint in self._named.values() if checkpoint}:
            stored = self._read_checkpoints()
            is_named = pc.is_in(pc.replace_substring_regex(stored["path"], ".*/", ""), pa.array(names))
            for row in to_rows(stored.filter(is_named)):
                by_revision[row["revision"]].append(row)
        return by_revision

    @cached_property
    def _places(self) -> dict[str, list[tuple[str, RunRow]]]:
        """The folders by which runs are known, as loaded or on their training hosts, as (folder, run) by base name."""
        wanted = {layout.basename(folder) for folder, _ in self._named.values()} - {""}
        places = defaultdict(list)
        for run in self._runs.values():
            saved_in = (saved.saved_in(each["path"]) for each in self._checkpoints.get(run.revision, ()))
            # The folder of a tracker's runs is not where any one of them saves.
            own = () if run.part else (run.path, *(run.former_paths or ()))
            for place in dict.fromkeys((*own, run.output_dir or "", *saved_in)):
                if (name := layout.basename(place)) in wanted:
                    places[name].append((place, run))
        return places


def _fit(folder: str, has_checkpoint: bool, place: str, run: RunRow, child: RunRow) -> int:
    """Rate how well `folder`, which the child's params name, matches `place`, a folder of `run`. 0 is no match.

    `run` is a candidate for the run whose weights `child` started from. `has_checkpoint` says that the params name a
    checkpoint within `folder`, which lets a folder directly below the run's root match by its name alone.
    """
    is_absolute = folder.startswith("/") or ":/" in folder
    if is_absolute and folder == place:
        return _EXACT
    # The child was launched in a folder above its own, from which the relative name leads to this place.
    if not is_absolute and place.endswith(f"/{folder}") and child.path.startswith(place.removesuffix(folder)):
        return _NEAR
    if place == run.output_dir:
        are_neighbours = layout.parent(run.path) == layout.parent(child.path) or (run.project or 0) == child.project
        is_same = folder == place or (is_absolute and "/" in place and folder.endswith(f"/{place}"))
        return _BY_ENDING if is_same and are_neighbours else 0
    # The logs were copied from another machine. One name alone may be chance, unless a checkpoint is named too.
    below_root = place.removeprefix(f"{run.root}/")
    is_distinct = below_root != place and (has_checkpoint or "/" in below_root)
    is_copied = is_distinct and folder.endswith(f"/{below_root}") and layout.is_within(child.path, run.root)
    return _BY_ENDING if is_copied else 0


def _latest_before(runs: Sequence[RunRow], child: RunRow) -> RunRow | None:
    """Choose the child's parent among runs that wrote to one folder in turn: the last to start before the child.

    Return None if that is ambiguous, because the runs have different folders or overlap in time.
    """
    # Only a log's own clock proves that a run began too late. A file's time may be that of a copy.
    runs = [run for run in runs if not (run.started_at and child.started_at and run.started_at > child.started_at)]
    if len(runs) < 2:
        return next(iter(runs), None)
    if len({run.path for run in runs}) > 1 and len({run.output_dir or run.path for run in runs}) > 1:
        return None
    earlier = sorted(
        (run for run in runs if 0 < (_began(run) or 0) < (_began(child) or 0)), key=lambda run: _began(run) or 0
    )
    if not earlier:
        return None
    *others, last = earlier
    have_ended = all((_began(run) or 0) + (run.runtime_s or 0) * 1e6 < (_began(last) or 0) for run in others)
    return last if have_ended else None


def _began(run: RunRow) -> float | None:
    return run.started_at or (run.modified_at and run.modified_at - (run.runtime_s or 0) * 1e6)


def _ancestry(run_id: str, parents: Mapping[str, Row]) -> Iterator[str]:
    """Yield `run_id`, and then the ids of its parent, grandparent and so on."""
    yield run_id
    while run_id in parents:
        yield (run_id := parents[run_id]["parent_run_id"])
