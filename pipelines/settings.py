"""The optional `runlake.toml` in a warehouse."""

import re
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal

import msgspec

from runlake.common.redaction import redact_name
from runlake.errors import UsageError
from runlake.pipelines.model.vocabulary import snake
from runlake.schemas.stored import SPLITS
from runlake.warehouse.storage.location import SETTINGS, Warehouse, resolve

NotNegative = Annotated[float, msgspec.Meta(ge=0)]
Text = Annotated[str, msgspec.Meta(min_length=1)]

Texts = Text | tuple[Text, ...]
Split = Literal["train", "eval", "test"]

FOLDER = "{folder}"
"""In the `run` setting, this placeholder stands for the path of each file's folder."""
MAX_PATTERN_LENGTH = 500
_PATTERN_TOKEN = r"""(?sx)
    (?P<free> [*+?] | \(\?[\w-]*\) )
    | (?P<open> \( (?:\?[^:>]*[:>])? ) | (?P<close> \) ) | (?P<count> \{[0-9]{1,9}(?:,[0-9]{0,9})?\} )
    | \\Q (?P<quoted> .*? ) (?:\\E|\Z) | \\[pPx]\{[^}]*\} | \\.
    | \[ \^?+ \]?+ (?: \[:\^?[a-z]+:\] | \\. | [^\]] )*+ \]
    | .
"""


class FileSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[files]]` block: how to read the files that match `glob`."""

    glob: Text | Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)]
    step: Text | None = None
    group: Text | None = None
    columns: tuple[Text, ...] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None
    pattern: Texts | None = None
    run: Text | None = None
    separate: bool | None = None
    extra_pattern: Texts | None = None
    role: Literal["training", "evaluation", "ignore"] | None = None
    params: Texts | None = None
    split: Split | dict[Text, Split] | None = None
    resume: bool | None = None
    every: Annotated[int, msgspec.Meta(ge=1, le=10**12)] | None = None

    @property
    def globs(self) -> tuple[str, ...]:
        return as_tuple(self.glob)

    @property
    def patterns(self) -> tuple[str, ...]:
        """The regular expressions of `pattern`, followed by those of `extra_pattern`."""
        return (*as_tuple(self.pattern), *as_tuple(self.extra_pattern))

    @property
    def chosen(self) -> dict[str, Any]:
        """The keys that are set, apart from `glob`, with their values."""
        return {
            key: value for key, value in msgspec.structs.asdict(self).items() if value is not None and key != "glob"
        }

    def __hash__(self) -> int:
        # `split` may be a table, which has no hash.
        return hash((self.glob, self.pattern, self.run))

    def __post_init__(self) -> None:
        for key in ("pattern", "extra_pattern", "params"):
            for pattern in as_tuple(getattr(self, key)):
                try:
                    _check_pattern(pattern)
                except ValueError as error:
                    raise ValueError(str(error).replace("`pattern`", f"`{key}`", 1)) from None
        if re.search(r"\{\w*\}", (self.run or "").replace(FOLDER, "")):
            raise ValueError(f"`run` can hold {FOLDER}, and no other name in braces")
        with suppress(LookupError, ValueError):
            if b"step".decode(self.encoding or "utf-8", "replace") == "step":
                return
        raise ValueError('`encoding` must be "utf-8" or a code page such as "cp1250" (UTF-16 and UTF-32 need none)')


def as_tuple(texts: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else texts or ()


def is_valid_pattern(pattern: str) -> bool:
    """Tell whether a regular expression is valid as the `pattern` setting."""
    try:
        _check_pattern(pattern)
    except ValueError:
        return False
    return True


@cache
def _check_pattern(pattern: str) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        names = [field.name for field in pc.extract_regex(pa.array([""]), pattern).type]
    except pa.ArrowInvalid as error:
        if "unnamed groups" in str(error):
            raise ValueError("`pattern` has a group with no name: write (?P<name>...) or (?:...)") from None
        raise ValueError(
            f"`pattern` is not valid in RE2, which has no lookarounds or backreferences ({error})"
        ) from None
    # RE2's time is linear in the text, but also in the pattern, which has a copy for each repetition.
    if _written_out_length(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError(
            f"`pattern` is past the limit of {MAX_PATTERN_LENGTH} characters, with counts such as {{1,100}} "
            "written out: use + or * in their place"
        )
    if not names or len(set(names)) < len(names):
        raise ValueError(r"`pattern` must give each number a name of its own, as in (?P<loss>\S+)")


def _written_out_length(pattern: str) -> int:
    """Return the length of a valid pattern with counted repetitions expanded, so that `a{100}` has length 100.

    A character class or an escape counts as one character.
    """
    groups: list[list[int]] = [[1]]
    for token in re.finditer(_PATTERN_TOKEN, pattern):
        if token["open"]:
            groups.append([1])
        elif token["close"]:
            inner = sum(groups.pop())
            groups[-1].append(inner)
        elif token["count"]:
            groups[-1][-1] *= max(1, *map(int, re.findall(r"\d+", token["count"])))
        elif token["quoted"] is not None:
            groups[-1] += [1] * len(token["quoted"])
        elif not token["free"]:
            groups[-1].append(1)
    return sum(groups[0]) - 1


class CheckSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    off: tuple[Text, ...] = ()
    timeout_s: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 10


EventKind = Literal[
    "error", "warning", "failed", "stalled", "stopped", "finished", "quarantined", "doubt", "load_failed"
]


class Route(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One rule for alerts: send the events in `on`, for the runs that match `runs`, to `urls`."""

    urls: tuple[Text, ...] = ()
    on: tuple[EventKind, ...] = ("error", "failed", "stalled", "load_failed")
    runs: Text | tuple[Text, ...] = ()

    @property
    def globs(self) -> tuple[str, ...]:
        return as_tuple(self.runs)

    def __post_init__(self) -> None:
        try:
            glob_matcher(self.globs)
        except UsageError:
            raise ValueError("`runs` is not a valid glob") from None


class NotifySettings(Route, frozen=True):
    routes: tuple[Route, ...] = ()


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    prefect: bool = False
    lock_timeout_s: NotNegative = 600
    grace_hours: NotNegative = 24
    path_pattern: Text | None = None
    main_metric: Text | tuple[Text, ...] = ()
    aliases: dict[str, Text] = {}
    goals: dict[str, Literal["min", "max", "none"]] = {}
    files: tuple[FileSettings, ...] = ()
    checks: CheckSettings = CheckSettings()
    notify: NotifySettings = msgspec.field(default_factory=NotifySettings)

    @property
    def main_metrics(self) -> tuple[str, ...]:
        return as_tuple(self.main_metric)

    def __post_init__(self) -> None:
        if self.path_pattern and not re.fullmatch(r"([^{}]|\{[^{}/]+\})+", self.path_pattern):
            raise ValueError("`path_pattern` must have a name in each pair of braces, as in {team}/*")
        for key in self.goals:
            if "/" in key and key.partition("/")[0] not in SPLITS:
                raise ValueError(f"`goals.{key}` must be a `metric`, or begin with train/, eval/, test/ or summary/")
        for key in self.aliases.keys() & {"path_pattern", "main_metric"}:
            raise ValueError(f"`{key}` must stand above `[aliases]`")
        for index, block in enumerate(self.files):
            try:
                glob_matcher(block.globs)
            except UsageError:
                raise ValueError(f"`files[{index}].glob` is not a valid glob") from None

    def for_file(self, path: str) -> FileSettings:
        """Merge the `[[files]]` blocks that match `path` into one. For each key, the last block that sets it wins."""
        chosen: dict[str, Any] = {}
        for block in self.files:
            if glob_matcher(block.globs)(path):
                chosen |= block.chosen
        if "run" in chosen:
            chosen["run"] = chosen["run"].replace(FOLDER, re.sub("[{}]", "_", path.rpartition("/")[0]))
        return FileSettings("*", **chosen) if chosen else NO_FILE_SETTINGS


class RootedSettings(Settings, frozen=True):
    """Settings with the extra data that `path_pattern` needs when both a folder and its subfolder were ingested."""

    outer_roots: tuple[str, ...] = ()
    """The outermost ingested folders that contain other ingested paths. `path_pattern` is matched from there."""


def outer_roots(settings: Settings) -> tuple[str, ...]:
    return settings.outer_roots if isinstance(settings, RootedSettings) else ()


NO_FILE_SETTINGS = FileSettings("*")


@cache
def glob_matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Return a function that tells whether a path, or a folder above it, ends in a match of one of `globs`."""
    if not globs:
        return lambda path: False
    import pathspec

    # Paths are matched as they are stored, with an alias for each secret.
    globs = ["*".join(map(redact_name, glob.split("*"))) for glob in globs]
    patterns = [glob if glob.startswith("/") else "**/" + glob.removeprefix("./") for glob in globs]
    try:
        return pathspec.GitIgnoreSpec.from_lines(patterns).match_file
    except (ValueError, re.error):
        raise UsageError(f"A glob is not valid: {', '.join(globs)}. Look at its brackets and backslashes.") from None


def read_settings(warehouse: Warehouse) -> Settings:
    root = resolve(warehouse)
    try:
        text = root.read(SETTINGS).decode("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return Settings()
    except (OSError, ValueError) as error:
        raise _refusal(root.path(SETTINGS), error) from None
    return parse_settings(text, root.path(SETTINGS))


def parse_settings(text: str, source: str) -> Settings:
    """Read settings from TOML. `source` names the text in errors."""
    try:
        table = tomllib.loads(text)
        # msgspec does not name the key of a wrong value in a mapping, so those are tried one at a time.
        for section in ("aliases", "goals"):
            for key, value in table[section].items() if isinstance(table.get(section), dict) else ():
                try:
                    msgspec.convert({section: {key: value}}, Settings)
                except msgspec.ValidationError as error:
                    raise ValueError(str(error).replace("[...]", f".{key}")) from None
        settings = msgspec.convert(table, Settings)
    except (ValueError, msgspec.ValidationError) as error:
        raise _refusal(source, error) from None
    goals = {"/".join(map(snake, key.split("/", 1))): goal for key, goal in settings.goals.items()}
    return msgspec.structs.replace(settings, goals=goals)


def _refusal(source: str, error: Exception) -> UsageError:
    problem = str(error).replace("$.", "").replace("Object contains unknown field", "Unknown setting")
    return UsageError(f"{source}: {problem}. Correct it; docs/settings.md lists the settings.")
