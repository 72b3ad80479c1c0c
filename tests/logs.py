"""Builds the `Log` that a reader would yield for some entries, and reads trainings back as plain values."""

import numpy as np
import pyarrow as pa

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.link.linker import trainings_in_logs
from runlake.pipelines.model.listing import Listed
from runlake.pipelines.model.rows import RunRow
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import sources_of
from runlake.pipelines.normalize.trainings import normalize
from runlake.pipelines.settings import FileSettings, Settings


def file_of(digest=7, name=None, **settings):
    file = File(Listed("/logs/" + (name or f"{digest}.csv"), "", 0, 0, ""), FileSettings("*", **settings))
    file.digest = digest
    return file


def log_of(entries, *, file=None, marked=False, **fields):
    """`entries` are dicts. With `marked`, their `step` is the one that the format marks."""
    log = Log(file or file_of(), len(entries), lines=np.arange(len(entries)) + 2, **fields)
    cells, shared = {}, {}
    for row, entry in enumerate(entries):
        for key, value in entry.items():
            if value is not None:
                cells.setdefault(key, {})[row] = value
    for key, column in cells.items():
        if marked and key == "step":
            log.step = np.array(list(column.values()), np.int64)
        elif isinstance(next(iter(column.values())), str):
            log.texts[key] = pa.array([column.get(row) for row in range(len(entries))], pa.string())
        else:
            rows = shared.setdefault(tuple(column), np.array(list(column), np.int64))
            log.numbers.append(Series(key, rows, np.array(list(column.values()), np.float64)))
    return log


def table(header, *rows, **options):
    return log_of([dict(zip(header.split(","), row, strict=True)) for row in rows], **options)


def trainings_of(log, **settings):
    """With the attempts of each training joined."""
    segments = [
        Segment(
            RunRow(format="csv", part=each.group, begins=each.begins, files=[str(min(sources_of(each), default=0))]),
            each,
        )
        for each in normalize(log, "csv", Settings(**settings))
    ]
    return [run.training for run in trainings_in_logs(segments, Settings())]


def only(log, **settings):
    (training,) = trainings_of(log, **settings)
    return training


def points(curves):
    """`{"split/metric": [(step, value), ...]}`"""
    return {
        "/".join(name): list(zip(curve.step.tolist(), curve.value.tolist(), strict=True))
        for name, curve in curves.items()
    }
