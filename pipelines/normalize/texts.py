"""Helpers for columns of text, and a parser for counters that are written as text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.model.arrays import Floats, Ints

_COUNTER = r"^[^\d-]*(?P<count>\d+(?:\.\d+)?)(?P<scale>[kKM]?)\s*(?:(?:/|of)\s*(?P<total>\d+))?[\s\])]*$"


class Labels(NamedTuple):
    """A dictionary-encoded column with few distinct values."""

    codes: Ints
    """Each entry's index in `values`, or -1."""
    values: list[str]


def first_text(texts: pa.Array) -> str:
    """Return the first cell that is not null, stripped, or "" if there is none."""
    for cells in (texts[:1], texts):
        if cells.null_count < len(cells):
            return str(cells.drop_null()[0].as_py()).strip()
    return ""


def as_strings(texts: pa.Array) -> pa.Array:
    """Convert a reader's text column, which may be chunked or dictionary-encoded, to one array of strings."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    return texts if pa.types.is_string(texts.type) else texts.cast(pa.large_string())


def to_labels(texts: pa.Array) -> Labels | None:
    """Encode a text column as labels. Return None for free text: over 1,000 distinct values, and over half the rows."""
    encoded = texts.dictionary_encode()
    if len(encoded.dictionary) > max(1000, len(texts) // 2):
        return None
    return Labels(encoded.indices.fill_null(-1).to_numpy().astype(np.int64), encoded.dictionary.to_pylist())


def extract_groups(texts: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return a column for each named group of `pattern`: null where a cell does not match, "" for an unused group."""
    found = pc.extract_regex(pc.utf8_trim_whitespace(texts), pattern)
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def to_numbers(digits: pa.Array, empty: str = "nan") -> Floats:
    """Parse a column of digits as floats. An empty cell is read as `empty`, and a null as NaN."""
    filled = pc.if_else(pc.equal(digits, ""), empty, digits)
    numbers: Floats = filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


def read_counter(texts: pa.Array) -> tuple[Floats, Floats]:
    """Parse cells such as `5/100`, `10k` or `Epoch 3` into counts and totals, with NaN where one is absent."""
    parts = extract_groups(texts, _COUNTER)
    exponent = pc.replace_substring(pc.replace_substring(pc.utf8_upper(parts["scale"]), "K", "e3"), "M", "e6")
    count = pc.binary_join_element_wise(parts["count"], exponent, pa.scalar("", exponent.type))
    return to_numbers(count), to_numbers(parts["total"])
