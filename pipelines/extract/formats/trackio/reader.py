"""Trackio's databases: one for each project, with a JSON object for each logging call.

On a network file system it writes the same calls to numbered fragments in `inbox/`, and imports them later.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from posixpath import splitext
from typing import Any

import numpy as np

from runlake.common.times import iso_seconds
from runlake.pipelines.extract.databases import DatabaseFile, changed_runs, fingerprint_rows, hash_column
from runlake.pipelines.extract.errors import NotALog
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.trackio import trackio_dir
from runlake.pipelines.extract.jobs.launch import REST_OF_LAUNCH
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import json_text, sqlite, trackers
from runlake.pipelines.extract.parsers.checksums import ChecksumQuery, Checksums, joined
from runlake.pipelines.extract.parsers.gauges import Gauges, vocabulary
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.parsers.records import Records
from runlake.pipelines.model.provenance import redacted_provenance
from runlake.pipelines.model.system_metrics import SystemMetrics

_BATCH = 4096
_NOT_IN_FILE_NAME = re.compile(r"[^\w-]")
_READ_TABLES = ("metrics", "configs", "system_metrics", "project_metadata")
# From gpu.py and cpu.py in trackio 0.47. `memory_utilization` is the share of time in which memory was accessed.
_MEANING = vocabulary(
    r"(?P<node>)(?P<name>.+)",
    {
        "gpu/#/utilization": ("gpu_utilization_percent", 1),
        "gpu/#/memory_usage": ("gpu_memory_percent", 100),
        "gpu/#/allocated_memory": ("gpu_memory_bytes", 2**30),
        "gpu/#/power": ("gpu_power_watts", 1),
        "cpu/utilization": ("cpu_percent", 1),
        "memory/percent": ("memory_percent", 1),
    },
)


def claims(file: File) -> bool:
    if trackio_dir(file.folder):
        return b'"run_id"' in file.head and b'"kind"' in file.head
    tables = sqlite.tables(file)
    return "metrics" in tables and ("configs" in tables or b"idx_metrics_run_step" in file.head)


def read(file: File) -> Iterator[Log]:
    folder = trackio_dir(file.folder)
    return _read_database(file) if folder is None else _read_fragment(file, folder)


def _read_fragment(file: File, folder: str) -> Iterator[Log]:
    """Yield a log for each run in a fragment, placed with the database that the fragment will be imported into.

    A fragment is a JSON Lines file that Trackio writes instead of its database. `folder` holds the databases.
    """
    runs: dict[tuple[str, str, str], list[dict[str, Any]]] = {}
    for line in filter(bytes.strip, file.read_document().splitlines()):
        record = _object(file, line)
        if record.get("kind") in ("metric", "system_metric"):
            name = str(record.get("run"))
            runs.setdefault((str(record.get("project")), str(record.get("run_id") or name), name), []).append(record)
        elif record:
            file.reject("a kind of record that is not loaded", key=str(record.get("kind")), fault=False)
    for (project, run, name), records in runs.items():
        calls = (each for each in records if each["kind"] == "metric")
        rows = [(_step(each.get("step")), each.get("timestamp"), each.get("metrics")) for each in calls]
        samples = ((each.get("timestamp"), each.get("metrics")) for each in records if each["kind"] != "metric")
        config: Any = next((each["config"] for each in reversed(records) if each.get("config")), {})
        log = _with_run_details(_history(file, iter(rows)), run, name, project, _object(file, config))
        log.system_metrics = _system_metrics(file, samples)
        if config:
            file.reject(REST_OF_LAUNCH, fault=False)
        log.log_dir = f"{folder}/{_NOT_IN_FILE_NAME.sub('', project) or 'default'}.db"
        yield log


def _step(logged: Any) -> int:
    return logged if isinstance(logged, int) and abs(logged) < 2**63 else 0


def _read_database(file: File) -> Iterator[Log]:
    has_inbox = any(trackio_dir(other.folder) for other in file.neighbours)
    with sqlite.connect(file) as connection:
        columns = sqlite.columns(connection, "metrics")
        if not columns >= {"id", "run_name", "step", "timestamp", "metrics"}:
            raise NotALog("it is a database, but not one of MLflow's or Trackio's")
        # Early versions know a run only by its name, and the earliest keep no configuration.
        identifier = "run_id" if "run_id" in columns else "run_name"
        names = dict(connection.execute(f"select {identifier}, run_name from metrics group by {identifier}"))
        configs = {}
        if sqlite.columns(connection, "configs") >= {identifier, "config"}:
            for run, name, config in connection.execute(f"select {identifier}, run_name, config from configs"):
                names[run], configs[run] = name, config
        sqlite.name_other_tables(file, connection, _READ_TABLES)
        if any("_Environment" in str(config) for config in configs.values()):
            file.reject(REST_OF_LAUNCH, fault=False)
        runs = {str(run): run for run in names}
        described = {run: (name, configs.get(run)) for run, name in names.items()}
        checksum_query = ChecksumQuery(
            "metrics", identifier, [joined(column) for column in ("step", "timestamp", "metrics")]
        )
        metrics = f"select cast(step as integer), timestamp, metrics from metrics where {identifier} = ?"
        checksums = Checksums(connection, described, checksum_query)
        if sqlite.columns(connection, "system_metrics") >= {"id", identifier, "timestamp", "metrics"}:
            counts = connection.execute(f"select {identifier}, count(*) from system_metrics group by {identifier}")
            checksums.samples.update({str(run): count for run, count in counts})
        sampled = f"select timestamp, metrics from system_metrics where {identifier} = ? order by id limit ?"
        for part, run_file, rows in changed_runs(file, runs, checksums):
            run, query = runs[part], f"{metrics} and {rows} order by id"
            log = _history(run_file, connection.execute(query, (run,)))
            if (
                count := run_file.samples
                if run_file is not file and isinstance(run_file, DatabaseFile)
                else checksums.samples[part]
            ):
                log.system_metrics = _system_metrics(run_file, connection.execute(sampled, (run, count)).fetchall())
            log.log_dir = file.path if has_inbox else None
            yield _with_run_details(
                log, part, str(names[run]), splitext(file.name)[0], _object(run_file, configs.get(run, "{}"))
            )


def _with_run_details(log: Log, run: str, name: str, project: str, config: dict[str, Any]) -> Log:
    # Trackio adds the command line, the user and the environment under names like `_Command`.
    log.params = flat_params({key: value for key, value in config.items() if not _is_internal_key(key)})
    log.metadata = trackers.planned_metadata(log.params)
    code, job = (found if isinstance(found := config.get(key), dict) else {} for key in ("_Code", "_Job"))
    log.provenance = redacted_provenance(
        username=config.get("_Username"),
        git_commit=code.get("git_commit"),
        command=config.get("_Command"),
        job_id=job.get("id"),
        project=project,
    )
    log.part, log.label, log.declared = run, name, True
    return log


def _is_internal_key(key: str) -> bool:
    return key[:1] == "_" and key[1:2].isupper() and key != "_Group"


def _history(file: File, rows: Iterator[tuple[Any, Any, Any]]) -> Log:
    records, media, steps, times, objects = Records(file), trackers.Media(), [], [], []
    while batch := list(islice(rows, _BATCH)):
        steps.append(np.array([step or 0 for step, _, _ in batch], np.int64))
        times.append(np.array([_seconds(timestamp) for _, timestamp, _ in batch]))
        objects.append(hash_column(written for _, _, written in batch if isinstance(file, DatabaseFile)))
        records.add([media.remove_from(_object(file, written)) for _, _, written in batch])
    log = records.log()
    media.reject_all(file)
    log.step, log.wall_time = np.concatenate([np.empty(0, np.int64), *steps]), np.concatenate([np.empty(0), *times])
    fingerprint_rows(file, log.step, log.wall_time, np.concatenate([hash_column(()), *objects]))
    trackers.take_logged_step(log)
    return log


def _system_metrics(file: File, rows: Iterable[tuple[Any, Any]]) -> SystemMetrics:
    gauges = Gauges(file, _MEANING)
    for timestamp, written in rows:
        seconds = _seconds(timestamp)
        for key, value in _object(file, written).items():
            if gauges.wants(key):
                gauges.add(key, seconds, value)
    return gauges.finish()


def _object(file: File, written: Any) -> dict[str, Any]:
    if isinstance(written, dict):
        return written
    data = written if isinstance(written, bytes) else str(written).encode()
    try:
        if isinstance(value := json_text.parse(data), dict):
            return value
    except json_text.Malformed:
        pass
    file.reject("the row is not a JSON object", raw=data.decode(errors="replace"))
    return {}


def _seconds(timestamp: Any) -> float:
    """Return a row's time in seconds, or NaN if it has none. Early versions wrote no zone, and are read as UTC."""
    return np.nan if (seconds := iso_seconds(timestamp)) is None else seconds
