"""How a format declares itself. Stages ask these fields, and never test for a format by its name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

TEXT_FILES = (
    r"\.(json|jsonl|ndjson|csv|tsv|tab|psv|dat|txt|text|log|out|err|md|stdout|stderr|o\d+)(\.\d+)?(\.gz)?$"
    r"|\.(logs|output|e\d{3,})$"
    # A log whose name ends in a rank, a date, a setting or a split: `workerlog.0`, `log_lr0.01`, `log.train`.
    r"|log[^/]*\.\d[^./]*$|\.(log|out)[-_]\d[^./]*(\.gz)?$|log\.(train|valid|val|eval|test|info|rank[-_]?\d+)$"
    # With no extension, unless it is named like LICENSE, like Makefile or by a hash.
    r"|/(log|stdout|stderr)$|/(?!(?-i:[A-Z_-]+|[A-Z][a-z]+file)$|[\da-f-]{16,}$)[^./]+$"
)
SQLITE_FILES = r"\.(db|sqlite3?)$"
DATABASES = rf"{SQLITE_FILES}|^postgresql://"


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    """Raise it when the same bytes would give other points. This format's files are then read again."""
    reader: str
    """The module with `claims` and `read`. It is imported only when a file may be in this format."""
    paths: str
    """A pattern for the paths that are worth opening. Content decides the rest."""
    priority: int
    """When several loggers wrote one run, the lowest number gives the values and the steps."""
    is_store: bool = False
    """Whether one file can hold many runs, so that a changed file need not mean a changed run."""
    is_cumulative: bool = False
    """Whether each file repeats the whole history so far, as a saved state does."""
    has_run_ids: bool = False
    """Whether a log's `part` is the id that the tracker gave its run."""
    holds_trials: bool = False
    """Whether its runs are a tuner's trials, which may have logs of their own. A `part` then ends in `:NUMBER`."""
    is_appended_to: bool = False
    """Whether a file can be read with a stretch of its records left out, so that a long one need not be read whole."""
    block_bytes: int = 0
    """In a binary format, that stretch is made of blocks of this size. In text it is made of lines."""
    has_plain_lines: bool = False
    """Whether only its line end shows that a record is whole."""
    gives_way_to_patterns: bool = False
    """Whether a file with a line that matches the `pattern` setting is read as printed text instead."""
    is_table: bool = False
    """Whether it is a table of cells, to which the settings `columns` and `decimal` apply."""
    journal: str = ""
    """The suffix of a second file that is part of a file's content."""
    counts_across_files: bool = False
    """Whether a file's steps depend on the files of earlier attempts."""
    run_marker: str = ""
    """The start of a file name that proves its folder to be one run, whatever else lies there."""
    is_second_logger: bool = False
    """Whether its files often lie in a folder below the run's main log."""
    run_folder: Callable[[str], str | None] | None = None
    """For a folder that holds only a part of a run: a name that all its parts share."""
    parent_run: Callable[[str], str | None] | None = None
    """For a second logger's folder: the run's folder, where the path alone tells."""
    sidecar_for: Callable[[str], str | None] | None = None
    """For files that describe a run and hold none. Of a path: the tag of the log that it describes, "" for any log
    beside it, or None if it is not named like such a file."""
    magic: bytes = b""
    """How its files begin. A file that is named directly and begins so is offered to it, whatever its name."""
    is_plugin: bool = False

    @property
    def is_sidecar(self) -> bool:
        return self.sidecar_for is not None

    def may_hold(self, path: str) -> bool:
        return self._pattern.search(path) is not None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.paths, re.IGNORECASE)


def plugin_format(name: str, version: int = 0, globs: Sequence[str] = ()) -> Format:
    """Its globs match the end of a path."""
    wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
    patterns = (re.sub(r"\*\*/|.", lambda part: wildcards.get(part[0], re.escape(part[0])), glob) for glob in globs)
    return Format(name, version, reader="", paths=f"/(?:{'|'.join(patterns)})$", priority=5, is_plugin=True)


class Registry(dict[str, Format]):
    """The formats by name, and what they say together of a path."""

    def __init__(self, *formats: Format, shared_version: int) -> None:
        super().__init__((format.name, format) for format in formats)
        self._shared_version = shared_version
        self._candidate = re.compile("|".join(dict.fromkeys(format.paths for format in formats)), re.IGNORECASE)
        self._run_markers = tuple(format.run_marker for format in formats if format.run_marker)
        self._run_folders = [format.run_folder for format in formats if format.run_folder]
        self.journals = {format.journal for format in formats if format.journal}
        self.second_loggers = [format for format in formats if format.is_second_logger]
        self.plugins = [format for format in formats if format.is_plugin]

    def __missing__(self, name: str) -> Format:
        """Stored runs outlive the plug-in that read them."""
        return plugin_format(name)

    def is_candidate(self, path: str) -> bool:
        # The name decides for most logs, and is much quicker to search.
        return bool(self._candidate.search(path, path.rfind("/")) or self._candidate.search(path))

    def version_for(self, loaded_as: str | None, path: str) -> str:
        """The versions that bear on a file. One that no reader loaded is offered again when any reader changes."""
        formats = [self[loaded_as]] if loaded_as and loaded_as in self else self.values()
        own = ".".join(map(str, [self._shared_version, *(each.version for each in formats if not each.is_plugin)]))
        # A plug-in is asked first, and so may take a file over from another format.
        return " ".join([own, *(f"{each.name}/{each.version}" for each in self.plugins if each.may_hold(path))])

    def marks_run(self, path: str) -> bool:
        return path.rpartition("/")[2].lower().startswith(self._run_markers)

    def run_folder(self, folder: str) -> str | None:
        for run_folder in self._run_folders:
            if found := run_folder(folder):
                return found
        return None

    def sidecar_for(self, path: str) -> str | None:
        tags = (format.sidecar_for(path) for format in self.values() if format.sidecar_for)
        return next((tag for tag in tags if tag is not None), None)
