"""Parse JSON as Python writes it, with bare NaN and Infinity, and as people edit it, with comments and odd quotes."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from runlake.pipelines.extract.errors import TooDeep, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.limits import MAX_NESTING
from runlake.pipelines.extract.parsers import web_copy

KEY = re.compile(r"""["'“”]([^"'“”\n]{1,200})["'“”]\s*:\s*""")
"""Finds keys in text that cannot be parsed, because it is truncated or has other text around it."""

_LOOSE = re.compile(
    r"""
      (?P<string>"(?:[^"\\\n]|\\.)*+"?)
    | (?P<single>'(?:[^'\\\n]|\\.)*+')
    | (?P<curly>[\u201c\u201e\u201d][^\u201c\u201d\u201e\n]*+[\u201c\u201d]|\u2018[^\u2018\u2019\n]*+\u2019)
    | (?P<comment>(?://|\#)[^\n]*+|/\*(?s:.*?)(?:\*/|\Z))
    | (?P<comma>,(?=(?:\s|(?://|\#)[^\n]*+|/\*[^*]*+\*/)*+[]}]|\s*+\Z))
    | (?P<call>\b[A-Za-z][\w.]{0,40}+\((?:[^()\n]|\([^()\n]*+\)){0,200}+\))
    | (?P<word>\b(?i:nan|inf|infinity|true|false|none|null)\b)
    | (?P<space>[\xa0\u2000-\u200b\u202f\u3000\ufeff\x00\x1a])
    """,
    re.VERBOSE,
)
_WORDS = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "none": "null"}
_REPAIRS = {
    "single": "Python notation",
    "call": "Python notation",
    "word": "Python notation",
    "curly": "curly quotes",
    "comment": "comments",
    "comma": "trailing commas",
    "space": "odd spaces",
}
_UNFINISHED = re.compile(r'\s*(?:"(?:[^"\\\n]|\\.)*+\\?|\\?u[0-9a-fA-F\\u]{0,10}|[\w.+-]{0,9})[\s\x00]*')
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


class Malformed(Unreadable):
    def __init__(self, error: json.JSONDecodeError) -> None:
        self.position, self.cut = error.pos, _is_cut(error)
        super().__init__(
            f"the file ends mid-value at line {error.lineno}. "
            "If training is still saving it, the next ingest will read it."
            if self.cut
            else f"it is not valid JSON at line {error.lineno}, column {error.colno} "
            f"({error.msg.removesuffix(' at').lower()}). Correct that line, or copy the file again from its source."
        )


def _is_cut(error: json.JSONDecodeError) -> bool:
    return error.msg != "Extra data" and _UNFINISHED.fullmatch(error.doc, error.pos) is not None


def _integer(digits: str) -> int | float:
    # Python refuses to convert very long integers, and they would be stored as floats anyway.
    return int(digits) if len(digits) < 300 else float(digits)


_TOLERANT = json.JSONDecoder(parse_int=_integer, strict=False)


def quote_non_finite(data: bytes) -> bytes:
    """Put bare NaN and Infinity in quotes, which strict parsers need.

    Inside a string the added quote ends that string before a bare word, so the result is either right or invalid.
    """
    # One byte is found twenty times faster than a word, and capitals are rare in logs.
    for word in (b"NaN", b"Infinity"):
        if word[0] in data:
            data = re.sub(word, b'"%b"' % word, data)
    return re.sub(b'-"Infinity"', b'"-Infinity"', data) if b"I" in data else data


def parse(data: bytes) -> Any:
    """Parse JSON, allowing NaN and Infinity, or raise `Malformed`.

    Strings may hold lone surrogates: see `valid_unicode`.
    """
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _TOLERANT.decode(data.decode(errors="replace"))
    except json.JSONDecodeError as error:
        raise Malformed(error) from None
    except RecursionError:
        raise TooDeep from None


def tidy(text: str) -> tuple[list[str], str]:
    """Rewrite comments, trailing commas, odd quotes and Python notation as JSON, keeping the line numbers.

    Return the names of the repairs, and the new text.
    """
    names: dict[str, None] = {}

    def rewrite(match: re.Match[str]) -> str:
        kind, token = str(match.lastgroup), match.group()
        if kind == "string":
            return token
        if kind == "word":
            written = _WORDS.get(token.lower(), token.lower())
        elif kind in ("single", "curly"):
            written = '"' + re.sub(r"""\\.|\"""", _escape, token[1:-1]) + '"'
        else:
            written = json.dumps(token) if kind == "call" else " " + "\n" * token.count("\n")
        if written != token:
            names[_REPAIRS[kind]] = None
        return written

    tidied = _LOOSE.sub(rewrite, text)
    return list(names), tidied


def _escape(match: re.Match[str]) -> str:
    return {'"': '\\"', "\\'": "'", "\\x": "\\u00"}.get(match.group(), match.group())


def load(file: File, data: bytes) -> Any:
    """Parse a whole JSON document, repairing it if necessary, and record the repairs on `file`."""
    try:
        return parse(data)
    except Malformed as error:
        furthest = error
    if not furthest.cut:
        for names, repaired in _repairs(data.decode(errors="replace")):
            try:
                value = parse(repaired.encode())
            except Malformed as error:
                furthest = max(furthest, error, key=lambda failure: (failure.cut, failure.position))
                continue
            for name in names:
                file.repaired(name)
            return value
    raise furthest


def _repairs(text: str) -> Iterator[tuple[list[str], str]]:
    if text.lstrip().startswith(("{", "[", "/", "#")):
        yield tidy(text)
    for names, repaired in web_copy.repairs(text):
        yield list(names), repaired
        more, tidied = tidy(repaired)
        if more:
            yield [*names, *more], tidied


def sequence(text: str, *, whole: bool = False) -> Iterator[Any]:
    """Yield JSON objects that follow one another, whether or not in an array.

    A truncated last object is left out, or raises `Malformed` if `whole` is set.
    """
    position = 0
    while (gap := _BETWEEN_RECORDS.match(text, position)) and gap.end() < len(text):
        try:
            value, position = _TOLERANT.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            if _is_cut(error) and not whole:
                return
            raise Malformed(error) from None
        except RecursionError:
            raise TooDeep from None
        yield value


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        if not containers:
            return
        level = [item for container in containers for item in container]
    raise TooDeep


def valid_unicode(text: str) -> str:
    """Return the text with its lone surrogates written as escapes, since JSON allows them and UTF-8 does not."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def plain_key(key: str) -> str:
    """Convert a key to lower snake case: `Log History` and `logHistory` both become `log_history`."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", key.strip()).lower()
