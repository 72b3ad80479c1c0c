"""Tables among printed lines: a header, and the rows of numbers below it."""

import re

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.meaning import LinePart
from runlake.pipelines.extract.formats.console.template import Template, pattern
from runlake.pipelines.extract.formats.console.values import START, measured, read_value
from runlake.pipelines.extract.parsers.cells import BLANKS
from runlake.pipelines.model.vocabulary import COUNTER_COLUMNS, PHASE_KEYS, SPLITS

Header = tuple[str, ...]

_NUMERIC = pattern(r"(?:<n>|nan|inf)(?:[,/:]<n>)*+ ?(?:%|[a-z]{1,3})?|\[ *(?:<n>[, ]*){0,12}\]")
_NAME = pattern(r"[^\W\d](?:[\w ()/@.%\-\ue000-\uefff]|(?<=<n>):(?=\.?<n>))*+|")
# A table by class has its totals in this row.
_ALL_CLASSES = ("class", "all")
_EARLY_YOLO_LOSSES = ("box", "obj", "cls", "total")


def cells_of(text: str) -> list[str]:
    text = text.strip(" :").removeprefix("|").removesuffix("|")
    if re.search(r"[|│\t]", text):
        return [cell.strip() for cell in re.split(r"[|│\t]", text.strip("│"))]
    wide = re.split(r" {2,}", text.strip())
    # Single spaces part the cells too where a name is as wide as its column.
    spaced = any(" " in cell and not (cell in BLANKS or cell[0] == "[" or words.split_words_in(cell)) for cell in wide)
    return text.split() if spaced or len(wide) < 2 else wide


def headers_in(text: str, template: Template) -> list[Header]:
    """Return the ways to read the line as a table's header, each as its column names.

    A space may separate two names or lie within one, as in `Train Loss`. The width of the rows decides later. `text`
    has placeholders for its numbers, and `template` has their digits. Return [] if the line is no header.
    """
    ways = {len(cells): cells for cells in (re.split(r" {2,}", text.strip()), cells_of(text))}
    return [header for cells in ways.values() if (header := _header(cells, template))]


def _header(cells: list[str], template: Template) -> Header | None:
    cells = [*COUNTER_COLUMNS.get(tuple(cells[:2]), cells[:2]), *cells[2:]]
    if len(cells) < 2 or not all(map(_NAME.fullmatch, cells)):
        return None
    names = tuple(map(template.filled, cells))
    if "gpu_mem" in names:
        names = tuple(f"{name}_loss" if name in _EARLY_YOLO_LOSSES else name for name in names)
    counter = words.counter_in(names[names[0].lower() in PHASE_KEYS])
    counts = (counter and not counter[2]) or names[0].lower() == _ALL_CLASSES[0]
    if counts:
        return names if any(map(words.is_score, names)) else None
    # The summary of an evaluator has no counter. `val loss 0.5 | acc 0.9` is no header, although `top 5` is a name.
    has_values = any(re.search(r"[ =:]-?\d", name) for name in names)
    return names if 2 * sum(map(words.is_score, names)) > len(names) and not has_values else None


def is_row(text: str) -> bool:
    cells = cells_of(text)
    # One cell may name the split. In `train 0.5 val 0.6` the words are labels.
    named = [cell for cell in cells[:2] if cell.lower() in SPLITS and len(cells) > 3]
    cells = [cell for cell in cells if cell not in named[:1]]
    if len(cells) < 2 or not (_NUMERIC.fullmatch(cells[0]) or cells[0] == _ALL_CLASSES[1]):
        return False
    return all(cell in BLANKS or _NUMERIC.fullmatch(cell) for cell in cells[1:])


def read_row(text: str, header: Header, template: Template, part: LinePart) -> None:
    cells = cells_of(text)
    by_class = header[0].lower() == _ALL_CLASSES[0]
    if by_class != (cells[0] == _ALL_CLASSES[1]):
        return
    split = "val " if by_class else "".join(f"{cell} " for cell in cells if cell.lower() in SPLITS)
    for name, cell in zip(header, cells, strict=True):
        items = START.findall(cell) if cell.startswith("[") and name else []
        for index, item in enumerate(items):
            part.values[f"{split}{name}.{index}" if len(items) > 1 else split + name] = template.number(item)
        if not (start := START.match(cell)):
            continue
        value = read_value(cell, start, template)
        if (counter := words.counter_in(name)) and counter[0] not in part.axes:
            part.axes[counter[0]] = value.number
            part.axes |= {f"{counter[0]}_total": value.total} if value.total else {}
        elif name and (found := measured(name, value, cell, template)):
            part.values[split + found[0]] = found[1]
