"""The two files in which Sacred's file observer keeps a run's curves.

`metrics.json` has `{key: {"steps": [...], "timestamps": [...], "values": [...]}}`. In `info.json`, PyMARL and its
descendants keep a list under each key, and its steps under `key_T`.
"""

import re
from typing import Any

from runlake.pipelines.extract import text
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.parsers import json_text

Record = dict[str, Any]

_METRICS = re.compile(r'\s*\{\s*"[^"\n]+":\s*\{\s*"(steps|timestamps|values)":\s*\[')
_INFO = re.compile(r'_T":\s*\[\s*\d')
_LISTS = {"steps", "timestamps", "values"}


def may_hold_curves(file: File, head: str) -> bool:
    return bool(_METRICS.match(head) or (file.name.startswith("info") and _INFO.search(head)))


def records(file: File, document: Any) -> list[Record]:
    """Return a record for each point, in the order of logging, or an empty list if the document is not Sacred's."""
    if not isinstance(document, dict):
        return []
    if document and all(isinstance(curve, dict) and _are_lists(curve) for curve in document.values()):
        found = [
            {key: _unwrapped(value), "step": step, "timestamp": time}
            for key, curve in document.items()
            for step, time, value in zip(curve["steps"], curve["timestamps"], curve["values"], strict=True)
        ]
        return sorted(found, key=lambda record: str(record["timestamp"]))
    keys = [key for key, values in document.items() if _has_steps(values, document.get(f"{key}_T"))]
    repeated = _keys_in_metrics(file) if keys else set()
    if keys and repeated.issuperset(keys):
        raise NotALog("it repeats metrics.json")
    for key in document.keys() - {*keys, *(f"{key}_T" for key in keys)} if keys else ():
        file.reject("not a list with a list of steps", key=json_text.valid_unicode(key), fault=False)
    found = [
        {key: _unwrapped(value), "step": step}
        for key in keys
        if key not in repeated
        # The file may be saved between the appends to the two lists.
        for step, value in zip(document[f"{key}_T"], document[key], strict=False)
    ]
    return sorted(found, key=lambda record: record["step"])


def _are_lists(curve: dict[str, Any]) -> bool:
    lists = curve.keys() == _LISTS and all(isinstance(items, list) for items in curve.values())
    return lists and len(set(map(len, curve.values()))) == 1


def _has_steps(values: Any, steps: Any) -> bool:
    return isinstance(values, list) and isinstance(steps, list) and all(type(step) is int for step in steps)


def _unwrapped(value: Any) -> Any:
    """Return the number in a NumPy scalar that jsonpickle wrote as an object. Other pickled objects become a note."""
    if isinstance(value, dict) and "py/object" in value:
        return value.get("value", value.get("values", "a pickled object"))
    return "a pickled object" if isinstance(value, dict) and any(key.startswith("py/") for key in value) else value


def _keys_in_metrics(file: File) -> set[str]:
    for other in file.neighbours:
        if other.path == f"{file.folder}/metrics.json":
            try:
                metrics = json_text.parse(text.document(File(other.listed)))
            except Unreadable:
                break
            return set(metrics) if isinstance(metrics, dict) else set()
    return set()
