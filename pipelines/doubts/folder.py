"""Raise the doubts about the files of one run folder, once its logs are normalized."""

from collections import defaultdict
from collections.abc import Sequence

from runlake.pipelines.doubts import lines, points
from runlake.pipelines.extract.file import File
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Training


def raise_doubts(files: Sequence[File], segments: Sequence[Segment]) -> None:
    """Add doubts about how each file was read to its `doubts`, except those that the user's settings answer."""
    trainings: defaultdict[str, list[Training]] = defaultdict(list)
    for segment in segments:
        trainings[segment.row.files[0]].append(segment.training)
    for file in files:
        if file.settings.role == "ignore":
            continue
        own = trainings.get(file.path, [])
        if file.templates and not file.settings.pattern:
            lines.doubt_unread_templates(file, own, [segment.training for segment in segments])
            lines.doubt_splits(file, own)
        if own:
            points.doubt_lost_rows(file, own)
            points.doubt_training(file, own)
            points.doubt_restarts(file, own)
            points.doubt_steps(file, own)
