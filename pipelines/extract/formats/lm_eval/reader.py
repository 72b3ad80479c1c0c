"""Read a results file of lm-evaluation-harness into rows of `benchmarks`."""

import re
from collections.abc import Iterator
from typing import Any

from runlake.pipelines.extract import text
from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.lm_eval.models import evaluated_model
from runlake.pipelines.extract.formats.lm_eval.values import as_number, as_object
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import json_text
from runlake.pipelines.model.rows import Row, microseconds

_RESULTS = re.compile(rb'"results"\s*:\s*\{\s*"[^"]*"\s*:\s*\{')


def claims(file: File) -> bool:
    head = file.head
    if b'"results"' not in head or not _RESULTS.search(head):
        return False
    return b',none"' in head or b"_stderr," in head or (b'"model_args"' in head and b'_stderr"' in head)


def read(file: File) -> Iterator[Log]:
    document = as_object(json_text.load(file, text.document(file)))
    config = as_object(document.get("config"))
    if "model_args" not in config and "n-shot" not in document:
        raise NotALog("it holds scores, and names no model that they belong to.")
    shared = evaluated_model(config, document.get("model_name")) | {"partial": _is_partial(document, config)}
    shared["evaluated_at"] = microseconds(as_number(document.get("date")) or file.listed.modified)
    file.scores = [score | shared for task in as_object(document.get("results")) for score in _scores(document, task)]
    if not file.scores:
        raise NotALog("it holds no scores.")
    _ = file.digest  # Cached while the bytes are in memory.
    file.mark_loaded()
    return iter(())


def _scores(document: dict[str, Any], task: str) -> Iterator[Row]:
    """Yield a row for each metric in one task's results.

    Keys are `metric,filter` and `metric_stderr,filter`. Before version 0.4 they had no filter.
    """
    results = as_object(document["results"][task])
    shots = as_number(as_object(document.get("n-shot")).get(task, as_object(document.get("config")).get("num_fewshot")))
    has_filters = any("," in key for key in results)
    for key, logged in results.items():
        metric, comma, filter = key.partition(",")
        if metric.endswith("_stderr") or (has_filters and not comma) or (value := as_number(logged)) is None:
            continue
        is_higher_better = as_object(as_object(document.get("higher_is_better")).get(task)).get(metric)
        yield {
            "task": task,
            "metric": metric,
            "filter": filter or "none",
            "value": value,
            "stderr": as_number(results.get(f"{metric}_stderr{comma}{filter}")),
            "goal": ("max" if is_higher_better else "min") if isinstance(is_higher_better, bool) else None,
            "shots": int(shots) if shots is not None and 0 <= shots < 1e9 else None,
        }


def _is_partial(document: dict[str, Any], config: dict[str, Any]) -> bool:
    """Return whether `--limit` or `--samples` left examples out. A group's score is then partial too."""
    counts = map(as_object, as_object(document.get("n-samples")).values())
    has_fewer = any((as_number(each.get("effective")) or 0) < (as_number(each.get("original")) or 0) for each in counts)
    return has_fewer or bool(config.get("limit"))
