"""Tracks which stored points came from bytes that this load read again. The new reading replaces those points."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.registry import FORMATS, logs_of
from runlake.pipelines.history.changes import is_read_alike
from runlake.pipelines.model import layout, points
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Curves, Origin, Training, sources_of
from runlake.pipelines.normalize.folder import Sidecar


@dataclass(frozen=True)
class Coverage:
    """Records which of the bytes that stored points came from were read again by this load.

    A new reading replaces the points from those bytes. Points from overwritten or deleted files must be kept.
    """

    covered: Mapping[str, Set[int]]
    """For each path, the digests of the file's versions whose every byte was read again."""
    unchanged: Set[str]
    as_before: frozenset[str]
    """The paths of the unchanged files whose reader and settings are unchanged too."""
    unread: Set[str]
    """The paths that this load skipped or could not read. Their files may still hold their stored segments."""
    _sources: dict[Segment, Set[int]] = field(default_factory=dict)

    def is_new(self, read: Segment) -> bool:
        """Return whether any log of a segment that was just read is new or has changed since the last load."""
        return any(path not in self.unchanged for path in logs_of(read.row))

    def covers(self, stored: Segment, path: str) -> bool:
        """Return whether the bytes that a stored segment had from this file were all read again."""
        return stored.digests.get(path) in self.covered.get(path, ())

    def has_read(self, stored: Segment, read: Segment) -> bool:
        """Return whether `read` comes from bytes that some of the stored segment's points came from."""
        if stored not in self._sources:
            self._sources[stored] = sources_of(logged(stored.training)) or {
                stored.digests[path] for path in logs_of(stored.row)
            }
        return any(not self._sources[stored].isdisjoint(self.covered.get(path, ())) for path in logs_of(read.row))

    def unread_points(self, stored: Segment, *read: Segment) -> Training:
        """Return the stored segment's training without the points whose source bytes this load read again.

        `read` are the new segments that continue `stored`, whose files count too.
        """
        digests = {
            digest for each in (stored, *read) for path in each.row.files for digest in self.covered.get(path, ())
        }
        if len(stored.row.files) > 1 and any(each.source_key != stored.source_key for each in read):
            # The segment's other files have moved with it, and may now be segments of their own.
            moved = {(layout.basename(path), digest) for path, found in self.covered.items() for digest in found}
            digests |= {digest for path, digest in stored.digests.items() if (layout.basename(path), digest) in moved}
        return _from_origins(stored.training, lambda origin: origin.source not in digests)


def logged(training: Training) -> Training:
    """Return the training with only the points from logs, leaving out the final results from sidecar files."""
    return _from_origins(training, lambda origin: not FORMATS[origin.format].is_sidecar)


def _from_origins(training: Training, keep: Callable[[Origin], bool]) -> Training:
    if all(
        keep(origin) for curve in (*training.curves.values(), *training.replaced.values()) for origin in curve.origins
    ):
        return training
    return replace(
        training,
        curves=points.from_origins(training.curves, keep),
        replaced=points.from_origins(training.replaced, keep),
    )


def coverage_of(
    files: Sequence[File],
    read: Sequence[Segment],
    sidecars: Sequence[Sidecar],
    stored: Sequence[Segment],
    unseen: Set[str],
) -> Coverage:
    loaded = [*(file for file in files if file.status == "loaded"), *(sidecar.file for sidecar in sidecars)]
    covered = {file.path: {file.digest} for file in loaded}
    for path, digest in _earlier_versions_read(
        {file.path: file for file in loaded if file.has_only_grown}, read, stored
    ):
        covered[path].add(digest)
    for file in files:
        # The user has said that these hold no training, so the runs that they gave go.
        if file.settings.role in ("ignore", "evaluation") and file.status in ("loaded", "skipped"):
            covered.setdefault(file.path, set()).update(_versions_within(file))
    unchanged = [file for file in loaded if file.known and file.known.digest == file.digest]
    return Coverage(
        covered,
        {file.path for file in unchanged},
        frozenset(file.path for file in unchanged if is_read_alike(file)),
        unseen | {file.path for file in files if file.status == "quarantined"},
    )


def _versions_within(file: File) -> list[int]:
    """Return the file's content hash at the last load in a list, or an empty list if those bytes were overwritten."""
    digest = file.known.digest if file.known else None
    return [digest] if digest is not None and (digest == file.digest or file.has_only_grown) else []


def _earlier_versions_read(
    grown: Mapping[str, File], read: Sequence[Segment], stored: Sequence[Segment]
) -> Iterable[tuple[str, int]]:
    """Yield the path and previous content hash of each grown file whose new reading has all its earlier points.

    This must be checked, because appended text can make a reader find fewer points than before.
    """
    if not grown:
        return
    before: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for run in stored:
        for origin, count in _counts(run.training):
            before[origin.source][origin.key] += count
    now: defaultdict[File, Counter[str]] = defaultdict(Counter)
    for segment in read:
        for path in grown.keys() & segment.row.files:
            for origin, count in _counts(segment.training):
                now[grown[path]][origin.key] += count
    for file, keys in now.items():
        row = file.known
        assert row and row.digest is not None and file.format
        # A key can turn out to be an axis or a group, and the last line may have been cut.
        is_whole = all(keys[key] + 1 >= count for key, count in before[row.digest].items() if key in keys)
        if is_whole and (row.status != "loaded" or row.format == file.format.name):
            yield file.path, row.digest


def _counts(training: Training) -> Iterable[tuple[Origin, int]]:
    for curve in (*training.curves.values(), *training.replaced.values()):
        counts = np.bincount(curve.origin).tolist() if len(curve.origins) > 1 else [len(curve)]
        yield from zip(curve.origins, counts, strict=False)


def keep_steps(read: Sequence[Segment], stored: Sequence[Segment], coverage: Coverage) -> Sequence[Segment]:
    """Shift newly read segments back to their stored steps, where a format counts steps across several files.

    Without this, deleting a log's first file would restart the count at the second file.
    """
    first = {each.source_key: each for each in reversed(read) if FORMATS[each.row.format].counts_across_files}
    lost_a_file = {old.source_key for old in stored if first and not old.digests.keys() <= coverage.covered.keys()}
    shifted = {}
    for old in stored:
        if (
            old.source_key in lost_a_file
            and (new := first.get(old.source_key))
            and (shift := _lost_steps(new, old, coverage))
        ):
            training = new.training
            curves, replaced = (
                {name: replace(curve, step=curve.step + shift) for name, curve in each.items()}
                for each in (training.curves, training.replaced)
            )
            metadata = training.metadata.changed(last_step=None)
            shifted[new] = replace(new, training=replace(training, curves=curves, replaced=replaced, metadata=metadata))
    return [shifted.get(each, each) for each in read]


def _lost_steps(new: Segment, old: Segment, coverage: Coverage) -> int:
    """Return how many steps lower the new reading numbers the same points than the stored segment does."""
    sources = {digest for path in new.row.files for digest in coverage.covered.get(path, ())}
    before = points.from_origins(_every_point(old.training), lambda origin: origin.source in sources)
    now = _every_point(new.training)
    shared = (name for name in before.keys() & now.keys() if before[name].value[0] == now[name].value[0])
    return max(0, min((int(before[name].step[0] - now[name].step[0]) for name in shared), default=0))


def _every_point(training: Training) -> Curves:
    return points.union(training.replaced, training.curves)
