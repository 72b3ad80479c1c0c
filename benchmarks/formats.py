"""Seeded trainings, written in each format that runlake reads. Each writer takes a folder and a list of trainings."""

import gzip
import json
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.parquet

KEYS = ("loss", "accuracy", "grad_norm", "entropy", "reward")


class Training(NamedTuple):
    number: int
    steps: int
    keys: Sequence[str] = KEYS

    @property
    def name(self) -> str:
        return f"run{self.number}"

    @property
    def id(self) -> str:
        return np.random.default_rng(self.number).bytes(16).hex()

    @property
    def params(self) -> dict[str, float]:
        return {"lr": 1e-5 * (1 + self.number), "seed": self.number} | {f"setting_{at}": at for at in range(18)}

    def time(self, step: int) -> int:
        return 1_700_000_000 + 100_000 * self.number + step

    def rows(self) -> Iterator[tuple[int, dict[str, float]]]:
        trend = 1 + 5 / np.sqrt(np.arange(1, self.steps + 1))[:, None]
        values = np.round(trend + np.random.default_rng(self.number).random((self.steps, len(self.keys))), 5)
        return ((step, dict(zip(self.keys, row, strict=True))) for step, row in enumerate(values.tolist(), 1))

    def entries(self) -> list[dict[str, float]]:
        return [{"step": step} | row for step, row in self.rows()]


Writer = Callable[[Path, Sequence[Training]], None]


def files(contents: Callable[[Training], dict[str, str | bytes]]) -> Writer:
    """Make a writer from a function that gives the files of a training's folder."""

    def write(folder: Path, trainings: Sequence[Training]) -> None:
        for training in trainings:
            for name, content in contents(training).items():
                path = folder / training.name / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write


def table_text(training: Training) -> str:
    lines = [["step", *training.keys], *(map(str, entry.values()) for entry in training.entries())]
    return "".join(",".join(line) + "\n" for line in lines)


def json_lines(training: Training, **more: object) -> str:
    return "".join(json.dumps(entry | more) + "\n" for entry in training.entries())


def printed(training: Training) -> str:
    lines = (" | ".join(f"{key}: {value}" for key, value in entry.items()) for entry in training.entries())
    return "Loading the data\n" + "".join(line + "\n" for line in lines)


def notebook(training: Training) -> str:
    outputs = [{"output_type": "stream", "name": "stdout", "text": printed(training).splitlines(keepends=True)}]
    cell = {"cell_type": "code", "source": ["train()"], "outputs": outputs}
    return json.dumps({"cells": [cell], "nbformat": 4, "nbformat_minor": 5}, indent=1)


def trainer_state(training: Training) -> str:
    return json.dumps({"global_step": training.steps, "log_history": training.entries()}, indent=2)


def parquet(training: Training) -> bytes:
    pyarrow.parquet.write_table(pa.Table.from_pylist(training.entries()), stream := pa.BufferOutputStream())
    return stream.getvalue().to_pybytes()


def workbooks(folder: Path, trainings: Sequence[Training]) -> None:
    import openpyxl

    for training in trainings:
        book = openpyxl.Workbook()
        for row in ["step", *training.keys], *(list(entry.values()) for entry in training.entries()):
            book.active.append(row)
        book.save(folder / f"{training.name}.xlsx")


def arrays(folder: Path, trainings: Sequence[Training]) -> None:
    for training in trainings:
        (folder / training.name).mkdir()
        np.save(folder / training.name / "loss.npy", [row["loss"] for _, row in training.rows()])


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, content: str | bytes) -> bytes:
    content = content.encode() if isinstance(content, str) else content
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _event(seconds: float, fields: bytes) -> bytes:
    payload = b"\x09" + struct.pack("<d", seconds) + fields
    parts = struct.pack("<Q", len(payload)), payload
    sums = ((crc >> 15 | crc << 17) + 0xA282EAD8 for crc in map(google_crc32c.value, parts))
    return b"".join(part + struct.pack("<I", crc % 2**32) for part, crc in zip(parts, sums, strict=True))


def first_event(seconds: float) -> bytes:
    return _event(seconds, _field(3, "brain.Event:2"))


def scalar_event(seconds: float, step: int, tag: str, value: float, as_tensor: bool = False) -> bytes:
    """Encode a scalar as PyTorch does, or with `as_tensor` as TensorFlow 2 and Keras do."""
    number = b"\x15" + struct.pack("<f", value)
    if as_tensor:
        number = _field(8, b"\x08\x01" + _field(2, "") + _field(4, number[1:]))
        number += _field(9, _field(1, _field(1, "scalars")))
    return _event(seconds, b"\x10" + _varint(step) + _field(5, _field(1, _field(1, tag) + number)))


def event_file(training: Training, as_tensors: bool = False) -> dict[str, str | bytes]:
    events = (
        scalar_event(training.time(step), step, key, value, as_tensors)
        for step, row in training.rows()
        for key, value in row.items()
    )
    return {f"events.out.tfevents.{training.time(0)}.host": first_event(training.time(0)) + b"".join(events)}


def wandb_file(training: Training) -> dict[str, str | bytes]:
    def cells(values: dict[str, float]) -> bytes:
        return b"".join(_field(1, _field(1, key) + _field(16, str(value))) for key, value in values.items())

    records = [_field(17, _field(1, training.id) + _field(4, cells(training.params)) + _field(8, training.name))]
    for step, row in training.rows():
        records.append(_field(2, cells(row | {"_step": step, "_runtime": step, "_timestamp": training.time(step)})))
    data = bytearray(b":W&B\xe1\xbe\x00")
    for record in records:
        is_first = True
        while record:
            if (room := -len(data) % 32768) < 7:
                data += bytes(room)
                room = 32768
            part, record = record[: room - 7], record[room - 7 :]
            kind = bytes([(2 if record else 1) if is_first else (3 if record else 4)])
            data += struct.pack("<IH", zlib.crc32(kind + part), len(part)) + kind + part
            is_first = False
    return {f"run-{training.id}.wandb": bytes(data)}


def mlflow_files(training: Training) -> dict[str, str | bytes]:
    rows = list(training.rows())
    meta = f"lifecycle_stage: active\nrun_id: {training.id}\nrun_name: {training.name}\nstatus: 3\n"
    contents = {"meta.yaml": meta} | {f"params/{key}": str(value) for key, value in training.params.items()}
    for key in training.keys:
        contents[f"metrics/{key}"] = "".join(f"{training.time(step)}000 {row[key]} {step}\n" for step, row in rows)
    return {f"{training.id}/{name}": content for name, content in contents.items()}


def _database(path: Path, tables: dict[str, list[tuple[object, ...]]], *indexes: str) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        for table, rows in tables.items():
            connection.execute(f"create table {table}")
            if rows:
                marks = ", ".join("?" * len(rows[0]))
                connection.executemany(f"insert into {table.partition('(')[0]} values ({marks})", rows)
        for number, index in enumerate(indexes):
            connection.execute(f"create index index{number} on {index}")


def mlflow_database(folder: Path, trainings: Sequence[Training]) -> None:
    tables = {
        "experiments(experiment_id, name, lifecycle_stage)": [(1, "sweep", "active")],
        "runs(run_uuid, name, experiment_id, status, start_time, lifecycle_stage)": [
            (each.id, each.name, 1, "FINISHED", 1000 * each.time(0), "active") for each in trainings
        ],
        "metrics(key, value, timestamp, run_uuid, step, is_nan)": [
            (key, value, 1000 * each.time(step), run, step, 0)
            for each in trainings
            for run in [each.id]
            for step, row in each.rows()
            for key, value in row.items()
        ],
        "params(key, value, run_uuid)": [
            (key, str(value), each.id) for each in trainings for key, value in each.params.items()
        ],
        "tags(key, value, run_uuid)": [],
    }
    _database(folder / "mlflow.db", tables, "metrics(run_uuid)", "params(run_uuid)")


def trackio_database(folder: Path, trainings: Sequence[Training]) -> None:
    tables = {
        "metrics(id integer primary key, run_id, timestamp, run_name, step, metrics)": [
            (None, run, datetime.fromtimestamp(each.time(step), UTC).isoformat(), each.name, step, json.dumps(row))
            for each in trainings
            for run in [each.id]
            for step, row in each.rows()
        ],
        "configs(run_id, run_name, config)": [(each.id, each.name, json.dumps(each.params)) for each in trainings],
    }
    _database(folder / "project.db", tables, "metrics(run_id, step)")


def optuna_database(folder: Path, trainings: Sequence[Training]) -> None:
    distribution = json.dumps({"name": "FloatDistribution"})
    tables = {
        "studies(study_id, study_name)": [(1, "sweep")],
        "study_directions(study_id, direction, objective)": [(1, "MINIMIZE", 0)],
        "study_system_attributes(study_id, key, value_json)": [],
        "trials(trial_id, study_id, number, state, datetime_start, datetime_complete)": [
            (each.number, 1, each.number, "PRUNED", None, None) for each in trainings
        ],
        "trial_params(trial_id, param_name, param_value, distribution_json)": [
            (each.number, key, value, distribution) for each in trainings for key, value in each.params.items()
        ],
        "trial_user_attributes(trial_id, key, value_json)": [],
        "trial_intermediate_values(trial_id, step, intermediate_value)": [
            (each.number, step, row["loss"]) for each in trainings for step, row in each.rows()
        ],
        "trial_values(trial_id, objective, value)": [],
    }
    _database(folder / "optuna.db", tables)


def lm_eval_results(training: Training) -> str:
    results = {f"task{step}": {"acc,none": 1 / row["loss"], "acc_stderr,none": 0.01} for step, row in training.rows()}
    return json.dumps({"results": results, "config": {"model_args": f"pretrained=/models/{training.name}"}})


def lighteval_results(training: Training) -> str:
    results = {f"task{step}|0": {"acc": 1 / row["loss"], "acc_stderr": 0.01} for step, row in training.rows()}
    return json.dumps({"config_general": {"lighteval_sha": "?", "model_name": training.name}, "results": results})


WRITERS: dict[str, Writer] = {
    "CSV": files(lambda each: {"metrics.csv": table_text(each)}),
    "CSV, gzip": files(lambda each: {"metrics.csv.gz": gzip.compress(table_text(each).encode())}),
    "CSV with a config": files(lambda each: {"metrics.csv": table_text(each), "config.json": json.dumps(each.params)}),
    "JSON Lines": files(lambda each: {"metrics.jsonl": json_lines(each)}),
    "JSON Lines with text": files(lambda each: {"metrics.jsonl": json_lines(each, phase="train")}),
    "Trainer states": files(lambda each: {"trainer_state.json": trainer_state(each)}),
    "Console": files(lambda each: {"train.log": printed(each)}),
    "Notebooks": files(lambda each: {"train.ipynb": notebook(each)}),
    "TensorBoard": files(event_file),
    "TensorBoard, tensors": files(lambda each: event_file(each, as_tensors=True)),
    "W&B": files(wandb_file),
    "MLflow files": files(mlflow_files),
    "MLflow database": mlflow_database,
    "Trackio database": trackio_database,
    "Optuna database": optuna_database,
    "Parquet": files(lambda each: {"metrics.parquet": parquet(each)}),
    "Excel": workbooks,
    "NumPy": arrays,
    "lm-eval": files(lambda each: {"results_2025-01-01.json": lm_eval_results(each)}),
    "lighteval": files(lambda each: {"results_2025-01-01.json": lighteval_results(each)}),
    "Twin logs": files(lambda each: {"metrics.csv": table_text(each)} | event_file(each)),
}
