"""Read each training in a notebook as a log. Cells that continue one training are read together."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console import trainings as console
from runlake.pipelines.extract.formats.console.entries import Printed
from runlake.pipelines.extract.formats.console.lists import read_lists
from runlake.pipelines.extract.formats.console.meaning import Meaning
from runlake.pipelines.extract.formats.console.reader import shows_signs
from runlake.pipelines.extract.formats.notebook.outputs import Cell, cells_of
from runlake.pipelines.extract.log import Log

_EVALUATION_EPISODE = re.compile(r"(?i)\W*(eval|evaluation|test|testing)\W+episode\W*\d")


class ParsedOutput(NamedTuple):
    """The output of one cell, or of several that continue one training, with the result of parsing it."""

    cell: int
    """The number of the first cell."""
    text: bytes
    printed: Printed


def claims(file: File) -> bool:
    return True


def read(file: File) -> Iterator[Log]:
    cells = list(cells_of(file))
    trainings, others = read_cells(file, cells)
    unread = [each for each in others if console.looks_like_log(each.printed)]
    file.templates = [
        report._replace(cell=each.cell) for each in (*trainings, *others) for report in each.printed.templates
    ]
    if not trainings and (logs := read_lists(file, (cell.text for cell in cells))):
        yield from logs
        return
    if not trainings and unread:
        raise Unreadable(f"cell {unread[0].cell} looks like a training, but was not understood. {console.ADVICE}")
    if not trainings:
        raise NotALog("it is a notebook with no training in its outputs.")
    for each in unread:
        file.reject(f"cell {each.cell} looks like a training, but was not understood. {console.ADVICE}", fault=False)
    in_cell: Counter[int] = Counter()
    for cell, text, printed in trainings:
        console.finished(printed, [text])
        if in_cell:
            printed.log.part = f"cell-{cell}" + (f"-{in_cell[cell] + 1}" if in_cell[cell] else "")
        in_cell[cell] += 1
        yield printed.log


def read_cells(file: File, cells: Iterable[Cell]) -> tuple[list[ParsedOutput], list[ParsedOutput]]:
    """Return the trainings, and the other outputs that show signs of one."""
    trainings: list[ParsedOutput] = []
    others: list[ParsedOutput] = []
    follows_training = False
    for cell in cells:
        outputs = _outputs(file, cell)
        for output in outputs:
            if _is_evaluation_episodes(output.printed):
                file.reject(f"cell {output.cell} holds the episodes of an evaluation, and no training", fault=False)
                continue
            is_log = output.text in cell.tables or _is_training(output.printed)
            if trainings and (
                _continues(trainings[-1].printed.log, output.printed.log)
                or (is_log and file.settings.resume)
                or (follows_training and not is_log and _is_test(output.printed))
            ):
                text = trainings[-1].text + b"\n" + output.text
                trainings[-1] = ParsedOutput(trainings[-1].cell, text, _read(file, text))
            elif is_log:
                trainings.append(output)
            else:
                others.append(output)
            follows_training = is_log
    return trainings, others


def _outputs(file: File, cell: Cell) -> list[ParsedOutput]:
    """Parse a cell's tables of scores, or else its text. Text that is printed beside a training's table repeats it."""
    tables = [ParsedOutput(cell.number, table, _read(file, table)) for table in cell.tables]
    if tables := [table for table in tables if any(group.meaning.scores for group in table.printed.groups)]:
        return tables
    if file.settings.patterns or shows_signs(cell.text):
        return [ParsedOutput(cell.number, cell.text, _read(file, cell.text))]
    return []


def _read(file: File, text: bytes) -> Printed:
    return console.read_text(file, [text])


def _is_training(printed: Printed) -> bool:
    """Return whether the output is a training. A single dict of scores is not: that is what `evaluate` returns."""
    is_lone_dict = printed.log.entries == 1 and printed.groups[0].meaning.form == "dict"
    return console.is_log(printed) and not is_lone_dict


def _is_evaluation_episodes(printed: Printed) -> bool:
    """Return whether every line is an evaluation episode. These count up like a training's, but nothing is learned."""
    return bool(printed.groups) and all(_EVALUATION_EPISODE.match(group.source.example) for group in printed.groups)


def _continues(earlier: Log, later: Log) -> bool:
    """Return whether `later` has only metrics of `earlier`, and its epoch or step continues where `earlier` ended."""
    before, after = ({column.key: column.values for column in log.numbers} for log in (earlier, later))
    axis = next((axis for axis in ("epoch", "step") if axis in before and axis in after), None)
    if axis is None or not after.keys() <= before.keys():
        return False
    return bool(after[axis][0] > max(before[axis][0], 1) and after[axis][0] >= before[axis][-1])


def _is_test(printed: Printed) -> bool:
    """Return whether the output is only the scores of a final evaluation."""
    scored = [each for each in printed.table.unread if each.meaning.scores and each.meaning.remark != "incidental"]
    return bool(scored) and all(_is_evaluation(each.meaning) and each.times == 1 for each in scored)


def _is_evaluation(meaning: Meaning) -> bool:
    """Return whether a line is an evaluation: it names a held-out split, or is the result of Keras's `evaluate`."""
    return meaning.is_held_out or (meaning.form == "result" and "to_go" not in meaning.axes)
