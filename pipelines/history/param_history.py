"""Keeps track of a segment's earlier params when the sidecar file that gave them is rewritten."""

from collections.abc import Sequence
from dataclasses import replace

from runlake.common.redaction import redact
from runlake.pipelines.link.compare.params import differing_params
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Training
from runlake.pipelines.normalize.folder import Sidecar


def with_param_history(training: Training, old: Segment, new: Segment, sidecars: Sequence[Sidecar]) -> Training:
    """Return `training` with the param values that a rewritten sidecar replaced recorded in its metadata.

    `old` is the stored segment, and `new` its new reading. A sidecar (a config file) that is newer than the log may
    correct this training's params, or belong to a next training that has not logged a point yet. The new params apply
    for now, and the old ones are kept in `earlier_params` so that `with_own_params` can restore them.
    """
    before = old.training
    earlier = before.metadata.earlier_params
    later = [each.file for each in sidecars if each.params and each.file.listed.modified > new.written]
    later = [file for file in later if file.path in old.digests or file.path in new.digests]
    if earlier is None and any(old.digests.get(file.path, file.digest) != file.digest for file in later):
        earlier = before.params
    replaced = before.metadata.replaced_params or []
    if old.digests != new.digests and before.params:
        keys = differing_params(before.params, redact(training.params))
        replaced = list(dict.fromkeys([*replaced, *((key, str(before.params[key])) for key in keys)]))
    metadata = training.metadata.changed(earlier_params=earlier if later else None, replaced_params=replaced or None)
    return replace(training, metadata=metadata)


def with_own_params(segment: Segment) -> Segment:
    """Restore a segment's `earlier_params` once its log is superseded or gone.

    The rewritten sidecar then belonged to the next training. Any other segment is returned unchanged.
    """
    training = segment.training
    earlier = training.metadata.earlier_params
    if earlier is None or (segment.row.attached and not segment.row.superseded):
        return segment
    keys = differing_params(training.params, earlier)
    every = [*(training.metadata.replaced_params or ()), *((key, str(training.params[key])) for key in keys)]
    replaced = [(key, value) for key, value in dict.fromkeys(every) if earlier.get(key) != value]
    metadata = training.metadata.changed(earlier_params=None, replaced_params=replaced or None)
    return replace(segment, training=replace(training, params=earlier, metadata=metadata))
