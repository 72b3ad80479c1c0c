"""Decide from the head of a JSON file whether it is a log, and how that log is laid out."""

import re
from collections import defaultdict
from itertools import islice

from runlake.pipelines.extract.detection import detect
from runlake.pipelines.extract.parsers import json_text
from runlake.pipelines.model.vocabulary import is_measurement

NUMBERED_KEY = re.compile(r"(?:(epoch|step|iter|iteration)[ _-]?)?([0-9]{1,18})", re.IGNORECASE)
"""A key that stands for a step, as in `{"100": 0.5}` or `{"epoch_1": {...}}`."""

_SAMPLE_LINES = 50
_SAMPLE_CHARACTERS = 2000
_NUMBER = r"""(?:["'“]?[-+]?(?:\.?\d|(?i:nan|inf|infinity)\b)|[\w.]+\(|null|None)"""
_NUMBERED = rf"""\{{\s*["'](?i:{NUMBERED_KEY.pattern})["']\s*:"""
_NUMERIC_KEY = re.compile(json_text.KEY.pattern + rf"(?=\[?\s*{_NUMBER})")
_KEY_AND_VALUE = re.compile(json_text.KEY.pattern + r"(?=(\{|[^,}\n]{1,48}))")
_LIST_KEY = re.compile(json_text.KEY.pattern + rf"(?=\[[\s\[]*{_NUMBER})")
_NUMBERED_LOSS = re.compile(
    rf"""(?i:loss(?:es)?)["']\s*:\s*{_NUMBERED}|{_NUMBERED}\s*\{{[^}}]{{0,500}}?(?i:loss)["']"""
)
_RECORDS = re.compile(r"\[\s*+(?=\{)")
_RECORDS_END = re.compile(r"\}[\s,]*+\]")
_LINE = re.compile(r"""\s*+\{\s*+["“].*\}[\s,]*+""")
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?(\s*+:)?')
_SEQUENCE = re.compile(r"\s*+\{(?:[^{}]++|\{[^{}]*+\})*+\}[\s,]*+\{")
_START = re.compile(r"""(?:\s|(?://|#).*|/\*(?s:.*?)\*/)*+(?:\[\s*+)?\{\s*+["'“/]""")


def is_document(head: str) -> bool:
    """Return whether the text begins with a JSON object or an array of objects, possibly after comments."""
    return _START.match(head) is not None


def is_lines(head: str) -> bool:
    """Return whether the text has one JSON record on each line, unlike a document or output with some JSON in it."""
    first = list(filter(str.strip, head.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]))
    if len(first) < 2:
        return False
    opening = first[0].strip()
    if re.match(r"\[\s*(\{|$)", opening) or (opening.startswith("{") and opening.count("{") > opening.count("}")):
        # Commas separate a document's records. Without them, this is a log whose first line is damaged.
        return all(line.startswith("{") and not line.rstrip().endswith((",", "]")) for line in first[:3])
    records = list(filter(_LINE.fullmatch, first))
    if len(records) == 1 and sum("{" in line for line in first) == 1 and holds_series(records[0]):
        return False  # A document on one line, under a comment or in a code fence.
    last = list(filter(str.strip, head.rsplit("\n", _SAMPLE_LINES // 4)[1:]))
    return any(0 < len(lines) <= 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) for lines in (first, last))


def is_sequence(head: str) -> bool:
    """Return whether the text is a log's records one after another, indented or on one line, outside any array."""
    return _SEQUENCE.match(head) is not None and are_entries(head)


def are_entries(text: str) -> bool:
    """Return whether the JSON records in `text` are a log's entries. The first few are tried before the whole text."""
    first = text[: text.find("}\n", _SAMPLE_CHARACTERS) + 1 or None]
    return any(detect.why_not_a_log(columns(part)) is None for part in dict.fromkeys((first, text)))


def columns(text: str) -> detect.Columns:
    """Return the first values under each JSON key. A regex finds them, because `text` may be truncated or malformed."""
    found: dict[str, list[str]] = defaultdict(list)
    for key, value in _KEY_AND_VALUE.findall(_STRING.sub(_without_prose, text)):
        if len(found[key]) < detect.SAMPLE_ROWS:
            found[key].append(value.strip("\"'“” "))
    return found


def _without_prose(string: re.Match[str]) -> str:
    """Replace a long string value with a placeholder, since it may quote any key. Keep keys and short values."""
    return string[0] if string[1] or len(string[0]) < 32 else f'"text {hash(string[0])}"'


def holds_series(head: str) -> bool:
    """Return whether the head of a JSON document holds values over time, as records or as a list for each metric."""
    for found in islice(_RECORDS.finditer(head), 8):
        end = _RECORDS_END.search(head, found.end())
        records = head[found.end() : end.end() if end else None]
        # Settings hold lists of records too, such as the stages of a schedule.
        is_nested = "{" in head[: found.start()]
        if are_entries(records) and (not is_nested or any(map(is_measurement, _NUMERIC_KEY.findall(records)))):
            return True
    if any(map(is_measurement, _LIST_KEY.findall(head))):
        return True
    return "loss" in head.lower() and _NUMBERED_LOSS.search(head) is not None
