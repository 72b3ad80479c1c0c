"""JSON Lines under any name, and JSON documents that hold a list of records or a list for each metric."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from runlake.pipelines.interpret.vocabulary import is_axis, is_metric
from runlake.pipelines.readers import jsonflat, jsonshape, jsontext, jsonwriters, text, webcopy
from runlake.pipelines.readers.file import File, NotALog
from runlake.pipelines.readers.jsonparams import flat_params
from runlake.pipelines.readers.log import Log, Param
from runlake.pipelines.readers.records import Records

_JSON_NAMES = (".json", ".jsonl", ".ndjson")
_PIECE_BYTES = 1 << 20


def claims(file: File) -> bool:
    if _named_as_json(file):
        return True
    if b"{" not in file.head:
        return False
    head, _ = _head(file)
    return jsonshape.is_lines(head) or (jsonshape.is_document(head) and _opens_with_key(head))


def read(file: File) -> Iterator[Log]:
    jsonwriters.refuse_copies(file)
    head, repairs = _head(file)
    if jsonshape.is_lines(head) or _is_first_line(file, head):
        if not jsonshape.are_entries(head):
            raise NotALog("its records have no step, epoch or training metric, or are examples rather than steps")
        log = _read_lines(file, _repaired_blocks(file) if repairs else text.blocks(file))
    elif jsonshape.holds_series(head) or jsonshape.is_sequence(head):
        log = _read_document(file)
    else:
        raise NotALog("it is JSON without a series of steps, epochs or training metrics")
    jsonwriters.mend(log)
    yield log


def _named_as_json(file: File) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(_JSON_NAMES)


def _opens_with_key(head: str) -> bool:
    return head.lstrip(" \t\r\n[").startswith("{") and jsonshape.holds_series(head)


def _head(file: File) -> tuple[str, list[str]]:
    """The head, without what a web page added to it."""
    head = text.head(file)
    if head.lstrip()[:1] not in "{[" and '"' in head:
        for names, repaired in webcopy.repairs(head):
            if repaired.lstrip()[:1] in "{[":
                return repaired, list(names)
    return head, []


def _repaired_blocks(file: File) -> Iterator[bytes]:
    data = text.document(file)
    for names, repaired in webcopy.repairs(data.decode()):
        if repaired.lstrip().startswith("{"):
            for name in names:
                file.repaired(name)
            data = repaired.encode()
            break
    yield data


def _is_first_line(file: File, head: str) -> bool:
    """Whether this is a log of one line so far. A `.json` file of one record is more often settings or results."""
    if "\n" in head.strip() or not head.lstrip().startswith("{") or jsonshape.holds_series(head):
        return False
    keys = jsontext.KEY.findall(head)
    appended = head.endswith("\n") or not file.name.lower().endswith(".json")
    return appended and any(map(is_axis, keys)) and any(map(jsonshape.is_measured, keys))


def _read_lines(file: File, blocks: Iterator[bytes]) -> Log:
    records = Records(file, left_out=jsonwriters.SAMPLES)
    params: dict[str, Param] = {}
    line = 1
    for piece in _pieces(blocks):
        count = piece.count(b"\n") + (not piece.endswith(b"\n"))
        table = jsonflat.decode(jsontext.quote_non_finite(piece), lines=True)
        if table and table.entries == count and (line > 1 or _starts_with_entry(piece)):
            records.add_flat(table, np.arange(line, line + count))
        else:
            lines, entries = _parse_lines(file, piece, line)
            if line == 1 and len(entries) > 1 and _is_header(entries[0], entries[1]):
                params = flat_params(entries.pop(0))
                del lines[0]
            jsonflat.learn(piece, entries)
            records.add(entries, np.array(lines, np.int64))
        line += count
    log = records.log()
    log.params |= params
    return log


def _pieces(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Small runs of whole lines, so that an odd line or a new key sends only its neighbours the slow way."""
    for block in blocks:
        start = 0
        while start < len(block):
            end = block.find(b"\n", start + _PIECE_BYTES) + 1 or len(block)
            yield block[start:end]
            start = end


def _starts_with_entry(piece: bytes) -> bool:
    return _is_entry(jsontext.KEY.findall(piece[: piece.find(b"}")].decode(errors="replace")))


def _is_entry(keys: Any) -> bool:
    return any((is_axis(key) and not key.lower().endswith("s")) or "loss" in key.lower() for key in keys)


def _is_header(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether the first record is the run's settings."""
    axes = set(filter(is_axis, second))
    return bool(axes) and axes.isdisjoint(first) and not _is_entry(first)


def _parse_lines(file: File, piece: bytes, first_line: int) -> tuple[list[int], list[dict[str, Any]]]:
    lines, entries = [], []
    written = piece.split(b"\n")
    for line, data in enumerate(written, first_line):
        try:
            found = [msgspec.json.decode(data)]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            found = _parse_odd_line(file, data, line, is_last=line == first_line + len(written) - 1)
        for entry in found:
            if type(entry) is not dict:
                file.reject("the line is not a JSON object", line=line, raw=data.decode(errors="replace"))
            elif not jsonwriters.repeats_history(entry):
                lines.append(line)
                entries.append(entry)
    return lines, entries


def _parse_odd_line(file: File, data: bytes, line: int, *, is_last: bool) -> list[Any]:
    written = data.decode(errors="replace").strip(" \t\r\0")
    if not written:
        return []
    if "{" in written or written.startswith(("#", "//")):
        try:
            return [jsontext.parse(written.encode())]
        except jsontext.Malformed as error:
            if error.cut and is_last:
                return []
        names, tidied = jsontext.tidy(written)
        try:
            found = list(jsontext.sequence(tidied, whole=True))
        except jsontext.Malformed:
            pass
        else:
            for name in names:
                file.repaired(name)
            return found
    file.reject("the line is not valid JSON", line=line, raw=written)
    return []


def _read_document(file: File) -> Log:
    data = text.document(file)
    try:
        document = jsontext.load(file, data)
    except jsontext.Malformed:
        # Records that were appended one by one make an array without an end, or no array at all.
        written = data.decode()
        if not written.lstrip().startswith(("[", "{")) or len(document := list(jsontext.sequence(written))) < 1:
            raise
    if isinstance(document, list) and len(document) == 1 and not _is_series(document):
        document = document[0]
    series: dict[str, list[Any]] = {}
    settings = _take_series(document if isinstance(document, dict) else {"": document}, "", series)
    log = _read_series(file, series)
    log.params |= flat_params(settings)
    return log


def _take_series(document: dict[str, Any], prefix: str, series: dict[str, list[Any]]) -> dict[str, Any]:
    """Move the lists that may be series to `series`, and return the rest."""
    rest = {}
    if prefix.count(".") > 2:
        return document
    for key, value in document.items():
        if isinstance(value, dict) and value and all(map(str.isdecimal, value)):
            value = list(value.values())  # As pandas writes a column.
        if isinstance(value, list) and _is_series(value):
            series[prefix + key] = value
        elif isinstance(value, dict) and key.lower() not in jsonwriters.SETTINGS:
            rest[key] = _take_series(value, prefix if key.lower() in jsonwriters.HOLDERS else f"{prefix}{key}.", series)
        else:
            rest[key] = value
    return rest


def _is_series(items: list[Any]) -> bool:
    if not items or not isinstance(items[0], dict):
        return bool(items)
    entries = [entry for entry in items[:100] if isinstance(entry, dict)]
    return any(is_axis(key) or is_metric(key) for entry in entries for key, v in entry.items() if type(v) is not list)


def _read_series(file: File, series: dict[str, list[Any]]) -> Log:
    records = Records(file, left_out=jsonwriters.SAMPLES)
    tables = {key: items for key, items in series.items() if isinstance(items[0], dict)}
    lists = {key: items for key, items in series.items() if key not in tables}
    if len(tables) == 1:
        records.add(*tables.values())
    elif tables:
        for name, entries in tables.items():
            records.add([_named(name, entry) for entry in entries])
    elif lengths := {len(items) for key, items in lists.items() if is_axis(key)} or set(map(len, lists.values())):
        fitting = {key: items for key, items in lists.items() if len(items) in lengths}
        records.add_lists(fitting)
        lists = {key: items for key, items in lists.items() if key not in fitting}
    for key, items in lists.items():
        reason = "the list does not run beside the steps"
        file.reject(reason, key=jsontext.valid_unicode(key), count=len(items), fault=is_metric(key))
    return records.log()


def _named(name: str, entry: Any) -> Any:
    """An entry of one of several lists, such as `train` and `val`, with its metrics under that list's name."""
    if not isinstance(entry, dict):
        return entry
    return {key if is_axis(key) else f"{name}.{key}": value for key, value in entry.items()}
