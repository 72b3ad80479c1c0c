"""Turn the logs of one run folder into segments and sidecars."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from runlake.common.redaction import redact_name
from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.read import recording_failure
from runlake.pipelines.model import layout
from runlake.pipelines.model.rows import RunRow, SourceKey, microseconds
from runlake.pipelines.model.segment import SAME_MOMENT_S, Segment
from runlake.pipelines.model.training import Checkpoint, Param, Training, first_step, last_step, sources_of
from runlake.pipelines.normalize.evaluations import keep_as_scores
from runlake.pipelines.normalize.launch import add_system_metrics, provenance_of
from runlake.pipelines.normalize.siblings.concatenate import concatenate
from runlake.pipelines.normalize.siblings.families import find_families
from runlake.pipelines.normalize.siblings.pieces import Pieces, find_pieces
from runlake.pipelines.normalize.trainings import normalize
from runlake.pipelines.settings import Settings


class Sidecar(NamedTuple):
    """A file, such as a config or final results, that describes a run whose log lies beside it."""

    file: File
    params: dict[str, Param]
    results: list[Training] | None
    """Its final results, or None if it holds only params."""


def normalize_logs(
    logs: Sequence[Log], settings: Settings, had_logs: bool = False
) -> tuple[list[Segment], list[Sidecar]]:
    """Normalize a run folder's logs, and return the segments, oldest first within a source key, and the sidecars.

    Files that gave a segment are marked as loaded, and files that failed get the reason. `had_logs` says that the
    warehouse has runs from this folder. A results file then belongs to those, even if their logs are gone.
    """
    groups: dict[object, list[Log]] = {}
    sidecars = []
    lone_results = None if had_logs else _results_without_a_log(logs)
    for log in logs:
        if log is lone_results:
            log.log_dir = log.file.folder
        if log.format.is_sidecar and log is not lone_results:
            with recording_failure([log.file]):
                results = normalize(log, log.format.name, settings) if log.numbers else None
                sidecars.append(Sidecar(log.file, log.params, results))
        else:
            groups.setdefault(_grouping_key(log), []).append(log)
    possible_parts = [group[0] for group in groups.values() if len(group) == 1 and _may_be_a_part(group[0])]
    pieces = find_pieces(possible_parts)
    concatenated = {log for each in pieces for log in each.logs}
    configured = {sidecar.file.folder for sidecar in sidecars if sidecar.params}
    families = find_families([log for log in possible_parts if log not in concatenated], configured)
    by_log = []
    for each in [*pieces, *(Pieces(group) for group in groups.values() if group[0] not in concatenated)]:
        with recording_failure([log.file for log in each.logs]):
            if found := _segments(each, families.get(each.logs[0]), settings):
                if each.logs[0].file.settings.role == "evaluation":
                    keep_as_scores(found, each.logs[0].file)
                else:
                    by_log.append(found)
                for log in each.logs:
                    log.file.mark_loaded()
    segments = _oldest_first(by_log)
    last = {segment.source_key: segment for segment in segments}
    for segment in segments:
        segment.row.superseded = segment is not last[segment.source_key]
    return segments, sidecars


def _results_without_a_log(logs: Sequence[Log]) -> Log | None:
    """Return the results file to load as a run, if a Trainer job left nothing else. Otherwise return None.

    The file must state a runtime.
    """
    if not all(log.format.is_sidecar for log in logs):
        return None
    timed = (log for log in logs if any(series.key.endswith("_runtime") for series in log.numbers))
    return min(timed, key=lambda log: (log.file.name.startswith("all_"), log.file.path), default=None)


def _may_be_a_part(log: Log) -> bool:
    """Return whether a log may hold only a part of a run, such as one split or one rank.

    It cannot if its format or a setting defines the run.
    """
    return log.log_dir is None and not (log.cumulative or log.declared or log.file.settings.role == "evaluation")


def _grouping_key(log: Log) -> object:
    """Return a key that is equal for the logs that are normalized together."""
    while log.repeats is not None:
        log = log.repeats
    return log if log.cumulative or log.log_dir is None else (log.format.name, log.log_dir, log.part)


def _segments(pieces: Pieces, family: str | None, settings: Settings) -> list[Segment]:
    """Concatenate and normalize the logs of `pieces`, and return a segment for each training in them.

    `family` is the path that the logs share with the other parts of their run, if any: see `find_families`.
    """
    logs = pieces.logs
    if any(log.deleted for log in logs):
        raise NotALog("its run was deleted in the tracker.")
    format, cumulative = logs[0].format.name, logs[0].cumulative
    log = logs[0] if cumulative else concatenate(logs, in_order=pieces.path is not None)
    files = list(dict.fromkeys([log.file, *(each.file for each in logs)]))
    written = log.file.listed.modified if cumulative else max(file.listed.modified for file in files)
    path, log_dir = _path_and_log_dir(log, pieces.path or log.file.path)
    if pieces.path and path != log.file.folder:
        # The run is named without the extension, also when no file has exactly this name.
        path = path if path == layout.without_rotation(log.file.path) else f"{layout.parent(path)}/{layout.stem(path)}"
    segments = []
    trainings = normalize(log, format, settings)
    add_system_metrics(trainings, logs)
    for training, own in zip(trainings, _own_logs(trainings, logs), strict=True):
        training.metadata.provenance = provenance_of(own, logs)
        if own is not logs:
            for each in sorted(own, key=lambda each: each.file.listed.modified):
                training.params = training.params | each.params
        training.checkpoints = [
            Checkpoint(max(each.metadata.last_step or 0, 0), each.checkpoint) for each in logs if each.checkpoint
        ]
        own_files = files if own is logs else list(dict.fromkeys(each.file for each in own))
        row = RunRow(
            format=format,
            path=path,
            log_dir=log_dir,
            part=redact_name("/".join(filter(None, (log.part, training.group)))),
            files=[file.path for file in own_files],
            digests=[file.digest for file in own_files],
            modified_at=microseconds(written),
            first_entry_hash=_first_entry_hash(training),
            begins=training.begins,
            family=family,
            joins=[f"its files are one log: {pieces.why}"] if len(own_files) > 1 and not cumulative else None,
        )
        label = redact_name("/".join(filter(None, (log.label or log.part, training.group))))
        segments.append(Segment(row, training, label))
    return segments


def _first_entry_hash(training: Training) -> int:
    """Hash the first entry, which stays as it is while the log grows."""
    curves = training.curves
    first = first_step(curves)
    # Evaluation can add to a step that was already logged, so only one training value is taken.
    names = sorted(
        (name for name, curve in curves.items() if curve.step[0] == first),
        key=lambda name: (name.split != "train", name.metric != "loss", name.metric == "learning_rate", name),
    )
    value = curves[names[0]].value[:1] if names else np.empty(0)
    return xxhash.xxh3_64_intdigest(f"{training.format} {first} ".encode() + value.tobytes()) >> 1


def _own_logs(trainings: list[Training], logs: list[Log]) -> list[list[Log]]:
    """Return, for each training, the logs that its points came from. Logs without points go with the last."""
    if len(trainings) < 2 or len(logs) < 2:
        return [logs] * len(trainings)
    by_digest: dict[int, list[Log]] = {}
    for log in logs:
        by_digest.setdefault(log.file.digest, []).append(log)
    own = [[log for source in sources_of(training) for log in by_digest.get(source, ())] for training in trainings]
    used = {log.file for each in own for log in each}
    own[-1] += [log for log in logs if log.file not in used]
    return [sorted(each, key=lambda log: log.file.path) or logs for each in own]


def _path_and_log_dir(log: Log, file_path: str) -> tuple[str, str]:
    """Return the `path` and `log_dir` of a log's run. A file with a logger's default name has its folder as `path`."""
    if log.log_dir is not None:
        return log.log_dir, log.log_dir
    own = layout.without_rotation(file_path)
    if not layout.has_default_name(own):
        return own, own
    return log.file.folder, log.file.folder if log.cumulative else own


def _oldest_first(by_log: list[list[Segment]]) -> list[Segment]:
    """Flatten the logs' segments, ordering the files of one format, folder and run id by modification time.

    Among logs that were written at about the same time, the one that reaches the highest step comes last.
    """
    if len(by_log) == 1:
        return by_log[0]
    by_source: dict[SourceKey, dict[int, list[Segment]]] = {}
    for index, segments in enumerate(sorted(by_log, key=lambda segments: segments[0].written)):
        for segment in segments:
            by_source.setdefault(segment.source_key, {}).setdefault(index, []).append(segment)
    simultaneous_groups: list[list[list[Segment]]] = []
    for _, logs in sorted(by_source.items()):
        simultaneous_groups.append([])
        for segments in logs.values():
            if simultaneous_groups[-1] and segments[0].written - simultaneous_groups[-1][-1][0].written > SAME_MOMENT_S:
                simultaneous_groups.append([])
            simultaneous_groups[-1].append(segments)
    return [
        segment
        for simultaneous in simultaneous_groups
        for segments in sorted(simultaneous, key=_final_step)
        for segment in segments
    ]


def _final_step(segments: list[Segment]) -> int:
    return max(segments[-1].training.metadata.last_step or 0, last_step(segments[-1].training.curves))
