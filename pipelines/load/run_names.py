"""Give each run a readable name that no other has."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from operator import attrgetter

from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.load.segment_rows import SegmentRows
from runlake.pipelines.model import layout
from runlake.pipelines.model.links import NAMED_IN_FINDINGS, decode_links
from runlake.pipelines.model.rows import RunRow, SourceKey

_relation = attrgetter("superseded", "evidence")


def name_runs(rows: SegmentRows, before: Mapping[str, RunRow]) -> None:
    """Give each changed run a unique name, by setting its `stem`, `number`, `run` and `aliases` in place.

    `before` has the rows of `runs` at the last commit, whose names are kept where possible.
    """
    runs = {run_id: run for run_id, run in rows.published.items() if not run.forgotten}
    changed = [run for run_id, run in runs.items() if run != before.get(run_id)]
    for run in changed:
        earlier = before.get(run.run_id)
        if earlier and (earlier.source_key, earlier.relative) == (run.source_key, run.relative):
            run.run, run.stem, run.number = earlier.run, earlier.stem, earlier.number
        else:
            run.stem, run.number = "", earlier.number if earlier else run.number
    is_named_alike = (run.stem and (run.superseded, run.evidence) == _relation(before[run.run_id]) for run in changed)
    if not all(is_named_alike) or not runs.keys() >= {run_id for run_id, run in before.items() if not run.forgotten}:
        _name(runs.values(), _overwritten(rows, runs))
    composed = {run.run_id: run for run in changed if run.merged_into}
    for run_id, segments in rows.segments_of(composed).items():
        run = composed[run_id]
        for row in segments:
            row.run = row.run or row.relative
        # The names of an overwritten training's logs are those of the training after it.
        names = {name for row in segments for name in (row.run, row.relative) if not (run.superseded or row.superseded)}
        ids = {each for row in segments for each in (row.run_id, *(row.aliases or ()))}
        run.aliases = sorted((names | ids) - {run_id, run.run})


def with_outdated_names(rows: SegmentRows) -> set[str]:
    """Return the ids of the runs that have a finding which mentions another run by an outdated name."""
    named = (
        run for run in rows.composed.values() if any(f'"{kind}"' in (run.evidence or "") for kind in NAMED_IN_FINDINGS)
    )
    links = ((run, link) for run in named for link in decode_links(run.evidence) if link.kind in NAMED_IN_FINDINGS)
    return {run.run_id for run, link in links if (other := rows.run_of(link.other_id)) and other.run != link.other}


def _overwritten(rows: SegmentRows, runs: Mapping[str, RunRow]) -> set[str]:
    """Return the ids of the runs whose leading log has since been written by a later training.

    Their names get a number.
    """
    found = {run_id for run_id, run in runs.items() if run.superseded}
    for run_id, segments in rows.segments_of(run_id for run_id in found if runs[run_id].merged_into).items():
        if any(row.source_key == runs[run_id].source_key and not row.superseded for row in segments):
            found.remove(run_id)
    return found


def _name(runs: Collection[RunRow], overwritten: Collection[str]) -> None:
    """Assign unique names in place. A run that has a name keeps it, and an overwritten run gets a `#N` suffix."""
    by_source: defaultdict[SourceKey, list[RunRow]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.sequence or 0):
        by_source[run.source_key].append(run)
    stems = {
        source_key: next((run.stem for run in members if run.stem), None) for source_key, members in by_source.items()
    }
    taken = {name for run in runs if run.stem for name in (run.stem, run.run)}
    named = {stem: by_source[source_key][0] for source_key, stem in stems.items() if stem}
    unnamed = [source_key for source_key, stem in stems.items() if stem is None]
    # Where names clash, a folder's run chooses before a file's, and a logger with higher priority before others.
    for source_key in sorted(unnamed, key=lambda each: (_is_file(by_source[each][0]), FORMATS[each[0]].priority, each)):
        run = min(reversed(by_source[source_key]), key=lambda run: len(run.path))
        stem = next(name for name in _names(run, named.get(run.relative)) if name not in taken)
        stems[source_key], named[stem] = stem, run
        taken.add(stem)
    for source_key, members in by_source.items():
        _number(members, str(stems[source_key]), named, overwritten)


def _is_file(run: RunRow) -> bool:
    return run.path == layout.without_rotation(run.files[0])


def _names(run: RunRow, namesake: RunRow | None) -> Iterator[str]:
    """Yield the names that a run may take, best first, without end. `namesake` is the run that has the first name."""
    relative, main = run.relative, run.files[0]
    yield relative
    if namesake and namesake.path == run.path and not _is_file(run):
        by_file = run.log_dir == layout.without_rotation(main)
        own = layout.stem(main) if by_file else run.part[:8] if namesake.format == run.format else run.format
        yield f"{relative}/{own}"
        yield f"{relative}/{layout.basename(main)}"
    elif namesake and namesake.root == run.root and _is_file(run):
        head, stem, tail = relative.rpartition(layout.stem(main))
        yield f"{head}{layout.basename(run.path)}{tail}" if stem else relative
    above = [part for part in run.root.split("/") if part]
    if not layout.is_within(layout.parent(run.path), run.root):
        above = [part for part in layout.parent(run.path).split("/") if part]
    for count in range(1, len(above) + 1):
        yield "/".join([*above[-count:], relative])
    yield from (f"{relative}~{count}" for count in itertools.count(2))


def _number(members: list[RunRow], stem: str, stems: Collection[str], overwritten: Collection[str]) -> None:
    current = next((run for run in reversed(members) if run.run_id not in overwritten), None)
    used: set[int] = set()
    highest = max(run.number or 0 for run in members)
    for run in (run for run in members if run is not current):
        while run.number is None or run.number in used or f"{stem}#{run.number}" in stems:
            run.number = highest = highest + 1
        used.add(run.number)
    for run in members:
        run.stem, run.run = stem, stem if run is current else f"{stem}#{run.number}"
