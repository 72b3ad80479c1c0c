"""Takes the settings that are printed above the first measurement of each launch as params."""

import re
from collections.abc import Iterable

import numpy as np

from runlake.pipelines.extract.formats.console.lines import Lines, cut
from runlake.pipelines.extract.formats.console.prefix import take_prefix
from runlake.pipelines.extract.formats.console.unwrap import without_fields
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers.printed_settings import printed_settings
from runlake.pipelines.model.arrays import Ints

_MOST_LINES = 1500
_MOST_LAUNCHES = 200
_MOST_BYTES = 1 << 20
_LONGEST_PREFIX = 160
# The lines of settings often come from another module than those of metrics, and so have other fields in their prefix.
_UP_TO_LEVEL = re.compile(r"^.{0,80}?\bINFO\b\]?(?::[\w.]+:| ?\[[^\]]*\]| [-|] [\w.]+ [-|](?= ))?(?: ?[-|:>]+(?= ))? ?")
_EMPTY_FIELDS = re.compile(r"^(?: ?[\[(][ |]*[\])]:?| +\| | ?[-|](?= ))+ ?")


def add_params(log: Log, launches: Ints, blocks: Iterable[bytes], shared: frozenset[str]) -> None:
    """Add to the log, as params, the settings printed above the first entry of each of the `launches`.

    `blocks` is the text, and `shared` holds the fields of its logging prefix.
    """
    assert log.lines is not None
    launches = launches[:_MOST_LAUNCHES]
    ends, starts = log.lines[launches], np.append(0, log.lines)[launches] + 1
    ends = np.minimum(ends, starts + _MOST_LINES)
    for entry, text in zip(launches.tolist(), _stretches(blocks, starts, ends), strict=True):
        if params := printed_settings(_without_prefixes(text, shared)) if text.strip() else {}:
            if entry:
                log.later_params.append((entry, params))
            else:
                log.params |= params


def _stretches(blocks: Iterable[bytes], starts: Ints, ends: Ints) -> list[bytes]:
    """Return the text from each start line up to its end line. Reading stops after the last."""
    texts, first = [b""] * len(starts), 1
    last = ends[ends > starts].max(initial=0)
    for block in blocks if last else ():
        lines = cut(block)
        for index in np.flatnonzero((starts < first + len(lines)) & (ends > np.maximum(first, starts))).tolist():
            stretch = lines[max(int(starts[index]) - first, 0) : int(ends[index]) - first]
            texts[index] = (texts[index] + b"".join(stretch.to_pylist()))[:_MOST_BYTES]
        if (first := first + len(lines)) >= last:
            break
    return texts


def _without_prefixes(text: bytes, shared: frozenset[str]) -> list[str]:
    whole = text.decode(errors="replace").split("\n")
    starts = Lines("".join(line[:_LONGEST_PREFIX] + "\n" for line in whole).encode())
    bare = []
    for index, line in enumerate(whole):
        template = starts.template(index)
        start = template.filled(without_fields(take_prefix(template.text, template, {}), template, shared))
        bare.append((_EMPTY_FIELDS.sub("", _UP_TO_LEVEL.sub("", start)) + line[_LONGEST_PREFIX:]).rstrip())
    return bare
