"""The declaration of a log format, and the registry of formats.

Stages decide by a format's fields, and never by its name.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from runlake.pipelines.model.layout import basename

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
    """A regular expression for the paths that are worth opening. The reader's `claims` then decides by the content."""
    priority: int
    """When several loggers wrote one run, the format with the lowest number supplies the values and the steps."""
    matches_whole_path: bool = False
    """Whether `paths` must see the whole path. Otherwise it sees only `/NAME`, and its answer is cached."""
    is_store: bool = False
    """Whether one file can hold many runs, so that a changed file need not mean a changed run."""
    is_cumulative: bool = False
    """Whether each file repeats the whole history so far, as a saved state does."""
    has_run_ids: bool = False
    """Whether a log's `part` is the id that the tracker gave its run."""
    holds_trials: bool = False
    """Whether its runs are a tuner's trials, which may have logs of their own. A `part` then ends in `:NUMBER`."""
    is_appended_to: bool = False
    """Whether a file can be read with its middle records skipped, so that a growing log need not be read in full."""
    block_bytes: int = 0
    """For a binary format, the skipped range is aligned to blocks of this size. 0 means text, aligned to lines."""
    has_plain_lines: bool = False
    """Whether records have no closing syntax, so that only a line end shows that a record is complete."""
    gives_way_to_patterns: bool = False
    """Whether a file with a line that matches the `pattern` setting is read as printed text instead."""
    is_table: bool = False
    """Whether it is a table of cells, to which the settings `columns` and `decimal` apply."""
    journal: str = ""
    """The suffix of a companion file that holds part of the content, such as SQLite's `-wal`."""
    counts_across_files: bool = False
    """Whether a file's steps depend on the files of earlier attempts."""
    run_marker: str = ""
    """A file name prefix. A folder that holds such a file is one run, whatever other files it has."""
    is_second_logger: bool = False
    """Whether its files often lie in a folder below the run's main log."""
    run_folder: Callable[[str], str | None] | None = None
    """Maps a folder that holds only part of a run to a name that all the run's folders share, and others to None."""
    parent_run: Callable[[str], str | None] | None = None
    """Maps a second logger's folder to the run's folder, or to None if the path does not show it."""
    sidecar_for: Callable[[str], str | None] | None = None
    """Set for sidecars, which are files that describe a run and hold no training log.

    It maps a path to the tag of the log that the file describes (see `layout.log_tags`), to "" for any log beside the
    file, or to None if the path is not a sidecar's.
    """
    magic: bytes = b""
    """The first bytes of its files. A file that is given by name and starts with them is tried, whatever its name."""
    is_plugin: bool = False

    @property
    def is_sidecar(self) -> bool:
        return self.sidecar_for is not None

    def may_hold(self, path: str) -> bool:
        """Return whether a file at `path` may be in this format, judging by the path alone."""
        if self.matches_whole_path:
            return _compiled(self.paths).search(path) is not None
        return _matches_name(self.paths, basename(path))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


@lru_cache(maxsize=1 << 12)
def _matches_name(pattern: str, name: str) -> bool:
    return _compiled(pattern).search(f"/{name}") is not None


def plugin_format(name: str, version: int = 0, globs: Sequence[str] = ()) -> Format:
    """Build the `Format` of a plug-in's reader. Each of the `globs` is matched against the end of a path."""
    wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
    patterns = (re.sub(r"\*\*/|.", lambda part: wildcards.get(part[0], re.escape(part[0])), glob) for glob in globs)
    paths = f"/(?:{'|'.join(patterns)})$"
    return Format(name, version, reader="", paths=paths, priority=5, matches_whole_path=True, is_plugin=True)


class Registry(dict[str, Format]):
    """The formats by name, with the tests on a path that need all formats."""

    def __init__(self, *formats: Format, shared_version: int) -> None:
        super().__init__((format.name, format) for format in formats)
        self._shared_version = shared_version
        self._names = "|".join(dict.fromkeys(format.paths for format in formats if not format.matches_whole_path))
        self._by_whole_path = [format for format in formats if format.matches_whole_path]
        self._run_markers = tuple(format.run_marker for format in formats if format.run_marker)
        self._run_folders = [format.run_folder for format in formats if format.run_folder]
        self.journals = {format.journal for format in formats if format.journal}
        self.second_loggers = [format for format in formats if format.is_second_logger]
        self.plugins = [format for format in formats if format.is_plugin]

    def __missing__(self, name: str) -> Format:
        """Return a placeholder for an unknown format, since stored runs outlive the plug-in that read them."""
        return plugin_format(name)

    def is_candidate(self, path: str) -> bool:
        """Return whether a file at `path` may be in any of the formats."""
        is_named = _matches_name(self._names, basename(path))
        return is_named or any(format.may_hold(path) for format in self._by_whole_path)

    def version_for(self, loaded_as: str | None, path: str) -> str:
        """Return the reader versions that affect a file, as one string. The file is read again when that changes.

        `loaded_as` is the format that loaded the file. If no format did, the versions of all formats count.
        """
        formats = [self[loaded_as]] if loaded_as and loaded_as in self else self.values()
        built_in = ".".join(map(str, [self._shared_version, *(each.version for each in formats if not each.is_plugin)]))
        # A plug-in is asked first, and so may take a file over from another format.
        return " ".join([built_in, *(f"{each.name}/{each.version}" for each in self.plugins if each.may_hold(path))])

    def marks_run(self, path: str) -> bool:
        """Return whether the file's name starts with a format's `run_marker`. Such a file makes its folder one run."""
        return path.rpartition("/")[2].lower().startswith(self._run_markers)

    def run_folder(self, folder: str) -> str | None:
        """Return the name that `folder` shares with the other folders of its run, or None if no format knows one."""
        for run_folder in self._run_folders:
            if found := run_folder(folder):
                return found
        return None

    def sidecar_for(self, path: str) -> str | None:
        """Return the tag of the log that a sidecar describes, "" for any log, or None if `path` is no sidecar.

        The tag of `args_X.yaml` is `X`: see `layout.log_tags`.
        """
        tags = (format.sidecar_for(path) for format in self.values() if format.sidecar_for)
        return next((tag for tag in tags if tag is not None), None)
