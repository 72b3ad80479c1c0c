"""Read each trial's params, state, reported values and result from Optuna's database."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from runlake.common.times import iso_seconds
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.extract.parsers import sqlite
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.model.training import RunMetadata
from runlake.pipelines.model.vocabulary import snake

_OBJECTIVE = "objective"
_NOT_FINITE = {"INF_POS": math.inf, "INF_NEG": -math.inf}
_STATUS: dict[str, Literal["finished", "failed"]] = {"COMPLETE": "finished", "FAIL": "failed"}

SqlRows = list[tuple[Any, ...]]


class _Study(NamedTuple):
    name: str
    goals: dict[str, Literal["min", "max"]]
    """The direction of each objective, by its name, in the study's order."""


def claims(file: File) -> bool:
    return sqlite.tables(file) >= {"studies", "trials", "trial_params"}


def read(file: File) -> Iterator[Log]:
    with sqlite.connect(file) as connection:
        if not sqlite.columns(connection, "study_directions"):
            raise Unreadable("Optuna wrote it before version 2.4. Run `optuna storage upgrade` on a copy.")
        # One transaction, so that no trial ends between the reading of its state and of its result.
        connection.execute("begin")
        studies = _studies(connection)
        trials = connection.execute(
            "select trial_id, study_id, number, state, datetime_start, datetime_complete from trials"
            " where state <> 'WAITING' order by trial_id"
        ).fetchall()
        params = _grouped(connection, "select trial_id, param_name, param_value, distribution_json from trial_params")
        attributes = _grouped(connection, "select trial_id, key, value_json from trial_user_attributes")
        reports = _values(connection, "trial_intermediate_values", "step", "intermediate_value")
        results = _values(connection, "trial_values", "objective", "value")
    trials = [trial for trial in trials if trial[1] in studies]
    if not trials:
        raise NotALog("it is Optuna's database, and no trial has begun.")
    for trial, study_id, number, state, began, ended in trials:
        study = studies[study_id]
        log = _history(file, study, reports[trial], results[trial])
        # Times are read as UTC. Earlier versions wrote local time, and nothing says which it is.
        log.metadata = _metadata(study, state, iso_seconds(began), iso_seconds(ended))
        about = {"study": study.name, "trial": number, "state": str(state).lower()}
        about["user_attrs"] = {key: _parsed(text) for key, text in attributes[trial]}
        log.params = flat_params({name: _param(file, *rest) for name, *rest in params[trial]} | {"optuna": about})
        # A slash in a part would begin the name of a group.
        log.part = f"{study.name.replace('%', '%25').replace('/', '%2F')}:{number}"
        log.label, log.declared = f"{study.name}/trial-{number}", True
        yield log


def _studies(connection: sqlite3.Connection) -> dict[int, _Study]:
    directions = _grouped(connection, "select study_id, direction from study_directions order by objective")
    named = dict(
        connection.execute("select study_id, value_json from study_system_attributes where key = 'study:metric_names'")
    )
    studies = {}
    for study_id, name in connection.execute("select study_id, study_name from studies"):
        count, given = len(directions[study_id]), _parsed(named.get(study_id))
        names = [snake(str(each)) for each in given] if isinstance(given, list) else []
        if len(names) != count or len({*names} - {""}) != count:
            names = [_OBJECTIVE] if count == 1 else [f"{_OBJECTIVE}_{at}" for at in range(count)]
        paired = zip(names, directions[study_id], strict=True)
        studies[study_id] = _Study(str(name), {own: "max" if to == "MAXIMIZE" else "min" for own, (to,) in paired})
    return studies


def _grouped(connection: sqlite3.Connection, query: str) -> defaultdict[int, SqlRows]:
    """Return the rows of `query` by their first column."""
    found = defaultdict(list)
    for key, *rest in connection.execute(query):
        found[key].append(tuple(rest))
    return found


def _values(connection: sqlite3.Connection, table: str, position: str, value: str) -> defaultdict[int, SqlRows]:
    """Return each trial's pairs of the columns `position` and `value` in `table`, by trial id.

    Since version 3.0 a column of types marks the values that are not finite.
    """
    kind = f"{value}_type" if f"{value}_type" in sqlite.columns(connection, table) else "null"
    query = f"select trial_id, cast({position} as integer), cast({value} as real), {kind} from {table} order by 2"
    found = _grouped(connection, query)
    for rows in found.values():
        rows[:] = [(at, _NOT_FINITE.get(kind, math.nan) if number is None else number) for at, number, kind in rows]
    return found


def _history(file: File, study: _Study, reports: SqlRows, results: SqlRows) -> Log:
    """Build a trial's log, with an entry for each reported value and the final results in the last entry."""
    steps = [step for step, _ in reports] or [0] * bool(results)
    log = Log(file, len(steps), step=np.array(steps, np.int64))
    if reports:
        values = np.array([value for _, value in reports])
        log.numbers.append(Series(_OBJECTIVE, np.arange(len(reports)), values, "eval"))
    names = dict(enumerate(study.goals))
    for at, value in results:
        name = names.get(at, f"{_OBJECTIVE}_{at}")
        log.numbers.append(Series(name, np.array([len(steps) - 1]), np.array([value]), "summary"))
    return log


def _metadata(study: _Study, state: str, began: float | None, ended: float | None) -> RunMetadata:
    goals = {f"summary/{name}": goal for name, goal in study.goals.items()}
    # Only a study with one objective can report values along the way.
    reported = {f"eval/{_OBJECTIVE}": goal for goal in study.goals.values() if len(study.goals) == 1}
    return RunMetadata(
        status=_STATUS.get(state, "incomplete"),
        is_pruned=state == "PRUNED" or None,
        objectives=goals | reported,
        started_at=began,
        runtime_s=ended - began if began is not None and ended is not None else None,
    )


def _param(file: File, stored: Any, distribution: Any) -> Any:
    """Return the value that the trial was given. Every param is stored as a float, and a choice as its index.

    Return None, with a reject, if `distribution`, Optuna's JSON description of the param, cannot be read.
    """
    try:
        described = json.loads(distribution)
        if described["name"] == "CategoricalDistribution":
            return described["attributes"]["choices"][int(stored)]
        return int(stored) if described["name"].startswith("Int") else stored
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        file.reject("a param's distribution cannot be read, so its value is unknown", raw=str(distribution))
        return None


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return text
