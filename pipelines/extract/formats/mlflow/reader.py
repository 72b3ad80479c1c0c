"""MLflow's two stores: a database, and `mlruns/<experiment>/<run>/` with a file for each key."""

import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.discover.sources import list_local
from runlake.pipelines.extract.content import HEAD_BYTES
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.mlflow.history import RunEnd, by_dataset, end_of, read_history
from runlake.pipelines.extract.formats.mlflow.machine import is_system_metric
from runlake.pipelines.extract.limits import MAX_LINE_BYTES
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import sqlite, trackers, yaml_text
from runlake.pipelines.extract.parsers.checksums import ChecksumQuery, Checksums, joined
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.parsers.scalars import Points, check_key_count
from runlake.pipelines.model.listing import Listed, is_postgres, is_url
from runlake.pipelines.model.provenance import redacted_provenance
from runlake.pipelines.model.training import RunMetadata

_RUN_FILE = re.compile(r"(?P<place>.*)/(?P<run>[0-9a-f]{32})/(?:meta\.yaml|(?P<kind>metrics|params|tags)/(?P<key>.+))")
_RUN_ID = re.compile(rb"^run_(uu)?id:", re.MULTILINE)
# Milliseconds, value and step. Early versions wrote no step, and later ones add a dataset's name and digest.
_LINE = (
    r"^(?P<time>\d{1,18}) (?P<value>(?i:-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)))"
    r"(?: (?P<step>-?\d{1,18})(?: (?P<dataset>.+ \S+))?)?\s*$"
)
# Matches lines like `_LINE` that have no dataset, and whose time and step fit a float exactly.
_PLAIN_LINES = re.compile(rb"(?:\d{1,15}+ -?\d++\.?+\d*+(?:e[-+]?\d++)?+ \d{1,15}+\n)*+")
_BLOCK_BYTES = 4 << 20
_TAIL_BYTES = 1 << 10
_BATCH = 1 << 16

# The database stores a status by name, and the file store by number.
_STATUSES: dict[str, Literal["finished", "incomplete", "failed"]] = {
    **dict.fromkeys(("RUNNING", "1", "SCHEDULED", "2", "KILLED", "5"), "incomplete"),
    **dict.fromkeys(("FINISHED", "3"), "finished"),
    **dict.fromkeys(("FAILED", "4"), "failed"),
}
_NAME_TAG = "mlflow.runName"
_ARTIFACT_TAGS = ("mlflow.log-model.history", "mlflow.loggedArtifacts", "mlflow.loggedImages")
_READ_TABLES = "experiments runs metrics params tags logged_model_metrics latest_metrics alembic_version workspaces"


def claims(file: File) -> bool:
    if not (path := _RUN_FILE.fullmatch(file.path)):
        return is_postgres(file.path) or sqlite.tables(file) >= {"experiments", "runs", "metrics", "params", "tags"}
    if not path["kind"]:
        # Datasets, inputs and traces are also folders named by 32 hex digits, with a meta.yaml.
        return _RUN_ID.search(file.head) is not None
    meta = f"{path['place']}/{path['run']}/meta.yaml"
    in_a_run = any(other.path == meta for other in file.neighbours)
    return in_a_run or path["kind"] != "metrics" or re.match(_LINE.encode(), file.head, re.MULTILINE) is not None


def read(file: File) -> Iterator[Log]:
    path = _RUN_FILE.fullmatch(file.path)
    if is_postgres(file.path):
        from runlake.pipelines.extract.formats.mlflow.server import copied

        with copied(file) as (connection, checksums):
            sqlite.name_other_tables(file, connection, _READ_TABLES.split())
            yield from _runs(file, connection, checksums)
        return
    if path is None:
        with sqlite.connect(file) as connection:
            sqlite.name_other_tables(file, connection, _READ_TABLES.split())
            yield from _runs(file, connection)
        return
    if path["kind"] == "metrics":
        keys, points = by_dataset([path["key"]], *_metric_file(file))
        log = read_history(file, keys, points, lambda: _run_end(file, f"{path['place']}/{path['run']}/metrics/"))
    elif path["kind"]:
        log = Log(file)
        _add_params(log, path["kind"], {path["key"]: file.head.decode(errors="backslashreplace")})
    else:
        log = _meta(file)
    log.log_dir, log.part = path["place"], path["run"]
    yield log


def _meta(file: File) -> Log:
    meta = yaml_text.parse(file.read_document())
    if not isinstance(meta, dict):
        raise Unreadable("it does not hold an MLflow run's metadata. Copy it again from its source.")
    return Log(
        file,
        metadata=_metadata(meta.get("status"), meta.get("start_time")),
        provenance=redacted_provenance(project=_experiment_name(file)),
        label=str(meta.get("run_name") or meta.get("name") or ""),
        declared=True,
        deleted=meta.get("lifecycle_stage") == "deleted",
    )


def _experiment_name(run_meta: File) -> object:
    """Return the name in the experiment's `meta.yaml`.

    In a bucket return None: the file is outside the run's folder.
    """
    if not is_url(location := run_meta.listed.location):
        with suppress(OSError, Unreadable):
            if (path := Path(location).parent.with_name("meta.yaml")).is_file():
                return _name_in(list_local(str(path)))
    return None


@lru_cache(maxsize=64)
def _name_in(listed: Listed) -> object:
    meta = yaml_text.parse(File(listed).head)
    return meta.get("name") if isinstance(meta, dict) else None


def _metadata(status: Any, start_ms: Any) -> RunMetadata:
    known = isinstance(start_ms, int) and 0 < start_ms < 2**53
    return RunMetadata(status=_STATUSES.get(str(status)), started_at=start_ms / 1000 if known else None)


def _add_params(log: Log, kind: str, values: dict[str, Any]) -> None:
    """Add a run's params or tags to the log. `kind` is "params" or "tags"."""
    if kind == "tags":
        log.label = log.label or str(values.get(_NAME_TAG) or "")
        if artifacts := [key for key in _ARTIFACT_TAGS if key in values]:
            log.file.reject("models and artifacts are not loaded", raw=", ".join(artifacts), fault=False)
        values = {f"tags.{key}": value for key, value in values.items() if key not in (_NAME_TAG, *_ARTIFACT_TAGS)}
    params = flat_params(values)
    log.params |= params
    log.metadata = log.metadata.updated(trackers.planned_metadata(params))


def _run_end(file: File, metrics_folder: str) -> RunEnd | None:
    """Return the time and step at which the run's curves end, from the last lines of its metric files.

    Return None if the files show no such end.
    """
    files = [other for other in file.neighbours if other.path.startswith(metrics_folder)]
    if files and "end" not in files[0].cache:
        trained = (other for other in files if not is_system_metric(other.path.removeprefix(metrics_folder)))
        files[0].cache["end"] = end_of([""], Points.joined([_last_points(other) for other in trained]))
    return files[0].cache["end"] if files else None


def _last_points(file: File) -> Points:
    # Read through a new `File`, so that its rejects are not counted twice.
    file = File(file.listed)
    with file.open() as stream:
        start = stream.seek(max(0, file.listed.size - _TAIL_BYTES)) if stream.seekable() else 0
        lines = stream.read().decode(errors="replace").split("\n")[bool(start) : -1]
    return _metric_lines(file, pa.array(lines, pa.string()), 0)[0]


def _metric_file(file: File) -> tuple[Points, dict[int, str]]:
    """Return the points in a metric file, and a map from a point's index to its dataset, if it has one."""
    if len(file.head) < HEAD_BYTES and _PLAIN_LINES.fullmatch(file.head):
        # A run has many short files, and Arrow compiles its pattern anew for each.
        time, value, step = np.array(file.head.split(), np.float64).reshape(-1, 3).T.copy()
        return Points(np.zeros(len(step), np.int64), step.astype(np.int64), time / 1000, value), {}
    parts, lines_before = [], 0
    with file.open() as stream:
        while block := stream.read(_BLOCK_BYTES):
            if len(rest := stream.readline(MAX_LINE_BYTES)) == MAX_LINE_BYTES:
                raise Unreadable("it is past the limit of 64 MiB for one line, so it is damaged. Copy it again.")
            text = (block + rest).decode(errors="replace")
            lines = pc.split_pattern(pa.array([text]), "\n").flatten()
            parts.append(_metric_lines(file, lines[:-1], lines_before))
            lines_before += len(lines) - 1
            if _is_complete_line(lines[-1].as_py(), Points.joined([points for points, _ in parts[-2:]])):
                parts.append(_metric_lines(file, lines[-1:], lines_before))
    named = pa.chunked_array([names for _, names in parts], pa.string())
    positions = np.flatnonzero(pc.not_equal(named, "").to_numpy())
    datasets = dict(zip(positions.tolist(), named.take(positions).to_pylist(), strict=True))
    return Points.joined([points for points, _ in parts]), datasets


def _is_complete_line(last_line: str, before: Points) -> bool:
    """Return whether a last line without a line end is complete. A truncated step would look like a restart.

    `before` are the points of the preceding lines.
    """
    match = re.match(_LINE, last_line, re.ASCII)
    if not match or not match["step"]:
        return False
    return not before.step.any() or int(match["step"]) > before.step[-1]


def _metric_lines(file: File, lines: pa.Array, lines_before: int) -> tuple[Points, pa.Array]:
    fields = pc.extract_regex(lines, _LINE)
    if fields.null_count:
        for index in pc.indices_nonzero(fields.is_null()).to_pylist():
            if (line := lines[index].as_py()).strip():
                file.reject("not a line of time, value and step", line=lines_before + index + 1, raw=line)
        fields = fields.drop_null()
    time, value, step, dataset = fields.flatten()
    step = pc.if_else(pc.equal(step, ""), "0", step).cast(pa.int64()).to_numpy()
    seconds = time.cast(pa.int64()).to_numpy() / 1000
    return Points(np.zeros(len(step), np.int64), step, seconds, value.cast(pa.float64()).to_numpy()), dataset


def _runs(file: File, connection: sqlite3.Connection, checksums: Checksums | None = None) -> Iterator[Log]:
    from runlake.pipelines.extract.databases import changed_runs

    if "run_uuid" not in (columns := sqlite.columns(connection, "metrics")):
        raise NotALog("it is a database, but not one of MLflow's or Trackio's")
    # MLflow added `step` in 1.0 and `is_nan` in 1.1. It stores NaN as 0 with that flag.
    step = "cast(coalesce(step, 0) as integer)" if "step" in columns else "0"
    value = "case when is_nan then null else value end" if "is_nan" in columns else "value"
    # Each statement is short and read to its end, since a reader's lock keeps the training from writing.
    metrics = f"select key, {step}, timestamp, {value} from metrics where run_uuid = ?"
    runs = connection.execute(
        """
        select run_uuid, runs.name, experiments.name, status, start_time,
            'deleted' in (runs.lifecycle_stage, experiments.lifecycle_stage)
        from runs left join experiments using (experiment_id) order by start_time, run_uuid
        """
    )
    described = {str(run[0]): run for run in runs.fetchall()}
    checksums = checksums or Checksums(connection, described, *_checksum_queries(connection, step, value))
    for part, run_file, rows in changed_runs(file, described, checksums):
        run, name, experiment, status, start_ms, deleted = described[part]
        query = f"{metrics} and {rows} order by rowid"
        log = Log(run_file, deleted=True) if deleted else _stored_history(run_file, connection, query, run)
        log.part, log.label, log.metadata, log.declared = part, name or "", _metadata(status, start_ms), True
        for kind in ("params", "tags"):
            _add_params(
                log, kind, dict(connection.execute(f"select key, value from {kind} where run_uuid = ?", (run,)))
            )
        log.label = "/".join(str(each) for each in (experiment, log.label or run) if each)
        log.provenance = redacted_provenance(project=experiment)
        yield log


def _checksum_queries(connection: sqlite3.Connection, step: str, value: str) -> Iterator[ChecksumQuery]:
    """Yield the checksum SQL for each table that a run is read from, other than `runs`.

    `step` and `value` are the SQL expressions for those columns of the `metrics` table.
    """
    # Printing every number would cost as much as reading the rows. A sum of floats would lose a small change beside
    # a large value. So whole remainders are summed, weighted by position, and only values that do not fit are printed.
    remainders = (f"total({each} % 16777213 * (rowid % 251 + 1))" for each in (step, "timestamp", f"{value} * 9e15"))
    unusual = joined("case when abs(value) not between 1e-6 and 1e3 then value end")
    yield ChecksumQuery("metrics", "run_uuid", [*remainders, unusual, f"count({value})", joined("key")])
    for kind in ("params", "tags"):
        yield ChecksumQuery(kind, "run_uuid", [joined("key || quote(value)")])
    if "dataset_name" in sqlite.columns(connection, "logged_model_metrics"):
        row = "metric_name || ' ' || metric_step || ' ' || metric_timestamp_ms || ' ' || quote(metric_value)"
        yield ChecksumQuery("logged_model_metrics", "run_id", [joined(f"{row} || dataset_name || dataset_digest")])


def _stored_history(file: File, connection: sqlite3.Connection, query: str, run: str) -> Log:
    from runlake.pipelines.extract.databases import fingerprint_rows, hash_column

    keys, points = _metric_rows(connection.execute(query, (run,)))
    fingerprint_rows(file, hash_column(keys)[points.key], points.step, points.wall_time, points.value)
    points = points.select(np.argsort(points.wall_time, kind="stable"))
    keys, points = by_dataset(keys, points, _stored_datasets(connection, run, keys, points))
    end = end_of(keys, points)
    return read_history(file, keys, points, lambda: end)


def _stored_datasets(connection: sqlite3.Connection, run: str, keys: list[str], points: Points) -> dict[int, str]:
    """Map a point's index to its dataset, if it has one. Only values logged for a model have one here."""
    if "dataset_name" not in sqlite.columns(connection, "logged_model_metrics"):
        return {}
    rows = connection.execute(
        """
        select metric_name, metric_step, metric_timestamp_ms, metric_value, dataset_name || ' ' || dataset_digest
        from logged_model_metrics where run_id = ? and dataset_name is not null and dataset_digest is not null
        """,
        (run,),
    )
    named = {(key, step, time / 1000, value): dataset for key, step, time, value, dataset in rows}
    logged = zip(*(column.tolist() for column in points), strict=True) if named else ()
    return {at: dataset for at, (key, *rest) in enumerate(logged) if (dataset := named.get((keys[key], *rest)))}


def _metric_rows(rows: sqlite3.Cursor) -> tuple[list[str], Points]:
    keys: dict[str, int] = {}
    parts = []
    while batch := rows.fetchmany(_BATCH):
        names, step, time, value = zip(*batch, strict=True)
        for name in dict.fromkeys(names):
            keys.setdefault(name, len(keys))
        check_key_count(len(keys))
        key = np.fromiter(map(keys.__getitem__, names), np.int64, len(names))
        values = np.array(value, np.float64)
        # Infinities are stored as the largest finite number.
        values = np.where(np.abs(values) == sys.float_info.max, np.copysign(np.inf, values), values)
        parts.append(Points(key, np.array(step, np.int64), np.array(time, np.float64) / 1000, values))
    return list(map(str, keys)), Points.joined(parts)
