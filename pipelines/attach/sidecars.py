"""Gives each segment the params of the sidecars beside its logs, and each run their final results."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as changed

from runlake.pipelines.attach.on_disk import RunOnDisk
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model import layout, points
from runlake.pipelines.model.provenance import merged
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Param, Training
from runlake.pipelines.normalize.folder import Sidecar


def with_sidecar_params(segments: Sequence[Segment], sidecars: Sequence[Sidecar]) -> Sequence[Segment]:
    """Add each sidecar's params to the segments that it applies to, overriding the params from their logs.

    A sidecar is a config or results file beside a log.
    """
    own = defaultdict(list)
    for sidecar in sorted(sidecars, key=_precedence):
        for at in _described(sidecar, [segment.row for segment in segments]) if sidecar.results is None else ():
            own[at].append(sidecar)

    def described(segment: Segment, sidecars: list[Sidecar]) -> Segment:
        metadata = segment.training.metadata
        provenance = merged(*(each.file.provenance for each in sidecars), metadata.provenance)
        params = segment.training.params | _params(sidecars)
        training = replace(segment.training, params=params, metadata=metadata.changed(provenance=provenance))
        return replace(segment, row=with_files(segment.row, sidecars), training=training)

    return [described(segment, own[at]) if at in own else segment for at, segment in enumerate(segments)]


def results_of_runs(sidecars: Sequence[Sidecar], runs: Sequence[RunOnDisk]) -> dict[RunOnDisk, list[Sidecar]]:
    """Assign each sidecar with final results to a run.

    An unchanged file stays with the run that already has it. A sidecar that fits several runs equally goes to none.
    """
    found = defaultdict(list)
    for sidecar in sorted((each for each in sidecars if each.results is not None), key=_precedence):
        file = sidecar.file
        rows = [changed(each.run.row, files=each.log_paths, superseded=each.superseded) for each in runs]
        current = [runs[at] for at in _described(sidecar, rows)]
        earlier = [
            each for each in runs if any(part.digests.get(file.path) == file.digest for part in each.run.segments)
        ]
        best = min((each.run.logger for each in current), default=None)
        leading = [each for each in current if each.run.logger == best]
        for each in earlier or (leading if len(leading) == 1 else []):
            found[each].append(sidecar)
    return found


def with_files(row: RunRow, sidecars: Sequence[Sidecar]) -> RunRow:
    digests = dict(zip(row.files, row.digests, strict=True)) | {each.file.path: each.file.digest for each in sidecars}
    return changed(row, files=list(digests), digests=list(digests.values()))


def with_results(training: Training, sidecars: Sequence[Sidecar], step: int) -> Training:
    """Add the sidecars' params, and their results at `step`, skipping the values that the training already has."""
    for results in (each for sidecar in reversed(sidecars) for each in sidecar.results or ()):
        known = training.curves
        new = {
            name: replace(curve, step=np.full(len(curve), step))
            for name, curve in results.curves.items()
            if name not in known or not points.equal_at_precision(known[name].value, curve.value[:1]).any()
        }
        if new:
            curves, rest = points.fill_missing_steps(known, new)
            training = replace(
                training,
                curves=curves,
                replaced=points.union(training.replaced, points.without(rest, training.replaced)),
            )
    return replace(training, params=training.params | params) if (params := _params(sidecars)) else training


def _params(sidecars: Sequence[Sidecar]) -> dict[str, Param]:
    return {key: value for sidecar in sidecars for key, value in sidecar.params.items()}


def _precedence(sidecar: Sidecar) -> tuple[int, bool, str]:
    # `all_results.json` is merged into and keeps stale keys, so any other file overrules it.
    step = layout.checkpoint_step(sidecar.file.folder)
    return 2**63 if step is None else step, not sidecar.file.name.startswith("all_"), sidecar.file.path


def _described(sidecar: Sidecar, rows: Sequence[RunRow]) -> list[int]:
    """Return the indices of the rows that a sidecar applies to, judged by where it lies relative to their logs."""
    file = sidecar.file
    folder = layout.output_folder(file.folder)
    if folder != file.folder and (
        savers := [at for at, row in enumerate(rows) if file.folder in map(layout.parent, row.files)]
    ):
        return savers
    if file.name == layout.WANDB_METADATA:
        attempt = (
            {file.folder, layout.parent(file.folder)} if layout.basename(file.folder) == "files" else {file.folder}
        )
        return [at for at, row in enumerate(rows) if not attempt.isdisjoint(map(layout.parent, row.files))]
    current = {at: row for at, row in enumerate(rows) if not row.superseded}
    near = [
        at
        for at, row in current.items()
        if row.log_dir == folder or any(layout.output_folder(layout.parent(path)) == folder for path in row.files)
    ]
    if not near and layout.basename(file.folder) == layout.HYDRA:
        # Its loggers wrote further down. Several logs of one format are several jobs, and it describes only the last.
        below = [at for at, row in current.items() if layout.is_within(row.log_dir, folder)]
        return (
            below
            if len({(rows[at].format, rows[at].family or at) for at in below}) == len({rows[at].format for at in below})
            else []
        )
    if tag := FORMATS.sidecar_for(file.path):
        return [at for at in near if any(tag in layout.log_tags(path) for path in rows[at].files)]
    return near
