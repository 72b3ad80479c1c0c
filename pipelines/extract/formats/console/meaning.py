"""Describes what a shape of line says. Shapes that differ only in their padding or their prose have one meaning."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runlake.pipelines.extract.formats.console.template import Number
from runlake.pipelines.extract.formats.console.words import is_held_out, is_score
from runlake.pipelines.model.vocabulary import is_loss

Form = Literal["text", "dict", "bar", "result", "box", "row", "pattern"]
"""A `result` is a progress bar that ends in the epoch's final values. A `box` has a line for each value."""
Remark = Literal["", "ends", "best", "best follows", "restores", "wiped", "incidental", "unlabelled", "assignment"]
"""What is special about a line.

`ends` closes an epoch, `best` mentions the best result, `best follows` announces it, `restores` loads the best model,
and `wiped` is an erased progress bar. An `incidental` line is about saving, settings or the best model, and gives a
score in passing. An `unlabelled` line is a bare loss tensor, and an `assignment` is `name = 1.0`.
"""
INCIDENTAL_REASON = "the line is about settings, saving or the best so far"
UNLABELLED = "no label ties a metric to a number in the line"

COUNTERS = ("epoch", "step", "batch", "count", "progress", "cycle")
"""`count` has no name, as in `[10/40]`. `progress` is a share of the epoch. `cycle` is an episode or a round."""


class Meaning(NamedTuple):
    form: Form = "text"
    axes: tuple[str, ...] = ()
    """The names of the line's numbers that are no metrics.

    These are its counters, a bar's `done`, their totals (as in `epoch_total`), `clock`, `rank`, and `lead`, an unnamed
    number that may be a counter.
    """
    keys: tuple[str, ...] = ()
    split: str = ""
    """A word for the split that the whole line is about."""
    section: str = ""
    """For a section heading: the prefix, such as `train/`, that it gives to the keys of the lines below it."""
    remark: Remark = ""
    unread_reason: str = ""
    """Why the line is not read although it names a metric. Empty if it is read."""
    fresh: tuple[str, ...] = ()
    """The keys of an incidental line whose wording shows that they were just measured, rather than recalled."""
    writer: str = ""
    """The name, in `WRITERS`, of the known program that prints the line, if any."""

    @property
    def counters(self) -> list[str]:
        return [axis for axis in self.axes if axis in COUNTERS]

    @property
    def scores(self) -> list[str]:
        return [key for key in self.keys if is_score(key)]

    @property
    def is_held_out(self) -> bool:
        """Whether the line is only about the validation or the test split."""
        return all(map(is_held_out, self.scores)) if self.scores else is_held_out(self.split)

    @property
    def has_training_loss(self) -> bool:
        return any(is_loss(key) and not is_held_out(key) for key in self.keys)

    @property
    def is_bar(self) -> bool:
        return self.form in ("bar", "result")


@dataclass
class LinePart:
    """One piece of a line that is read by itself: the whole line, a progress bar, or the text beside a bar."""

    meaning: Meaning = field(default_factory=Meaning)
    """The meaning without `axes` and `keys`, which `full_meaning` adds."""
    axes: dict[str, Number] = field(default_factory=dict)
    values: dict[str, Number] = field(default_factory=dict)
    means: dict[str, Number] = field(default_factory=dict)
    """The running means of meters, as in `loss 0.9 (1.0)`."""

    def note(self, **facts: str) -> LinePart:
        self.meaning = self.meaning._replace(**facts)  # type: ignore[arg-type]
        return self

    def full_meaning(self) -> Meaning:
        axes = ("clock" if axis == "date" else axis for axis in self.axes if axis != "time")
        return self.meaning._replace(axes=tuple(axes), keys=tuple(self.values))
