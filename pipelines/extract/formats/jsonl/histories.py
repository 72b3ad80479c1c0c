"""Split a JSON document that holds several whole histories: one for each fold, seed, model or appended training."""

import re
from typing import Any

from runlake.pipelines.extract.parsers.json_text import valid_unicode
from runlake.pipelines.model.vocabulary import (
    is_axis,
    is_example,
    is_loss,
    is_measurement,
    is_metric,
    names_a_part,
    role,
    singular,
    snake,
    split_in,
)

History = dict[str, Any]

MAX_HISTORIES = 200
"""More records than this are a log's entries or a dataset's examples."""

_REPEAT = re.compile(r"(fold|seed|run|trial|exp|experiment|model)_?\d+")
_DEEPEST_LOSS = 3


def split(document: Any) -> dict[str, History]:
    """Return each history in the document by its label, with the shared settings added. Return {} if there are none."""
    if isinstance(document, list):
        return _labelled(document) if 0 < len(document) <= MAX_HISTORIES and all(map(is_history, document)) else {}
    if not isinstance(document, dict):
        return {}
    held = {key: value for key, value in document.items() if _losses({key: value})}
    shared = {key: value for key, value in document.items() if key not in held}
    histories = split(*held.values()) if len(held) == 1 else _under_names(held)
    return {label: shared | history for label, history in histories.items()}


def _under_names(held: dict[str, Any]) -> dict[str, History]:
    """Return the histories of an object whose keys name trainings, or groups of trainings such as a dataset's."""
    named = {
        valid_unicode(key): {"history": value} if isinstance(value, list) else value for key, value in held.items()
    }
    if not all(map(is_history, named.values())):
        return {}
    groups = {key: split(history) for key, history in named.items()}
    if all(groups.values()) and not any(map(names_a_part, groups)):
        return {f"{key}/{label}".rstrip("/"): each for key, group in groups.items() for label, each in group.items()}
    return named if all(_names_a_run(key, history) for key, history in named.items()) or _are_alike(named) else {}


def _are_alike(named: dict[str, History]) -> bool:
    """Return whether the named histories of one JSON file look like separate trainings, such as one for each model.

    They must all have the same metrics, including a loss and a score. No name may be a split, a metric or a counter.
    """
    measured = {frozenset(filter(is_measurement, map(singular, _series_keys(history)))) for history in named.values()}
    is_named = not any(names_a_part(key) or is_metric(singular(key)) or role(key).kind for key in named)
    return is_named and len(measured) == 1 and {is_loss(key) for key in measured.pop()} == {True, False}


def _series_keys(history: History) -> list[str]:
    """Return the keys of a history's lists. For a list of records, return the records' keys instead."""
    lists = {key: items for key, items in history.items() if isinstance(items, list) and items}
    return [name for key, items in lists.items() for name in (items[0] if isinstance(items[0], dict) else [key])]


def is_history(value: Any) -> bool:
    """Return whether `value` holds a series of losses, and is not one epoch's entry with the losses of its batches."""
    if not isinstance(value, dict) or any(map(is_example, value)):
        return False
    counters = (key for key, item in value.items() if type(item) in (int, float, str) and not key.lower().endswith("s"))
    if any(is_axis(key) or role(key).kind in ("batch", "cycle") for key in counters):
        return False
    return not any(snake(key) == "loss" and type(item) is float for key, item in value.items()) and bool(_losses(value))


def _losses(value: Any, prefix: str = "", depth: int = 0) -> list[str]:
    """Return the names of the series of losses within `value`."""
    if isinstance(value, dict) and depth <= _DEEPEST_LOSS:
        return [name for key, item in value.items() for name in _losses(item, f"{prefix}_{snake(key)}", depth + 1)]
    if not isinstance(value, list) or not value:
        return []
    if isinstance(first := value[0], list) and not (first and type(first[-2:][0]) is int):
        return []  # Neither values nor `[step, value]` pairs.
    if not isinstance(first, dict):
        return [prefix] if is_loss(prefix) and is_measurement(prefix) else []
    if any(map(is_axis, first)) and (names := [f"{prefix}_{snake(key)}" for key in first if is_loss(key)]):
        return names
    return _losses(first, prefix, depth + 1)


def _names_a_run(key: str, history: History) -> bool:
    """Return whether `key` names a whole run: it is like `fold_1`, or its history has training and validation losses.

    In contrast, `train` and `val`, or `generator` and `discriminator`, are parts of one run.
    """
    if _REPEAT.fullmatch(snake(key)):
        return True
    validated = {split_in(name) in ("eval", "test") for name in _losses(history)}
    return validated == {True, False}


def _labelled(histories: list[History]) -> dict[str, History]:
    keys = [key for key in histories[0] if role(key).kind == "group" or key == "name"]
    for chosen in (*([key] for key in keys), keys):
        labels = [valid_unicode("/".join(str(history.get(key, "")) for key in chosen)) for history in histories]
        if all(labels) and len(set(labels)) == len(labels):
            return dict(zip(labels, histories, strict=True))
    # The first has no number, so it stays the same run when a second is appended.
    return {str(number) if number > 1 else "": history for number, history in enumerate(histories, 1)}
