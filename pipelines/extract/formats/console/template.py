"""One example of a shape of line, with a placeholder for each number, and recipes that turn those into values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from runlake.pipelines.model.arrays import Floats

# A placeholder is one character of Unicode's private use area, so patterns can move it about and it keeps its slot.
_FIRST = 0xE000
MAX_NUMBERS = 4096
SLOT = "[\ue000-\uefff]"
_SLOT = re.compile(SLOT)


def pattern(source: str, flags: int = re.IGNORECASE) -> re.Pattern[str]:
    """Compile a regex for the text of templates, in which `<n>` stands for the placeholder of a number."""
    # To ignore case in a range, `re` lowers each of its thousands of characters, every time that the range occurs.
    return re.compile(source.replace("<n>", f"(?-i:{SLOT})"), flags)


class Number(NamedTuple):
    """How to get a value from the numbers of a line: a weighted sum, perhaps divided by another number."""

    terms: tuple[tuple[int, float], ...] = ()
    divisor: int | None = None
    constant: float = 0.0

    @property
    def slots(self) -> list[int]:
        return [slot for slot, _ in self.terms] + ([] if self.divisor is None else [self.divisor])

    def times(self, factor: float) -> Number:
        return self._replace(terms=tuple((slot, weight * factor) for slot, weight in self.terms))

    def plus(self, other: Number) -> Number:
        return self._replace(terms=self.terms + other.terms)

    def of(self, columns: Mapping[int, Floats], lines: int) -> Floats:
        if len(self.terms) == 1 and self.terms[0][1] == 1 and self.divisor is None:
            return columns[self.terms[0][0]]
        with np.errstate(all="ignore"):
            total = sum((columns[slot] * weight for slot, weight in self.terms), np.full(lines, self.constant))
            # Rounding makes 1.1 thousand 1100, and not 1100.0000000000002.
            rounded = np.where(np.abs(total) < 1e6, total.round(9), total.round(3))
            return rounded if self.divisor is None else total / columns[self.divisor]


@dataclass
class Template:
    """One example line with a placeholder character for each number. A slot is a number's index in the line."""

    text: str
    written: list[str]
    """The numbers, as they are written in the example."""
    skipped: int = 0
    """How many numbers of the line come before this text."""
    whole: bool = True
    in_names: set[int] = field(default_factory=set)
    """The slots that turned out to be part of a name, as in `top5`. Lines that differ in these are other shapes."""

    @staticmethod
    def of(pieces: list[str], skipped: int = 0, whole: bool = True) -> Template:
        """Build a template from pieces that alternate between text and number, starting with text."""
        marked = (chr(_FIRST + at // 2) if at % 2 else _SLOT.sub("", piece) for at, piece in enumerate(pieces))
        return Template("".join(marked), pieces[1::2], skipped, whole)

    def digits(self, placeholder: str) -> str:
        return self.written[ord(placeholder) - _FIRST]

    def slot(self, placeholder: str) -> int:
        return ord(placeholder) - _FIRST + self.skipped

    def position(self, slot: int) -> int:
        """Return the offset in `text` of the placeholder for the line's number with the index `slot`."""
        return self.text.index(chr(_FIRST + slot - self.skipped))

    def number(self, placeholder: str) -> Number:
        return Number(((self.slot(placeholder), 1.0),))

    def filled(self, text: str) -> str:
        return _SLOT.sub(lambda found: self.digits(found[0]), text)

    def name(self, text: str) -> str:
        self.in_names.update(map(self.slot, _SLOT.findall(text)))
        return self.filled(text)
