"""Histories that were printed whole after the training, as in `Train losses: [0.91, 0.72, ...]`."""

import re
from collections.abc import Iterable

from runlake.pipelines.extract.detection.named_curves import has_trend
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers.records import Records
from runlake.pipelines.model.vocabulary import is_loss, singular

History = dict[str, list[float]]

_ITEM = rb"(?:-?\d++(?:\.\d*+)?(?:e[-+]?\d++)?|nan)"
_LIST = re.compile(rb"\[\s*+(%s(?:,\s*+%s){2,}+)\s*+\]" % (_ITEM, _ITEM))
_LABEL = re.compile(r"([A-Za-z][\w /]*?)['\"]? ?[:=]?\s*$")
_LONGEST_LABEL = 60
# Lists that were typed by hand, in a document or a setting, have fewer digits.
_MEASURED = re.compile(rb"\.\d{4}")
_MAX_HISTORIES = 200


def read_lists(file: File, blocks: Iterable[bytes]) -> list[Log]:
    """Return a log for each set of printed lists that includes a falling training loss."""
    logs: list[Log] = []
    for history in filter(_is_training, _histories(blocks)):
        records = Records(file)
        records.add_lists(dict(history))
        logs.append(log := records.log())
        log.part = str(len(logs)) if len(logs) > 1 else ""
        for column in log.numbers:
            column.name = singular(column.key)
    return logs


def _histories(blocks: Iterable[bytes]) -> list[History]:
    """Group the printed lists into histories. A repeated key starts a new history, unless its list has only grown."""
    histories: list[History] = [{}]
    for block in blocks:
        for found in _LIST.finditer(block):
            label = _LABEL.search(
                block[max(0, found.start() - _LONGEST_LABEL) : found.start()].decode(errors="replace")
            )
            if not label or not words.is_score(singular(label[1])) or not _MEASURED.search(found[1]):
                continue
            values, earlier = list(map(float, found[1].split(b","))), histories[-1].get(label[1], [])
            if values[: len(earlier)] != earlier:
                histories.append({})
            histories[-1][label[1]] = values
            if len(histories) > _MAX_HISTORIES:
                return []  # These are the values of each batch or example.
    return histories


def _is_training(history: History) -> bool:
    losses = (values for key, values in history.items() if is_loss(singular(key)) and not words.is_held_out(key))
    return any(len(values) > 3 and values[-1] < values[0] and has_trend(values) for values in losses)
