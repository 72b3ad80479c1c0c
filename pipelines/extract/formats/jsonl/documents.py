"""A log saved as one JSON value: a list of records, or a list for each metric, as Keras's `history.history`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from runlake.pipelines.extract import text
from runlake.pipelines.extract.detection import detect, named_curves
from runlake.pipelines.extract.detection.json_shape import NUMBERED_KEY
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.jsonl import histories, sacred
from runlake.pipelines.extract.formats.jsonl.writers import EPISODE_LISTS
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import json_text
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.parsers.records import Records
from runlake.pipelines.model.vocabulary import is_axis, is_measurement, is_metric, singular, split_words

_WRAPPER_KEYS = frozenset(("history", "metrics", "logs", "log", "results", "data"))
"""Wrapper keys, which are left out of the names of the series inside them."""
_SETTINGS = frozenset(("config", "cfg", "args", "params", "hparams", "hyperparameters", "settings"))
"""Keys whose lists are settings, not series."""
_PREFIX = re.compile(rf".*\.|{split_words()}[_/]", re.IGNORECASE)
_LOSS_CURVE = re.compile(r'(?i:loss(es)?)":\s*\[[\s\[]*([-0-9.e]+,\s*){4}')
_DEEPEST_SERIES = 4
_BATCH_ENTRIES = 10_000

Lists = dict[str, list[Any]]


def read(file: File) -> Iterator[Log]:
    document = _load(file)
    if records := sacred.records(file, document):
        log = _read_history(file, records)
        log.log_dir = file.folder
        yield log
        return
    if isinstance(document, list) and not _are_records(document) and (key := detect.metric_named_by(file)):
        document = {key: document} if not any(isinstance(item, dict) for item in document) else document
    for label, history in (histories.split(document) or {"": document}).items():
        log = _read_history(file, history)
        log.part = label
        yield log


def read_named_curves(file: File) -> list[Log]:
    """Return the logs in a JSON object of lists whose metric is only in the file's name, such as `losses.json`."""
    document = _load(file)
    if not isinstance(document, dict) or not all(isinstance(items, list) for items in document.values()):
        return []
    curves = {name: [item for item in items if type(item) in (int, float)] for name, items in document.items()}
    logs = []
    for label, keys in named_curves.runs_of(file, curves).items():
        records = Records(file)
        records.add_lists({key: document[name] for name, key in keys.items()})
        logs.append(log := records.log())
        log.part = json_text.valid_unicode(label)
    return logs


def _read_history(file: File, document: Any) -> Log:
    if isinstance(document, list) and len(document) == 1 and not _are_records(document):
        document = document[0]
    series: Lists = {}
    is_whole = not isinstance(document, dict) or _is_numbered(document)
    settings = _take_series({"": document} if is_whole else document, "", series)
    records = Records(file, left_out=EPISODE_LISTS)
    tables = {name: items for name, items in series.items() if isinstance(items[0], dict)}
    lists = {name: items for name, items in series.items() if name not in tables}
    for name, entries in tables.items():
        for first in range(0, len(entries), _BATCH_ENTRIES):
            batch = entries[first : first + _BATCH_ENTRIES]
            records.add(batch if len(tables) == 1 else [_with_list_name(name, entry) for entry in batch])
    for group in _take_parallel_lists(lists, beside_tables=bool(tables)):
        records.add_lists(group)
    for name, items in lists.items():
        if is_measurement(name):
            file.reject("the list matches no one list of steps", key=json_text.valid_unicode(name), count=len(items))
        else:
            settings[name] = items
    log = records.log()
    if not log.numbers and (file.rejected or _LOSS_CURVE.search(text.head(file))):
        raise Unreadable("it looks like a log, but its layout is not understood. Write a record for each step.")
    if not log.numbers:
        raise NotALog("it has no series of steps, epochs or training metrics")
    for column in log.numbers:
        if (name := singular(column.key)) != column.key and column.key in series:
            column.name = name
    log.params = flat_params(settings)
    return log


def _load(file: File) -> Any:
    data = text.document(file)
    try:
        return json_text.load(file, data)
    except json_text.Malformed:
        # Records that were appended one by one make an array without an end, or no array at all.
        if data.lstrip().startswith((b"[", b"{")) and (records := list(json_text.sequence(data.decode()))):
            return records
        raise


def _take_series(document: dict[str, Any], prefix: str, series: Lists, depth: int = 1) -> dict[str, Any]:
    """Move the lists that may be series to `series`, and return the rest.

    Their names begin with `prefix`, the dotted path of `document` within the file.
    """
    rest = {}
    for key, value in document.items():
        items = _numbered_as_records(key, value) if _is_numbered(value) else _pairs_as_records(key, value)
        if isinstance(items, list) and items and (_are_records(items) or not isinstance(items[0], dict)):
            series[prefix + key] = items
        elif isinstance(value, dict) and key.lower() not in _SETTINGS and depth < _DEEPEST_SERIES:
            rest[key] = _take_series(
                value, prefix if key.lower() in _WRAPPER_KEYS else f"{prefix}{key}.", series, depth + 1
            )
        else:
            rest[key] = value
    return rest


def _is_numbered(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(map(NUMBERED_KEY.fullmatch, value))


def _numbered_as_records(name: str, numbered: dict[str, Any]) -> list[Any]:
    """Convert an object whose keys are steps to a list of records.

    For pandas's keys 0, 1, ... return the values. A bare value gets the object's `name` as its key.
    """
    values = list(numbered.values())
    if not isinstance(values[0], dict) and list(numbered) == list(map(str, range(len(values)))):
        return values
    records = []
    for key, value in zip(filter(None, map(NUMBERED_KEY.fullmatch, numbered)), values, strict=True):
        record = value if isinstance(value, dict) else {name: value}
        axis = key[1] or ("epoch" if name.lower().startswith("epoch") else "step")
        records.append(record if any(map(is_axis, record)) else record | {axis: int(key[2])})
    return records


def _pairs_as_records(name: str, value: Any) -> Any:
    """Convert a list of `[step, value]` or `[wall time, step, value]` to records. Return any other value unchanged."""
    if not isinstance(value, list) or not value or not isinstance(value[0], list) or not is_metric(name):
        return value
    keys = ("wall_time", "step", name)[-len(value[0]) :]
    if len(keys) < 2 or not all(
        type(item) is list and len(item) == len(keys) and type(item[-2]) is int for item in value
    ):
        return value
    rises = all(earlier[-2] < later[-2] for earlier, later in pairwise(value))
    is_timed = len(keys) == 2 or (type(value[0][0]) is float and value[0][0] > detect.UNIX_SECONDS)
    return [dict(zip(keys, item, strict=True)) for item in value] if rises and is_timed else value


def _are_records(items: list[Any]) -> bool:
    entries = [entry for entry in items[:100] if isinstance(entry, dict)]
    keys = {key for entry in entries for key, value in entry.items() if not isinstance(value, list)}
    return any(is_axis(key) or is_metric(key) for key in keys)


def _with_list_name(name: str, entry: Any) -> Any:
    """Prefix an entry's metric keys with the `name` of its list, such as `train` or `val`.

    Step keys stay as they are.
    """
    if not isinstance(entry, dict) or name.lower() in _WRAPPER_KEYS:
        return entry
    last = name.rpartition(".")[2]
    return {key if is_axis(key) else name if key == last else f"{name}.{key}": value for key, value in entry.items()}


def _take_parallel_lists(lists: Lists, *, beside_tables: bool) -> list[Lists]:
    """Remove from `lists` and return the groups of parallel lists: each list of steps with the lists of its length.

    Without any list of steps, the lists as long as a metric's form one group, unless `beside_tables` says that the
    document also has lists of records.
    """
    groups: dict[tuple[str, int], Lists] = defaultdict(dict)
    for name in list(lists):
        prefix, key = _split_prefix(name)
        if is_axis(key):
            steps = lists.pop(name)
            groups[prefix, len(steps)][key] = steps
    if not groups and not beside_tables:
        # Without a list of steps, an item's position is its step.
        lengths = {len(items) for name, items in lists.items() if is_measurement(name)}
        together = {name: lists.pop(name) for name in list(lists) if len(lists[name]) in lengths}
        return [together] if together else []
    for name in list(lists):
        fitting = {prefix: group for (prefix, length), group in groups.items() if length == len(lists[name])}
        if group := (next(iter(fitting.values())) if len(fitting) == 1 else fitting.get(_split_prefix(name)[0])):
            group[name] = lists.pop(name)
    return list(groups.values())


def _split_prefix(name: str) -> tuple[str, str]:
    """Split a name into its prefix and the rest, as `val_step` into `val_` and `step`. The prefix may be empty."""
    prefix = _PREFIX.match(name)
    return (prefix[0], name[prefix.end() :]) if prefix else ("", name)
