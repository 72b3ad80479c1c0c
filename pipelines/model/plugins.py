"""The readers and checks that other packages declare as entry points."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

_NAME = re.compile(r"[a-z][a-z0-9_]*")
_ERROR_CHARACTERS = 300


@dataclass
class Plugin:
    type: str
    """`reader` or `check`."""
    name: str
    """The name of the reader's format, or the kind of the check's findings."""
    package: str
    version: int = 0
    target: Any = None
    """The loaded reader or check."""
    problem: str | None = None
    """Why the plug-in cannot be used, if it cannot."""

    def __str__(self) -> str:
        return f"the {self.type} {self.name} of {self.package}"


class PluginError(Exception):
    """A plug-in's code failed. The message names the plug-in."""


@contextmanager
def blaming(plugin: Plugin, *expected: type[Exception]) -> Iterator[None]:
    """Run a block of a plug-in's code, and turn any exception but the `expected` ones into a `PluginError`.

    What the block prints goes to stderr, so that it cannot corrupt the output of `--json`.
    """
    try:
        with redirect_stdout(sys.stderr):
            yield
    except expected:
        raise
    except (Exception, SystemExit) as error:
        message = " ".join(str(error).split())[:_ERROR_CHARACTERS]
        raise PluginError(f"{plugin} failed ({type(error).__name__}: {message})") from error


@cache
def installed(type: str, taken: tuple[str, ...]) -> list[Plugin]:
    """Load the plug-ins of one `type`, "reader" or "check", broken ones included.

    `taken` are the built-in names, which none may use.
    """
    if not _any_declared():
        return []
    from importlib.metadata import entry_points

    found: list[Plugin] = []
    for entry in sorted(entry_points(group=f"runlake.{type}s"), key=lambda entry: (entry.name, entry.value)):
        plugin = Plugin(type, entry.name, f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module)
        try:
            with blaming(plugin):
                _load(plugin, entry.load(), (*taken, *(each.name for each in found if not each.problem)))
        except PluginError as error:
            plugin.problem = str(error)
        found.append(plugin)
    return found


def _load(plugin: Plugin, target: Any, taken: tuple[str, ...]) -> None:
    """Validate the object that an entry point gave, and copy its name and version to `plugin`.

    `taken` are the names that are already in use.
    """
    target = target() if isinstance(target, type) else target
    if plugin.type == "reader":
        name, version, globs, methods = target.name, target.version, target.globs, (target.claims, target.read)
        if not (isinstance(globs, tuple | list) and globs and all(isinstance(glob, str) for glob in globs)):
            raise TypeError('`globs` must be a tuple of texts, such as ("*.log",)')
        if not all(map(callable, methods)):
            raise TypeError("`claims` and `read` must be methods")
    elif hasattr(target, "find"):
        name, version = target.kind, target.version
    else:
        raise TypeError("it was not made with runlake.plugins.check")
    if not _NAME.fullmatch(name) or type(version) is not int:
        raise ValueError("its name must be in lower snake case, and its version a whole number")
    if name in taken:
        raise ValueError(f"the name {name} is taken")
    plugin.name, plugin.version, plugin.target = name, version, target


@cache
def _any_declared() -> bool:
    """Return whether any installed package declares a runlake entry point.

    This takes 3 ms, whereas asking `importlib.metadata` would add 40 ms to every load.
    """
    for folder in filter(os.path.isdir, sys.path):
        with suppress(OSError):
            for name in (name for name in os.listdir(folder) if name.endswith("-info")):
                with suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as declared:
                    if b"[runlake." in declared.read():
                        return True
    return False
