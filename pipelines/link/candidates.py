"""Finds the candidate pairs: segments whose points are worth comparing.

Pairs come from the segments' rows alone (paths, ids and sampled values), without trying every pair.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import combinations, islice, pairwise
from operator import attrgetter

import numpy as np

from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.link.compare.agreement import significant_digits
from runlake.pipelines.link.compare.samples import sampled_curves
from runlake.pipelines.link.corrections import corrections_of
from runlake.pipelines.link.launches import launch_of, unnumbered
from runlake.pipelines.link.pair import folder_of, tracker_folder
from runlake.pipelines.link.probes import Probes
from runlake.pipelines.link.run import file_settings, tracker_id
from runlake.pipelines.link.thresholds import PROOF_DIGITS
from runlake.pipelines.link.trial_evidence import numbers_in_path, trial_number
from runlake.pipelines.model import layout, part_names
from runlake.pipelines.model.links import decode_links
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.settings import Settings

IdPair = tuple[str, str]

MAX_ANCHORS = 8
MAX_NEIGHBOURS = 12
MAX_IN_RUN_FOLDER = 48
"""In a run folder with more segments than this, those of two loggers must share values or a name to be compared."""
MAX_EARLIER_LAUNCHES = 8
MAX_NEAREST = 4
"""How many neighbours on each side, by name and by last step, a late-starting segment is compared with."""
_FEW_CHANGES = 256


@dataclass
class Search:
    """The candidate pairs among some segments, as pairs of segment ids."""

    pairs: set[IdPair] = field(default_factory=set)
    cut_short: dict[str, str] = field(default_factory=dict)
    """For each segment id whose search hit a limit, a message that says which comparisons were skipped."""


class Candidates:
    def __init__(self, rows: Sequence[RunRow], settings: Settings) -> None:
        self.cut_short: dict[str, str] = {}
        self._listed = {*_same_logs(rows), *_corrected(rows, settings), *stored_links(rows)}
        self._rows = rows = sorted(
            (row for row in rows if row.points or row.last_step), key=attrgetter("path", "part", "run_id")
        )
        self._folders = list(map(folder_of, rows))
        filled = [row for row in rows if row.points]
        first = {row.fingerprint: row for row in reversed(filled)}
        self._distinct = [row for row in filled if first[row.fingerprint] is row]
        self._probes = Probes(*sampled_curves([row.samples for row in self._distinct]))
        repeated = {row.fingerprint for row in filled if first[row.fingerprint] is not row}
        groups = [
            *_grouped((row for row in filled if row.fingerprint in repeated), attrgetter("fingerprint")).values(),
            *_grouped((row for row in filled if row.part), tracker_id).values(),
            *_grouped((row for row in filled if row.family), attrgetter("family", "format", "part")).values(),
        ]
        self._listed.update(pair for members in groups for pair in _pairs_in_group(members))
        self._listed.update(_captured_outputs(filled), self._possible_resumes(filled), _logs_of_trials(rows))
        openings = ((self._distinct[a], self._distinct[b]) for a, b in self._probes.same_openings())
        self._listed.update((a.run_id, b.run_id) for a, b in openings if a.format != b.format)
        endings = ((self._distinct[a], self._distinct[b]) for a, b in self._probes.same_endings())
        self._listed.update((a.run_id, b.run_id) for a, b in endings if a.keys_hash == b.keys_hash)

    def involving(self, ids: Set[str]) -> set[IdPair]:
        """Return the candidate pairs that include at least one of the segments `ids`."""
        around = self._around(ids)
        listed = (*self._listed, *_neighbours(around), *self._in_run_folders(around))
        is_asked = np.array([row.run_id in ids for row in self._distinct], bool)
        matching = ((self._distinct[a], self._distinct[b]) for a, b in self._probes.matching(is_asked))
        return {pair for pair in listed if pair[0] in ids or pair[1] in ids} | {
            (a.run_id, b.run_id)
            for a, b in matching
            # Runs of one script that are as long as each other must end alike too.
            if (a.keys_hash, a.points) != (b.keys_hash, b.points) or a.samples == b.samples
        }

    def _around(self, ids: Set[str]) -> list[RunRow]:
        """Return the rows that may be paired with the segments `ids` by location: those in or below nearby folders."""
        if len(ids) > _FEW_CHANGES or len(ids) >= len(self._rows):
            return self._rows
        located = list(zip(self._rows, self._folders, strict=True))
        own = {folder for row, folder in located if row.run_id in ids}
        run_folders = {row.run_folder for row in self._rows if row.run_id in ids} - {None}
        above = {each for folder in own for each in (layout.parent(folder), layout.parent(layout.parent(folder)))}
        tops = own | above.intersection(self._folders)
        below = tuple(f"{folder}/" for folder in tops)
        return [
            row
            for row, folder in located
            if folder in tops or folder.startswith(below) or row.run_folder in run_folders
        ]

    def _in_run_folders(self, rows: Sequence[RunRow]) -> Iterator[IdPair]:
        """Pair the logs of different formats in each run folder."""
        for members in _grouped(rows, attrgetter("run_folder")).values():
            if len(members) < 2 or len({row.format for row in members}) < 2:
                continue
            groups = [members]
            if len(members) > MAX_IN_RUN_FOLDER:
                groups = list(_grouped(members, lambda row: part_names.shared_stem(row.files[0])).values())
                why = (
                    f"its folder has {len(members):,} segments, "
                    "so it was compared only with those that share its name or some values"
                )
                self.cut_short |= dict.fromkeys((row.run_id for row in members), why)
            for group in (group for group in groups if len(group) <= MAX_IN_RUN_FOLDER):
                yield from ((a.run_id, b.run_id) for a, b in combinations(group, 2) if a.format != b.format)

    def _possible_resumes(self, rows: Sequence[RunRow]) -> Iterator[IdPair]:
        """Pair each log that starts late with the logs that it may resume: earlier launches, and nearby logs.

        A log starts late if its first step is well past 0.
        """
        late = [row for row in rows if row.late_start and row.begins == "log"]
        if not late:
            return
        yield from _earlier_launches(rows, late)
        yield from _named_checkpoints(rows, late)
        places: list[Callable[[RunRow], Hashable]] = [
            lambda row: (row.format, folder_of(row)),
            lambda row: (row.format, layout.parent(folder_of(row))),
            lambda row: (row.format, unnumbered(row.path)),
        ]
        for place in places:
            groups = _grouped(rows, place)
            for key, late_in_group in _grouped(late, place).items():
                yield from self._nearest(groups[key], late_in_group)

    def _nearest(self, by_name: list[RunRow], late: Sequence[RunRow]) -> Iterator[IdPair]:
        by_end = sorted(by_name, key=lambda row: row.last_step or 0)
        ends, position = [row.last_step or 0 for row in by_end], {row.run_id: at for at, row in enumerate(by_name)}
        earliest = min(row.late_start or 0 for row in by_name)
        for row in (row for row in late if (row.late_start or 0) > earliest):
            start, at = row.late_start or 0, position[row.run_id]
            # A resume's first step is at most twice the last step of the run that it resumes.
            reaching, stop = bisect_left(ends, start // 2), bisect_left(ends, start)
            near = by_end[reaching:]
            if len(by_end) - reaching > 4 * MAX_NEAREST:
                self.cut_short[row.run_id] = (
                    f"it begins late, and was compared only with the nearest "
                    f"of the {len(by_end) - reaching - 1:,} logs beside it that got as far"
                )
                near = [
                    *by_name[max(at - MAX_NEAREST, 0) : at + MAX_NEAREST + 1],
                    *by_end[max(stop - MAX_NEAREST, 0) : stop + MAX_NEAREST],
                ]
            yield from (
                (each.run_id, row.run_id)
                for each in near
                if (each.late_start or 0) < start <= 2 * (each.last_step or 0) + 1
            )


def search_among(rows: Sequence[RunRow], settings: Settings) -> Search:
    if len(rows) < 2:
        return Search()
    candidates = Candidates(rows, settings)
    return Search(candidates.involving({row.run_id for row in rows}), candidates.cut_short)


def stored_links(rows: Iterable[RunRow]) -> Iterator[IdPair]:
    """Yield the id pairs of the segments that are already linked.

    These are always compared again, so that a search limit cannot drop an existing link.
    """
    for row in rows:
        if row.evidence or row.duplicate_of or row.merged_into:
            others = row.duplicate_of, row.merged_into, *(link.other_id for link in decode_links(row.evidence))
            yield from ((row.run_id, other) for other in others if other and other != row.run_id)


def _grouped(rows: Iterable[RunRow], key: Callable[[RunRow], Hashable]) -> dict[Hashable, list[RunRow]]:
    groups = defaultdict(list)
    for row in rows:
        if (value := key(row)) is not None:
            groups[value].append(row)
    return groups


def _same_logs(rows: Sequence[RunRow]) -> Iterator[IdPair]:
    overwritten = {row.log_dir for row in rows if row.superseded}
    for members in _grouped((row for row in rows if row.log_dir in overwritten), attrgetter("source_key")).values():
        yield from pairwise(row.run_id for row in sorted(members, key=lambda row: row.sequence or 0))


def _corrected(rows: Sequence[RunRow], settings: Settings) -> Iterator[IdPair]:
    by_merge: defaultdict[int, dict[str, list[RunRow]]] = defaultdict(dict)
    for row in (row for row in rows if row.corrections):
        for each in corrections_of(row):
            by_merge[each.number].setdefault(each.side, []).append(row)
    for sides in by_merge.values():
        for ours, theirs in pairwise(sides.values()):
            yield from ((a.run_id, b.run_id) for a in ours for b in theirs if a is ours[0] or b is theirs[0])
    if any(block.run for block in settings.files):
        current = (row for row in rows if not row.superseded)
        for members in _grouped(current, lambda row: file_settings(row, settings).run).values():
            yield from _pairs_in_group(members)


def _pairs_in_group(members: list[RunRow]) -> Iterator[IdPair]:
    """Pair each segment with the group's first eight, and with its neighbour by name."""
    for at, row in enumerate(members):
        yield from ((other.run_id, row.run_id) for other in members[: min(at, MAX_ANCHORS)])
    if len(members) > MAX_ANCHORS:
        yield from pairwise(row.run_id for row in sorted(members, key=lambda row: row.path.split("/")[::-1]))


def _neighbours(rows: Sequence[RunRow]) -> Iterator[IdPair]:
    """Pair different kinds of log in and below one folder. They may share no value, as when one logs epoch means."""
    by_folder = _grouped(rows, folder_of)
    below: defaultdict[str, list[RunRow]] = defaultdict(list)
    for folder, members in by_folder.items():
        for above in (parent := layout.parent(str(folder)), layout.parent(parent)):
            if above in by_folder:
                below[above] += members
    for folder, members in by_folder.items():
        near = [*members, *below.get(str(folder), ())]
        if 1 < len(near) <= MAX_NEIGHBOURS:
            for at, row in enumerate(members):
                yield from ((row.run_id, other.run_id) for other in near[at + 1 :] if other.keys_hash != row.keys_hash)


def _captured_outputs(rows: Sequence[RunRow]) -> Iterator[IdPair]:
    outputs = [row for row in rows if layout.is_captured_output(row.files[0])]
    by_folder = _grouped(rows, tracker_folder) if outputs else {}
    for output in outputs:
        near = by_folder[tracker_folder(output)][:MAX_NEIGHBOURS]
        yield from ((row.run_id, output.run_id) for row in near if row.format != output.format)


def _logs_of_trials(rows: Sequence[RunRow]) -> Iterator[IdPair]:
    """Pair each tuner trial with the logs that have its exact learning rate, and nearby logs with its number."""
    trials = [row for row in rows if FORMATS[row.format].holds_trials]
    if not trials:
        return
    logs = [row for row in rows if not FORMATS[row.format].holds_trials]
    by_rate = _grouped(logs, attrgetter("learning_rate"))
    by_number: defaultdict[str, list[RunRow]] = defaultdict(list)
    for row in logs:
        for number in numbers_in_path(row):
            by_number[number].append(row)

    def numbered_within(folder: str, number: str) -> list[RunRow]:
        start = bisect_left(by_number[number], f"{folder}/", key=attrgetter("path"))
        return [row for row in by_number[number][start : start + MAX_NEIGHBOURS] if row.path.startswith(f"{folder}/")]

    for trial in trials:
        folder, number, rate = layout.parent(trial.files[0]), trial_number(trial), trial.learning_rate
        near = numbered_within(folder, number) or numbered_within(layout.parent(folder), number)
        alike = by_rate.get(rate, []) if rate and significant_digits(rate) >= PROOF_DIGITS else []
        yield from ((row.run_id, trial.run_id) for row in (*near, *alike[:MAX_NEIGHBOURS]))


def _earlier_launches(rows: Sequence[RunRow], late: Sequence[RunRow]) -> Iterator[IdPair]:
    late_ids = {row.run_id for row in late}
    formats = {row.format for row in late}
    for members in _grouped(
        (row for row in rows if row.format in formats), lambda row: (row.format, launch_of(row.path).series)
    ).values():
        members.sort(key=lambda row: (launch_of(row.path).order, row.sequence or 0))
        for at, row in enumerate(members):
            if row.run_id in late_ids:
                earlier = members[max(at - MAX_EARLIER_LAUNCHES, 0) : at]
                if any((each.late_start or 0) < (row.late_start or 0) for each in earlier):
                    yield from ((each.run_id, row.run_id) for each in earlier if each.path != row.path)


def _named_checkpoints(rows: Sequence[RunRow], late: Sequence[RunRow]) -> Iterator[IdPair]:
    naming = [row for row in late if row.resumes_from]
    by_name = _grouped(rows, lambda row: layout.basename(folder_of(row))) if naming else {}
    for row in naming:
        named = str(row.resumes_from)
        found = (
            each for each in by_name.get(layout.basename(named), ()) if f"/{folder_of(each)}".endswith(f"/{named}")
        )
        yield from ((each.run_id, row.run_id) for each in islice(found, MAX_NEIGHBOURS) if each is not row)
