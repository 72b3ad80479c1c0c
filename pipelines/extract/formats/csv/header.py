"""A table's header: the key of each column."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from runlake.pipelines.extract.formats.csv.layout import MARKDOWN, Layout, is_step
from runlake.pipelines.extract.formats.csv.writers import short_row_names
from runlake.pipelines.extract.parsers.cells import BLANKS, parse_number
from runlake.pipelines.settings import FileSettings

_INDEX = re.compile(r"#|Unnamed: 0(\.\d+)?|[iI]ndex|level_0|\.\.\.1")


@dataclass(frozen=True)
class Header:
    keys: list[str | None]
    """None for a column that only numbers the rows."""
    short_keys: list[str | None]
    """The keys of a row that the writer leaves short. The same as `keys` for most writers."""

    @staticmethod
    def of(layout: Layout, settings: FileSettings) -> Header:
        names = layout.names
        has_step = any(is_step(name, settings) for name in names)
        unnamed = [
            index
            for index, name in enumerate(names)
            if (_INDEX.fullmatch(name) and not is_step(name, settings)) or not (name or any(names[:index]))
        ]
        return _header(tuple(names), tuple(index for index in unnamed if _is_row_index(layout.column(index), has_step)))

    def followed_by(self, names: list[str]) -> Header:
        """Return the header for `names`, which a later launch of the same writer appended further down the file."""
        return _header(tuple(names), (0,) if self.keys[0] is None and _INDEX.fullmatch(names[0] or "#") else ())

    def is_cut(self, cells: list[str], layout: Layout, width: int | None = None) -> bool:
        """Return whether a last row without a line end is visibly truncated.

        A cut between digits cannot be detected. `width` is the expected number of cells, if the row may leave out the
        header's last columns.
        """
        if len(cells) != (width or len(self.keys)):
            return len(cells) < len(self.keys)
        last = cells[-1].strip()
        if last.startswith('"'):
            return last.count('"') % 2 == 1
        earlier = layout.column(len(cells) - 1)[:-1] if len(cells) == len(layout.names) else []
        if last in earlier or parse_number(last, ".") is not None or (layout.separator == MARKDOWN and last in BLANKS):
            return False
        if not earlier or any(parse_number(cell, ".") is not None for cell in earlier):
            return bool(re.search(r"^[-+.]$|[0-9.][eE][-+]?$|[0-9],$|\([^)]*$|^(?:n|na|-?in?)$", last))
        return any(cell.startswith(last) for cell in earlier) or last.count("[") > last.count("]")


@lru_cache(maxsize=16)
def _header(names: tuple[str, ...], indexes: tuple[int, ...]) -> Header:
    """Build a header with a unique key for each name, and None for the row-number columns at `indexes`."""
    seen: Counter[str] = Counter()
    taken = set(names)
    keys: list[str | None] = []
    for index, name in enumerate(names):
        key = name or ("index" if index == 0 else f"column {index + 1}")
        seen[key] += 1
        if seen[key] > 1 or (not name and key in taken):
            key = next(
                spare for count in itertools.count(max(2, seen[key])) if (spare := f"{key} {count}") not in taken
            )
            taken.add(key)
        keys.append(None if index in indexes else key)
    short = set(short_row_names(names))
    return Header(keys, [key for key, name in zip(keys, names, strict=True) if name in short])


def _is_row_index(cells: list[str], has_step: bool) -> bool:
    """Return whether an unnamed column is a data frame's index. `has_step` says that another column is the step.

    Without a step column, a column that skips numbers may be the step itself.
    """
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,18}", cell)]
    even = all(later in (0, 1, earlier + 1) for earlier, later in itertools.pairwise(numbers))
    return len(numbers) > len(cells) / 2 and (has_step or even)
