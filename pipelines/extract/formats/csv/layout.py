"""Find a table's header and separator in the head of a file."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from runlake.pipelines.extract.formats.csv.writers import is_writers_header
from runlake.pipelines.extract.parsers.cells import NUMBER, WRAPPED, parse_number
from runlake.pipelines.model.vocabulary import OUTCOMES, SPLITS, is_axis, is_loss, is_metric, role, snake
from runlake.pipelines.settings import FileSettings

MARKDOWN = "markdown"
ALIGNED = {"gaps": r"[ \t]*\t[ \t]*| {2,}", "spaces": r"[ \t]+"}
SEPARATORS = (MARKDOWN, "\t", ";", ",", "|", *ALIGNED)
MAX_TITLE_LINES = 500
SAMPLE_ROWS = 30

# These patterns are read both by `re` and by Arrow's RE2.
BARS = "|\u2502\u2503\u2551"
COMMENT = r'^[ \t"]*(?:#(?:[^DNRV]|[DNRV][^/AEIU]|$)|//|%[ %]|```|~~~)'
_DASH = r"\-=" "\u2500\u2501\u2550"
_JOINT = "+:_| \t\u2502-\u254f\u2551-\u257f"
RULE = rf"^(?:[{_DASH}]?[{_JOINT}])*[{_DASH}]{{2}}[{_DASH}{_JOINT}]*$|^[ :]*\|[| :]*-[-| :]*$"
BLANK = r'^[ \t,;|"]*$'
EMPHASIS = r"\*\*|`"
BARE_LIST = r'(\[[^"\[\]]*\])'

_NUMBER = re.compile(NUMBER)
_NO_ROW = re.compile(f"{COMMENT}|{RULE}|{BLANK}")
_IN_MARKDOWN_TABLE = re.compile(f"^[ \t]*[{BARS}]|{RULE}")
_SEPARATED_NUMBERS = re.compile(r"[-0-9]+([;\t] *[-0-9]+)+")
# A `key: value` pair, a line of code or a piece of JSON may mention a metric without naming a column.
_MENTION = re.compile(r"[:=] *[-0-9.]+( |$)| = |^[{\[]\W|^\|.|.\|$")
_MARKED = re.compile(f"[\t;,{BARS}]")
_NUMERIC_WORD = re.compile(r"[0-9]\S*|(?i:\b(?:nan|inf)\b)")
_COUNTING = re.compile(r"\s*[-+]?[0-9][0-9/:., -]*")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    """The header's cells, without the empty ones that trailing separators leave."""
    titles: list[str]
    """The lines above the header."""
    start: int
    """How many lines come before the first row."""
    rows: list[list[str]]
    """The first rows, whether or not they have as many cells as the header."""

    def column(self, index: int) -> list[str]:
        return list(self._columns[index]) if index < len(self._columns) else []

    @property
    def fit(self) -> float:
        """Return the fraction of the first rows that have as many cells as the header."""
        return len(self._fitting) / len(self.rows) if self.rows else 1

    @cached_property
    def _fitting(self) -> list[list[str]]:
        return [row for row in self.rows if fits(row, self.names)]

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip(*self._fitting, strict=False))


def fits(row: Sequence[str], names: Sequence[str]) -> bool:
    return len(row) == len(names) or (len(row) > len(names) and not any(row[len(names) :]))


def find_layout(lines: list[str], settings: FileSettings) -> Layout | None:
    """Find the first table whose header names a log's columns. `lines` are complete lines without their line ends.

    Return None if there is no such table.
    """
    hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.IGNORECASE) if lines else None
    separators = (hint[1],) if hint else SEPARATORS
    other = None
    for at, line in enumerate(lines):
        if (at >= MAX_TITLE_LINES and not line.lstrip().startswith("|")) or not re.search(r"[^\W\d_]", line):
            continue
        if not (hint or _MARKED.search(line) or _has_numbers_below(lines, at)):
            continue
        layouts = list(_layouts_under(lines, at, separators, settings))
        if not layouts:
            continue
        layout = max(layouts, key=_plausibility) if len(layouts) > 1 else layouts[0]
        # A model card may compare final scores above its training results.
        if layout.separator != MARKDOWN or is_history(layout, settings):
            return layout
        other = other or layout
    return other


def _has_numbers_below(lines: list[str], at: int) -> bool:
    """Return whether most of the few lines after line `at` are mostly numbers. This is a quick way to skip prose."""
    below = (line for line in lines[at + 1 : at + SAMPLE_ROWS] if not _NO_ROW.search(line))
    numeric = [2 * len(_NUMERIC_WORD.findall(line)) > len(line.split()) for line in itertools.islice(below, 3)]
    return 2 * sum(numeric) >= len(numeric)


def is_history(layout: Layout, settings: FileSettings) -> bool:
    """Return whether a table in a document is a training curve. Tables of settings and instructions have steps too."""
    axes = [name for name in layout.names if is_step(name, settings)]
    losses = any(map(is_loss, layout.names))
    if not axes or losses or len(axes) > 1 or settings.step:
        return bool(axes)
    scored = any(map(is_measure, layout.names)) or "step" not in snake(axes[0])
    return scored and axes[0] == layout.names[0] and len(layout.rows) > 1


def _plausibility(layout: Layout) -> tuple[bool, ...]:
    # Tabs that are doubled to line up the columns leave blanks in the header, and other blanks in the rows.
    return layout.fit > 0, len(layout.names) > 1, layout.fit > 0.5, not _has_doubled_tabs(layout)


def _has_doubled_tabs(layout: Layout) -> bool:
    return layout.separator == "\t" and not all(layout.names[1:])


def find_unheaded(lines: list[str], names: Sequence[str] = ()) -> Layout | None:
    """Find a table that has no header and begins with a row of numbers. Its columns get `names`, if given.

    Return None if there is no such table.
    """
    for at, line in enumerate(lines[:MAX_TITLE_LINES]):
        if _NO_ROW.search(line):
            continue
        for separator in _possible_separators(line, SEPARATORS):
            row = trimmed(next(split(lines[at : at + 1], separator), []))
            if separator == "," and any(map(_SEPARATED_NUMBERS.fullmatch, row)):
                continue  # Those commas are decimal marks.
            if (fits(row, names) and any(map(_is_value, row))) if names else _is_numeric(row):
                rows = list(itertools.islice(_rows(lines[at:], separator), SAMPLE_ROWS))
                if names or sum(map(_is_numeric, rows)) > len(rows) / 2:
                    return Layout(separator, list(names or [""] * len(row)), lines[:at], at, rows)
        if not names:
            return None
    return None


def count_known_names(names: Sequence[str], settings: FileSettings) -> int:
    """Count the cells that are known names of a log's columns, such as `step` or `loss`. Return 0 for a row of data."""
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    if not all(number.isdigit() for number in numbers) or any(_COUNTING.fullmatch(name) for name in names[:1]):
        return 0
    if is_writers_header(names):
        return len(names)
    known = sum(is_step(name, settings) or is_measure(name) for name in names) or 2 * is_episodic(names)
    # Columns may be numbered by class, but one name among numbers is a row such as `epochs,10`.
    return known if known > 1 or not numbers or (len(numbers) > 1 and is_step(names[0], settings)) else 0


def is_episodic(names: Sequence[str]) -> bool:
    """Return whether the first column is an episode, round or generation, and another is an outcome such as a score."""
    opens = len(names) > 1 and role(names[0]).kind == "cycle"
    return opens and any(not OUTCOMES.isdisjoint(snake(name).split("_")) for name in names[1:])


def is_step(name: str, settings: FileSettings) -> bool:
    return bool(name) and (is_axis(name) or (settings.step is not None and snake(name) == snake(settings.step)))


@lru_cache(maxsize=4096)
def is_measure(name: str) -> bool:
    return 0 < len(name) < 300 and is_metric(name) and not _MENTION.search(name)


def split(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    """Split lines into rows, and yield each row's stripped cells."""
    if separator == MARKDOWN:
        for line in lines:
            cells = re.split(f"[{BARS}]", re.sub(EMPHASIS, "", line.strip()))
            yield [cell.strip() for cell in cells[not cells[0] : len(cells) - (not cells[-1])]]
        return
    bare = (_without_inner_commas(line) if "(" in line or "[" in line else line for line in lines)
    if separator in ALIGNED:
        for line in bare:
            yield [cell.strip('"') for cell in re.split(ALIGNED[separator], line.strip())]
        return
    try:
        for row in csv.reader(bare, delimiter=separator, skipinitialspace=True):
            yield list(map(str.strip, row))
    except csv.Error:
        return


def trimmed(row: list[str]) -> list[str]:
    """Return the row without its trailing empty cells."""
    return row[: max((index + 1 for index, cell in enumerate(row) if cell), default=0)]


def _without_inner_commas(line: str) -> str:
    return line if '"' in line else re.sub(BARE_LIST, r'"\1"', re.sub(WRAPPED, r"\1", line))


def _possible_separators(line: str, separators: Sequence[str]) -> list[str]:
    """Return the `separators` that could separate the cells of `line`."""
    barred = line.lstrip()[:1] in BARS
    spaced = " " in line.strip() or "\t\t" in line.strip()
    present = [
        separator
        for separator in separators
        if (barred if separator == MARKDOWN else spaced if separator in ALIGNED else separator in line)
    ]
    marked = [separator for separator in present if separator not in ALIGNED]
    if barred and MARKDOWN in marked:
        return [MARKDOWN]
    # A line with no separator may head a single column. Semicolons leave its decimal commas whole.
    return marked + list(ALIGNED) * (spaced and set(marked) <= {"\t"}) if marked else [*present, ";"]


def _rows(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    near = lines[: 4 * SAMPLE_ROWS]
    if separator == MARKDOWN:
        near = list(itertools.takewhile(_IN_MARKDOWN_TABLE.search, near))
    return split([line for line in near if line[:1].isdigit() or not _NO_ROW.search(line)], separator)


def _is_value(cell: str) -> bool:
    return bool(_COUNTING.fullmatch(cell)) or parse_number(cell) is not None


def _is_numeric(row: list[str]) -> bool:
    """Return whether at least two thirds of a row's cells are numbers, which allows for a time or a label."""
    numbers = sum(parse_number(cell, ".") is not None for cell in row)
    return numbers > 0 and numbers >= len(trimmed(row)) * 2 / 3


def _layouts_under(lines: list[str], at: int, separators: Sequence[str], settings: FileSettings) -> Iterator[Layout]:
    """Yield a layout for each separator with which line `at` is the header of a log."""
    uncommented = re.sub(r"^\s*[#%]+ *(?=\w)", "", lines[at])
    for separator in _possible_separators(lines[at], separators):
        names = trimmed(next(split([uncommented], separator), []))
        # A first line that was typed by hand may have another separator than the rows.
        others = _possible_separators(lines[1], separators) if at == 0 < len(lines) - 1 and len(names) > 1 else []
        for candidate in dict.fromkeys([separator, *others]):
            layout = _layout_with_header(lines, at, names, candidate, settings)
            if layout and (candidate == separator or (layout.rows and layout.fit == 1)):
                yield layout
                break


def _layout_with_header(
    lines: list[str], at: int, names: list[str], separator: str, settings: FileSettings
) -> Layout | None:
    """Return the layout of the table whose header is `names` on line `at`, or None unless it looks like a log."""
    known = count_known_names(names, settings)
    if not known:
        return None
    rows = list(itertools.islice(_rows(lines[at + 1 : at + 1 + 4 * SAMPLE_ROWS], separator), SAMPLE_ROWS))
    start = at + 1
    if rows and not any(map(_is_value, rows[0])):
        if count_known_names(rows[0], settings) >= known and rows[0][: len(names)] != names:
            return None
        # A row of units has no digits, and stands directly under the header.
        is_next = next(split(lines[start : start + 1], separator), None) == rows[0]
        if is_next and len(rows[0]) >= len(names) > 1 and rows[0] != names and not re.search(r"\d", lines[start]):
            rows, start = rows[1:], start + 1
    if separator == "spaces" and rows and len(joined := _with_split_words_joined(names)) == len(rows[0]):
        names = joined
    names = _with_unnamed(_with_groups(names, lines[:at], separator), lines[at], separator, rows)
    layout = Layout(separator, names, lines[:at], start, rows)
    return layout if _has_rows(layout, settings) else None


def _has_rows(layout: Layout, settings: FileSettings) -> bool:
    """Return whether there are numbers under the header, which shows that it is not a title or a sentence."""
    plain = layout.separator not in ALIGNED and len(layout.names) > 1
    if not layout.rows:
        return plain and not any(layout.titles)
    if not plain and (_is_in_word_list(layout) or "".join(layout.rows[0][:1]).endswith(",")):
        return False
    # Among other text, one line of numbers may follow a sentence by chance.
    is_lone = not plain and any(layout.titles) and sum(map(_is_numeric, layout.rows[:3])) < 2
    if is_lone and 2 * count_known_names(layout.names, settings) < len(layout.names):
        return False
    for row in layout.rows[: 10 if plain else 2]:
        values = sum(map(_is_value, row))
        if not plain:
            numbers = any(parse_number(cell, ".") is not None for cell in row)
            if fits(row, layout.names) and numbers and values > len(layout.names) / 2:
                return True
        elif fits(row, layout.names):
            named = (cell for name, cell in zip(layout.names, row, strict=False) if count_known_names([name], settings))
            if values > len(layout.names) / 2 or any(map(_is_value, named)):
                return True
        elif values == len(trimmed(row)) > 1 and not any(layout.titles):
            return True
    return False


def _is_in_word_list(layout: Layout) -> bool:
    """Return whether the header is just one line of a vocabulary file, in which numbers may happen to follow `loss`."""
    words, above = len(" ".join(layout.names).split()), layout.titles[-3:]
    return words <= 2 and len(above) == 3 and all(len(line.split()) == words for line in above)


def _with_split_words_joined(names: list[str]) -> list[str]:
    """Rejoin names such as `Train Loss` and `Learning Rate`, in a header that was split at single spaces."""
    joined: list[str] = []
    for name in names:
        if joined and joined[-1].lower() in (*SPLITS, "learning"):
            joined[-1] += f" {name}"
        else:
            joined.append(name)
    return joined


def _with_unnamed(names: list[str], line: str, separator: str, rows: list[list[str]]) -> list[str]:
    """Return `names` with an empty name added for each column that the header leaves room for but does not name."""
    if not rows or not 1 < len(names) < len(trimmed(rows[0])) or not _is_numeric(rows[0]):
        return names
    if separator not in ALIGNED:
        return names + [""] * (len(next(split([line], separator), [])) - len(names))
    # A printed data frame has only spaces above its index.
    indexed = line.startswith("  ") and all(row[0] == str(index) for index, row in enumerate(rows[:3]))
    return ["", *names] if indexed else names


def _with_groups(names: list[str], titles: list[str], separator: str) -> list[str]:
    """Prefix repeated names with their group from the row above the header: `loss` under `val` becomes `val loss`.

    `titles` are the lines above the header.
    """
    named = [name for name in names if name]
    groups = next(split(titles[-1:], separator), []) if len(set(named)) < len(named) else []
    if len(groups) < len(names):
        return names
    spread: Iterator[str] = itertools.accumulate(groups, lambda group, cell: cell or group)
    return [
        f"{group} {name}".strip() if names.count(name) > 1 else name for group, name in zip(spread, names, strict=False)
    ]
