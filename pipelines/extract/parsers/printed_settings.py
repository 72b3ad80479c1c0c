"""Parse settings that a program printed: a `Namespace(...)`, a dict, or `key: value` lines. Nothing is evaluated."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.model.training import Param
from runlake.pipelines.model.vocabulary import (
    HYPERPARAMETER,
    SCORES,
    is_measurement,
    is_schedule,
    planned_unit,
    role,
    snake,
)

_LONGEST_LITERAL = 64 << 10
_MOST_SCORES = 10
_DEEPEST = 24
_LEAST_IN_A_LIST = 3
_OPENING = re.compile(
    r"(?:^(?P<name>[A-Za-z_]\w*) ?= ?(?=dict\(|\{|\[(?:dict\(|$)))"
    r"|(?:\b(?:Namespace|\w*(?:Arguments|Args|Config))\((?=\w+=|$))"
    r"""|\{(?=\s*(?:['"]|$))"""
)
_STRING = r"""'(?:[^'\\\n]|\\.){0,500}+'|"(?:[^"\\\n]|\\.){0,500}+\""""
_BRACKET = re.compile(_STRING + r"|[(\[{)\]}]")
_REPR = re.compile(f"({_STRING})" + r"|<[^<>\n]{1,200}>")
_PAIR = re.compile(
    r"(?P<indent>\s*)(?:[-*] |--)?(?P<key>[A-Za-z][\w.-]{0,60}(?: [A-Za-z][\w-]{0,20}){0,3})"
    r"(?: *(?::(?!\S*/)|=(?!=))| \.{3,} )\s*"
    r"(?P<value>\[[^\[\]]{0,200}\]|\([^()]{0,200}\)|'[^']{0,200}'|\"[^\"]{0,200}\"|[^\s,;()]{1,300})?"
    r"(?:\s+\[default: [^\]]*\])?(?:\s*[,;|]\s*|\s*$)"
)
_SOURCE = re.compile(r"\s*(?:def \w+\(|import \w|from [\w.]+ import |class \w+[(:])")
# Optuna prints a trial's params after the trial, where they would be mistaken for those of the next trial.
_ENDED_TRIAL = re.compile(r"\bTrial \d+ (?:finished|failed) with ")
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def printed_settings(lines: Sequence[str]) -> dict[str, Param]:
    """Return the settings in these lines as flat params. The lines have no logging prefix."""
    # A script that prints its own source has assignments that never ran.
    if source := [index for index, line in enumerate(lines) if _SOURCE.match(line)]:
        end = max(index for index, line in enumerate(lines) if index <= source[-1] or line.startswith("    "))
        lines = [*lines[: source[0]], *lines[end + 1 :]]
    settings: dict[str, Any] = {}
    plain: list[str] = []
    remaining = (line for line in lines if not _ENDED_TRIAL.search(line))
    for line in remaining:
        if not (opening := _OPENING.search(line)):
            plain.append(line)
            continue
        start = opening.end() if opening["name"] else opening.start()
        taken = [line[start:]]
        literal = _literal(_take_bracketed(taken, remaining))
        if literal is None:
            plain += taken[1:]
        elif opening["name"]:
            settings[opening["name"]] = literal
        elif isinstance(literal, dict) and not (line[start] == "{" and _holds_data(literal)):
            settings |= literal
    return flat_params(_key_value_settings(plain) | settings)


def _holds_data(literal: dict[Any, Any]) -> bool:
    """Return whether a dict is a label map or a few scores, rather than settings.

    A long dict with keys named like scores is taken for a configuration with loss weights.
    """
    scored = any(is_measurement(key) and isinstance(value, float) for key, value in literal.items())
    is_label_map = len(literal) > 1 and list(literal.values()) == list(range(len(literal)))
    return is_label_map or (scored and len(literal) <= _MOST_SCORES)


def _take_bracketed(taken: list[str], remaining: Iterator[str]) -> str:
    """Move lines from `remaining` to `taken` until the first bracket closes. Return the text up to there, or ""."""
    depth = size = 0
    while size < _LONGEST_LITERAL:
        for token in _BRACKET.finditer(taken[-1][:_LONGEST_LITERAL]):
            depth += (token[0] in "([{") - (token[0] in ")]}")
            if depth > _DEEPEST:
                return ""
            if not depth:
                return "\n".join([*taken[:-1], taken[-1][: token.end()]])
        size += len(taken[-1]) + 1
        if (line := next(remaining, None)) is None:
            break
        taken.append(line)
    return ""


def _literal(text: str) -> dict[Any, Any] | list[Any] | None:
    text = _REPR.sub(lambda found: found[1] or "None", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            value = _value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, dict | list) else None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.Dict():
            return {str(_value(key)): _value(item) for key, item in zip(node.keys, node.values, strict=True) if key}
        case ast.List() | ast.Tuple():
            return list(map(_value, node.elts))
        case ast.Call(args=[], keywords=[_, *_]):
            return {each.arg: _value(each.value) for each in node.keywords if each.arg}
    return _scalar(ast.unparse(node))


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", text) else text.strip("'\"")


def _key_value_settings(lines: Sequence[str]) -> dict[str, Any]:
    """Parse `key: value` lines as settings.

    Ordinary messages have that form too, so a pair counts only in a list of several, or if it names a hyperparameter.
    """
    lists: list[dict[str, Any]] = [{}]
    sections: list[tuple[int, str]] = []
    for line in lines:
        if not (pairs := _pairs(line)):
            sections = []
            lists += [{}] if lists[-1] and line.strip() else []
            continue
        indent = len(pairs[0]["indent"])
        sections = [section for section in sections if section[0] < indent]
        for pair in pairs:
            if pair["value"] is None:
                # A title such as `Training settings:` is no part of the names below it.
                sections += [(indent, pair["key"])] if re.fullmatch(r"[a-z_\d]+", pair["key"]) else []
            elif not _is_progress(pair["key"], value := _scalar(pair["value"])):
                lists[-1][".".join([*(name for _, name in sections), pair["key"].replace(" ", "_")])] = value
    return {
        key: value
        for pairs_in_list in lists
        for key, value in pairs_in_list.items()
        if len(pairs_in_list) >= _LEAST_IN_A_LIST or _is_hyperparameter(key)
    }


def _pairs(line: str) -> list[re.Match[str]]:
    """Return the `key: value` pairs of a line that holds only such pairs and perhaps a title, or else an empty list."""
    title = re.match(r"[A-Za-z ]{1,40}: (?=[\w-]+ ?[=:])", line)
    pairs, position = [], title.end() if title else 0
    while position < len(line) <= _LONGEST_LITERAL and (pair := _PAIR.match(line, position)):
        pairs.append(pair)
        position = pair.end()
    return pairs if position == len(line) else []


def _is_progress(key: str, value: Any) -> bool:
    """Return whether a pair gives a counter, a time or a score, rather than a setting."""
    is_counter = role(key).kind in ("step", "epoch", "batch", "cycle", "clock") and not snake(key).endswith("s")
    is_numeric = isinstance(value, float) or bool(re.match(r"\[ ?\d*\.\d", str(value)))
    return is_counter or (is_numeric and (is_measurement(key) or snake(key).rpartition("_")[2] in SCORES))


def _is_hyperparameter(key: str) -> bool:
    name = snake(key)
    return bool(is_schedule(key) or planned_unit(key) or HYPERPARAMETER.fullmatch(name) or name in ("seed", "model"))
