"""Read a table that continues without its header, because logrotate has moved its earlier rows to another file."""

import math

from runlake.pipelines.extract import text
from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.csv.layout import Layout, find_layout, find_unheaded, is_step
from runlake.pipelines.extract.parsers.cells import parse_number
from runlake.pipelines.model.part_names import unnumbered


def find_continued(file: File, head: str) -> Layout | None:
    """Return the layout of a headerless file under the header of the nearest earlier rotation, or None.

    The rows must fit that header, and their counters must not be lower than the earlier rotation's.
    """
    if file.settings.columns:
        return None
    found, rotations = [], _headed_rotations(file)
    # Rotations mostly share one header, so each header is tried once.
    layouts = {names: find_unheaded(head.split("\n"), names) for names in {tuple(each.names) for each in rotations}}
    for earlier in rotations:
        layout = layouts[tuple(earlier.names)]
        # Only the first line can be in two files, if the rotation came in the middle of a write.
        if layout and layout.separator == earlier.separator and layout.start <= 1:
            before, first = _first_counters(file, earlier), _first_counters(file, layout)
            if not any(map(math.isnan, first)) and not first < before:
                found.append((before, layout))
    return max(found, key=lambda each: each[0])[1] if found else None


def check_has_not_lost_header(file: File, head: str) -> None:
    """Raise `Unreadable` for rows of numbers in a file that was a table at an earlier load."""
    first = head.partition("\n")[0]
    if file.was_loaded and file.known and file.known.format == "csv" and any(map(str.isdigit, first)):
        raise Unreadable(
            "it was a log and has lost its header, and no rotated file beside it has one that fits. "
            "Name its columns with `columns` in a [[files]] block of runlake.toml."
        )


def _headed_rotations(file: File) -> list[Layout]:
    if (rotations := _rotations(file).get(unnumbered(file.path), [])) == [file]:
        return []
    for other in rotations:
        if other is not file and "header" not in other.cache:
            try:
                other.cache["header"] = find_layout(text.head(other).split("\n"), other.settings)
            except (OSError, Unreadable):
                other.cache["header"] = None  # The error is reported when that file is read.
    return [layout for other in rotations if other is not file and (layout := other.cache["header"])]


def _rotations(file: File) -> dict[str, list[File]]:
    """Return the run folder's files by their path without a rotation's number. They are grouped only once."""
    cache = (file.neighbours or [file])[0].cache
    if "rotations" not in cache:
        cache["rotations"] = {}
        for other in file.neighbours:
            cache["rotations"].setdefault(unnumbered(other.path), []).append(other)
    by_path: dict[str, list[File]] = cache["rotations"]
    return by_path


def _first_counters(file: File, layout: Layout) -> list[float]:
    """Return the first value of each counter, or NaN for one that has none."""
    columns = (layout.column(index) for index, name in enumerate(layout.names) if is_step(name, file.settings))
    values = ((parse_number(cell.partition("/")[0], ".") for cell in column) for column in columns)
    return [next((value for value in column if value is not None), math.nan) for column in values]
