"""Reads lines by the `pattern` setting, and suggests one. RE2 takes linear time, so no pattern can hang a load."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.lines import cut
from runlake.pipelines.extract.formats.console.meaning import LinePart, Meaning
from runlake.pipelines.extract.formats.console.scan import EXAMPLES, Pieces, Scan, TemplateSample
from runlake.pipelines.extract.formats.console.shapes import MAX_PARTS
from runlake.pipelines.extract.formats.console.template import SLOT, Number, Template
from runlake.pipelines.extract.parsers.cells import NUMBER, as_mask, matching
from runlake.pipelines.model.arrays import Floats, Ints, indices_by_label
from runlake.pipelines.settings import MAX_PATTERN_LENGTH, is_valid_pattern

_ANY_NUMBER = r"[-+.\de]+"
_CAPTURED = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?|nan|inf"
_LONGEST_LITERAL = 24


def take_by_patterns(file: File, scan: Scan, block: bytes, first_line: int) -> tuple[bytes, int]:
    """Read each line of the block into `scan` with the first of the user's patterns that matches it.

    Return the block with the matched lines emptied, and the number of the first line after the block.
    """
    whole = cut(block).cast(pa.large_string())
    lines, free = pc.utf8_rtrim(whole, "\n"), np.ones(len(whole), np.bool_)
    pieces: Pieces = {}
    for pattern in file.settings.patterns:
        matches = pc.extract_regex(lines, pattern)
        which = np.flatnonzero(as_mask(matches.is_valid()) & free)
        free[which] = False
        if len(which):
            _keep(file, scan, pieces, pattern, matches.take(which), lines.take(which), which + first_line)
    scan.store(pieces)
    rest = [] if file.settings.pattern else pc.if_else(free, whole, pa.scalar("\n", whole.type)).to_pylist()
    return "".join(rest).encode(), first_line + len(lines)


def suggest(template: Template, names: Mapping[int, str]) -> str:
    """Write a regex for the template's lines, with a named group for each slot in `names`, up to the length limit."""
    pieces: list[str] = []
    position = 0
    for slot, name in sorted(names.items()):
        at = template.position(slot)
        between = template.text[position:at]
        # Only the words next to a number are kept, so that the pattern is short and holds no time or path.
        gap = ".*?" if len(between) > _LONGEST_LITERAL and position else ""
        between = (
            between if len(between) <= _LONGEST_LITERAL else re.sub(r"^\w+(?=\W.*\w)", "", between[-_LONGEST_LITERAL:])
        )
        start = "^" if not position and not between.strip() else ""
        number = (
            r"\d+"
            if name in ("step", "batch", "round") and template.digits(template.text[at]).isdecimal()
            else _CAPTURED
        )
        piece = f"{start}{gap}{_escaped(between)}(?P<{name}>{number})"
        if sum(map(len, pieces)) + len(piece) > 2 * MAX_PATTERN_LENGTH:
            break
        pieces.append(piece)
        position = at + 1
    while pieces and not is_valid_pattern("".join(pieces)):
        pieces.pop()
    return "".join(pieces)


def _escaped(text: str) -> str:
    """Escape a template's text for RE2 and for a literal string of TOML. Padding may vary."""
    text = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text).replace("'", r"\x27")
    text = re.sub(r"[\x00-\x08\x0e-\x1f\x7f]", ".", text)
    return re.sub(SLOT, lambda _: _ANY_NUMBER, re.sub(r"\s+", lambda _: r"\s*", text))


def _keep(
    file: File, scan: Scan, pieces: Pieces, pattern: str, matches: pa.StructArray, texts: pa.Array, lines: Ints
) -> None:
    columns: dict[str, Floats] = {}
    present = np.zeros(len(lines), np.int64)
    filled = {}
    for field, cells in zip(matches.type, matches.flatten(), strict=True):
        cells = pc.utf8_trim_whitespace(cells)
        filled[field.name] = matching(cells, f"^{NUMBER}$")
        faulty = np.flatnonzero(~filled[field.name] & as_mask(pc.not_equal(cells, "")))
        file.reject_each(
            "the pattern's group is not a number",
            len(faulty),
            lambda index, faulty=faulty, cells=cells: (int(lines[faulty[index]]), cells[faulty[index]].as_py()),  # type: ignore[misc]
            key=field.name,
        )
        numbers = pc.if_else(filled[field.name], pc.utf8_ltrim(cells, "+"), pa.scalar("0", cells.type))
        columns[field.name] = numbers.cast(pa.float64()).to_numpy()
        present = np.unique(2 * present + filled[field.name], return_inverse=True)[1]
    # An optional group makes lines of several meanings.
    for _, some in indices_by_label(present):
        names = [name for name in columns if filled[name][some[0]]]
        axes = {_axis(name, file): name for name in reversed(names) if _axis(name, file)}
        keys = [name for name in names if name not in axes.values()]
        meaning = Meaning("pattern", tuple(axes), tuple(keys))
        values = [columns[name][some] for name in (*axes.values(), *keys)]
        scan.keep(pieces, meaning, texts[int(some[0])].as_py(), lines[some] * MAX_PARTS, values)
        if meaning not in scan.samples:
            slots = [Number(((slot, 1.0),)) for slot in range(len(values))]
            part = LinePart(
                meaning, dict(zip(axes, slots, strict=False)), dict(zip(keys, slots[len(axes) :], strict=True))
            )
            examples, numbers = texts.take(some[:EXAMPLES]).to_pylist(), dict(enumerate(values))
            scan.samples[meaning] = TemplateSample(
                int(lines[some[0]]), examples, Template("", []), part, numbers, 0, pattern
            )
        scan.samples[meaning].count += len(some)


def _axis(name: str, file: File) -> str:
    counter = words.counter_in(name)
    return counter[0] if counter else "step" if name == file.settings.step else ""
