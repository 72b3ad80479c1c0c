"""Flatten nested settings into params."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import xxhash

from runlake.pipelines.extract.errors import TooDeep
from runlake.pipelines.extract.limits import MAX_NESTING
from runlake.pipelines.extract.parsers.json_text import valid_unicode
from runlake.pipelines.model.training import Param

MAX_PARAMS = 2000
MAX_CHARACTERS = 1000
MAX_ITEMS = 100
_LOOKUP_TABLES = frozenset(("id2label", "label2id", "vocab", "weight_map", "added_tokens_decoder"))


def flat_params(settings: Mapping[Any, Any]) -> dict[str, Param]:
    """Flatten nested settings into at most `MAX_PARAMS` params with dotted names.

    A list of scalars becomes JSON text.
    """
    return dict(islice(_flatten("", settings, depth=1), MAX_PARAMS))


def _flatten(prefix: str, settings: Mapping[Any, Any], depth: int) -> Iterator[tuple[str, Param]]:
    if depth > MAX_NESTING:
        raise TooDeep
    for name, value in settings.items():
        key = prefix + valid_unicode(str(name))[:MAX_CHARACTERS]
        if isinstance(value, dict) and name in _LOOKUP_TABLES:
            yield key, _list_placeholder(sorted(map(repr, ((str(each), item) for each, item in value.items()))))
        elif isinstance(value, dict):
            yield from _flatten(key + ".", value, depth + 1)
        elif isinstance(value, list | tuple):
            if len(value) > MAX_ITEMS:
                yield key, _list_placeholder(list(value))
            elif any(map(_holds_names, value)):
                # Secrets are redacted by name, so nested names must not end up inside JSON text.
                yield from _flatten(key + ".", dict(enumerate(value)), depth + 1)
            else:
                yield key, _text(json.dumps(value, ensure_ascii=False, default=str))
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 64):
            yield key, value
        elif value is not None:
            yield key, _text(str(value))


def _holds_names(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list | tuple) and any(map(_holds_names, value)))


def _text(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}… (#{_digest(text[MAX_CHARACTERS:])})"
    return valid_unicode(text)


def _list_placeholder(items: list[Any]) -> str:
    return f"({len(items)} items, #{_digest(repr(items))})"


def _digest(left_out: str) -> str:
    """Hash the text that a shortened value omits, so that values that differ only there stay different.

    The hash is only 24 bits long, since the text may hold a secret.
    """
    return xxhash.xxh3_64_hexdigest(left_out.encode(errors="replace"))[:6]
