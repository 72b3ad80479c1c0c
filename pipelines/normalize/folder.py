"""From the logs of one run folder to its logged runs and sidecars."""

from collections.abc import Sequence

import numpy as np

from runlake.pipelines.extract.file import NotALog
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.read import recording_failure
from runlake.pipelines.model import layout
from runlake.pipelines.model.rows import SourceKey
from runlake.pipelines.model.training import Checkpoint, Training
from runlake.pipelines.normalize.concatenate import concatenate
from runlake.pipelines.normalize.logged_run import LoggedRun, Sidecar
from runlake.pipelines.normalize.parts import find_families, join_family
from runlake.pipelines.normalize.pieces import Pieces, find_pieces
from runlake.pipelines.normalize.trainings import normalize
from runlake.pipelines.settings import Settings
from runlake.redaction import redact_name


def normalize_logs(logs: Sequence[Log], settings: Settings) -> tuple[list[LoggedRun], list[Sidecar]]:
    """Also marks the files that gave a logged run as loaded, and those that failed with the reason."""
    groups: dict[object, list[Log]] = {}
    sidecars = []
    for log in logs:
        if log.format.is_sidecar:
            with recording_failure([log.file]):
                results = normalize(log, log.format.name, settings) if log.numbers else None
                sidecars.append(Sidecar(log.file, log.params, results))
        else:
            groups.setdefault(_joined_with(log), []).append(log)
    alone = [group[0] for group in groups.values() if len(group) == 1 and _may_be_a_part(group[0])]
    pieces = find_pieces(alone)
    taken = {log for each in pieces for log in each.logs}
    families = find_families([log for log in alone if log not in taken])
    by_log: dict[Log, list[LoggedRun]] = {}
    for each in [*pieces, *(Pieces(group) for group in groups.values() if group[0] not in taken)]:
        with recording_failure([log.file for log in each.logs]):
            by_log[each.logs[0]] = found = _logged_runs(each, settings)
            for log in each.logs if found else ():
                log.file.mark_loaded()
    for family in families:
        join_family(family, by_log)
    return [logged for found in by_log.values() for logged in found], sidecars


def _may_be_a_part(log: Log) -> bool:
    """False where the format itself says what the run is."""
    return log.log_dir is None and not (log.cumulative or log.declared)


def _joined_with(log: Log) -> object:
    """What is equal for the logs that are normalized together."""
    while log.repeats is not None:
        log = log.repeats
    return log if log.cumulative or log.log_dir is None else (log.format.name, log.log_dir, log.part)


def _logged_runs(pieces: Pieces, settings: Settings) -> list[LoggedRun]:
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
        path = path if path == layout.unarchived(log.file.path) else f"{layout.parent(path)}/{layout.stem(path)}"
    logged_runs = []
    trainings = normalize(log, format, settings)
    for training, own in zip(trainings, _own_logs(trainings, logs), strict=True):
        if own is not logs:
            for each in sorted(own, key=lambda each: each.file.listed.modified):
                training.params = training.params | each.params
        training.checkpoints = [
            Checkpoint(max(each.metadata.last_step or 0, 0), each.checkpoint) for each in logs if each.checkpoint
        ]
        source_key = SourceKey(format, log_dir, redact_name("/".join(filter(None, (log.part, training.group)))))
        label = redact_name("/".join(filter(None, (log.label or log.part, training.group))))
        own_files = files if own is logs else list(dict.fromkeys(each.file for each in own))
        why = pieces.why if len(own_files) > 1 and not cumulative else None
        logged_runs.append(LoggedRun(training, source_key, path, label, own_files, written, log.file, cumulative, why))
    return logged_runs


def _own_logs(trainings: list[Training], logs: list[Log]) -> list[list[Log]]:
    """For each training, the logs that its points came from. Those that gave no points go with the last."""
    if len(trainings) < 2 or len(logs) < 2:
        return [logs] * len(trainings)
    by_digest: dict[int, list[Log]] = {}
    for log in logs:
        by_digest.setdefault(log.file.digest, []).append(log)
    own = [[log for source in _sources(training) for log in by_digest.get(source, ())] for training in trainings]
    used = {log.file for each in own for log in each}
    own[-1] += [log for log in logs if log.file not in used]
    return [sorted(each, key=lambda log: log.file.path) or logs for each in own]


def _sources(training: Training) -> set[int]:
    curves = *training.curves.values(), *training.replaced.values()
    return {curve.origins[at].source for curve in curves for at in np.unique(curve.origin)}


def _path_and_log_dir(log: Log, file_path: str) -> tuple[str, str]:
    if log.log_dir is not None:
        return log.log_dir, log.log_dir
    own = layout.unarchived(file_path)
    if not layout.is_conventional(own):
        return own, own
    return log.file.folder, log.file.folder if log.cumulative else own
