"""`merge` and `split`: the user's corrections to which logs are one run. They override the linker."""

import os
from collections.abc import Callable, Iterable, Sequence

from runlake.errors import UsageError
from runlake.pipelines.history.stored import read_segments
from runlake.pipelines.link.candidates import search_among
from runlake.pipelines.link.corrections import Command, correct, corrections_of, merged_sides
from runlake.pipelines.link.linker import link
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.load.changing import change_warehouse
from runlake.pipelines.load.runs import read_composed
from runlake.pipelines.load.segment_rows import SegmentRows
from runlake.pipelines.load.state import LoadState
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.settings import Settings
from runlake.warehouse.storage.manifest import Snapshot

Sides = list[list[RunRow]]


def merge(runs: Iterable[str], warehouse: str | os.PathLike[str] | None = None) -> str:
    """Join the runs with these names or ids into one, and return its name. `split` undoes it."""
    return merge_runs([runs] if isinstance(runs, str) else list(runs), warehouse).run


def split(run: str, warehouse: str | os.PathLike[str] | None = None) -> list[str]:
    """Undo the last join that made the run with this name or id, and return the names of the resulting runs."""
    return [row.run for row in split_run(run, warehouse)]


def merge_runs(
    names: Sequence[str], warehouse: str | os.PathLike[str] | None, notify: Callable[[str], None] = lambda message: None
) -> RunRow:
    def sides(state: LoadState) -> Sides:
        found = state.rows.segments_of(run.run_id for run in state.rows.find(names))
        if len(found) < 2:
            raise UsageError("A merge takes two or more different runs. `runlake runs --copies` lists them.")
        return list(found.values())

    (merged,) = change_warehouse(warehouse, lambda state: _corrected(state, sides(state), "merge"), notify)
    return merged


def split_run(
    name: str, warehouse: str | os.PathLike[str] | None, notify: Callable[[str], None] = lambda message: None
) -> list[RunRow]:
    return change_warehouse(warehouse, lambda state: _corrected(state, _last_join(state, name), "split"), notify)


def _corrected(state: LoadState, sides: Sides, command: Command) -> list[RunRow]:
    rows = state.rows
    number = 1 + max((each.number for row in rows.segments.values() for each in corrections_of(row)), default=0)
    correct(sides, command, number)
    state.commit(force=True)
    runs = (rows.run_of(row.run_id) for side in sides for row in side)
    return list({run.run_id: run for run in runs if run}.values())


def _last_join(state: LoadState, name: str) -> Sides:
    """Return the groups of segments that `split` should separate, by undoing the run's outermost join.

    That is the user's merge if there is one, or else its resumed attempts, its several loggers, or its copies, in that
    order.
    """
    rows = state.rows
    (run,) = rows.find([name])
    (segments,) = rows.segments_of([run.run_id]).values()
    if sides := merged_sides(segments):
        return sides
    if len(segments) > 1:
        runs = [
            each for found in _linked_again(run, rows, state.snapshot, state.settings) for each in found.with_copies()
        ]
        joined = runs[0].joined if len(runs) == 1 else [each.segments for each in runs]
        return [[rows.segments[segment.id] for segment in side] for side in joined]
    original = run.duplicate_of or run.run_id
    others = [
        each.run_id
        for each in rows.published.values()
        if original in (each.run_id, each.duplicate_of) and each is not run and not each.forgotten
    ]
    if not others:
        raise UsageError(
            f"{run.run} comes from one log whose steps never go back, so there is nothing to split. "
            "If a column of that log tells several trainings apart, name it as `group` in runlake.toml."
        )
    copies = list(rows.segments_of(others).values())
    return [segments, [row for side in copies for row in side]] if run.duplicate_of else [segments, *copies]


def _linked_again(run: RunRow, rows: SegmentRows, snapshot: Snapshot, settings: Settings) -> list[LinkedRun]:
    """Link the segments of one stored run by themselves, to see how it was put together."""
    (segments,) = rows.segments_of([run.run_id]).values()
    fixed = read_composed(snapshot, [run] if run.merged_into and run.links_fixed else [], settings)
    return link(read_segments(snapshot, segments), search_among(segments, settings), settings, fixed.read)
