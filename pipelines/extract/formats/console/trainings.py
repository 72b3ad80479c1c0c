"""Decides whether a text is a training's output, and reads it. Lines without metrics are ignored, not rejected."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from runlake.pipelines.extract import text
from runlake.pipelines.extract.detection.detect import SAMPLE_ROWS, why_not_a_log
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.entries import Printed, assemble
from runlake.pipelines.extract.formats.console.lines import small_blocks
from runlake.pipelines.extract.formats.console.lists import read_lists
from runlake.pipelines.extract.formats.console.meaning import COUNTERS
from runlake.pipelines.extract.formats.console.params import add_params
from runlake.pipelines.extract.formats.console.patterns import take_by_patterns
from runlake.pipelines.extract.formats.console.rows import LineTable, RowGroup
from runlake.pipelines.extract.formats.console.scan import Scan
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers.envelope import printed_blocks
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.vocabulary import is_loss, role, snake

_LIST_OF_LOSSES = re.compile(r"(?i)loss[\w '\":=]{0,30}\[")
_PREDICTION = re.compile("(test|predict)_")
_LEAST_LIKE_LINES = 5
ADVICE = "Run `runlake explain` on it to see why, and for a `pattern` that reads it."


def holds_training(file: File) -> bool:
    try:
        printed = read_text(file, printed_blocks(file))
        file.templates = printed.templates
    except Unreadable:
        return True
    # A plain table is left to the reader of tables, which knows more kinds of cell.
    tabled = sum(len(group.rows) for group in printed.groups if group.meaning.form == "row" and group.meaning.counters)
    is_plain = 2 * tabled >= printed.log.entries and _rows_adjoin(printed)
    if tabled and (is_plain or file.name.lower().endswith(".md")):
        return False
    if _is_quotation(file, printed):
        return False
    if claimed := is_log(printed) or looks_like_log(printed):
        file.cache[__name__] = printed
    return claimed or bool(_listed(file, printed))


def _is_quotation(file: File, printed: Printed) -> bool:
    """Return whether the file is a document that shows a few lines as an example, or a few of each of several runs."""
    name, lines = file.name.lower(), printed.log.lines
    if name.startswith("readme") and printed.log.entries < _LEAST_LIKE_LINES:
        return True
    if not name.endswith(".md") or lines is None or not len(lines):
        return False
    every = (line for block in text.blocks(file) for line in block.splitlines())
    fences = [number for number, line in enumerate(every, start=1) if line.lstrip().startswith(b"```")]
    sizes = np.unique(np.searchsorted(fences, lines), return_counts=True)[1]
    return bool(len(sizes) > 1 and sizes.max() < _LEAST_LIKE_LINES)


def _listed(file: File, printed: Printed) -> list[Log]:
    """Return the histories that the file prints as lists. The file is read again only if a line may hold one."""
    examples = [group.source.example for group in printed.groups] + [
        unread.source.example for unread in printed.table.unread
    ]
    return read_lists(file, printed_blocks(file)) if any(map(_LIST_OF_LOSSES.search, examples)) else []


def _rows_adjoin(printed: Printed) -> bool:
    """Return whether most rows have no more than a rule or a blank line between them."""
    gaps = np.diff(printed.table.lines[printed.table.mask(printed.table.where(lambda meaning: meaning.form == "row"))])
    return bool(2 * np.count_nonzero(gaps <= 2) >= len(gaps))


def read(file: File) -> Iterator[Log]:
    printed = file.cache.pop(__name__, None) or read_text(file, printed_blocks(file))
    file.templates = printed.templates
    if file.settings.pattern and not printed.log.entries:
        raise Unreadable(f"no line gives a metric by its `pattern` in runlake.toml. {ADVICE}")
    if file.settings.extra_pattern and not any(group.meaning.form == "pattern" for group in printed.groups):
        file.unused_setting("extra_pattern", "no line gives a metric by it")
    if not is_log(printed):
        if logs := _listed(file, printed):
            yield from logs
            return
        if looks_like_log(printed):
            raise Unreadable(f"it looks like a printed log, but its lines were not understood. {ADVICE}")
        raise NotALog("it has no lines in which a metric changes from step to step or from epoch to epoch.")
    yield finished(printed, printed_blocks(file))


def finished(printed: Printed, blocks: Iterable[bytes]) -> Log:
    """Return the log with its params and rejects. `blocks` is the text again, and is read only as far as needed."""
    printed.reject_unread()
    for doubt in printed.table.doubts:
        printed.log.file.doubt(doubt.kind, doubt.message, doubt.fix, lines=doubt.lines, count=doubt.count)
    add_params(printed.log, printed.launches(), small_blocks(blocks), printed.prefix)
    return printed.log


def read_text(file: File, blocks: Iterable[bytes]) -> Printed:
    """Parse UTF-8 blocks of whole lines, from a file or a part of one, into a log and a report on its lines."""
    blocks = small_blocks(blocks)
    scan, first_line = Scan(snake(file.settings.step or "")), 1
    for block in blocks:
        if file.settings.patterns:
            block, first_line = take_by_patterns(file, scan, block, first_line)
        if not file.settings.pattern:
            scan.add(block)
    return assemble(file, scan)


def is_log(printed: Printed) -> bool:
    """Return whether the parsed lines show a training: a metric that changes over several steps.

    A single line is enough if it is from a known writer or matches the user's pattern.
    """
    groups = printed.groups
    known = (key for group in groups if group.meaning.writer for key in group.meaning.keys)
    if any(group.meaning.form == "pattern" for group in groups) or any(not _PREDICTION.match(key) for key in known):
        return True
    # A job that is still in its first epoch, or died in it.
    bars = (group for group in groups if group.meaning.is_bar and "epoch" in group.meaning.axes)
    if any(group.meaning.has_training_loss and group.source.count >= _LEAST_LIKE_LINES for group in bars):
        return True
    if not (moving := [group for group in groups if _moves(printed.table, group)]):
        return False
    if not printed.is_counted:
        return any(len(group.rows) >= _LEAST_LIKE_LINES for group in moving)
    keys = {key for group in moving for key in group.meaning.keys}
    sample = {
        column.key: column.values[:: 1 + len(column.rows) // SAMPLE_ROWS].tolist()
        for column in printed.log.numbers
        if column.key in keys or role(column.key).kind in ("step", "epoch", "batch", "cycle")
    }
    return why_not_a_log(sample) is None


def looks_like_log(printed: Printed) -> bool:
    """Return whether many unread lines of one shape give a loss, which suggests a log that was not understood."""
    return any(
        unread.source.alike >= _LEAST_LIKE_LINES
        and re.search(r"(?i)(?<!packet )(?<![a-z])loss.{0,40}\d[.,]\d", unread.source.example)
        and not re.search("saving|settings", unread.reason)
        and not unread.meaning.is_held_out
        for unread in printed.table.unread
    )


def _moves(table: LineTable, group: RowGroup) -> bool:
    """Return whether the group has a metric at several steps. Unknown names need more evidence than a loss does."""
    meaning, many = group.meaning, len(group.rows) >= _LEAST_LIKE_LINES
    counters = [table.axes[axis][group.rows] for axis in table.axes.keys() & COUNTERS]
    counters = [counts[~np.isnan(counts)] for counts in counters]
    if any(map(len, counters)) and not any((counts != counts[:1]).any() for counts in counters):
        # One epoch of batches that are not counted.
        return meaning.has_training_loss and many and group.varies
    by_epoch = table.has("epoch", "cycle")[group.rows].any() or "episode" in group.source.example.lower()
    for key, values in zip(meaning.keys, group.values, strict=True):
        fractional, varies = (values != np.floor(values)).any(), (values != values[0]).any()
        if is_loss(key):
            if (fractional or by_epoch) and len(values) > 1:
                return True
        elif words.is_score(key) or words.is_outcome(key):
            if varies and (by_epoch or words.is_sure_score(key)):
                return True
        elif by_epoch and meaning.counters and fractional and _wanders(key, values):
            return True
    return False


def _wanders(key: str, values: Floats) -> bool:
    is_about_the_job = "/" in key or words.is_time(key) or words.is_setting(key)
    return len(values) > 2 and not is_about_the_job and bool((np.diff(values) < 0).any())
