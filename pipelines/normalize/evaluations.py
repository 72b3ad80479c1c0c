"""Store the points of a log with the setting `role = "evaluation"` as benchmark scores instead of as a run."""

from collections.abc import Sequence

from runlake.pipelines.extract.file import File
from runlake.pipelines.model import layout
from runlake.pipelines.model.rows import microseconds
from runlake.pipelines.model.segment import Segment
from runlake.schemas.stored import BENCHMARKS


def keep_as_scores(segments: Sequence[Segment], file: File) -> None:
    """Add a `benchmarks` row to `file.scores` for each point, with the file's name as task and the key as metric."""
    shared = dict.fromkeys(BENCHMARKS.names) | {"filter": "none", "evaluated_at": microseconds(file.listed.modified)}
    scores = list(file.scores)
    for segment in segments:
        task = "/".join(filter(None, (layout.stem(segment.row.path), segment.label)))
        for curves in (segment.training.replaced, segment.training.curves):
            scores += [
                shared | {"task": task, "metric": curve.origins[0].key, "step": step, "value": value}
                for curve in curves.values()
                for step, value in zip(curve.step.tolist(), curve.value.tolist(), strict=True)
            ]
    file.scores = scores
