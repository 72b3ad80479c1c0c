"""What a shape of line says. Shapes that differ only in their padding or their prose have one meaning."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runlake.pipelines.extract.formats.console.template import Number
from runlake.pipelines.extract.formats.console.words import is_held_out, is_score
from runlake.pipelines.model.vocabulary import is_loss

Form = Literal["text", "dict", "bar", "result", "box", "row", "pattern"]
"""A `result` is a progress bar that ends in the epoch's final values. A `box` has a line for each value."""
Remark = Literal["", "ends", "best", "best follows", "restores", "wiped", "aside", "unlabelled", "assignment"]
"""An `aside` is about saving or the best model, and gives a score in passing. An `assignment` is `name = 1.0`."""
ASIDE = "the line is about settings, saving or the best so far"

COUNTERS = ("epoch", "step", "batch", "count", "progress", "cycle")
"""`count` has no name, as in `[10/40]`. `progress` is a share of the epoch. `cycle` is an episode or a round."""


class Meaning(NamedTuple):
    form: Form = "text"
    axes: tuple[str, ...] = ()
    """Its counters, a bar's `done`, their totals (`epoch_total`), `clock`, `rank`, and a `lead` that may count."""
    keys: tuple[str, ...] = ()
    split: str = ""
    """A word for the split that the whole line is about."""
    section: str = ""
    """What the keys of the lines below it begin with."""
    remark: Remark = ""
    left: str = ""
    """Why it is not read, although it names a metric."""
    fresh: tuple[str, ...] = ()
    """The keys of an `aside` that its words show to be just measured. Any other must show that by its numbers."""
    writer: str = ""
    """The known writer that prints it."""

    @property
    def counters(self) -> list[str]:
        return [axis for axis in self.axes if axis in COUNTERS]

    @property
    def scores(self) -> list[str]:
        return [key for key in self.keys if is_score(key)]

    @property
    def is_held_out(self) -> bool:
        """Whether it is about the validation or the test alone."""
        return all(map(is_held_out, self.scores)) if self.scores else is_held_out(self.split)

    @property
    def has_training_loss(self) -> bool:
        return any(is_loss(key) and not is_held_out(key) for key in self.keys)

    @property
    def is_bar(self) -> bool:
        return self.form in ("bar", "result")


@dataclass
class Part:
    """A line, or a bar or the text glued to it, with where its numbers are."""

    meaning: Meaning = field(default_factory=Meaning)
    """Its `axes` and `keys` are filled in last."""
    axes: dict[str, Number] = field(default_factory=dict)
    values: dict[str, Number] = field(default_factory=dict)
    means: dict[str, Number] = field(default_factory=dict)
    """The running means of meters, as in `loss 0.9 (1.0)`."""

    def note(self, **facts: str) -> Part:
        self.meaning = self.meaning._replace(**facts)  # type: ignore[arg-type]
        return self

    def full_meaning(self) -> Meaning:
        axes = ("clock" if axis == "date" else axis for axis in self.axes if axis != "time")
        return self.meaning._replace(axes=tuple(axes), keys=tuple(self.values))
