"""Detect a CSV's separator and columns once, and reuse that for all files with the same header and only numbers."""

import re
from functools import lru_cache

from runlake.pipelines.extract.formats.csv.layout import SAMPLE_ROWS, Layout, find_layout
from runlake.pipelines.settings import FileSettings

_NUMBER = r"-?+[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?+[0-9]{1,2}+)?+"


def layout_of_numbers(head: str, settings: FileSettings) -> Layout | None:
    """Return what `find_layout` would, if the first line is a header and the first rows hold only plain numbers.

    Return None for any other text.
    """
    header = head[: head.find("\n") + 1]
    if (shared := _layout_and_row_pattern(header, settings)) is None:
        return None
    layout, pattern = shared
    sample = pattern.match(head, len(header))
    if not sample or (len(lines := sample[0].splitlines()) < SAMPLE_ROWS and sample.end() < len(head)):
        return None
    return Layout(layout.separator, list(layout.names), [], 1, [line.split(layout.separator) for line in lines])


@lru_cache(maxsize=64)
def _layout_and_row_pattern(header: str, settings: FileSettings) -> tuple[Layout, re.Pattern[str]] | None:
    """Return the layout that `header` has above any row of numbers, and a pattern for the first such rows."""
    if len(separators := [each for each in ",;\t|" if each in header]) != 1:
        return None
    separator, width = separators[0], header.count(separators[0]) + 1
    layout = find_layout([header[:-1], separator.join("1" * width)], settings)
    if not layout or (layout.separator, layout.start, len(layout.names)) != (separator, 1, width):
        return None
    return layout, re.compile(rf"(?:{_NUMBER}(?:{re.escape(separator)}{_NUMBER}){{{width - 1}}}\n){{1,{SAMPLE_ROWS}}}")
