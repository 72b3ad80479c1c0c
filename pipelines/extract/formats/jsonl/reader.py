"""JSON Lines under any name, and JSON documents that hold a list of records or a list for each metric."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from runlake.pipelines.extract import text
from runlake.pipelines.extract.content import HEAD_BYTES
from runlake.pipelines.extract.detection import detect, json_shape
from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.jsonl import documents, histories, sacred, writers
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import envelope, flat_records, json_text, web_copy
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.parsers.records import Records
from runlake.pipelines.model.training import Param
from runlake.pipelines.model.vocabulary import LOG_FILE_NAME, is_axis, is_loss, is_measurement

_JSON_NAMES = (".json", ".jsonl", ".ndjson")
_PIECE_BYTES = 1 << 20
_LONG_LINE_BYTES = 2 << 20
_JSON_LINE = re.compile(r'^[ \t]*\{\s*["“].*\n?', re.MULTILINE)
_PRINTED_DICT = re.compile(r"\s*\{'[^\n\[]*\}[ \t]*\n")
_BARE_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*\[[\s\[]*([\w.]+\()?[-+.0-9e]+\)?\s*,[^:]*\Z")
_OPENS_WITH_LIST = re.compile(r'\s*\{\s*"[^"]*":\s*\[\s*-?\d')
_COUNTER = re.compile(json_text.KEY.pattern + r'"?\d')


def claims(file: File) -> bool:
    is_named = file.name.lower().removesuffix(".gz").endswith(_JSON_NAMES)
    if not (is_named or b"{" in file.head or b"[" in file.head) or envelope.is_wrapped(file):
        return False
    if is_named:
        # Without an object or an array it may be a table under the wrong name.
        return b"{" in file.head or not text.head(file).lstrip()[:1].isalpha()
    if _is_bare_list(file):
        return True
    if b"{" not in file.head:
        return False
    head, _ = _head(file)
    if _PRINTED_DICT.match(head):
        return False
    if json_shape.is_lines(head):
        # A job's output may open with JSON that is no log.
        return _is_all_json(head) or json_shape.are_entries(_json_lines(head))
    return json_shape.is_document(head) and (_is_document_log(head) or _is_first_line(file, head))


def read(file: File) -> Iterator[Log]:
    writers.refuse_copies(file)
    head, decorated = _head(file)
    if _opens_with_history(head) or _is_bare_list(file) or sacred.may_hold_curves(file, head):
        logs = list(documents.read(file))
    elif json_shape.is_lines(head) or _is_first_line(file, head):
        if not json_shape.are_entries(head):
            detect.check_columns(file, json_shape.columns(head))
        logs = [_read_lines(file, _repaired_blocks(file) if decorated else text.blocks(file))]
    elif _is_document_log(head) or detect.is_declared(file):
        logs = list(documents.read(file))
    elif (
        LOG_FILE_NAME.search(file.name) and _OPENS_WITH_LIST.match(head) and (logs := documents.read_named_curves(file))
    ):
        yield from logs
        return
    else:
        raise NotALog("it has no series of steps, epochs or training metrics")
    for log in logs:
        if log.numbers:
            detect.check_log(log)
        detect.check_understood(log)
        writers.apply_writer_conventions(log)
        yield log


def _is_bare_list(file: File) -> bool:
    """Return whether the file is a JSON list of numbers, and is named for their metric."""
    return _BARE_LIST.match(file.head) is not None and detect.metric_named_by(file) is not None


def _opens_with_history(head: str) -> bool:
    """Return whether the first line is a whole training, as when each training appends its `history.history`."""
    first = head.partition("\n")[0]
    if "[" not in first or not first.startswith("{") or head.count("\n") > histories.MAX_HISTORIES:
        return False
    try:
        return histories.is_history(next(json_text.sequence(first), None))
    except json_text.Malformed:
        return False


def _is_all_json(head: str) -> bool:
    return all(line.startswith("{") for line in head.split("\n") if line)


def _json_lines(head: str) -> str:
    return "".join(_JSON_LINE.findall(head))


def _is_document_log(head: str) -> bool:
    return json_shape.holds_series(head) or json_shape.is_sequence(head)


def _head(file: File) -> tuple[str, bool]:
    """Return enough text to judge the file by, without what a web page added, and whether anything was removed."""
    head = text.head(file)
    if len(file.head) == HEAD_BYTES and head.startswith('{"') and "\n" not in head:
        with file.open() as stream:
            first = stream.readline(_LONG_LINE_BYTES)
            if first.endswith(b"\n") and stream.read(1) == b"{":
                return first.decode(errors="replace") + "{", False
    if not json_shape.is_document(head) and '":' in head and not json_shape.is_lines(head):
        for _, repaired in web_copy.repairs(head):
            if json_shape.is_document(repaired) and not _is_printed(head):
                return repaired, True
    return head, False


def _is_printed(head: str) -> bool:
    """Return whether the text is a job's output, whose text around some JSON could be mistaken for a web page's."""
    return re.search(r"\d%\||\{'|\b(INFO|WARNING)\b|^Epoch \d", head, re.MULTILINE) is not None


def _repaired_blocks(file: File) -> Iterator[bytes]:
    data = text.document(file)
    for names, repaired in web_copy.repairs(data.decode()):
        if repaired.lstrip().startswith("{"):
            for name in names:
                file.repaired(name)
            data = repaired.encode()
            break
    yield data


def _is_first_line(file: File, head: str) -> bool:
    """Return whether the file is a log that has one line so far. A `.json` file of one record is usually settings."""
    appended = head.endswith("\n") or not file.name.lower().endswith(".json")
    if not appended or "\n" in head.strip() or not head.lstrip().startswith("{"):
        return False
    counters = [key for key in _COUNTER.findall(head) if is_axis(key)]
    has_metric = any(map(is_measurement, json_text.KEY.findall(head)))
    return bool(counters) and has_metric and not _is_document_log(head)


def _read_lines(file: File, blocks: Iterator[bytes]) -> Log:
    records = Records(file, left_out=writers.EPISODE_LISTS)
    params: dict[str, Param] = {}
    line = 1
    for piece in _pieces(blocks):
        count = text.count_newlines(piece) + (not piece.endswith(b"\n"))
        quoted = json_text.quote_non_finite(piece)
        table = flat_records.decode(quoted, lines=True)
        if table and table.entries == count and (line > 1 or _starts_with_entry(piece)):
            records.add_flat(table, np.arange(line, line + count))
        else:
            lines, entries = _parse_lines(file, piece, quoted, line)
            if line == 1 and len(entries) > 1 and _is_header(entries[0], entries[1]):
                params = flat_params(entries.pop(0))
                del lines[0]
            flat_records.learn(piece, entries)
            records.add(entries, np.array(lines, np.int64))
        line += count
    log = records.log()
    log.params |= params
    return log


def _pieces(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield small blocks of whole lines, so that an odd line or a new key sends only its block to the slow parser."""
    for block in blocks:
        start = 0
        while start < len(block):
            end = block.find(b"\n", start + _PIECE_BYTES) + 1 or len(block)
            yield block[start:end]
            start = end


def _starts_with_entry(piece: bytes) -> bool:
    return _is_entry(json_text.KEY.findall(piece[: piece.find(b"}")].decode(errors="replace")))


def _is_entry(keys: Iterable[str]) -> bool:
    # A plural, such as `epochs` or `steps`, is as often the planned length as the counter.
    return any(
        (is_axis(key) and not key.lower().endswith("s")) or (is_loss(key) and is_measurement(key)) for key in keys
    )


def _is_header(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Return whether the first record holds the run's settings, rather than an entry like the second."""
    axes = set(filter(is_axis, second))
    return bool(axes) and axes.isdisjoint(first) and not _is_entry(key for key in first if type(first[key]) is not str)


def _parse_lines(file: File, piece: bytes, quoted: bytes, first_line: int) -> tuple[list[int], list[dict[str, Any]]]:
    lines, entries = [], []
    written = piece.split(b"\n")
    for line, (data, strict) in enumerate(zip(written, quoted.split(b"\n"), strict=True), first_line):
        try:
            found = [msgspec.json.decode(strict)]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            found = _parse_odd_line(file, data, line, is_last=line == first_line + len(written) - 1)
        for entry in found:
            if type(entry) is not dict:
                file.reject("the line is not a JSON object", line=line, raw=data.decode(errors="replace"))
            elif not writers.repeats_history(entry):
                lines.append(line)
                entries.append(entry)
    return lines, entries


def _parse_odd_line(file: File, data: bytes, line: int, *, is_last: bool) -> list[Any]:
    written = data.decode(errors="replace").strip(" \t\r\0")
    if not written:
        return []
    if written.startswith("```"):
        file.repaired("code fence")
        return []
    if "{" in written or written.startswith(("#", "//")):
        try:
            return [json_text.parse(written.encode())]
        except json_text.Malformed as error:
            if error.cut and is_last:
                return []
        names, tidied = json_text.tidy(written)
        try:
            found = list(json_text.sequence(tidied, whole=True))
        except json_text.Malformed:
            pass
        else:
            for name in names:
                file.repaired(name)
            return found
    file.reject("the line is not valid JSON", line=line, raw=written)
    return []
