"""Apply the `[[files]]` settings that are common to all formats, and report the settings that have no effect."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.extract import text
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers.cells import as_mask, parse_number
from runlake.pipelines.extract.parsers.params import MAX_PARAMS
from runlake.pipelines.model.training import Param
from runlake.pipelines.settings import as_tuple

_MOST_MATCHES = 20_000
_MOST_IN_A_LINE = 200


def matches_pattern(file: File) -> bool:
    """Return whether any line of the file matches its `pattern` or `extra_pattern` setting."""
    patterns = file.settings.patterns
    return bool(patterns and text.head(file)) and any(
        pc.any(pc.match_substring_regex(lines, pattern)).as_py() for _, lines in _lines(file) for pattern in patterns
    )


def apply_settings(file: File, logs: Sequence[Log]) -> None:
    """Add the params that the `params` setting finds to the logs, and report each setting that does not fit the file.

    Sidecars are left alone, because a glob for a folder matches them too.
    """
    assert file.format is not None
    if not logs or file.format.is_sidecar:
        return
    is_text, chosen, name = bool(text.head(file)), file.settings.chosen, file.format.name
    unused: dict[str, str] = {}
    if not file.format.is_table:
        unused |= dict.fromkeys(("columns", "decimal"), f"it is for tables, and this was read as {name}")
    if not is_text:
        unused |= dict.fromkeys(("encoding", "params"), "the file is not text")
    if not file.templates:
        why = "no line matches it" if file.format.gives_way_to_patterns else "it is for printed lines"
        unused |= dict.fromkeys(("pattern", "extra_pattern"), f"{why}, and this was read as {name}")
    if not logs[0].has_free_columns:
        why = "a saved state has its own steps and splits, and holds one training"
        unused |= dict.fromkeys(("step", "group", "every", "split", "resume"), why)
    for key in (key for key in unused if key in chosen):
        file.unused_setting(key, unused[key])
    if file.settings.params and is_text:
        _add_params(file, logs)


def _add_params(file: File, logs: Sequence[Log]) -> None:
    """Add each param that the `params` setting matches to the logs.

    A param's first value applies to the whole log. A later value applies to the trainings that begin below its line.
    """
    found = sorted(islice(_params(file), _MOST_MATCHES), key=lambda match: match[0])
    if not found:
        file.unused_setting("params", "no line matches it")
    names = set(list(dict.fromkeys(name for _, name, _ in found))[:MAX_PARAMS])
    for log in logs:
        stated: set[str] = set()
        for line, name, value in (match for match in found if match[1] in names):
            entry = 0 if log.lines is None or len(logs) > 1 else int(np.searchsorted(log.lines, line))
            if name not in stated or not entry:
                log.params[name] = value
            else:
                log.later_params.append((entry, {name: value}))
            stated.add(name)


def _params(file: File) -> Iterator[tuple[int, str, Param]]:
    """Yield the line number, name and value of each match of the `params` setting.

    The groups `name` and `value` together give one param. Any other named group is a param of that name.
    """
    for first, lines in _lines(file):
        for pattern in as_tuple(file.settings.params):
            numbers, rest = np.arange(first, first + len(lines)), lines
            # Arrow finds only the first match in a line, so each round searches the text after the previous match.
            for _ in range(1 if pattern.startswith("^") else _MOST_IN_A_LINE):
                matches = pc.extract_regex(rest, pattern)
                which = np.flatnonzero(as_mask(matches.is_valid()))
                numbers, rest = numbers[which], rest.take(which)
                for line, groups in zip(numbers.tolist(), matches.take(which).to_pylist(), strict=True):
                    if {"name", "value"} <= groups.keys():
                        groups[groups.pop("name").strip()] = groups.pop("value")
                    yield from ((line, name, _param(value)) for name, value in groups.items() if name and value)
                if not len(rest):
                    break
                rest = pc.replace_substring_regex(rest, f"^.*?(?:{pattern})", "", max_replacements=1)


def _param(value: str) -> Param:
    value = value.strip().strip("'\"")
    if (number := parse_number(value, ".")) is None or not np.isfinite(number):
        return value
    return int(value) if value.lstrip("+-").isdecimal() and len(value) < 19 else number


def _lines(file: File) -> Iterator[tuple[int, pa.Array]]:
    """Yield the lines block by block, each block with the number of its first line."""
    first = 1
    for block in text.blocks(file):
        lines = pc.split_pattern(pa.array([block.removesuffix(b"\n")]).cast(pa.string()), "\n").flatten()
        yield first, lines
        first += len(lines)
