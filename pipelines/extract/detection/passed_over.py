"""Raise a doubt about a file that no reader accepted as a log, if its name and head look like a log's."""

import re
from collections import defaultdict

from runlake.pipelines.extract import text
from runlake.pipelines.extract.file import File
from runlake.pipelines.model.layout import wandb_id
from runlake.pipelines.model.vocabulary import is_loss, is_score_name, snake
from runlake.pipelines.settings import is_valid_pattern

_LEAST_LINES = 5
_CHARACTERS = 16 << 10
_LONGEST_LINE = 400
_MOST_NUMBERS = 12
_LOG_NAME = re.compile(r"(?i)\.(log|out)(\.\d+)?$|((?<!cata)(?<!dia)(?<!change)log(?!it|o)|loss|train)[^/]*\.txt$")
_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv|jsonl?|ndjson)$")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_LABELLED = re.compile(r"(?<![\w@])([A-Za-z][\w@-]{0,30})\W{1,4}(\d*\.\d{2,})")
_HEADER_LOSS = re.compile(r"(?i)\w*loss\w*")
_CAPTURED = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"


def doubt_passed_over(file: File, reason: str) -> None:
    """Add a doubt to a file that was skipped for `reason`, if it looks like a log. Call this before `file.release`."""
    if file.settings.role or file.settings.pattern or wandb_id(file.path):
        return
    is_log, is_table = _LOG_NAME.search(file.name), _TABLE_NAME.search(file.name)
    lines = text.head(file)[:_CHARACTERS].split("\n") if is_log or is_table else []
    if is_table:
        _doubt_table(file, lines, reason)
    elif is_log and not _doubt_scores(file, lines):
        _doubt_bare_numbers(file, lines)


def _doubt_table(file: File, lines: list[str], reason: str) -> None:
    """Add a doubt to a table with many rows and a loss column, which a reader parsed and then declined."""
    if file.format and len(lines) > 2 * _LEAST_LINES and any(map(is_loss, _HEADER_LOSS.findall(lines[0][:2000]))):
        message = f"It has a loss in many rows, and was skipped: {reason.rstrip('.')}."
        file.doubt("unread", message, {"role": "training"}, lines=enumerate(lines, 1), unless="runs nearby")


def _doubt_scores(file: File, lines: list[str]) -> bool:
    """Add a doubt if any line prints a named score, suggesting a `pattern` for it. Return whether one was added."""
    patterns: dict[str, str] = {}
    shown: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        line = line[:_LONGEST_LINE]
        found = {snake(each[1]): each for each in _LABELLED.finditer(line) if _is_sure_score(each[1])}
        if found.keys() - patterns.keys() and len(shown) < _MOST_NUMBERS:
            groups = (rf"{re.escape(each[1])}\W+?(?P<{name}>{_CAPTURED})" for name, each in found.items())
            if is_valid_pattern(pattern := ".*?".join(groups)):
                patterns |= dict.fromkeys(found, pattern)
                shown.append((number, line))
    if shown:
        message = f"It is named like a log and prints {', '.join(list(patterns)[:5])}, but gave no run."
        file.doubt(
            "unread", message, {"pattern": tuple(dict.fromkeys(patterns.values()))}, lines=shown, unless="runs nearby"
        )
    return bool(shown)


def _is_sure_score(label: str) -> bool:
    """Return whether a label names a model's score.

    `error` and `score` do not count, since any program prints those.
    """
    return is_score_name(label) and snake(label) not in ("err", "error", "score")


def _doubt_bare_numbers(file: File, lines: list[str]) -> None:
    """Add a doubt if most lines are unnamed numbers in one layout, suggesting a `pattern` for them."""
    by_shape = defaultdict(list)
    for number, line in enumerate(lines, 1):
        if line.strip():
            by_shape[" ".join(_NUMBER.sub("0", line[:_LONGEST_LINE]).split())].append((number, line))
    shape, alike = max(by_shape.items(), key=lambda item: len(item[1]), default=("", []))
    is_most = len(alike) >= _LEAST_LINES and 2 * len(alike) > sum(map(len, by_shape.values()))
    if not is_most or re.search(r"[^\W\d]", shape) or not re.search(r"\d\.\d{3}", alike[0][1]):
        return
    count = len(_NUMBER.findall(alike[0][1]))
    pattern = "^[^\\d-]*" + "[^\\d-]+".join(f"(?P<value_{at}>{_CAPTURED})" for at in range(1, count + 1))
    if count <= _MOST_NUMBERS and is_valid_pattern(pattern):
        message = "It is named like a log, and repeats a line of numbers that have no names."
        file.doubt("unread", message, {"pattern": pattern}, lines=alike, count=len(alike))
