"""Before a commit, links the changed segments with those of other folders, and writes the runs that they make."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from runlake.errors import RunlakeError
from runlake.pipelines.discover.batches import Batch
from runlake.pipelines.history.identify import identify
from runlake.pipelines.history.stored import read_segments
from runlake.pipelines.link.candidates import Candidates, IdPair, Search, stored_links
from runlake.pipelines.link.linker import link
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.load.runs import add_composed, read_composed
from runlake.pipelines.load.tables import Tables
from runlake.pipelines.model.rows import UNCHECKED, RunRow
from runlake.warehouse.storage.manifest import DataFile

_POINTS_AT_ONCE = 2_000_000
_SEGMENTS_AT_ONCE = 4096


@dataclass
class Relinked:
    segments: list[RunRow] = field(default_factory=list)
    """The segments with their new links. Their points and other rows stay as the workers stored them."""
    composed: list[RunRow] = field(default_factory=list)
    written: list[DataFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class LinkGroup:
    """A connected component of the candidate pairs: segments that can be linked without looking at any others."""

    rows: list[RunRow]
    search: Search


def groups_to_link(
    live: Mapping[str, RunRow], before: Iterable[RunRow], changed: Set[str], linked_in: Mapping[str, int], batch: Batch
) -> list[LinkGroup]:
    """Return the groups of segments that must be linked into runs again, because of the `changed` segment ids.

    A group is connected to a changed segment by a chain of candidate pairs or stored links. `live` has the current
    segments, and `before` those at the last commit, whose links count too. `linked_in` gives a folder number for each
    segment that a worker has already linked. A group within one such folder is skipped. `batch` gives the settings.
    """
    earlier = defaultdict(set)
    for first, second in stored_links(before):
        earlier[first].add(second)
        earlier[second].add(first)
    candidates = Candidates(list(live.values()), batch.settings)
    affected: set[str] = set()
    pairs: set[IdPair] = set()
    new = set(changed)
    while new:
        affected |= new
        pairs |= (found := candidates.involving(new))
        new = {each for pair in found for each in pair}.union(
            *(earlier[each] for each in new & earlier.keys())
        ) - affected
    groups = []
    for ids, own in _connected(affected & live.keys(), (pair for pair in pairs if pair[0] in live and pair[1] in live)):
        rows = [live[each] for each in sorted(ids)]
        is_alone = len(rows) == 1 and not (
            rows[0].evidence or rows[0].merged_into or rows[0].duplicate_of or _is_unchecked(rows[0])
        )
        folders = {linked_in.get(each) for each in ids}
        if not is_alone and (len(folders) > 1 or None in folders):
            groups.append(LinkGroup(rows, Search(own, candidates.cut_short)))
    return groups


def relink(
    groups: Sequence[LinkGroup], composed: Mapping[str, RunRow], batch: Batch, name_of: Callable[[str], str | None]
) -> Relinked:
    """Link each group of segments, and write the rows of the composed runs that result.

    `composed` has the current rows of such runs, by id. `batch.snapshot` must include the files that are about to be
    committed. `name_of` gives the name of a segment's run.
    """
    done = Relinked()
    for together in _read_together(groups):
        rows = [row for group in together for row in group.rows]
        segments = {each.id: each for each in read_segments(batch.snapshot, rows)}
        earlier = [composed[each] for each in sorted({row.merged_into or "" for row in rows} & composed.keys())]
        stored, tables = read_composed(batch.snapshot, earlier, batch.settings), Tables(batch)
        for group in together:
            members = [segments[row.run_id] for row in group.rows]
            try:
                runs = link(members, group.search, batch.settings, stored.read)
            except RunlakeError:
                raise
            except Exception as error:
                done.warnings.append(
                    f"{group.rows[0].path}: comparing it with other runs failed ({type(error).__name__}: {error})."
                )
                runs = [LinkedRun.of(each, batch.settings) for each in members]
            for found in identify(runs):
                is_composed = found.is_composed or _is_unchecked(found.run.row)
                linked = [found.linked(each.row, is_composed) for each in found.run.segments]
                done.segments += linked
                done.composed += [add_composed(tables, found, linked, stored, name_of)] if is_composed else []
        tables.validate()
        outcome = tables.write()
        done.written += outcome.written
        done.warnings += outcome.warnings
        batch = replace(batch, first_revision=batch.first_revision + len(rows))
    return done


def _is_unchecked(row: RunRow) -> bool:
    return (row.checked_by or "").startswith(UNCHECKED)


def _connected(ids: Set[str], pairs: Iterable[IdPair]) -> Iterable[tuple[list[str], set[IdPair]]]:
    """Return the connected components of the graph of `ids` and `pairs`, each as its ids and its pairs."""
    above = {each: each for each in ids}

    def root(each: str) -> str:
        while above[each] != each:
            above[each] = above[above[each]]
            each = above[each]
        return each

    pairs = list(pairs)
    for first, second in pairs:
        above[root(second)] = root(first)
    groups: defaultdict[str, tuple[list[str], set[IdPair]]] = defaultdict(lambda: ([], set()))
    for each in ids:
        groups[root(each)][0].append(each)
    for pair in pairs:
        groups[root(pair[0])][1].add(pair)
    return groups.values()


def _read_together(groups: Sequence[LinkGroup]) -> Iterator[list[LinkGroup]]:
    """Batch the groups by revision, since segments that were written together lie in the same files."""
    together: list[LinkGroup] = []
    points = segments = 0
    for group in sorted(groups, key=lambda group: group.rows[0].revision):
        together.append(group)
        points, segments = points + sum(row.points for row in group.rows), segments + len(group.rows)
        if points >= _POINTS_AT_ONCE or segments >= _SEGMENTS_AT_ONCE:
            yield together
            together, points, segments = [], 0, 0
    if together:
        yield together
