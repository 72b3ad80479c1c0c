"""Wrap a plug-in's reader, to validate what it returns and to attribute its errors to the plug-in."""

from dataclasses import dataclass

import pyarrow as pa

from runlake.errors import TransientError
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.limits import MAX_METRICS
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.reader import RawLog
from runlake.pipelines.model.plugins import Plugin, blaming

_NOT_ITS_FAULT = (NotALog, Unreadable, TransientError)


@dataclass(frozen=True)
class Guarded:
    plugin: Plugin

    def claims(self, file: File) -> bool:
        with blaming(self.plugin, TransientError):
            return bool(self.plugin.target.claims(file))

    def read(self, file: File) -> list[RawLog]:
        with blaming(self.plugin, *_NOT_ITS_FAULT):
            logs = list(map(_validated, self.plugin.target.read(file)))
            if len({log.part for log in logs}) < len(logs):
                raise ValueError("each log of a file needs a `part` of its own")
            return logs


def _validated(raw: object) -> RawLog:
    if not (isinstance(raw, RawLog) and isinstance(raw.table, pa.Table) and isinstance(raw.part, str)):
        raise TypeError("`read` must yield a RawLog, with a pyarrow Table as `table` and text as `part`")
    names = raw.table.column_names
    if len(set(names) - {""}) < len(names) or len(names) > MAX_METRICS:
        raise ValueError(f"each column needs a name of its own, and there can be {MAX_METRICS:,}")
    table = pa.table(list(map(_as_float_or_text, raw.table.columns)), names)
    for each in table.schema:
        if each.type not in (pa.string(), pa.float64()):
            raise TypeError(f"columns must hold numbers, text or times, and column '{each.name}' holds {each.type}")
    return RawLog(table, flat_params(raw.params), raw.part)


def _as_float_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a numeric column to floats and a text or time column to strings. Return any other column unchanged."""
    type, types = column.type, pa.types
    if types.is_dictionary(type):
        return _as_float_or_text(column.cast(type.value_type))
    if types.is_timestamp(type) or types.is_large_string(type):
        return column.cast(pa.string())
    numbers = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return column.cast(pa.float64(), safe=False) if any(test(type) for test in numbers) else column
