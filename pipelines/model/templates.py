"""How the console reader interpreted each template, which is a set of lines that differ only in their numbers.

These reports are plain data, from which `runlake explain` and the doubts are written.
"""

from typing import Literal, NamedTuple

from runlake.pipelines.model.behaviour import Behaviour


class ColumnReport(NamedTuple):
    """How one numeric position in a template was interpreted."""

    key: str
    """The logged key of a metric, the counter of an axis, or else the word before the number."""
    behaviour: Behaviour
    use: Literal["metric", "axis", "unused"]

    @property
    def is_unused_measurement(self) -> bool:
        return self.use == "unused" and self.behaviour == "measurement"


class TemplateReport(NamedTuple):
    """How the lines of one template were interpreted."""

    line: int
    """The number of the first line, from 1. In a notebook it counts within the output."""
    lines: int
    """How many lines have this template."""
    examples: tuple[str, ...]
    """The first few lines, as printed. Redact them before storing them."""
    pattern: str
    """A value for the `pattern` setting that reads these lines. Empty if no number can be named."""
    columns: tuple[ColumnReport, ...]
    read: int
    """How many lines gave points."""
    step_from: Literal["own counter", "unnamed counter", "nearest counter", "line order", ""]
    """Where the lines' steps came from. Empty if no line gave points."""
    guessed_split: tuple[str, ...]
    """The keys of the scores for which the line itself names no split. A plain loss is not a guess."""
    left_out: tuple[tuple[str, int], ...]
    """Each reason for which lines gave no points, with the number of lines."""
    cell: int | None = None
    """The notebook cell in which the output begins."""

    @property
    def guessed_step(self) -> bool:
        return self.step_from not in ("own counter", "")

    @property
    def is_unread(self) -> bool:
        """Return whether no line gave points, although one of the numbers behaves like a measurement."""
        return not self.read and any(each.behaviour == "measurement" and each.use == "unused" for each in self.columns)
