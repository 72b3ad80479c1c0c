"""Parse YAML as plain data. A tag such as `!!python/object` is ignored, and its content is read as if untagged."""

import re
from typing import Any

import yaml

from runlake.pipelines.extract.errors import TooDeep, Unreadable
from runlake.pipelines.extract.limits import MAX_NESTING

MAX_VALUES = 200_000
"""Counted with aliases expanded, since a few lines of them can stand for billions of values."""

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    def construct_untagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            fields = self.construct_mapping(node, deep=True)
            # Where pickle puts the items of a dict subclass, such as Lightning's AttributeDict.
            return fields.get("dictitems", fields)
        if isinstance(node, yaml.SequenceNode):
            items = self.construct_sequence(node, deep=True)
            return "/".join(map(str, items)).replace("//", "/") if "pathlib" in tag else items
        return node.value or tag.rpartition(":")[2]

    def construct_text(self, node: yaml.Node) -> Any:
        return self.construct_untagged("", node)


_Loader.add_multi_constructor("", _Loader.construct_untagged)
for _kind in ("binary", "timestamp", "value", "set"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_text)
# YAML 1.1 reads `1e-4` as text, and everyone who writes it means the number.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def parse(data: bytes) -> Any:
    try:
        _check_size(data)
        return next(yaml.load_all(data, _Loader), None)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Unreadable(f"it is not valid YAML{where} ({error.problem}). Correct it, or copy it again.") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise Unreadable(f"it is not valid YAML ({str(error).partition(chr(10))[0]}).") from None
    except RecursionError:
        raise TooDeep from None


def _check_size(data: bytes) -> None:
    """Raise `Unreadable` if a document nests too deeply or its aliases expand too far, before it is built."""
    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # An alias to a collection from inside it has no end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_NESTING:
            raise TooDeep
        if values > MAX_VALUES:
            raise Unreadable(f"it is past the limit of {MAX_VALUES:,} values, with its aliases expanded.")
