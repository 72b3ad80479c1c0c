"""Why some segments are one run, and why two runs are not one. It reads the warehouse, and changes nothing."""

from collections import Counter
from typing import NamedTuple

import msgspec

from runlake.pipelines.history.stored import read_segments
from runlake.pipelines.link.compare.params import differing_params
from runlake.pipelines.link.pair import Pair
from runlake.pipelines.link.rules import decide
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.load.doubts import as_argument
from runlake.pipelines.load.segment_rows import SegmentRows, read_rows
from runlake.pipelines.model import layout
from runlake.pipelines.model.links import Link, decode_links
from runlake.pipelines.model.rows import FileRow, RunRow, to_rows, to_typed_rows
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import RunMetadata
from runlake.pipelines.settings import read_settings
from runlake.schemas.stored import FILES, PARAMS
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import Snapshot, read_snapshot


class LinkExplanation(NamedTuple):
    run: RunRow
    files: list[FileRow]
    segments: dict[str, RunRow]
    """The run's segments, by the label that `links` uses for each."""
    links: list[Link]
    """The links of the run's segments, including those from its copies and forks."""
    replaced_params: list[tuple[str, str]]
    """The key and value of each param that a segment logged, and that the run's final params do not have."""


def explain_links(name: str, warehouse: str | None) -> LinkExplanation:
    snapshot = read_snapshot(warehouse)
    rows = read_rows(snapshot)
    (run,) = rows.find([name])
    (segments,) = rows.segments_of([run.run_id]).values()
    segments.sort(key=lambda row: (row.source_key != run.source_key, row.source_key, row.sequence or 0))
    labels = dict(
        zip((row.run_id for row in segments), _labels(segments) if len(segments) > 1 else [run.run], strict=True)
    )

    def label(segment_id: str) -> str:
        other = rows.run_of(segment_id)
        return labels.get(segment_id) or (other.run if other else "a forgotten run")

    every = (link for row in rows.segments.values() if not row.forgotten for link in decode_links(row.evidence))
    own = {
        (link.kind, frozenset((link.run_id, link.other_id))): link
        for link in every
        if link.run_id in labels or link.other_id in labels
    }
    links = [msgspec.structs.replace(link, run=label(link.run_id), other=label(link.other_id)) for link in own.values()]
    files = {row.path: row for row in to_typed_rows(parquet.read(snapshot, FILES), FileRow)}
    named = {labels[row.run_id]: row for row in segments}
    return LinkExplanation(
        run,
        [files[path] for path in run.files if path in files],
        named,
        links,
        _replaced_params(snapshot, run, segments),
    )


def _labels(segments: list[RunRow]) -> list[str]:
    """Return a distinct label for each segment: its name if unique, or else its file's name, numbered if repeated."""
    names = Counter(row.relative for row in segments)
    labels = [row.relative if names[row.relative] == 1 else layout.basename(row.files[0]) for row in segments]
    counts, seen = Counter(labels), Counter[str]()
    return [label if counts[label] == 1 else f"{label} ({seen.update([label]) or seen[label]})" for label in labels]


def _replaced_params(snapshot: Snapshot, run: RunRow, segments: list[RunRow]) -> list[tuple[str, str]]:
    stored = to_rows(parquet.read(snapshot, PARAMS, {row.revision for row in (run, *segments)}))
    current = {row["key"]: row["value"] for row in stored if row["revision"] == run.revision}
    rewritten = (msgspec.json.decode(row.metadata, type=RunMetadata).replaced_params or () for row in segments)
    every = [*((row["key"], row["value"]) for row in stored), *(each for params in rewritten for each in params)]
    return sorted(
        {(key, value) for key, value in every if differing_params(current, {key: value}) or key not in current}
    )


def explain_separation(name: str, other: str, warehouse: str | None) -> list[str]:
    """Return sentences that explain why two runs were not joined, or that they are in fact one."""
    snapshot = read_snapshot(warehouse)
    rows = read_rows(snapshot)
    first, second = rows.find([name, other])
    if first is second:
        return [f"{name} and {other} are one run, {first.run}. `runlake explain {as_argument(first)}` says why."]
    if (first.duplicate_of or first.run_id) == (second.duplicate_of or second.run_id):
        copy = first if first.duplicate_of else second
        return [
            f"{first.run} and {second.run} are one training, and {copy.run} does not count. "
            f"`runlake explain {as_argument(copy)}` says why."
        ]
    runs = {row.run_id: _as_run(row, rows, snapshot) for row in (first, second)}
    if first.source_key == second.source_key:
        first, second = sorted((first, second), key=lambda row: row.sequence or 0)
    else:
        first, second = sorted(
            (first, second), key=lambda row: (runs[row.run_id].late_start or 0, runs[row.run_id].logger)
        )
    decision = decide(Pair(runs[first.run_id], runs[second.run_id], may_trust_folder=True))
    lines = [f"{second.run} is not joined to {first.run}: {decision.reason}."]
    if decision.verdict in ("same", "part", "resume"):
        lines = [
            f"By themselves {second.run} and {first.run} would be joined: {decision.reason}.",
            "They are apart because another run fits as well, lies between them or contradicts one of them, "
            "or because the search did not pair them.",
        ]
    ids = {row.run_id for run in runs.values() for row in (each.row for each in run.segments)}
    noted = (link for run in runs.values() for each in run.segments for link in decode_links(each.row.evidence))
    lines += [
        f"{link.run}: {link.reason}."
        for link in noted
        if link.other_id in ids and link.kind in ("maybe", "fork", "cut_short") and link.reason != decision.reason
    ]
    return [*lines, f"If they are one training, run `runlake merge {as_argument(first)} {as_argument(second)}`."]


def _as_run(row: RunRow, rows: SegmentRows, snapshot: Snapshot) -> LinkedRun:
    """Return the run with its stored points, and the segments that it is made from."""
    settings = read_settings(snapshot.root)
    (whole,) = read_segments(snapshot, [row])
    if not row.merged_into:
        return LinkedRun.of(whole, settings)
    (segments,) = rows.segments_of([row.run_id]).values()
    segments.sort(key=lambda each: (each.source_key != row.source_key, each.sequence or 0))
    parts = [Segment(each, whole.training) for each in segments]
    return LinkedRun(parts, whole.training, settings, [whole])
