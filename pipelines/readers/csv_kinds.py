"""Tells a training log from the other tables that lie beside logs, by the first rows alone."""

import itertools
import re

from runlake.pipelines.interpret.vocabulary import snake
from runlake.pipelines.readers.cells import parse_number
from runlake.pipelines.readers.csv_layout import MARKDOWN, Layout, is_measure, is_step
from runlake.pipelines.readers.csv_writers import is_writers_header
from runlake.pipelines.readers.file import File, NotALog, Unreadable

_EXAMPLE = re.compile(
    r"id|(image|img|sample|example|user|customer|patient|item|row)_?(id|name|path)|image|file_?(name|path)"
    r"|text|sentence|prompt|question|labels?|target|class|y_true|ground_truth|is_fraud"
)
_PREDICTION = re.compile(r"pred|predictions?|predicted(_label|_class)?|y_pred|completion")
_RUN = re.compile(
    r"name|(model|run|experiment|exp|trial|method|config|arch|architecture|algorithm|variant|backbone)(_?(name|id))?"
)
_REPEAT = re.compile(r"seed|fold|trial|run|run_id")
_HYPERPARAMETER = re.compile(
    r"params?_.+|batch_?size|dropout(_rate)?|hidden_?(size|dim|units)|(num|n)_(layers|estimators|epochs)|max_depth|optimizer"
)
_PHASE = re.compile(r"phase|split|mode|stage|set|subset|type|checkpoint|ckpt|.*(time|date|eta|elapsed|duration).*")
_LOG_NAME = re.compile(r"(?<!cata)(?<!dia)log(?!it|o)|loss|metric|progress|history|curve|reward|(?<![a-z])acc|accuracy")


def check_is_log(file: File, layout: Layout) -> None:
    """Raise `NotALog` for a dataset, predictions, or a table that compares runs. A log on its side is refused."""
    settings = file.settings
    if settings.step or settings.group or settings.columns or is_writers_header(layout.names):
        return
    names = [snake(name) for name in layout.names]
    if len(names) > 2 and all(map(str.isdigit, names[1:])) and any(map(is_measure, layout.column(0))):
        raise Unreadable("its steps run across the header, with a row for each metric. Transpose the table.")
    axes = [index for index, name in enumerate(layout.names) if is_step(name, settings)]
    measured = any(map(is_measure, layout.names))
    examples = any(map(_EXAMPLE.fullmatch, names))
    if examples and any(map(_PREDICTION.fullmatch, names)) and not (measured and _any_counts(layout, axes)):
        raise NotALog("it is a table of predictions")
    if examples and not measured and not _any_counts(layout, axes):
        raise NotALog("it is a dataset")
    if examples and not axes and sum(map(is_measure, layout.names)) < len(names) / 3:
        raise NotALog("it is a dataset")
    if not measured and not any(_advances(layout, index) for index in axes):
        raise NotALog("it has no training metric, and its step column does not count up")
    in_prose = layout.separator == MARKDOWN and any(layout.titles)
    if (in_prose and not axes) or _compares_runs(layout, names, axes):
        raise NotALog("it has one row for each run rather than for each step")


def refuse_unheaded(file: File, layout: Layout) -> Exception:
    """What to raise for numbers with no header: they are a log only if the file's name or shape suggests one."""
    width, first = len(layout.names), _numbers(layout.column(0))
    strides = {later - earlier for earlier, later in itertools.pairwise(first[1:] if len(first) > 3 else first)}
    counted = 1 < width <= 16 and len(strides) == 1 and min(strides) >= 1 and first[0].is_integer()
    fractions = any(not value.is_integer() for row in layout.rows for value in _numbers(row))
    # YOLO labels are a class and a box on each line, parted by spaces.
    labels = "/labels/" in file.path or (layout.separator == "spaces" and width in (5, 6) and len(first) < 5)
    if labels or not (_LOG_NAME.search(file.name.lower()) or (counted and fractions)):
        return NotALog("it holds numbers with no header, and neither its name nor its shape is a log's")
    return Unreadable(
        f"line {layout.start + 1} begins {width} column{'s' * (width > 1)} of numbers with no header. "
        "Add a header, or name them with `columns` in a [[files]] block of runlake.toml."
    )


def _numbers(cells: list[str]) -> list[float]:
    return [value for cell in cells if (value := parse_number(cell.partition("/")[0], ".")) is not None]


def _any_counts(layout: Layout, axes: list[int]) -> bool:
    """Whether some step column rises with every row."""
    columns = (_numbers(layout.column(index)) for index in axes)
    return any(steps and all(a < b for a, b in itertools.pairwise(steps)) for steps in columns)


def _advances(layout: Layout, index: int) -> bool:
    steps = _numbers(layout.column(index))
    moves = [b > a for a, b in itertools.pairwise(steps) if a != b]
    if not moves:
        return len(steps) < 10 or "epoch" in snake(layout.names[index])
    return sum(moves) >= 0.7 * len(moves) or not any(moves) or len(moves) < 4


def _compares_runs(layout: Layout, names: list[str], axes: list[int]) -> bool:
    counts = _any_counts(layout, axes)
    for index, name in enumerate(names):
        if counts and not (index == 0 and _RUN.fullmatch(name)):
            return False
        cells = layout.column(index)
        distinct = len(set(cells)) == len(cells) and all(cells)
        if not cells or index in axes or _PHASE.fullmatch(name) or re.search(r"\d:\d\d", cells[0]):
            continue
        worded = all(re.search(r"[^\W\d_]{2}", cell) and parse_number(cell) is None for cell in cells)
        if axes:
            # Runs that are interleaved step by step differ in their first rows too, but their step comes first.
            interleaved = index > axes[0] and len(set(layout.column(axes[0]))) == 1
            if distinct and len(cells) > 1 and worded and _RUN.fullmatch(name) and not interleaved:
                return True
        elif _HYPERPARAMETER.fullmatch(name):
            if len(set(cells)) > max(1, len(cells) // 10):
                return True
        elif distinct and (_RUN.fullmatch(name) or _REPEAT.fullmatch(name) or (worded and index == 0)):
            return True
    return False
