"""Unwrap printed lines from the JSON or CSV records in which a container or a log service stores them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import msgspec

from runlake.pipelines.extract import text
from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.model.vocabulary import MESSAGE_KEYS, is_axis, is_measurement, role, snake

Record = dict[str, Any]

_TEXT_KEYS = MESSAGE_KEYS | {"log", "line", "text", "text_payload", "event", "body", "content"}
_METRIC = re.compile(r"(?i)(?:loss|acc|reward|epoch|step|iter)[^\n]{0,60}?\d\.\d")
_CSV_HEADER = re.compile(r'[\w@."-]+(?:,[\w@ ."-]+){1,40}\n')
_SAMPLED_RECORDS = 400
_BLOCK_LINES = 20_000


def is_wrapped(file: File) -> bool:
    """Return whether the file's records have a training's printed lines in a text field, and no metric fields."""
    return _envelope(file) is not None


def printed_blocks(file: File) -> Iterator[bytes]:
    """Yield the file's printed lines in UTF-8 blocks. A wrapped line begins with the time of its record."""
    if (envelope := _envelope(file)) is None:
        yield from text.blocks(file)
        return
    parse, key, clock = envelope
    lines = (line for block in text.blocks(file) for line in block.decode().removesuffix("\n").split("\n"))
    printed = (_printed(record, key, clock) for record in parse(lines))
    try:
        while batch := list(islice(printed, _BLOCK_LINES)):
            yield "".join(batch).encode(errors="replace")
    except csv.Error as error:
        raise Unreadable(f"its printed lines are wrapped in CSV that is damaged ({error}). Export it again.") from None


def _envelope(file: File) -> tuple[Callable[[Iterable[str]], Iterator[Record]], str, str] | None:
    """Return the parser of the records, the key of their text and the key of their time.

    Return None if the file does not wrap printed lines in records. The time's key is "" if there is none.
    """
    head = text.head(file)
    is_json = head.startswith('{"')
    if not is_json and not ((header := _CSV_HEADER.match(head)) and _text_keys(header[0].split(","))):
        return None
    if file.settings.columns or not _METRIC.search(head):
        return None
    parse = _json_records if is_json else _csv_records
    records = []
    for record in parse(head.split("\n", _SAMPLED_RECORDS)[:-1]):
        if any(is_measurement(key) or is_axis(key) for key in record):
            return None
        records.append(record)
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    for key in _text_keys(keys):
        texts = [record[key] for record in records if isinstance(record.get(key), str)]
        if 10 * len(texts) >= 9 * len(records) and sum(_METRIC.search(each) is not None for each in texts) > 1:
            return parse, key, next((other for other in keys if role(other).kind == "clock"), "")
    return None


def _text_keys(keys: list[str]) -> list[str]:
    return [key for key in keys if snake(key) in _TEXT_KEYS]


def _json_records(lines: Iterable[str]) -> Iterator[Record]:
    decoder = msgspec.json.Decoder(Record)
    for line in lines:
        try:
            yield decoder.decode(line)
        except (msgspec.DecodeError, RecursionError):
            yield {"": line}


def _csv_records(lines: Iterable[str]) -> Iterator[Record]:
    rows = csv.reader(line + "\n" for line in lines)
    header = next(rows, [])
    # The header becomes an empty line, so that line numbers stay those of the file.
    yield dict.fromkeys(header, "")
    yield from (dict(zip(header, row, strict=False)) for row in rows)


def _printed(record: Record, key: str, clock: str) -> str:
    message, time = record.get(key, record.get("")), record.get(clock) if clock else None
    stamp = f"{time} " if isinstance(time, str) and ":" in time else ""
    lines = message.splitlines() if isinstance(message, str) else []
    return "".join(f"{stamp}{line}\n" for line in lines) or "\n"
