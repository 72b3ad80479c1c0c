"""Reports, for `runlake explain`, how each number in each template was read: as a metric, an axis, or not at all."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from runlake.pipelines.extract.formats.console import patterns, words
from runlake.pipelines.extract.formats.console.meaning import COUNTERS, UNLABELLED, LinePart
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup
from runlake.pipelines.extract.formats.console.scan import MeaningLines, Scan, TemplateSample
from runlake.pipelines.extract.formats.console.template import Template
from runlake.pipelines.model.behaviour import Behaviour, behaviour_of
from runlake.pipelines.model.templates import ColumnReport, TemplateReport
from runlake.pipelines.model.vocabulary import is_loss, snake

_MOST_REPORTS = 100
_LEAST_UNREAD = 3
_LONGEST_EXAMPLE = 300
_TIMESTAMP = re.compile(r".{0,60}?.:.:.(?:,.)?(?:[+-].:.)?")
_GROUP_NAMES = {"count": "batch", "cycle": "round", "lead": "step"}


def account(scan: Scan, table: LineTable) -> list[TemplateReport]:
    """Return a report on each of the commonest templates of line, in the order of the file."""
    groups: dict[MeaningLines | None, list[RowGroup]] = {}
    reasons: dict[MeaningLines | None, Counter[str]] = {}
    for group in table.where(lambda meaning: meaning.keys or meaning.counters):
        groups.setdefault(group.source, []).append(group)
    for unread in table.unread:
        reasons.setdefault(unread.source, Counter())[unread.reason] += unread.times
    reports = []
    for sample in sorted(scan.samples.values(), key=lambda sample: -sample.count)[:_MOST_REPORTS]:
        found = scan.by_meaning.get(sample.part.full_meaning())
        report = _report(sample, groups.get(found, []), reasons.get(found, Counter()), table)
        if report.is_unread and not report.left_out and sample.count >= _LEAST_UNREAD:
            report = report._replace(left_out=((UNLABELLED, sample.count),))
        if report.read or report.left_out or any(column.use == "axis" for column in report.columns):
            reports.append(report)
    return sorted(reports, key=lambda report: report.line)


def _report(sample: TemplateSample, groups: list[RowGroup], reasons: Counter[str], table: LineTable) -> TemplateReport:
    read = [group for group in groups if group.meaning.keys]
    keys = [key for group in read for key in group.meaning.keys]
    own = sample.part.full_meaning()
    columns = dict(_columns(sample, keys, any(group.meaning.counters for group in groups)))
    has_counter = any(group.meaning.counters for group in read)
    unsplit = [key for key in own.scores if not words.split_word(key)]
    return TemplateReport(
        line=sample.line,
        lines=sample.count,
        examples=tuple(example[:_LONGEST_EXAMPLE] for example in sample.examples),
        pattern=sample.pattern or patterns.suggest(sample.template, _group_names(sample, columns, table)),
        columns=tuple(columns.values()),
        read=sum(len(group.rows) for group in read),
        step_from=(
            ("own counter" if own.counters and not any(group.is_promoted for group in read) else "unnamed counter")
            if has_counter
            else ("nearest counter" if table.has(*COUNTERS).any() else "line order")
        )
        if read
        else "",
        guessed_split=tuple(key for key in keys if _original(key, unsplit) and not (key in unsplit and is_loss(key))),
        # Templates that name no key share one record of their reason.
        left_out=tuple((reason, min(count, sample.count)) for reason, count in reasons.items()),
    )


def _columns(sample: TemplateSample, read_keys: list[str], has_axes: bool) -> Iterator[tuple[int, ColumnReport]]:
    """Yield each slot of the template with a report on how it was read. A timestamp counts as one column.

    `read_keys` are the keys that were loaded from the template's lines, and `has_axes` says whether those lines have
    counters.
    """
    part, template = sample.part, sample.template
    final = {_original(key, list(part.values)): key for key in reversed(read_keys)}
    metrics = {number.slots[0]: key for key, number in reversed(part.values.items()) if number.slots}
    axes = {number.slots[0]: axis for axis, number in part.axes.items() if number.slots and axis != "time"}
    others = {slot for number in (*part.axes.values(), *part.values.values()) for slot in number.slots}
    for slot, values in sample.numbers.items():
        behaviour: Behaviour = behaviour_of(values)
        if behaviour == "measurement" and slot in axes and slot not in metrics and part.meaning.is_bar:
            behaviour = "restarting counter"
        if axes.get(slot) == "date":
            yield slot, ColumnReport("wall_time", "clock", "axis")
        elif slot in metrics and metrics[slot] in final:
            yield slot, ColumnReport(final[metrics[slot]], behaviour, "metric")
        elif slot in axes and (has_axes or read_keys):
            yield slot, ColumnReport(axes[slot], behaviour, "axis")
        elif slot in metrics or slot in axes:
            is_axis = has_axes and behaviour.endswith("counter") and bool(read_keys or not part.full_meaning().scores)
            yield slot, ColumnReport(metrics.get(slot) or axes[slot], behaviour, "axis" if is_axis else "unused")
        elif slot not in others and slot not in template.in_names and behaviour != "constant":
            label = _label(template, slot)
            is_time = part.meaning.is_bar or words.is_time(label) or _is_in_clock(template, slot)
            # Whole numbers that wander are sizes and ids far more often than measurements.
            if is_time or behaviour != "measurement" or (values != np.floor(values)).any():
                yield slot, ColumnReport(label, "clock" if is_time else behaviour, "unused")


def _group_names(sample: TemplateSample, columns: dict[int, ColumnReport], table: LineTable) -> dict[int, str]:
    """Choose the regex group name for each slot that a suggested pattern should capture: counters and measurements."""
    names: dict[int, str] = {}
    has_counter = _has_counter(sample.part)
    axes = [slot for slot, column in columns.items() if column.use == "axis" and column.behaviour.endswith("counter")]
    for slot, column in columns.items():
        name = snake(column.key)
        if sample.part.axes.get(column.key):
            if column.key not in (*COUNTERS, *words.GROUPS) and (column.key != "lead" or has_counter):
                continue
            name = "step" if name == "count" and not table.has("epoch").any() else _GROUP_NAMES.get(name, name)
            has_counter = True
        elif column.use != "metric" and column.behaviour.endswith("counter") and not has_counter:
            if axes and slot not in axes:
                continue  # The pattern must count by the number that is the step now.
            name, has_counter = name if words.counter_in(name) else "step", True
        elif column.use != "metric" and column.behaviour != "measurement" and not words.is_score(column.key):
            continue
        name = name if re.fullmatch(r"[a-z]\w*", name, re.ASCII) else "value"
        names[slot] = f"{name}_{len(names) + 1}" if name in names.values() else name
    return names


def _has_counter(part: LinePart) -> bool:
    return bool(part.full_meaning().counters)


def _original(key: str, printed: list[str]) -> str | None:
    """Return the longest of the `printed` keys that a final `key` contains, or None: `loss` for `val loss_epoch`."""
    return max((each for each in printed if each in key), key=len, default=None)


def _label(template: Template, slot: int) -> str:
    before = template.text[: template.position(slot)][-80:]
    label = re.search(r"([^\W\d][\w/@ -]{0,30}?)[^\w\ue000-\uefff]{0,4}$", before)
    return " ".join(label[1].split()[-2:]) if label else ""


def _is_in_clock(template: Template, slot: int) -> bool:
    at = template.position(slot)
    masked = re.sub("[\ue000-\uefff]", "0", template.text[max(0, at - 2) : at + 3])
    stamp = _TIMESTAMP.match(template.text)
    return "0:0" in masked or (stamp is not None and at < stamp.end())
