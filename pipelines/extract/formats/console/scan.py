"""Gathers the numbers of a text by the meaning of their lines. Python runs for each shape, never for each line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from runlake.pipelines.extract.formats.console import prefix, unwrap
from runlake.pipelines.extract.formats.console.lines import Lines
from runlake.pipelines.extract.formats.console.meaning import LinePart, Meaning
from runlake.pipelines.extract.formats.console.shapes import LIKELY, MAX_PARTS, POSSIBLE, Shape
from runlake.pipelines.extract.formats.console.tables import Header
from runlake.pipelines.extract.formats.console.template import Template
from runlake.pipelines.model.arrays import Floats, Ints, Mask, indices_by_label

_MAX_SHAPES = 20_000
_MAX_MEANINGS = 5_000
_MAX_NAMES = 200
_MAX_WORDINGS = 32
_LONGEST_KEPT_SHAPE = 2000
_MAX_SAMPLES = 1000
_SAMPLED_LINES = 200
_SAMPLED_SLOTS = 200
EXAMPLES = 3
_PREFIX_SHAPES = 30
# A progress bar and an indented line are printed without the logger.
_LOGGED = re.compile(rb"(?![^\n]*(?:0%\||it/s|0/0 \[[=>.]))\S[^\n]*?0")
_HAS_METRIC = re.compile(rb"(?i)(?:loss|acc|epoch|step|iter|reward|episode)\w{0,20}\W{0,6}0")
_WIPED = Meaning(remark="wiped")
_WIPE_LENGTH = 20


@dataclass(eq=False)
class MeaningLines:
    """All the lines of a text that have one meaning: an example, their positions and their numbers."""

    example: str
    line: int
    """The example's line number."""
    count: int = 0
    alike: int = 0
    """The largest number of these lines that had one shape within one block."""
    wordings: dict[int, str] = field(default_factory=dict)
    """An example of each of its first shapes, by line."""
    places: list[Ints] = field(default_factory=list)
    """For each block, the positions: the line number times `MAX_PARTS`, plus the part's index in the line."""
    columns: list[Floats] = field(default_factory=list)
    """For each block, a matrix with a row for each axis and then for each key."""


@dataclass(eq=False)
class TemplateSample:
    """The first lines of a template, with all their numbers, whether or not those mean anything."""

    line: int
    examples: list[str]
    template: Template
    part: LinePart
    numbers: dict[int, Floats]
    """A column for each slot."""
    count: int = 0
    """How many lines the template has in all."""
    pattern: str = ""
    """The user's pattern, if that found the lines."""


Pieces = dict[Meaning, list[tuple[Ints, Floats]]]


class Scan:
    def __init__(self, step_label: str = "") -> None:
        self.by_meaning: dict[Meaning, MeaningLines] = {}
        self.samples: dict[Meaning | bytes, TemplateSample] = {}
        """By meaning, or by shape for lines that give no key and no counter."""
        self.prefix: frozenset[str] = frozenset()
        """The fields of the logging prefix. The first block that has lines with metrics decides."""
        self._step_label = step_label
        self._shapes: dict[object, Shape] = {}
        self._headers: dict[int, Header] = {}
        """The latest header of each width."""
        self._line = 1

    def add(self, block: bytes) -> None:
        """Scan the next block of whole lines."""
        lines = Lines(block)
        pieces: Pieces = {}
        headers: list[tuple[Header, Ints]] = []
        rows: list[tuple[bytes, int, Ints]] = []
        shapes = list(lines.by_shape(LIKELY, POSSIBLE))
        if not any(meaning.scores and found.count > 1 for meaning, found in self.by_meaning.items()):
            self._find_prefix(lines, shapes)
        for mask, which in shapes:
            if not mask.strip():
                # tqdm wipes its bar with spaces before it prints.
                wipes = which[lines.lengths[which] >= _WIPE_LENGTH]
                self.keep(pieces, _WIPED, "", (wipes + self._line) * MAX_PARTS, [])
                continue
            shape = self._shape(lines, mask, int(which[0]))
            headers += [(header, which) for header in shape.headers]
            if shape.width:
                rows.append((mask, shape.width, which))
                continue
            for named, some in self._by_names(lines, mask, shape, which):
                self._extract(lines, mask, named, some, pieces)
        for mask, width, which in rows:
            for header, some in self._by_header(headers, width, which):
                self._extract(lines, mask, self._shape(lines, mask, int(some[0]), header), some, pieces)
        self._headers |= {len(header): header for header, _ in sorted(headers, key=lambda item: item[1][-1])}
        self.store(pieces)
        self._line += len(lines.lengths)

    def keep(self, pieces: Pieces, meaning: Meaning, example: str, places: Ints, columns: list[Floats]) -> None:
        if not len(places) or (
            meaning not in self.by_meaning and len(self.by_meaning) >= _MAX_MEANINGS and not meaning.counters
        ):
            return
        line = int(places[0]) // MAX_PARTS
        found = self.by_meaning.setdefault(meaning, MeaningLines(example, line))
        if line < found.line:
            found.example, found.line = example, line
        if len(found.wordings) < _MAX_WORDINGS:
            found.wordings[line] = example
        found.count, found.alike = found.count + len(places), max(found.alike, len(places))
        if meaning.counters or not meaning.unread_reason:
            pieces.setdefault(meaning, []).append((places, np.array(columns).reshape(len(columns), len(places))))

    def store(self, pieces: Pieces) -> None:
        """Finish a block: store its `pieces` by meaning, keeping only the informative drawings of progress bars."""
        joined = {meaning: _in_order(parts) for meaning, parts in pieces.items()}
        printed = [places for meaning, (places, _) in joined.items() if not meaning.is_bar]
        between = np.sort(np.concatenate(printed)) if printed and len(printed) < len(joined) else np.empty(0, np.int64)
        has_printed_loss = any(
            each.has_training_loss and each.counters and not each.is_bar and each.remark != "incidental"
            for each in self.by_meaning
        )
        for meaning, (places, columns) in joined.items():
            if meaning.is_bar:
                axes = dict(zip(meaning.axes, columns, strict=False))
                may_span = meaning.form == "bar" and meaning.has_training_loss and not has_printed_loss
                kept = _informative_drawings(axes, np.searchsorted(between, places), bool(meaning.scores), may_span)
                places, columns = places[kept], columns[:, kept]
            self.by_meaning[meaning].places.append(places)
            self.by_meaning[meaning].columns.append(columns)

    def _find_prefix(self, lines: Lines, shapes: list[tuple[bytes, Ints]]) -> None:
        logged = [(mask, which) for mask, which in shapes if _LOGGED.match(mask)]
        logged = [each for each in logged if _HAS_METRIC.search(each[0])] or [
            each for each in logged if len(each[1]) > 1
        ]
        commonest = sorted(logged, key=lambda each: -len(each[1]))
        examples = [(lines.template(int(which[0])), len(which)) for _, which in commonest[:_PREFIX_SHAPES]]
        if sum(count for _, count in examples) > 1:
            self.prefix = unwrap.shared_fields(examples)
            self._shapes.clear()

    def _sample(self, lines: Lines, mask: bytes, shape: Shape, part: LinePart, which: Ints) -> None:
        meaning = part.full_meaning()
        key = meaning if meaning.keys or meaning.counters else mask
        sample = self.samples.get(key)
        if sample is None and (
            len(self.samples) >= _MAX_SAMPLES or (key is mask and len(which) < 2 and not meaning.unread_reason)
        ):
            return
        # Padding and signs make several shapes of one meaning. The commonest shows best how its columns behave.
        if sample is None or sample.count < min(len(which), _SAMPLED_LINES):
            template, first = shape.template, which[:_SAMPLED_LINES]
            slots = list(range(template.skipped, template.skipped + min(len(template.written), _SAMPLED_SLOTS)))
            examples = [lines.text(line) for line in first[:EXAMPLES].tolist()]
            count, line = (sample.count, sample.line) if sample else (0, self._line + int(first[0]))
            sample = self.samples[key] = TemplateSample(
                line, examples, template, part, lines.numbers(first, slots)[0], count
            )
        sample.count, sample.line = sample.count + len(which), min(sample.line, self._line + int(which[0]))

    def _shape(self, lines: Lines, mask: bytes, line: int, header: Header | None = None, names: object = None) -> Shape:
        if (shape := self._shapes.get((mask, header, names))) is None:
            shape = Shape(lines.template(line), self._step_label, header, self.prefix)
            if len(self._shapes) >= _MAX_SHAPES:
                self._shapes.clear()
            if len(mask) <= _LONGEST_KEPT_SHAPE:
                self._shapes[mask, header, names] = shape
        return shape

    def _by_names(self, lines: Lines, mask: bytes, shape: Shape, which: Ints) -> Iterator[tuple[Shape, Ints]]:
        """Split the lines of one shape by the numbers in their metric names, such as `top1` and `top5`.

        `which` are the indices of those lines, and `mask` is their text with the numbers masked.
        """
        if not shape.in_names:
            yield shape, which
            return
        numbers = np.array(list(lines.numbers(which, shape.in_names)[0].values()))
        labels = np.zeros(len(which), np.int64)
        for column in numbers[(numbers != numbers[:, :1]).any(axis=1)]:
            labels = np.unique(labels * len(which) + np.unique(column, return_inverse=True)[1], return_inverse=True)[1]
        if labels.max() >= _MAX_NAMES:
            unread = Meaning(unread_reason="a number in a metric's name changes from line to line")
            self.keep({}, unread, shape.example, (which + self._line) * MAX_PARTS, [])
            return
        for _, some in indices_by_label(labels):
            yield self._shape(lines, mask, int(which[some[0]]), names=numbers[:, some[0]].tobytes()), which[some]

    def _by_header(self, headers: list[tuple[Header, Ints]], width: int, rows: Ints) -> Iterator[tuple[Header, Ints]]:
        """Group table rows by the nearest header above them that has the same number of cells.

        `headers` pairs each header with the lines that it is on. The `rows` have `width` cells. Rows without such a
        header are left out.
        """
        fitting = [(self._headers[width], np.array([-1]))] if width in self._headers else []
        fitting += [(header, lines) for header, lines in headers if len(header) == width]
        latest, labels = np.full(len(rows), -2), np.full(len(rows), -1)
        for label, (_, lines) in enumerate(fitting):
            above = np.concatenate(([-2], lines))[np.searchsorted(lines, rows)]
            labels[above > latest], latest = label, np.maximum(latest, above)
        for label, some in indices_by_label(labels):
            yield fitting[label][0], rows[some]

    def _extract(self, lines: Lines, mask: bytes, shape: Shape, which: Ints, pieces: Pieces) -> None:
        for part in (shape.parts or [LinePart()]) if shape.template.written else ():
            self._sample(lines, mask, shape, part, which)
        if not shape.parts:
            return
        numbers, sound = lines.numbers(which, shape.slots)
        if not sound.all():
            unread = Meaning(unread_reason="the line has a malformed number")
            self.keep({}, unread, shape.example, (which[~sound] + self._line) * MAX_PARTS, [])
            numbers, which = {slot: column[sound] for slot, column in numbers.items()}, which[sound]
        for index, part in enumerate(shape.parts):
            places = (which + self._line) * MAX_PARTS + index
            self.keep(pieces, part.full_meaning(), shape.example, places, _columns(part, numbers, len(which)))


def _columns(part: LinePart, numbers: dict[int, Floats], count: int) -> list[Floats]:
    axes = {axis: number.of(numbers, count) for axis, number in part.axes.items()}
    if "date" in axes:
        axes["date"] = prefix.seconds(axes["date"], axes.pop("time"))
    return [*axes.values(), *(number.of(numbers, count) for number in part.values.values())]


def _in_order(parts: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    if len(parts) == 1:
        return parts[0]
    places = np.concatenate([places for places, _ in parts])
    order = np.argsort(places, kind="stable")
    return places[order], np.concatenate([columns for _, columns in parts], axis=1)[:, order]


def _informative_drawings(axes: dict[str, Floats], printed_before: Ints, has_values: bool, may_span: bool) -> Mask:
    """Mark the drawings of a progress bar to keep, so that memory use does not grow with the redraws.

    These are the first and last of each pass between two printed lines, or of each step if the bar may be the log.
    `printed_before` counts the printed lines before each drawing. `has_values` says that the bar shows scores, and
    `may_span` that it may span the whole training.
    """
    nothing = np.zeros(len(printed_before))
    order = np.argsort(axes.get("done_total", nothing), kind="stable")
    done, total, epoch = (axes.get(axis, nothing)[order] for axis in ("done", "done_total", "epoch"))
    # Several ranks draw slightly different counts, so only a deep fall is a new pass.
    breaks = (np.diff(printed_before[order]) != 0) | (np.diff(total) != 0) | (np.diff(epoch) != 0)
    breaks |= 2 * done[1:] < done[:-1]
    # A bar that prints the training's step beside its values has a point for each.
    if has_values and "step" in axes and "step_total" not in axes:
        breaks |= np.diff(axes["step"][order]) != 0
    # So has a bar that spans the whole training, which only later stages can tell.
    elif may_span and "epoch" not in axes:
        breaks |= np.diff(done) != 0
    kept = np.empty(len(order), np.bool_)
    kept[order] = np.concatenate(([True], breaks)) | np.concatenate((breaks, [True])) | ((done == total) & (total > 0))
    return kept
