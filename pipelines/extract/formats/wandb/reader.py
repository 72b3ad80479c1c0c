"""The `run-<id>.wandb` file that W&B keeps for each attempt of a run, online or offline."""

import re
from collections.abc import Iterator
from dataclasses import replace
from posixpath import basename, dirname
from typing import Any, Literal

import msgspec
import numpy as np
from google.protobuf.message import DecodeError

from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.wandb import frames
from runlake.pipelines.extract.formats.wandb.console_text import read_console
from runlake.pipelines.extract.formats.wandb.machine import Machine
from runlake.pipelines.extract.formats.wandb.summary import Summary
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import json_text, trackers
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.parsers.protos import message_classes, text
from runlake.pipelines.extract.parsers.records import Records

# From wandb_internal.proto and wandb_telemetry.proto, in wandb 0.32.
_RECORD = message_classes(
    {
        "Record": "History history 2; Changes summary 3; Changes config 5; Telemetry telemetry 11; Run run 17;"
        "Metric metric 12; Exit exit 18; bytes output 4; bytes raw_output 13",
        "Metric": "bytes name 1; bytes axis 4; int32 axis_number 5",
        "History": "repeated Cell cells 1; Count step 2",
        "Cell": "bytes key 1; repeated bytes path 2; bool flag 4; sint64 integer 5; double number 6; bytes text 7;"
        "bytes typed_json 8; bytes json 16",
        "Count": "int64 number 1",
        "Changes": "repeated Setting updates 1; repeated Setting removals 2",
        "Setting": "bytes key 1; repeated bytes path 2; bool copies_history 3; bytes json 16",
        "Telemetry": "Features features 3",
        "Features": "bool gave_steps 61",
        "Run": "bytes id 1; bytes entity 2; bytes project 3; Changes config 4; bytes group 6; bytes job_type 7;"
        "bytes name 8; bytes sweep 12; Count started 17",
        "Exit": "int32 code 1; bool not_complete 3",
    }
)["Record"]
_ATTEMPT_FOLDER = re.compile(r"(?:offline-)?run-(\d{8}_\d{6})-.+")
_AS_PARAMS = ("entity", "project", "group", "job_type", "sweep")
_BATCH = 4096
_decode = msgspec.json.Decoder().decode
_INTERRUPTED = 255
"""The exit code that W&B records for Ctrl-C."""


def claims(file: File) -> bool:
    return file.head.startswith(frames.MAGIC) or file.name.startswith("run-")


def read(file: File) -> Iterator[Log]:
    attempt = _Attempt(file)
    log = attempt.log
    if not attempt.records:
        if file.rejected or not frames.MAGIC.startswith(file.head[: len(frames.MAGIC)]):
            raise Unreadable("no record in it has a valid checksum. Copy it again from its source, as a binary file.")
        raise NotALog("it holds no records yet")
    if not log.entries and (printed := read_console(file, attempt.console)):
        log = attempt.log = replace(
            printed, part=log.part, label=log.label, metadata=printed.metadata.updated(log.metadata)
        )
    logged = {column.key for column in log.numbers} | log.texts.keys()
    if log.step is not None and not trackers.take_logged_step(log, attempt.axes) and attempt.counts_from_zero:
        log.step = log.step + _calls_before(file)
    if log.step is not None:
        if attempt.summary.has_trainer_ended or "train/train_runtime" in logged:
            trackers.number_calls_after_trainer(log)
        attempt.summary.add_to(log, logged)
    log.params |= flat_params(attempt.config)
    log.metadata = log.metadata.updated(trackers.planned_metadata(log.params))
    log.log_dir = dirname(file.folder) if _attempt_start(file) else file.folder
    log.part = log.part or file.name.removeprefix("run-").removesuffix(".wandb")
    log.declared = True
    attempt.machine.describe(log, has_own_steps=attempt.is_on_own_steps(log))
    yield log


class _Attempt:
    """The contents of one `.wandb` file, which is one attempt of a run."""

    def __init__(self, file: File) -> None:
        self.records = 0
        self.config: dict[str, Any] = {}
        self.summary, self.machine = Summary(), Machine(file)
        self.axes: set[str] = set()
        """The keys that `define_metric` declared as the step of other keys."""
        self.console: list[bytes] = []
        """The records of what the run printed, kept only for as long as it has logged no history."""
        self._defined: list[str] = []
        self._file, self._history = file, Records(file)
        self._batch: list[dict[str, Any]] = []
        self._steps: list[int] = []
        self._times: list[float] = []
        self._media = trackers.Media()
        self._run = _RECORD().run
        self._status: Literal["finished", "incomplete", "failed"] = "incomplete"
        self._gave_steps = False
        for offset, data in frames.records(file):
            try:
                self._add(record := _RECORD.FromString(data))
                if not (record.HasField("history") or record.HasField("summary")):
                    self.machine.add(data)
                self.records += 1
            except DecodeError:
                file.reject("a record that is not one of W&B's", byte_offset=offset)
        self.log = self._finish()

    @property
    def counts_from_zero(self) -> bool:
        """Return whether the steps only count calls from 0. An offline attempt cannot resume the earlier count."""
        return not self._gave_steps and self._steps == list(range(len(self._steps)))

    def is_on_own_steps(self, log: Log) -> bool:
        """Return whether the log still counts in W&B's steps, and not in a key that the training logged."""
        return log.step is not None and np.array_equal(log.step, self._steps)

    def _add(self, record: Any) -> None:
        if record.HasField("history"):
            self._add_entry(record.history)
            self.console.clear()
        elif record.HasField("output") or record.HasField("raw_output"):
            self.console += [] if self._steps else [record.output or record.raw_output]
        elif record.HasField("summary"):
            self._summarize(record.summary)
        elif record.HasField("metric"):
            self._define(record.metric)
        elif record.HasField("config"):
            self._configure(record.config)
        elif record.HasField("run"):
            self._run.MergeFrom(record.run)
            self._configure(record.run.config)
        elif record.HasField("exit"):
            stopped = record.exit.not_complete or record.exit.code == _INTERRUPTED
            self._status = "incomplete" if stopped else "failed" if record.exit.code else "finished"
        self._gave_steps |= record.telemetry.features.gave_steps

    def _summarize(self, changes: Any) -> None:
        for setting in changes.updates:
            if not setting.copies_history and not (key := _key(setting)).startswith("_"):
                self.summary.update(key, self._parse(key, setting.json), len(self._steps))
        for setting in changes.removals:
            self.summary.remove(_key(setting))

    def _define(self, metric: Any) -> None:
        self._defined.append(text(metric.name))
        # Some versions name the axis by its position among the definitions, from 1.
        if metric.axis or 0 < metric.axis_number <= len(self._defined):
            self.axes.add(text(metric.axis) or self._defined[metric.axis_number - 1])

    def _configure(self, changes: Any) -> None:
        for setting in changes.removals:
            self.config.pop(_key(setting), None)
        for setting in changes.updates:
            if not (key := _key(setting)).startswith("_wandb"):
                self.config[key] = self._parse(key, setting.json)

    def _add_entry(self, history: Any) -> None:
        try:
            # Nearly every cell is strict JSON under a key in UTF-8.
            entry = {(cell.key or b".".join(cell.path[:])).decode(): _decode(cell.json) for cell in history.cells}
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            entry = {(key := _key(cell)): self._value(key, cell) for cell in history.cells}
        step, time = entry.pop("_step", None), entry.pop("_timestamp", None)
        entry.pop("_runtime", None)
        if type(step) is not int or abs(step) >= 2**62:
            step = history.step.number if history.HasField("step") else len(self._steps)
        self._steps.append(step)
        self._times.append(time if type(time) in (int, float) and 0 < time < 2**53 else np.nan)
        self._batch.append(self._media.remove_from(entry))
        if len(self._batch) == _BATCH:
            self._history.add(self._batch)
            self._batch = []

    def _value(self, key: str, cell: Any) -> Any:
        if written := cell.json or cell.typed_json:
            return self._parse(key, written)
        typed = next(
            (getattr(cell, kind) for kind in ("number", "integer", "flag", "text") if cell.HasField(kind)), None
        )
        return text(typed) if isinstance(typed, bytes) else typed

    def _parse(self, key: str, written: bytes) -> Any:
        try:
            return json_text.parse(written) if written else None
        except json_text.Malformed:
            self._file.reject("the value is not JSON", key=key, raw=text(written))
            return None

    def _finish(self) -> Log:
        self._history.add(self._batch)
        log = self._history.log()
        log.step, log.wall_time = np.array(self._steps, np.int64), np.array(self._times, np.float64)
        log.part, log.label = text(self._run.id), text(self._run.name)
        log.metadata.status, log.metadata.started_at = self._status, self._run.started.number or None
        self.config |= {f"wandb.{name}": text(value) for name in _AS_PARAMS if (value := getattr(self._run, name))}
        self._media.reject_all(self._file)
        return log


def _key(item: Any) -> str:
    return text(item.key or b".".join(item.path[:]))


def _attempt_start(file: File) -> str:
    match = _ATTEMPT_FOLDER.fullmatch(basename(file.folder))
    return match[1] if match else ""


def _calls_before(file: File) -> int:
    """Return how many `log` calls the run's earlier attempts made. Online, W&B would resume its step from there."""
    attempts = (
        other for other in file.neighbours if other.name == file.name and dirname(other.folder) == dirname(file.folder)
    )
    calls = 0
    for earlier in sorted(
        (other for other in attempts if "" < _attempt_start(other) < _attempt_start(file)), key=_attempt_start
    ):
        try:
            # Read through a new `File`, so that its rejects are not counted twice.
            attempt = _Attempt(File(earlier.listed))
        except Unreadable:
            continue
        if attempt.log.entries and attempt.log.step is not None:
            calls = int(attempt.log.step[-1]) + 1 + (calls if attempt.counts_from_zero else 0)
    return calls
