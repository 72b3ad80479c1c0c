"""Before a commit, compare the changed runs with those of other folders, and write the runs that they make together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import msgspec

from runlake.errors import RunlakeError
from runlake.pipelines.discover.batches import Batch
from runlake.pipelines.load.tables import Tables
from runlake.pipelines.model.links import decode_links, encode_links
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.normalize.path_params import params_of_path
from runlake.pipelines.reconcile.candidates import Candidates, Pair
from runlake.pipelines.reconcile.evidence.twins import Record, run_setting
from runlake.pipelines.reconcile.folder import Run
from runlake.pipelines.reconcile.history import read_history
from runlake.pipelines.reconcile.job_outputs import error_of_parts
from runlake.pipelines.reconcile.whole_runs import WholeRun, whole_runs
from runlake.redaction import redact
from runlake.warehouse.storage.manifest import DataFile

_POINTS_AT_ONCE = 2_000_000
_RUNS_AT_ONCE = 4096
_FEW_POINTS = 32
_LONG_RUN = 10_000


@dataclass
class Merging:
    batch: Batch
    """Its snapshot includes the files that are about to be committed."""
    runs: Mapping[str, RunRow]
    """As their folders gave them. Their `duplicate_of`, `merged_into` and `evidence` are set here."""
    merged: dict[str, RunRow]
    """The runs that are made of others. It is brought up to date."""
    before: Mapping[str, RunRow]
    """`runs` as the load found them."""
    written: list[DataFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def update(self, changed: Set[str]) -> None:
        """`changed` are the ids of the runs that are new, different or gone."""
        live = {run_id: run for run_id, run in self.runs.items() if not run.forgotten}
        were_copies = set(self._were_copies(live, changed))
        affected, pairs = self._affected(live, changed, were_copies)
        earlier = {run_id: self.merged.pop(run_id) for run_id in affected & self.merged.keys()}
        for run_id in affected & self.runs.keys():
            run = self.runs[run_id]
            run.duplicate_of = run.merged_into = run.evidence = None
        for groups in _batches(_connected(pairs), live):
            self._merge(groups, were_copies, earlier)

    def _were_copies(self, live: Mapping[str, RunRow], changed: Set[str]) -> Iterator[Pair]:
        """Each run that has exactly the points that another had before it went on, and that other."""
        outgrown = {
            earlier.fingerprint: run
            for run_id in sorted(changed & self.before.keys() & live.keys())
            if 0 < (earlier := self.before[run_id]).points < (run := live[run_id]).points
        }
        for run in live.values():
            original = None
            if (earlier_self := self.before.get(run.run_id)) is None:
                original = outgrown.get(run.fingerprint)
            elif run.duplicate_of and earlier_self.fingerprint == run.fingerprint:
                links = decode_links(run.evidence)
                original = live.get(
                    next((each.other_id for each in links if each.run_id == run.run_id), run.duplicate_of)
                )
            # Where the values can prove it, they alone decide, so that the order of loading does not.
            if original and original.keys_hash == run.keys_hash and run.points < min(original.points, _FEW_POINTS):
                yield run.run_id, original.run_id

    def _affected(self, live: Mapping[str, RunRow], changed: Set[str], known: Set[Pair]) -> tuple[set[str], set[Pair]]:
        """The changed runs with all that they are or were linked to, however indirectly, and the pairs to compare."""
        linked = defaultdict(set)
        for run_id, other in (*known, *_stored_links(self.before.values()), *_stored_links(self.runs.values())):
            linked[run_id].add(other)
            linked[other].add(run_id)
        candidates = Candidates(list(live.values()), self.batch.settings)
        affected: set[str] = set()
        pairs: set[Pair] = set()
        new = set(changed)
        while new:
            affected |= new
            found = candidates.involving(new)
            pairs |= found
            reached = {each for pair in found for each in pair}.union(*(linked[each] for each in new & linked.keys()))
            new = reached - affected
        return affected, pairs | {pair for pair in known if pair[0] in affected}

    def _merge(self, groups: list[list[Pair]], were_copies: Set[Pair], earlier: Mapping[str, RunRow]) -> None:
        settings, tables = self.batch.settings, Tables(self.batch)
        rows = [self.runs[run_id] for run_id in {each for pairs in groups for pair in pairs for each in pair}]
        records = {
            run.row.run_id: Record(
                run.row,
                run.training,
                redact(params_of_path(run.row, settings)) | run.training.params,
                run_setting(run.row, settings),
            )
            for run in read_history(self.batch.snapshot, rows)
        }

        def place(record: Record) -> tuple[str, str, int]:
            return record.row.path, record.row.part, record.row.number or 0

        for group in groups:
            members = sorted({records[each] for pair in group for each in pair}, key=place)
            order = {record.row.run_id: at for at, record in enumerate(members)}
            pairs = [
                (members[a], members[b])
                for a, b in sorted({(*sorted(map(order.__getitem__, pair)),) for pair in group})
            ]
            copies = {(records[pair[0]], records[pair[1]]) for pair in group if pair in were_copies}
            try:
                wholes = whole_runs(members, pairs, copies, self._seniority)
            except RunlakeError:
                raise
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                self.warnings.append(f"{members[0].row.path}: comparing it with other runs failed ({problem}).")
                continue
            for whole in wholes:
                self._store(whole, tables, earlier)
        if tables.outcome.runs:
            tables.validate()
            tables.write()
            self.written += tables.outcome.written
            self.merged |= {row.run_id: row for row in tables.outcome.runs}
            self.warnings += tables.outcome.warnings
            self.batch = replace(self.batch, first_revision=self.batch.first_revision + len(tables.outcome.runs))

    def _seniority(self, record: Record) -> tuple[bool, bool, bool, int, int, str]:
        """Of two equal runs, the one that counted before this load goes on counting."""
        row = record.row
        earlier = self.before.get(row.run_id)
        is_new = earlier is None or earlier.fingerprint != row.fingerprint
        was_copy = bool(earlier and earlier.duplicate_of)
        return is_new, was_copy, row.superseded, row.path.count("/"), len(row.path), row.path

    def _store(self, whole: WholeRun, tables: Tables, earlier: Mapping[str, RunRow]) -> None:
        parts = [part.row for part in whole.parts]
        # The run keeps the id that it had, also when a better logger of it turns up.
        run_id = min(parts, key=lambda row: (row.run_id not in earlier, row.run_id not in self.before)).run_id
        for copy in whole.copies:
            copy.row.duplicate_of = run_id
        own = defaultdict(list)
        for link in whole.links:
            own[link.run_id].append(link)
        for record in (*whole.parts, *whole.copies):
            record.row.evidence = encode_links(own[record.row.run_id])
        if whole.record is whole.parts[0] and all(link.kind == "copy" for link in whole.links):
            return
        for part in parts:
            part.merged_into = run_id
        digests = {path: digest for part in parts for path, digest in zip(part.files, part.digests, strict=True)}
        names = {name for part in parts for name in (part.run, part.run_id, *(part.aliases or ()))}
        stored = earlier.get(run_id)
        seen = max(parts, key=lambda part: part.last_seen_at or 0)
        row = msgspec.structs.replace(
            parts[0],
            run_id=run_id,
            superseded=whole.superseded,
            modified_at=max((part.modified_at for part in parts if part.modified_at is not None), default=None),
            attached=any(part.attached for part in parts),
            last_seen_at=seen.last_seen_at,
            stalls_at=seen.stalls_at,
            eta=seen.eta,
            error=error_of_parts(parts),
            files=list(digests),
            digests=list(digests.values()),
            joins=[each for part in parts for each in part.joins or ()],
            aliases=sorted(names - {run_id, parts[0].run}),
            evidence=encode_links(whole.links),
            # A new run's findings are as old as those of its first part.
            revision=(stored or parts[0]).revision,
            content=stored.content if stored else 0,
            points_revision=stored.points_revision if stored else None,
            appended=stored.appended if stored else None,
            sources=stored.sources if stored else None,
        )
        # Reading a short run back costs more than writing it again.
        history = read_history(self.batch.snapshot, [stored])[0] if stored and stored.points > _LONG_RUN else None
        tables.add_run(Run.since(history, row, replace(whole.record.training, links=whole.links)))


def _stored_links(runs: Iterable[RunRow]) -> Iterator[Pair]:
    for run in runs:
        if run.evidence or run.duplicate_of or run.merged_into:
            others = run.duplicate_of, run.merged_into, *(link.other_id for link in decode_links(run.evidence))
            yield from ((run.run_id, other) for other in others if other)


def _connected(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """The pairs in groups that share no run."""
    above: dict[str, str] = {}

    def root(run_id: str) -> str:
        while above.setdefault(run_id, run_id) != run_id:
            above[run_id] = above[above[run_id]]
            run_id = above[run_id]
        return run_id

    pairs = sorted(pairs)
    for first, second in pairs:
        above[root(second)] = root(first)
    groups = defaultdict(list)
    for pair in pairs:
        groups[root(pair[0])].append(pair)
    return list(groups.values())


def _batches(groups: Sequence[list[Pair]], runs: Mapping[str, RunRow]) -> Iterator[list[list[Pair]]]:
    """Runs that were written together are read together."""
    batch: list[list[Pair]] = []
    points = 0
    for group in sorted(groups, key=lambda pairs: runs[pairs[0][0]].revision):
        batch.append(group)
        points += sum(runs[run_id].points for run_id in {each for pair in group for each in pair})
        if points >= _POINTS_AT_ONCE or len(batch) >= _RUNS_AT_ONCE:
            yield batch
            batch, points = [], 0
    if batch:
        yield batch
