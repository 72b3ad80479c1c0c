"""Undo what a web page adds to a log that is copied from it, such as line numbers, table bars and page text.

Each stage offers a repair only if the addition is consistent throughout the text, and takes linear time.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

MAX_CHARACTERS = 32 << 20
"""Longer text was not copied by hand, and gets no repairs."""
MAX_PAGE_LINES = 500
"""How many lines of the page itself may surround the log."""

Repair = tuple[str, str]
Stage = Callable[[str], Iterator[Repair]]

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_JSON_START = re.compile(r'^[ \t]*+(?:\{\s*+"|\[\s*+\{)', re.MULTILINE)
_TO_BRACKET = re.compile(rf'(?:[^"{{}}\[\]]++|{_STRING})*+([{{}}\[\]])')
_STRING_OR_DIGITS = re.compile(rf"{_STRING}|([0-9]+)")


def repairs(text: str) -> Iterator[tuple[list[str], str]]:
    """Yield guesses at the original text, most likely first, each after the names of its repairs.

    `text` may be truncated.
    """
    if len(text) <= MAX_CHARACTERS:
        stages = (_spaces, _quotes, _fences, _bar_lines, _bars, _line_numbers, _page)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        yield from (candidate for candidate in _combined(stages, [], text) if candidate[0])


def _combined(stages: Sequence[Stage], names: list[str], text: str) -> Iterator[tuple[list[str], str]]:
    if not stages:
        yield names, text
        return
    for name, repaired in stages[0](text):
        yield from _combined(stages[1:], [*names, name], repaired)
    yield from _combined(stages[1:], names, text)


def _spaces(text: str) -> Iterator[Repair]:
    if not text.isascii():
        plain = re.sub("[\u200b\u2060\ufeff]", "", re.sub("[\xa0\u2002-\u200a\u202f]", " ", text))
        if plain != text:
            yield "non-breaking spaces", plain


def _quotes(text: str) -> Iterator[Repair]:
    if "\u201d" in text and '"' not in text:
        yield "curly quotes", re.sub("[\u201c\u201d\u201e]", '"', text)


def _fences(text: str) -> Iterator[Repair]:
    if "```" in text or "~~~" in text:
        fenced = re.split(r"(?m)^[ \t]*+(?:`{3,}+|~{3,}+)[^\n`]*+(?:\n|\Z)", text)[1::2]
        for block in sorted(fenced, key=len, reverse=True)[:3]:
            yield "code fence", block


def _bar_lines(text: str) -> Iterator[Repair]:
    if "|" in text:
        repaired, count = re.subn(r"(?m)^[ \t]*+\|[| \t]*+(?:\n|\Z)", "", text)
        if count:
            yield "bar-only lines", repaired


def _bars(text: str) -> Iterator[Repair]:
    """Strip the `|` around each line, which appears when a page shows the lines as the rows of a table."""
    if "|" not in text:
        return
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    barred = [index for index, line in enumerate(lines) if line.startswith("|") or line.endswith("|")]
    runs = itertools.groupby(enumerate(barred), lambda pair: pair[1] - pair[0])
    table = max(([index for _, index in run] for _, run in runs), key=len, default=[])
    if table and len(lines) - len(table) <= MAX_PAGE_LINES:
        first, end = table[0], table[-1] + 1
        cells = [line.strip("| \t") for line in lines[first:end] if line.strip("|-: \t")]
        closed = end < len(lines) or lines[-1].endswith("|") or text.endswith("\n")
        yield "table bars", "\n".join(lines[:first] + cells + lines[end:]) + ("\n" if closed else "")


def _line_numbers(text: str) -> Iterator[Repair]:
    lines = text.split("\n")
    for unnumber in (_numbers_on_own_lines, _numbers_before_lines):
        if unnumbered := unnumber(lines):
            yield "line numbers", "\n".join(unnumbered)
    longest = max(range(len(lines)), key=lambda index: len(lines[index]))
    if len(lines) <= MAX_PAGE_LINES and (line := lines[longest].strip()).startswith("1"):
        for unglue in (_unglue_records, _unglue_document, _unglue_table):
            if len(parts := unglue(line[1:])) > 1:
                yield "glued line numbers", "\n".join(lines[:longest] + parts + lines[longest + 1 :])


def _numbers_on_own_lines(lines: list[str]) -> list[str] | None:
    """Remove line numbers that are on lines of their own, in a block before the text or each above its line.

    Return None if the lines are not numbered in this way.
    """
    bare = [line.strip() for line in lines]
    ones = [index for index, line in enumerate(bare[:MAX_PAGE_LINES]) if line == "1"]
    if not ones:
        return None
    # The page may show a count of 1 above the log, so the numbers begin at the last 1 before a 2.
    two = next((index for index in range(ones[0], len(bare)) if bare[index] == "2"), 0)
    start = max((index for index in ones if index < two), default=ones[0])
    kept, number, last = lines[:start], 1, start
    for index in range(start, len(lines)):
        if bare[index] == str(number) and index - last <= 4:
            number, last = number + 1, index
        else:
            kept.append(lines[index])
    return kept if number > 2 and len(lines) - last <= 2 * number + MAX_PAGE_LINES else None


def _numbers_before_lines(lines: list[str]) -> list[str] | None:
    """Remove consecutive numbers from the starts of the lines. Return None if the lines are not numbered."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    bare = [lines[index].lstrip() for index in filled]

    def count_from(start: int, first: int) -> int:
        numbered = (bare[at].startswith(str(first + at - start)) for at in range(start, len(bare)))
        return sum(1 for _ in itertools.takewhile(bool, numbered))

    # A selection that begins inside the first line leaves out that line's number.
    starts = [(at, int(line[0])) for at, line in enumerate(bare[:MAX_PAGE_LINES]) if line[0] in "12"]
    count, start, first = max(((count_from(*start), *start) for start in starts), default=(0, 0, 0))
    after = bare[start + count :]
    if count < 2 or len(after) > MAX_PAGE_LINES or sum(line[0].isdigit() for line in after) > max(1, len(after) // 2):
        return None
    rests = [line[len(str(number)) :] for number, line in enumerate(bare[start : start + count], first)]
    # A table's own first column can count from 1 too, but then a row of numbers is its first line.
    opening = rests[0] if first == 1 else bare[start - 1] if start else ""
    if re.match(r"\W*[0-9]", opening) and not opening.lstrip().startswith(("{", "[")):
        return None
    if all(rest[:1] in ",;" or re.match(r"[ .]?000", rest) for rest in rests):
        return None
    for gap in (r" *[|:.)\u2502\u2192] ?", r"\t", r" +", ""):
        gaps = [re.match(gap, rest) for rest in rests]
        if all(found or not rest.strip() for found, rest in zip(gaps, rests, strict=True)):
            break
    repaired = list(lines)
    for index, rest, found in zip(filled[start:], rests, gaps, strict=False):
        repaired[index] = rest[found.end() :] if found else ""
    return repaired


def _unglue_records(text: str) -> list[str]:
    """Split JSON Lines that were copied as one line, with a line number between the records: `{...}2{...}3{...}`.

    Return [] if the text is not of this form.
    """
    pieces = re.split(r"(?<=\}) ?([0-9]++) ?(?=\{|\Z)", text)
    numbers = pieces[1::2]
    whole = numbers[:-1] if pieces[-1] == "" else numbers
    return pieces[::2] if whole and whole == [str(number) for number in range(2, len(whole) + 2)] else []


def _unglue_document(text: str) -> list[str]:
    """Split indented JSON that was copied as one line, with the line numbers in it.

    A line number follows a comma or a bracket, or else is joined to the last value of a block. Return [] if the text
    does not begin as JSON.
    """
    if not text.lstrip().startswith(("{", "[")):
        return []
    lines: list[str] = []
    start = position = 0
    while found := _STRING_OR_DIGITS.search(text, position):
        position, digits, number = found.end(), found[1], str(len(lines) + 2)
        if not digits:
            continue
        at = found.start()
        opens = at > start and text[at - 1] in ',[]{}"'
        if not (opens and digits.startswith(number)):
            at = position - len(number)
            closes = text[position : position + 1] in ' \t"]}'
            before = text[max(start, at - 2) : at].rstrip()
            if not (digits.endswith(number) and closes) or before.endswith((":", ".", "-", "+")):
                continue
        lines.append(text[start:at])
        start = position = at + len(number)
    return [*lines, text[start:]]


def _unglue_table(text: str) -> list[str]:
    """Split a table of numbers that was copied as one line, with the line numbers in it.

    A row's last cell, a line number and the next row's first cell then form one word. That word can be split in several
    ways, so a split is accepted only if it is the only one in which the first column rises by a constant amount.
    Otherwise return [].
    """
    separator = max(",;\t", key=text.count)
    cells = text.split(separator)
    last = next((index for index, cell in enumerate(cells) if re.fullmatch(r"[-+.\deE ]+", cell)), 0) - 1
    if not 0 < last < (len(cells) - 1) / 2:
        return []
    joints = range(last, len(cells) - 1, last)

    def first_cells(joint: int, number: str) -> list[int]:
        return [int(found[1]) for found in re.finditer(rf"(?={number} ?([0-9]{{1,18}})$)", cells[joint][-40:])]

    fitting = []
    for first, second in itertools.product(first_cells(last, "2"), first_cells(2 * last, "3")):
        parted = list(cells)
        for row, joint in enumerate(joints):
            step = str(first + row * (second - first))
            rest = cells[joint].removesuffix(step).removesuffix(" ")
            if second <= first or not cells[joint].endswith(step) or not rest.endswith(str(row + 2)):
                break
            parted[joint] = f"{rest.removesuffix(str(row + 2))}\n{step}"
        else:
            parted[-1] = parted[-1].removesuffix(str(len(joints) + 2))
            fitting.append(separator.join(parted).split("\n"))
    return fitting[0] if len(fitting) == 1 else []


def _page(text: str) -> Iterator[Repair]:
    """Remove the page's own text before and after JSON.

    Tables need no such repair, since their header is searched for.
    """
    first = found = _JSON_START.search(text)
    if not first:
        return
    end = 0
    while found:
        end = _end_of_value(text, found.start())
        found = _JSON_START.search(text, end)
    page = text[: first.start()] + text[end:]
    if page.strip() and len(re.findall(r"\S\n", page)) <= MAX_PAGE_LINES and not re.search(r'\{\s*+"', page):
        yield "page text", text[first.start() : end] + ("\n" if end < len(text) else "")


def _end_of_value(text: str, position: int) -> int:
    depth = 0
    while found := _TO_BRACKET.match(text, position):
        position = found.end()
        depth += 1 if found[1] in "{[" else -1
        if depth == 0:
            return position
    return len(text)
