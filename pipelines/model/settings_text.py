"""Write settings as the TOML text that a user would put into `runlake.toml`."""

import json
import re
from collections.abc import Sequence

from runlake.pipelines.model.doubts import Fix, Setting

_LONGEST_LINE = 120


def files_block(globs: Sequence[str], settings: Fix) -> str:
    """Return a `[[files]]` block that gives these settings to the files that match any of the globs."""
    keys: dict[str, Setting] = {"glob": globs[0] if len(globs) == 1 else tuple(globs), **settings}
    return "\n".join(["[[files]]", *(_assignment(key, value) for key, value in keys.items())])


def exact_glob(path: str) -> str:
    """Return a glob that matches this file or folder and no other."""
    escaped = re.sub(r"[\\*?\[\]]| $", r"\\\g<0>", path.partition("://")[2] or path)
    return re.sub(r"[\r\n]", "?", escaped)


def _assignment(key: str, value: Setting) -> str:
    if isinstance(value, str | int):
        return f"{key} = {_value(value)}"
    if isinstance(value, dict):
        return f"{key} = {{ {', '.join(f'{_value(name)} = {_value(each)}' for name, each in value.items())} }}"
    items = list(map(_value, value))
    line = f"{key} = [{', '.join(items)}]"
    return line if len(line) <= _LONGEST_LINE else "\n".join([f"{key} = [", *(f"  {item}," for item in items), "]"])


def _value(value: str | int) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    # A literal string keeps a pattern's backslashes readable.
    if "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in escaped) + '"'
