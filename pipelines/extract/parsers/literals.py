"""Parse lists and dicts that were printed into a cell, without evaluating anything.

What gets printed is often not Python: `ast` refuses `[1. 2.]` and `grad_fn=<Add>`, and reads NumPy's `[0.1 -0.2]` as
one subtraction.
"""

import re
from collections.abc import Iterator

from runlake.pipelines.extract.limits import MAX_NESTING

MAX_LIST_ITEMS = 100

_WRAPPED_LIST = re.compile(r"(?:tensor|array|tf\.Tensor)\((\[[^()]*+)(?:\([^()]*+\)[^()]*+)*+\)")
_TOKEN = re.compile(
    r"""\s*+(
        '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+"
        | <(?:[^<>]|<[^<>]*+>)*+>
        | [^\s,:'"<()\[\]{}]++ (?:\((?:[^()]|\([^()]*+\))*+\))?
        | [,:()\[\]{}]
    )""",
    re.VERBOSE,
)
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


def leaves(text: str) -> dict[str, str] | None:
    """Return the innermost values of a printed list or dict, by paths such as `.0` and `.a.b`, or else None."""
    # Keras puts a second pair of quotes around a list.
    tokens = _tokens(text.strip('"'))
    found: dict[str, str] = {}
    try:
        _collect(next(tokens), tokens, "", found, 0)
    except (ValueError, StopIteration):
        return None
    return None if "" in found or next(tokens, None) is not None else found


def _tokens(text: str) -> Iterator[str]:
    position = 0
    while found := _TOKEN.match(text, position):
        position = found.end()
        yield found[1]
    if text[position:].strip():
        yield ":"


def _collect(token: str, tokens: Iterator[str], path: str, found: dict[str, str], depth: int) -> None:
    if wrapped := _WRAPPED_LIST.fullmatch(token):
        tokens = _tokens(wrapped[1])
        token = next(tokens)
    if token in ",:)]}" or depth > MAX_NESTING:
        raise ValueError(token)
    if token not in _CLOSERS:
        found[path] = token.strip("'\"")
        return
    index = 0
    while (item := next(tokens)) != _CLOSERS[token]:
        if item == ",":
            continue
        name = str(index)
        if token == "{":
            name, colon, item = item.strip("'\""), next(tokens), next(tokens)
            if colon != ":":
                raise ValueError(colon)
        elif index == MAX_LIST_ITEMS:
            raise ValueError(item)
        _collect(item, tokens, f"{path}.{name}", found, depth + 1)
        index += 1
