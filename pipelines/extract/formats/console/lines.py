"""Cuts a block of text into lines, finds its numbers, and groups the lines that differ only in those."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.extract.formats.console.template import MAX_NUMBERS, Template
from runlake.pipelines.extract.parsers.cells import NUMBER, matching
from runlake.pipelines.model.arrays import Floats, Ints, Mask, indices_by_label

_TERMINAL_CODES = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
# After anything else, a minus is a hyphen and a point is punctuation.
_BEFORE_NUMBER = np.isin(np.arange(256), list(b" \t\n=:,;([{|'\""))
_LONGEST_LINE = 20_000
_FEW_SHAPES = 200
_BLOCK_ELEMENT = "█".encode()[:2]
# NumPy is nearly twice as fast on a block that stays in the processor's cache.
_BLOCK_BYTES = 1 << 20


def without_terminal_codes(block: bytes) -> bytes:
    return (_TERMINAL_CODES.sub(b"", block) if b"\x1b" in block else block).replace(b"\b", b"")


def small_blocks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield blocks of about 1 MB of whole lines, without terminal codes, each ending in a newline."""
    for block in blocks:
        start = 0
        while start < len(block):
            end = block.find(b"\n", start + _BLOCK_BYTES) + 1 or len(block)
            plain, start = without_terminal_codes(block[start:end]), end
            yield plain if plain.endswith(b"\n") else plain + b"\n"


def cut(block: bytes) -> pa.Array:
    """Split a block that ends in a newline into an Arrow array of lines, each with its newline."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
    return _pieces(block, np.concatenate(([0], ends)))


class Lines:
    """Indexes the lines of a block that ends in a newline, and the numbers in them. Lines count from 0."""

    def __init__(self, block: bytes) -> None:
        # The padding lets every byte look at its neighbours.
        self._block = b"\n" + block + b"\n"
        text = np.frombuffer(self._block, np.uint8)
        inside = _in_numbers(text)
        self._edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
        """Where each number begins and ends, in turn."""
        self._starts = np.flatnonzero(text == ord("\n"))[:-1] + 1
        self._first_numbers = np.searchsorted(self._edges[::2], self._starts)
        self.lengths: Ints = np.diff(self._starts) - 1

        masked = text.copy()
        masked[self._edges[::2]] = ord("0")
        # Padding varies with the numbers. Two spaces stay, because they part columns.
        if _BLOCK_ELEMENT in block:
            # A bar of any length is the same shape.
            drawn = np.flatnonzero((text[:-1] == _BLOCK_ELEMENT[0]) & (text[1:] == _BLOCK_ELEMENT[1]))
            masked[drawn] = masked[drawn + 1] = masked[drawn + 2] = ord(" ")
        space = masked == ord(" ")
        dropped = inside[2:] & inside[1:-1] | space[2:] & space[1:-1] & space[:-2]
        self._shapes = cut(masked[1:-1][np.concatenate(([True], ~dropped[:-1]))].tobytes()).dictionary_encode()

    def by_shape(self, likely: str, possible: str) -> Iterator[tuple[bytes, Ints]]:
        """Yield each shape that matches the regex `possible`, with the indices of its lines.

        A shape is a line with `0` in place of each number. If there are very many shapes, the rare ones must also match
        `likely`.
        """
        shapes, labels = self._shapes.dictionary, self._shapes.indices.to_numpy()
        wanted = matching(shapes, possible)
        if np.count_nonzero(wanted) > _FEW_SHAPES:
            # In prose every line is a shape of its own, and understanding them all would be Python for each line.
            counts = np.bincount(labels) * wanted
            wanted &= (counts > max(1, np.sort(counts)[-_FEW_SHAPES])) | matching(shapes, likely)
        for label, lines in indices_by_label(np.where(wanted[labels], labels, -1)):
            yield shapes[label].as_py(), lines

    def text(self, line: int) -> str:
        """Return the line, or the start of a very long one."""
        start, end = self._starts[line : line + 2].tolist()
        return self._block[start : min(end, start + _LONGEST_LINE)].decode(errors="replace").strip()

    def template(self, line: int) -> Template:
        """Return the template of a line, or of only its end if the line is very long."""
        start, end = int(self._starts[line]), int(self._starts[line + 1]) - 1
        first, last = self._first_numbers[line : line + 2].tolist()
        within = int(np.searchsorted(self._edges[2 * first : 2 * last : 2], end - _LONGEST_LINE))
        skipped = max(within, last - first - MAX_NUMBERS)
        start = max(int(self._edges[2 * (first + skipped) - 1]) if skipped else start, end - _LONGEST_LINE)
        edges = [start, *self._edges[2 * (first + skipped) : 2 * last].tolist(), end]
        pieces = [self._block[left:right].decode(errors="replace") for left, right in pairwise(edges)]
        return Template.of(pieces, skipped, whole=start == self._starts[line])

    def numbers(self, lines: Ints, slots: list[int]) -> tuple[dict[int, Floats], Mask]:
        """Parse the numbers in `slots` for lines of one shape.

        Return a column for each slot, and a mask of the lines whose numbers are all valid (`1.2.3` is not).
        """
        which = (self._first_numbers[lines] + np.array(slots, np.int64)[:, None]).ravel()
        sound = np.ones(len(which), np.bool_)
        if not len(which):
            return {}, np.ones(len(lines), np.bool_)
        written = _pieces(self._block, self._edges).take(2 * which)
        try:
            numbers = written.cast(pa.float64())
        except pa.ArrowInvalid:
            sound = matching(written, f"^{NUMBER}$")
            numbers = pc.if_else(sound, written, pa.scalar(b"0", written.type)).cast(pa.float64())
        columns = numbers.to_numpy().reshape(len(slots), -1)
        return dict(zip(slots, columns, strict=True)), np.logical_and.reduce(sound.reshape(len(slots), -1))


def _pieces(block: bytes, offsets: Ints) -> pa.Array:
    return pa.Array.from_buffers(
        pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(block)]
    )


def _in_numbers(text: np.ndarray) -> Mask:
    """Mark the bytes that belong to a number: its digits, point, exponent and sign."""
    digit, point = (text - np.uint8(ord("0"))) < 10, text == ord(".")
    inside: Mask = digit.copy()
    before_digit = point[1:-1] & digit[2:]
    inside[1:-1] |= before_digit & digit[:-2]
    bare = np.flatnonzero(before_digit & ~digit[:-2]) + 1
    inside[bare[_BEFORE_NUMBER[text[bare - 1]] | (text[bare - 1] == ord("-"))]] = True

    minus = np.flatnonzero((text[1:-1] == ord("-")) & inside[2:] & ~digit[:-2]) + 1
    inside[minus[_BEFORE_NUMBER[text[minus - 1]]]] = True

    letters = np.flatnonzero(((text[1:] | 32) == ord("e")) & (digit | point)[:-1]) + 1
    letters = letters[digit[letters - 1] | digit[letters - 2]]
    signed = (text[letters + 1] == ord("-")) | (text[letters + 1] == ord("+"))
    exponents = letters[digit[letters + 1 + signed]]
    inside[exponents - 1] = inside[exponents] = inside[exponents + 1] = True
    return inside
