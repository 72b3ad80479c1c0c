"""Decide which run each track of a run folder belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from runlake.pipelines import layout
from runlake.pipelines.history import Departed, StoredRun
from runlake.pipelines.reconcile import succession
from runlake.pipelines.reconcile.alignment import Aligned, align, compare
from runlake.pipelines.reconcile.draft import Draft, Reading
from runlake.pipelines.track import SAME_MOMENT_S, Stream, Track, first_step, last_step, oldest_first

_MAX_TRIED = 64
"""How many of a place's earlier trainings a track is compared with, the likeliest first."""


def match(tracks: Sequence[Track], stored: Sequence[StoredRun], reading: Reading, departed: Departed) -> list[Draft]:
    """The folder's runs. Within a stream they come oldest first."""
    by_stream: defaultdict[Stream, list[Track]] = defaultdict(list)
    for track in tracks:
        by_stream[track.stream].append(track)
    matcher = _Matcher(stored, reading, departed, set(by_stream))
    for stream in sorted(by_stream, key=lambda stream: (stream.rank, stream)):
        matcher.place(oldest_first(by_stream[stream]))
    return matcher.drafts()


class _Matcher:
    def __init__(self, stored: Sequence[StoredRun], reading: Reading, departed: Departed, on_disk: set[Stream]) -> None:
        self._reading, self._departed, self._on_disk = reading, departed, on_disk
        self._forgotten = [run for run in stored if run.row["forgotten"]]
        self._known = {run.row["run_id"] for run in stored}
        self._order: dict[Track, int] = {}
        self._by_format: defaultdict[str, defaultdict[Stream, list[Draft]]] = defaultdict(lambda: defaultdict(list))
        for run in sorted(stored, key=lambda run: (not run.row["superseded"], run.row["number"] or 0)):
            if not run.row["forgotten"]:
                self._of(run.stream).append(Draft(run.stream, reading, run, run.row["superseded"]))

    def drafts(self) -> list[Draft]:
        every = [draft for format in list(self._by_format) for draft in self._all_of(format)]
        return sorted(every, key=lambda draft: self._order[draft.tracks[-1]] if draft.tracks else -1)

    def place(self, tracks: list[Track]) -> None:
        """Give each track of one stream its run."""
        stream = tracks[0].stream
        self._order |= {track: len(self._order) + index for index, track in enumerate(tracks)}
        holder = next((draft for draft in self._of(stream) if not draft.superseded), None)
        tracks = [track for track in tracks if not self._join_better_logger(track)]
        homes: dict[Track, Draft] = {}
        # Tracks that prove their run by their values go first, so that no other takes it from them.
        for track in tracks:
            if track.training.curves and (draft := self._same_points(track)):
                homes[track] = self._add(track, draft)
        previous = holder
        for track in sorted(tracks, key=lambda track: not track.training.curves):
            if track not in homes and not self._is_forgotten(track):
                homes[track] = self._add(track, self._find(track, previous))
            previous = homes.get(track, previous)
        fresh = [
            track for track in tracks if track in homes and (self._reading.is_new(track) or not homes[track].stored)
        ]
        if fresh:
            self._supersede(stream, holder, homes[fresh[-1]])

    def _find(self, track: Track, previous: Draft | None) -> Draft:
        return (
            self._same_points(track)
            or self._same_bytes(track)
            or (previous if previous and self._resumes(previous, track) else None)
            or self._of_lesser_logger(track)
            or self._moved(track)
            or Draft(track.stream, self._reading)
        )

    def _add(self, track: Track, draft: Draft) -> Draft:
        if draft.stream != track.stream and draft in self._of(draft.stream):
            self._of(draft.stream).remove(draft)
        if not draft.tracks and draft not in self._of(track.stream):
            self._of(track.stream).append(draft)
        draft.add(track, self._order)
        return draft

    def _same_points(self, track: Track) -> Draft | None:
        drafts = self._of(track.stream)
        if track.is_snapshot:
            same = [each for each in reversed(drafts) if succession.same_snapshots(each.main, track.training)]
            # A state that only continues a run is surer than one that branches from it.
            return min(same, key=lambda each: not succession.overlap(each.main, track.training).agrees, default=None)
        # Within one file the step rules have already told the trainings apart.
        free = [each for each in drafts if not (each.tracks and each.tracks[-1].files[0] is track.files[0])]
        if len(free) > 1:
            opening = track.opening
            free.sort(key=lambda each: not (each.stored and each.stored.row["opening"] == opening))
        return next((each for each in free[:_MAX_TRIED] if succession.repeats(each.main, track.training)), None)

    def _same_bytes(self, track: Track) -> Draft | None:
        """A run that was read from these bytes before, by other settings or with its last line cut."""
        covered = self._reading.covered
        for draft in self._left_without_track(track):
            digests = draft.stored.digests if draft.stored else {}
            if any(digests.get(file.path) in covered[file.path] for file in track.files):
                return draft
        return None

    def _left_without_track(self, track: Track) -> Iterable[Draft]:
        """The stored runs of the track's stream that have no track yet, then those whose stream has no files."""
        yield from (draft for draft in self._of(track.stream) if not draft.tracks)
        for stream, drafts in self._by_format[track.stream.format].items():
            if stream not in self._on_disk and (stream.part == track.stream.part or not stream.part):
                yield from (draft for draft in drafts if not draft.tracks)

    def _resumes(self, draft: Draft, track: Track) -> bool:
        if track.is_snapshot:
            return False
        told_apart = any(each.files[0] is track.files[0] for each in draft.tracks)
        if told_apart and not (draft.stored and draft.kept().curves):
            return False
        return succession.resumes(draft.main, track.training)

    def _of_lesser_logger(self, track: Track) -> Draft | None:
        """A stored run that so far only a logger of lower standing recorded."""
        for draft in self._of_other_loggers(track, better=False):
            if not draft.tracks and align(track.training, draft.main):
                return draft
        return None

    def _moved(self, track: Track) -> Draft | None:
        covered = self._reading.covered
        nearby = (
            draft
            for draft in self._left_without_track(track)
            if draft.stored and draft.stream != track.stream and covered.keys().isdisjoint(draft.stored.digests)
        )
        if draft := next((each for each in islice(nearby, _MAX_TRIED) if _has_moved(each, track)), None):
            return draft
        # Of several that agree, the one with the same name is the likeliest.
        name = layout.last(track.path)
        for run in sorted(self._departed.like(track), key=lambda run: layout.last(run.row["path"]) != name):
            draft = Draft(run.stream, self._reading, run, run.row["superseded"])
            if run.row["run_id"] not in self._known and _has_moved(draft, track):
                self._departed.take(run)
                return draft
        return None

    def _join_better_logger(self, track: Track) -> bool:
        drafts = self._of_other_loggers(track, better=True)
        for draft in drafts:
            if aligned := align(draft.main, track.training):
                return self._join(draft, track, aligned)
        for draft in drafts:
            # An attempt that began at the last checkpoint shares no step with it, so values cannot decide.
            expected = draft.came_from(track) or any(each.is_snapshot for each in draft.tracks)
            shares_metrics = not draft.main.curves.keys().isdisjoint(track.training.curves)
            if expected and shares_metrics and not draft.superseded and succession.resumes(draft.main, track.training):
                _, fork = compare(draft.main, track.training)
                if fork is None or succession.saved_before(draft.main, fork):
                    return self._join(draft, track, Aligned(track.training))
        return False

    def _join(self, draft: Draft, track: Track, aligned: Aligned) -> bool:
        draft.joined.append((track, aligned.training))
        if aligned.unplaced:
            reason = f"these points have no step on the axis of the run's {draft.stream.format} log"
            track.files[0].reject(reason, count=aligned.unplaced, fault=False)
        return True

    def _of_other_loggers(self, track: Track, better: bool) -> list[Draft]:
        """The runs whose main logger stands above, or below, the track's. The likeliest come first."""
        own = track.stream
        drafts = [
            draft
            for format in self._by_format.keys() - {own.format}
            if ((Stream(format, "", "").rank, format) < (own.rank, own.format)) == better
            for draft in self._all_of(format)
        ]
        stem = layout.stem(own.place)
        return sorted(
            drafts,
            key=lambda each: (
                not each.came_from(track),
                layout.stem(each.stream.place) != stem,
                each.superseded,
                each.stream,
            ),
        )

    def _is_forgotten(self, track: Track) -> bool:
        return any(
            all(run.digests.get(file.path) == file.digest for file in track.files)
            and (run.stream.format != track.stream.format or run.stream.part == track.stream.part)
            for run in self._forgotten
        )

    def _supersede(self, stream: Stream, holder: Draft | None, latest: Draft) -> None:
        if holder and holder is not latest:
            copied_in = latest.written < holder.written - SAME_MOMENT_S
            if copied_in and not any(map(holder.came_from, latest.tracks)):
                latest = holder
        for draft in self._of(stream):
            draft.superseded = draft is not latest

    def _of(self, stream: Stream) -> list[Draft]:
        return self._by_format[stream.format][stream]

    def _all_of(self, format: str) -> list[Draft]:
        return [draft for drafts in self._by_format[format].values() for draft in drafts]


def _has_moved(draft: Draft, track: Track) -> bool:
    """Whether a track in a new place is a stored run that has left its own."""
    assert draft.stored is not None
    run, found = draft.main, track.training
    if not run.curves or not found.curves:
        return not run.curves and not found.curves and track.files[0].digest in draft.stored.row["digests"]
    # A new training with the same seed begins alike, so a shorter one needs more proof than its values.
    is_proven = (
        max(last_step(found.curves), last_step(found.replaced)) >= last_step(run.curves)
        or (
            layout.last(track.path) == layout.last(draft.stored.row["path"])
            and last_step(found.curves) > first_step(run.curves)
        )
        or any(file.digest in draft.stored.row["digests"] for file in track.files)
    )
    return is_proven and (succession.same_snapshots if track.is_snapshot else succession.repeats)(run, found)
