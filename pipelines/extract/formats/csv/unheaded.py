"""Tables of numbers with no header, or with one that is not understood."""

import itertools
import re
from dataclasses import replace

from runlake.pipelines.extract.detection.detect import metric_named_by
from runlake.pipelines.extract.detection.named_curves import has_trend, runs_of, swept_metric
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.layout import SAMPLE_ROWS, Layout, find_unheaded, split
from runlake.pipelines.extract.parsers.cells import parse_number
from runlake.pipelines.model.vocabulary import LOG_FILE_NAME, is_axis, is_measurement, singular

_PLAIN_TREND = 0.75
"""The least rank correlation for an unnamed column. A weaker trend occurs by chance in one of a few thousand files."""
_WORD = re.compile(r"[^\W\d_]{2}")
_DECIMAL = re.compile(r"[0-9]+(?:\.[0-9]+)?")
# YOLO's: a class, then a box or an outline as fractions of the image.
_LABELS = re.compile(r"(?:[0-9]{1,4}(?: [01](?:\.[0-9]++)?){4,}+ ?(?:\n++|\Z))++")


def check_is_not_labels(file: File, head: str) -> None:
    """Raise `NotALog` for a file of YOLO labels. A dataset has one for each image, so they are ruled out early."""
    if not file.settings.columns and _LABELS.fullmatch(head) and not LOG_FILE_NAME.search(file.name):
        classes = [int(line.split()[0]) for line in head.splitlines()[:5] if line.strip()]
        if "/labels/" in file.path or len(classes) < 5 or any(a >= b for a, b in itertools.pairwise(classes)):
            raise NotALog("it holds an image's labels")


def name_by_file(file: File, layout: Layout) -> Layout:
    """Name a headerless table's values after a file such as `val_loss.txt`, or else raise `NotALog` or `Unreadable`."""
    width = len(layout.names)
    if width == 1 and len(layout.rows) == 1:
        raise NotALog("it holds one number")
    if width == 1 and (key := metric_named_by(file)):
        return replace(layout, names=[key])
    first = _numbers(layout.column(0))
    strides = {later - earlier for earlier, later in itertools.pairwise(first[1:] if len(first) > 3 else first)}
    counted = 1 < width <= 16 and len(strides) == 1 and min(strides) >= 1 and first[0].is_integer()
    # A submission also has a rising id beside each value, but its values follow no trend.
    columns = [_numbers(layout.column(index)) for index in range(1, width if counted else 0)]
    if width == 2 and any(map(has_trend, columns)) and (key := metric_named_by(file)):
        return replace(layout, names=["step", singular(key)])
    is_curve = any(has_trend(column, _PLAIN_TREND) for column in columns)
    if "/labels/" in file.path or not (LOG_FILE_NAME.search(file.name) or is_curve):
        raise NotALog("it holds numbers with no header, and neither its name nor its values suggest a log")
    raise Unreadable(
        f"line {layout.start + 1} begins {width} column{'s' * (width > 1)} of numbers with no header. "
        "Add a header, or name them with `columns` in a [[files]] block of runlake.toml."
    )


def find_named_curves(file: File, head: str) -> Layout | None:
    """Find a table with a column for each split or run, in a file that is named for the metric, such as `losses.csv`.

    A run's column is renamed to `RUN - METRIC`. Return None if there is no such table.
    """
    header, *lines = head.split("\n")
    is_named = LOG_FILE_NAME.search(file.name) or swept_metric(file, re.split("[,;\t]", header))
    if not is_named or not (layout := find_unheaded(lines)) or layout.start:
        return None
    names = next(split([header], layout.separator), [])
    if names == ["", "0"] and (key := metric_named_by(file)):
        return replace(layout, names=["", singular(key)], start=1)  # A list, as pandas saves it.
    if not len(names) == len(set(names) - {""}) == len(layout.names):
        return None
    runs = runs_of(file, {name: _numbers(layout.column(index)) for index, name in enumerate(names)})
    keys = [f"{run} - {key}" if run else key for run, curves in runs.items() for key in curves.values()]
    return replace(layout, names=keys, start=1) if keys else None


def check_unknown_header(file: File, head: str) -> None:
    """Raise `Unreadable` for rows of numbers that look like a log, under a first line that gave no table."""
    header, *lines = head.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    lines = list(filter(str.strip, lines))
    if len(lines) < 3 or len(header) > 1000 or any(map(_WORD.search, lines)):
        return
    names = re.findall(r"\w+", header)
    columns = [list(map(float, column)) for column in zip(*map(_DECIMAL.findall, lines), strict=False)]
    is_named = any(map(is_axis, names)) and any(map(is_measurement, names))
    if columns and (is_named or (metric_named_by(file) and any(map(has_trend, columns)))):
        raise Unreadable(
            f"it looks like a log, but line 1 ({header[:40]!r}) does not name its columns in a known way. "
            "Separate them with commas, and set `step` or `columns` in a [[files]] block of runlake.toml."
        )


def _numbers(cells: list[str]) -> list[float]:
    return [value for cell in cells if (value := parse_number(cell.partition("/")[0], ".")) is not None]
