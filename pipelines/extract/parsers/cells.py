"""Parse cells of text as numbers. The patterns here must be valid both in `re` and in Arrow's RE2."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.extract.errors import TooManyMetrics
from runlake.pipelines.extract.limits import MAX_METRICS
from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.extract.parsers.literals import leaves
from runlake.pipelines.model.arrays import Floats, Ints, Mask

BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "No log", "-", "--", "\u2013", "\u2014")
NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf(?:inity)?))"
WRAPPED = (
    r"(?:(?:meta)?tensor|tf\.Tensor|[aA]rray|DeviceArray|(?:np|numpy)\.(?:float|u?int)[0-9]*)"
    rf"\(({NUMBER})(?:,(?:[^()]|\([^()]*\))*)?\)"
)
AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3} ?%?$"
AMBIGUITY = 'its comma may mark decimals or thousands. Set `decimal` to "," or "." for this file in runlake.toml'

_BLANKS = sorted({blank.lower() for blank in BLANKS})
_NUMBER = re.compile(NUMBER)
_WRAPPED = re.compile(rf"{WRAPPED}|<tf\.Tensor:.* numpy=({NUMBER})>")
_BOOLEANS = {"true": 1.0, "false": 0.0, "np.true_": 1.0, "np.false_": 0.0}
_INFINITIES = {"\u221e": "inf", ".inf": "inf", ".nan": "nan", "1.#inf": "inf", "1.#qnan": "nan", "nan(ind)": "nan"}
# Thousands are grouped by threes, or by twos before the last three as in India.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([ ,.'_])(?:[0-9]{2,3}\1)*[0-9]{3}")
_EITHER_MARK = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SHOWS_MARK = {
    mark: rf"^[-+\x{{2212}}(]?(?:(?:0?|[0-9]{{4,}}|[0-9 \xa0{other}]+[ \xa0{other}][0-9]{{3}})[{mark}][0-9]+"
    rf"|[0-9]+[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}}|[0-9]+[eE][-+]?[0-9]+)|[0-9]{{1,3}}(?:[{other}][0-9]{{3}}){{2,}})"
    r"(?:[eE][-+]?[0-9]+)?[ %)]*$"
    for mark, other in (".,", ",.")
}
_MAY_BE_NUMBER = (
    r"(?i)^(?:[-+(.,'_%e\pN\pZ\x{2212}\x{2013}\x{221e}\x{ff05}-\x{ff0e})]+|.{0,4}(?:true|false|nan|inf).{0,6}|<tf.*)$"
)
_MAY_BE_LITERAL = r"""^"?(?:[\[{(]|(?:tensor|array|tf\.Tensor)\(\[)"""
# Units that can be dropped without changing the meaning. Minutes and hours would be mistaken for seconds.
_UNIT = r" ?(s|secs?|seconds|[KMGT]i?B|G|it/s|tok/s|tokens/s|dB)$"
_LONGEST_NUMBER = 400


def parse_number(text: str, decimal: str | None = None) -> float | None:
    """Parse one cell as a number, or return None. `decimal` is the decimal mark to assume in a case such as `1,234`."""
    text = text.strip()
    if len(text) > _LONGEST_NUMBER:
        return None
    if decimal != "," and _NUMBER.fullmatch(text):
        return float(text)
    if wrapped := _WRAPPED.fullmatch(text):
        return float(wrapped[1] or wrapped[2])
    if not text.isascii():
        text = "".join(map(_plain_character, text))
    text = text.lower().removesuffix("%").rstrip()
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    # Spreadsheets also write a negative number as (1.5) or 1.5-.
    negative = re.fullmatch(r"-(.+)|\(([0-9.,]*[0-9])\)|([0-9.,]+)-", text)
    digits = (negative[1] or negative[2] or negative[3]) if negative else text.removeprefix("+")
    plain = _INFINITIES.get(digits) or _with_point(digits, decimal)
    if plain is None or plain.startswith(("-", "+")) or not _NUMBER.fullmatch(plain):
        return None
    return -float(plain) if negative else float(plain)


def _plain_character(character: str) -> str:
    if character in "\u2212\u2013":
        return "-"
    if character.isdecimal():
        return str(int(character))
    # Superscripts and fractions would turn into other numbers.
    return character if character.isnumeric() else unicodedata.normalize("NFKC", character)


def _with_point(digits: str, decimal: str | None) -> str | None:
    """Rewrite digits with `.` as the decimal mark and no thousands separators. Return None if that is ambiguous."""
    if _EITHER_MARK.fullmatch(digits):
        if digits[-4] == (decimal or "."):
            return digits.replace(",", ".")
        return digits[:-4] + digits[-3:] if decimal else None
    if grouped := _GROUPED.fullmatch(digits):
        return digits.replace(grouped[1], "")
    at = max(digits.rfind("."), digits.rfind(","))
    if at < 0:
        return digits
    whole = digits[:at]
    if (grouped := _GROUPED.fullmatch(whole)) and grouped[1] != digits[at]:
        whole = whole.replace(grouped[1], "")
    return None if digits.endswith(",") else f"{whole}.{digits[at + 1 :]}"


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """Return the decimal mark, "." or ",", that most unambiguous cells use, or None if no cell shows one."""
    points = commas = 0
    for cells in columns:
        points += matching(cells, _SHOWS_MARK["."]).sum()
        commas += matching(cells, _SHOWS_MARK[","]).sum()
    return "," if commas > points else "." if points else None


def add_cells(
    log: Log, key: str, rows: Ints, cells: pa.Array, decimal: str | None = None, *, numeric: bool = False
) -> None:
    """Add a column of text cells to the log: to its numbers, or to its texts if most cells are not numbers.

    `rows` has the entry of each cell. `numeric` forces the column to numbers, and its text cells are then rejected.
    """
    cells = pc.utf8_trim_whitespace(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    filled = as_mask(cells.is_valid()) & ~as_mask(pc.is_in(pc.utf8_lower(cells), pa.array(_BLANKS, cells.type)))
    values, is_number = _numbers(log, cells, filled, decimal)
    nested, is_nested = _literals(cells, filled & ~is_number)
    is_text = filled & ~is_number & ~is_nested
    ambiguous = is_text & matching(cells, AMBIGUOUS) if is_text.any() else is_text
    # pandas writes a missing text as nan, so that says nothing about the column.
    votes = (is_number & ~np.isnan(values)).sum() + is_nested.sum() + ambiguous.sum()
    if votes < (is_text & ~ambiguous).sum() and not numeric:
        log.texts[key] = _by_entry(cells, rows, filled | as_mask(pc.equal(pc.utf8_lower(cells), "none")), log.entries)
        return
    if is_number.any():
        log.numbers.append(Series(key, *((rows, values) if is_number.all() else (rows[is_number], values[is_number]))))
    for path, (places, inner) in nested.items():
        add_cells(log, key + path, rows[places], pa.array(inner, pa.string()), ".")
    for faulty, reason in ((ambiguous, AMBIGUITY), (is_text & ~ambiguous, "text among numbers")):
        if faulty.any():
            log.reject(rows[faulty], reason, key=key, raw=cells.filter(faulty))


def as_mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False), dtype=bool)


def matching(cells: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(cells, pattern))


def _any_contains(cells: pa.Array, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def _numbers(log: Log, cells: pa.Array, filled: Mask, decimal: str | None) -> tuple[Floats, Mask]:
    """Return each cell's value, and a mask of the cells that are numbers. Common notations are parsed within Arrow."""
    values, is_number = np.zeros(len(cells)), np.zeros(len(cells), bool)
    left = np.flatnonzero(filled)
    rest = cells.take(left)
    if _any_contains(rest, "%") and matching(rest, r"^[-+0-9.,]+ ?%$").any():
        log.file.repaired("percent signs")
        rest = pc.utf8_rtrim(rest, "% ")
    unit = re.search(rf"[0-9]{_UNIT}", rest[0].as_py()[-20:]) if len(rest) else None
    if unit and matching(rest, rf"^[-+0-9.,]+ ?{unit[1]}$").all():
        log.file.repaired("units in cells")
        rest = pc.utf8_rtrim(rest, unit[1] + " ")
    commas = _any_contains(rest, ",")
    if commas or decimal == ",":
        decimal = decimal_mark([rest]) or decimal
    if decimal == "," and commas and matching(rest, r"^[^(\[{]*[0-9],[0-9]").any():
        log.file.repaired("decimal comma")
    spellings = [(NUMBER, None), (WRAPPED, r"\1")]
    if decimal == ",":
        spellings = [(r"([-+]?[0-9]+),([0-9]+(?:[eE][-+]?[0-9]+)?)", r"\1.\2"), (r"[-+]?[0-9]+", None), spellings[1]]
    for pattern, plain in spellings:
        if len(left) and (found := matching(rest, f"^(?:{pattern})$")).any():
            numbers = rest.filter(found)
            numbers = pc.replace_substring_regex(numbers, f"^(?:{pattern})$", plain) if plain else numbers
            values[left[found]], is_number[left[found]] = numbers.cast(pa.float64()).to_numpy(), True
            left, rest = left[~found], rest.filter(~found)
    if len(left) and (found := matching(rest, _MAY_BE_NUMBER)).any():
        distinct = rest.filter(found).dictionary_encode()
        parsed = pa.array([parse_number(text, decimal) for text in distinct.dictionary.to_pylist()], pa.float64())
        parsed = parsed.take(distinct.indices)
        values[left[found]], is_number[left[found]] = parsed.fill_null(0).to_numpy(), as_mask(parsed.is_valid())
    return values, is_number


def _literals(cells: pa.Array, among: Mask) -> tuple[dict[str, tuple[list[int], list[str]]], Mask]:
    """Expand the cells in `among` that hold a printed list or dict.

    Return the cell indexes and inner texts for each path, such as `.0` or `.a.b`, and a mask of the expanded cells.
    """
    nested: dict[str, tuple[list[int], list[str]]] = {}
    is_nested = np.zeros(len(cells), bool)
    places = np.flatnonzero(among & matching(cells, _MAY_BE_LITERAL)) if among.any() else np.empty(0, np.int64)
    previous, found = None, None
    for place, text in zip(places.tolist(), cells.take(places).to_pylist(), strict=True):
        if text != previous:
            previous, found = text, leaves(text)
            if found and "{" not in text and any(_is_text(leaf) for leaf in found.values()):
                found = None
        is_nested[place] = found is not None
        for path, leaf in (found or {}).items():
            inner_places, inner_cells = nested.setdefault(path, ([], []))
            inner_places.append(place)
            inner_cells.append(leaf)
        if len(nested) > MAX_METRICS:
            raise TooManyMetrics
    return nested, is_nested


def _is_text(cell: str) -> bool:
    return cell not in BLANKS and parse_number(cell) is None


def _by_entry(cells: pa.Array, rows: Ints, kept: Mask, entries: int) -> pa.Array:
    """Return an array with one item for each entry: the `kept` cells at their `rows`, and null elsewhere."""
    places = np.full(entries, -1)
    places[rows[kept]] = np.flatnonzero(kept)
    return cells.take(pa.array(places, mask=places < 0))
