"""Turn one log, in any format, into a `Training` for each of its segments."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.limits import MAX_METRICS
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.model.arrays import Floats, Ints, Mask, rises, take_rows
from runlake.pipelines.model.training import Beginning, Curve, Origin, StepUnit, Training
from runlake.pipelines.normalize.axes.steps import count_steps
from runlake.pipelines.normalize.axes.units import has_own_counter, set_batch_keys_apart
from runlake.pipelines.normalize.columns import ClassifiedColumns, classify_columns
from runlake.pipelines.normalize.cutting.endings import split_at_endings
from runlake.pipelines.normalize.cutting.groups import take_group, take_named_group
from runlake.pipelines.normalize.cutting.open_entry import without_open_entry
from runlake.pipelines.normalize.cutting.restarts import final_and_replaced
from runlake.pipelines.normalize.cutting.resume_setting import cut_into_segments
from runlake.pipelines.normalize.log_table import LogTable
from runlake.pipelines.normalize.metadata import config_params, infer_metadata, text_params
from runlake.pipelines.normalize.naming.aliases import with_aliases
from runlake.pipelines.normalize.naming.names import name_series
from runlake.pipelines.normalize.naming.splits import assign_splits, is_phase_column
from runlake.pipelines.normalize.summary import summary_entries
from runlake.pipelines.normalize.texts import Labels, first_text, to_labels
from runlake.pipelines.settings import Settings


def normalize(log: Log, format: str, settings: Settings) -> list[Training]:
    """Return a training for each segment of a log, oldest first within each group.

    A group is one of several runs in the log, told apart by a column such as `seed`. `format` is the name of the log's
    format. Entries and cells that cannot be used are recorded as rejects of the log's file.
    """
    # Any column may hold NaN or infinities.
    with np.errstate(invalid="ignore", over="ignore"):
        trainings = _read_trainings(log, format, settings) if log.entries else []
    if not trainings and log.declared:
        trainings = [Training(format, log.step_unit, params=dict(log.params))]
    for training in trainings:
        if training.step_unit == "epoch":
            set_batch_keys_apart(training)
    firsts = {training.group: training for training in reversed(trainings)}
    for last in {training.group: training for training in trainings}.values():
        started_at = last.metadata.started_at
        last.metadata = last.metadata.updated(log.metadata)
        if last is not firsts[last.group]:
            last.metadata.started_at = started_at
    return trainings


def _read_trainings(log: Log, format: str, settings: Settings) -> list[Training]:
    columns = classify_columns(log)
    _check_metric_count(columns.table)
    named_group = log.file.settings.group if log.has_free_columns else None
    groups = None if named_group is None else take_named_group(columns, named_group)
    labels = {key: found for key, cells in columns.texts.items() if (found := to_labels(cells)) is not None}
    phase = next((key for key, found in labels.items() if is_phase_column(key, found)), None)
    table = columns.table
    summary = summary_entries(table, log.cumulative)
    table.series = assign_splits(table, None if phase is None else labels.pop(phase), summary, log)
    if groups is None and not log.cumulative:
        groups = take_group(table, labels)

    separated = list(_segment_tables(columns, groups, None if log.cumulative else summary, log))
    parts = [part.entry for *_, part in separated]
    numeric_params = config_params(columns.config, log.entries, parts)
    textual_params, constant = text_params(labels, parts)
    for key, cells in columns.texts.items():
        if separated and key != phase and key not in constant:
            count = len(cells) - cells.null_count
            log.file.reject("a column of text", key=key, raw=first_text(cells), count=count, fault=False)

    trainings = []
    for (group, unit, begins, part), numbers, texts in zip(separated, numeric_params, textual_params, strict=True):
        training = Training(format, unit, params=numbers | texts, group=group, begins=begins)
        _add_curves(training, part, log)
        training = with_aliases(training, settings.aliases)
        training.metadata = training.metadata.updated(infer_metadata(training, part, log))
        training.params |= log.params_at(int(part.entry[0]))
        trainings.append(training)
    return trainings


def _check_metric_count(table: LogTable) -> None:
    if len(table.series) > MAX_METRICS:
        raise Unreadable(
            f"it has {len(table.series):,} metrics, past the limit of {MAX_METRICS:,} for one run. "
            "Look for a step or an identifier in the names of its keys."
        )


def _segment_tables(
    columns: ClassifiedColumns, groups: Labels | None, summary: Mask | None, log: Log
) -> Iterator[tuple[str, StepUnit, Beginning, LogTable]]:
    """Yield the group, the step unit, the kind of beginning and the entries of each segment.

    `groups` labels each entry's run, if the log has several. `summary` marks the end-of-training entries.
    """
    if not columns.table.series:
        return
    tables = {0: columns.table} if groups is None else columns.table.parts(groups.codes)
    for code, table in tables.items():
        ended = [table] if log.file.settings.resume else split_at_endings(table, summary)
        for until_end, following in zip_longest(ended, ended[1:]):
            # The purge with which the next training begins must not withdraw the points of one that has ended.
            own = log if following is None else _without_later_purges(log, until_end)
            counted, unit = count_steps(until_end, columns.counting, own)
            for begins, part in () if counted is None else cut_into_segments(without_open_entry(counted, own), own):
                follows_ending = begins == "log" and until_end is not ended[0]
                yield (
                    "" if groups is None else groups.values[code],
                    unit,
                    "new training" if follows_ending else begins,
                    part,
                )


def _without_later_purges(log: Log, table: LogTable) -> Log:
    """Return `log` without the purges (withdrawals of points) that come after the last entry of `table`."""
    return replace(log, purges=[(entry, step) for entry, step in log.purges if entry <= table.entry[-1]])


def _add_curves(training: Training, table: LogTable, log: Log) -> None:
    """Name the table's series, and add their points to `training.curves` and `training.replaced`."""
    reader = f"{training.format}/{FORMATS[training.format].version}"
    axes = {id(rows): _Axes(table, rows, log) for rows in table.row_sets()}
    for name, series in zip(name_series(table.series), table.series, strict=True):
        shared = axes[id(series.rows)]
        origins = tuple(Origin(series.key, digest, reader) for digest in shared.digests)
        epoch = None if training.step_unit == "epoch" and has_own_counter(series.key, log) else shared.epoch
        curve = Curve.of(shared.step, series.values, origins[0], epoch, shared.wall_time)
        if shared.origin is not None:
            curve = Curve(curve.step, curve.value, curve.epoch, curve.wall_time, shared.origin, origins)
        if not shared.is_final:
            curve, replaced = final_and_replaced(curve, shared.attempt, shared.abandoned)
            if len(replaced):
                training.replaced[name] = replaced
        if len(curve):
            training.curves[name] = curve


class _Axes:
    """The table's axes at some rows, gathered once for all the keys that were logged in them."""

    def __init__(self, table: LogTable, rows: Ints, log: Log) -> None:
        self.step = take_rows(table.step, rows)
        self.epoch: Floats | None = None if table.epoch is None else take_rows(table.epoch, rows)
        self.wall_time: Floats | None = None if table.wall_time is None else take_rows(table.wall_time, rows)
        self.attempt = None if table.attempt is None else take_rows(table.attempt, rows)
        self.abandoned = None if table.abandoned is None else take_rows(table.abandoned, rows)
        self.is_final = rises(self.step) and (self.abandoned is None or not self.abandoned.any())
        self.origin: Ints | None = None
        if log.entry_files is None:
            self.digests = [log.file.digest]
        else:
            files, shares = log.entry_files
            used, self.origin = np.unique(shares[take_rows(table.entry, rows)], return_inverse=True)
            self.digests = [files[index].digest for index in used.tolist()]
