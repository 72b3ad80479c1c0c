"""Whether the head of a JSON file begins a log, and how that log is laid out."""

import re
from itertools import islice

from runlake.pipelines.interpret.vocabulary import is_axis, is_metric
from runlake.pipelines.readers import jsontext

_SAMPLE_LINES = 200
_EXAMPLE_KEYS = frozenset(
    ["answer", "caption", "chosen", "completion", "conversations", "gold", "image", "image_id", "input", "input_ids", "instruction", "label", "labels", "messages", "output", "pred", "prediction", "prompt", "question", "reference", "rejected", "response", "sentence", "target", "text"]
)
_NUMBER = r"""(?:["'“]?[-+]?(?:\.?\d|(?i:nan|inf)\b)|[\w.]+\(|null|None)"""
_NUMERIC_KEY = re.compile(jsontext.KEY.pattern + rf"(?=\[?\s*{_NUMBER})")
_SERIES_KEY = re.compile(jsontext.KEY.pattern + rf"""(?=(?:\[|\{{\s*["'][01]["']\s*:)\s*{_NUMBER})""")
_RECORDS = re.compile(r"\[\s*(?=\{)")
_LINE = re.compile(r"""\s*\{\s*["“].*\}[\s,]*""")
_SEQUENCE = re.compile(r"\s*\{(?:[^{}]|\{[^{}]*+\})*+\}[\s,]*\{")
_START = re.compile(r"(?:\s|(?://|#).*|/\*(?s:.*?)\*/)*+[{\[]")


def is_document(head: str) -> bool:
    return _START.match(head) is not None


def is_lines(head: str) -> bool:
    """Whether the text is one record a line, rather than a document or other output with some JSON in it."""
    lines = [line for line in head.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    records = sum(_LINE.fullmatch(line) is not None for line in lines)
    if not records or lines[0].strip() in ("[", "{") or lines[0].lstrip().startswith("[{"):
        return False
    return len(lines) > 1 and 2 * records >= len(lines)


def is_sequence(head: str) -> bool:
    """Whether the text is a log's records one after another, indented or on one line, without an array."""
    return _SEQUENCE.match(head) is not None and are_entries(head)


def are_entries(text: str) -> bool:
    """Whether the records in `text` are a log's entries, judged by the keys that hold numbers."""
    numeric = set(_NUMERIC_KEY.findall(text))
    has_axis = any(map(is_axis, numeric))
    # A dataset or a file of predictions can have a `loss`, a `reward` or a `step` for each example.
    examples = _EXAMPLE_KEYS.intersection(map(str.lower, jsontext.KEY.findall(text)))
    if has_axis:
        return len(examples - numeric) < 2
    return not examples and any(map(is_metric, numeric))


def holds_series(head: str) -> bool:
    """Whether the text holds values over time, as records or as lists."""
    if is_lines(head):
        return are_entries(head)
    if any(are_entries(_first_records(head, found.end())) for found in islice(_RECORDS.finditer(head), 8)):
        return True
    return any(is_measured(key) for key in _SERIES_KEY.findall(head))


def is_measured(key: str) -> bool:
    """Whether a list under this key is a metric's history, rather than a setting such as `lr_steps` or `loss_weights`."""
    return is_metric(key) and not re.search(r"lr|learning|weight|coef|scale|milestone|thresh", key, re.IGNORECASE)


def _first_records(head: str, start: int) -> str:
    """The text of the list of records that begins at `start`, or as much of it as the head has."""
    end = re.compile(r"\}\s*,?\s*\]").search(head, start)
    return head[start : end.end() if end else None]
