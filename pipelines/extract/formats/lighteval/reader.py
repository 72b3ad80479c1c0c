"""Read a results file of lighteval into rows of `benchmarks`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from runlake.pipelines.extract import text
from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.lm_eval.models import evaluated_model
from runlake.pipelines.extract.formats.lm_eval.values import as_number, as_object
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import json_text
from runlake.pipelines.model.rows import Row, microseconds

_GENERAL = re.compile(rb'"config_general"\s*:\s*\{')
_WITH_SHOTS = re.compile(r"(.+)\|([0-9]{1,9})", re.DOTALL)
_WIDEST_ZONE_S = 14 * 3600


def claims(file: File) -> bool:
    return b'"lighteval_sha"' in file.head and _GENERAL.search(file.head) is not None


def read(file: File) -> Iterator[Log]:
    document = as_object(json_text.load(file, text.document(file)))
    general = as_object(document.get("config_general"))
    model = as_object(general.get("model_config"))
    arguments = {name: model.get(name) for name in ("revision", "subfolder")}
    shared = evaluated_model({"model_args": arguments}, general.get("model_name") or model.get("model_name"))
    shared |= {"partial": bool(general.get("max_samples")), "evaluated_at": microseconds(_written(file))}
    goals = _goals(document)
    file.scores = [
        score | shared | {"goal": goals.get(score["metric"])}
        for task, results in as_object(document.get("results")).items()
        for score in _scores(task, as_object(results))
    ]
    if not file.scores:
        raise NotALog("it holds no scores.")
    _ = file.digest  # Cached while the bytes are in memory.
    file.mark_loaded()
    return iter(())


def _scores(key: str, results: dict[str, Any]) -> Iterator[Row]:
    """Yield a row for each metric in one task's results.

    `key` is `task|shots`, with `suite|` in front in earlier versions, or `all` for the mean of all tasks.
    """
    named = _WITH_SHOTS.fullmatch(key)
    task, shots = (named[1], int(named[2])) if named else (key, None)
    # For a mean of tasks lighteval also writes the mean of their errors, which is not the error of their mean.
    is_mean = task == "all" or task.endswith(":_average")
    for metric, logged in results.items():
        if not metric.endswith("_stderr") and (value := as_number(logged)) is not None:
            stderr = None if is_mean else as_number(results.get(f"{metric}_stderr"))
            yield {"task": task, "metric": metric, "filter": "none", "value": value, "stderr": stderr, "shots": shots}


def _goals(document: dict[str, Any]) -> dict[str, str]:
    """Return the goal, "max" or "min", of each metric on which the tasks agree.

    One entry of a task's metrics can declare several metrics, each with its own goal.
    """
    stated: dict[str, set[bool]] = {}
    for task in map(as_object, as_object(document.get("config_tasks")).values()):
        metrics = task.get("metrics", task.get("metric"))
        for metric in map(as_object, metrics if isinstance(metrics, list) else ()):
            is_higher_better = metric.get("higher_is_better")
            for name, each in (
                as_object(is_higher_better) or {str(metric.get("metric_name")): is_higher_better}
            ).items():
                if isinstance(each, bool):
                    stated.setdefault(name, set()).add(each)
    goals = {name: "max" if True in found else "min" for name, found in stated.items() if len(found) == 1}
    # lighteval 0.13 declares that a higher perplexity is better.
    return goals | {"ppl": "min"}


def _written(file: File) -> float | None:
    """Return when the file was written: its modification time, or the time in its name if the two are far apart.

    The name's time zone is unknown, so the name is used only when copying has changed the modification time.
    """
    modified = file.listed.modified
    with suppress(ValueError):
        named = datetime.strptime(file.name[:27], "results_%Y-%m-%dT%H-%M-%S").replace(tzinfo=UTC).timestamp()
        if abs(modified - named) > _WIDEST_ZONE_S:
            return named
    return modified
