"""The interface of a reader, whether built in or a plug-in: what it is given, and what it returns."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Protocol

import numpy as np
import pyarrow as pa

from runlake.pipelines.extract.log import Log, Series, share_rows
from runlake.pipelines.extract.parsers import cells


class LogFile(Protocol):
    """The part of `File` that plug-ins can rely on."""

    @property
    def path(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def head(self) -> bytes: ...
    def open(self) -> AbstractContextManager[BinaryIO]: ...
    def reject(self, reason: str, *, line: int | None = None, raw: str | None = None) -> None: ...


@dataclass(frozen=True)
class RawLog:
    """One log as it was written. runlake finds its step, splits and restarts."""

    table: pa.Table = field(default_factory=lambda: pa.table({}))
    """A row for each entry and a column for each key, null where the entry lacks it."""
    params: Mapping[str, Any] = field(default_factory=dict)
    part: str = ""
    """Distinguishes several runs in one file, and is appended to the run's name."""


class Reader(Protocol):
    """A reader of one format.

    A plug-in also has `name`, `version` and `globs`; a built-in has those in its `FORMAT`.
    """

    def claims(self, file: Any) -> bool:
        """Return whether the `LogFile` looks like this format, judging only by its head and path."""

    def read(self, file: Any) -> Iterable[RawLog | Log]:
        """Return the logs in the file. Raise `Unreadable` to quarantine the file, or `NotALog` to skip it.

        `Log` is for the built-in formats that record more than a table can hold, such as checkpoints and purged steps.
        """


def as_log(file: Any, raw: RawLog) -> Log:
    """Convert a `RawLog` to a `Log`. Its columns must be floats or strings, and its params must be flat."""
    log = Log(file, len(raw.table), params=dict(raw.params), part=raw.part)
    for key, column in zip(raw.table.column_names, raw.table.columns, strict=True):
        rows, values = np.flatnonzero(column.is_valid().to_numpy()), column.drop_null().combine_chunks()
        if not pa.types.is_string(column.type):
            log.numbers.append(Series(key, rows, values.to_numpy()))
        elif len(rows):
            cells.add_cells(log, key, rows, values, numeric=False)
    log.numbers = share_rows(log.numbers)
    return log
