"""A fast parser for JSON records that hold only numbers, under keys that have been seen before.

Such records decode into structs three times faster than into dicts, and the structs become arrays in one step. The
result is the same as that of `Records.add`, so nothing depends on which logs were read earlier.
"""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from runlake.pipelines.extract.log import Series
from runlake.pipelines.model.arrays import Ints

_MAX_KEYS = 128
_MAX_DECODERS = 256
_FLAT = frozenset((float, int, str))
_KEY = re.compile(rb'"([^"]*)"\s*:')
_FIELD_NAME = re.compile(r'[^\x00-\x1f"\\\ud800-\udfff]*')

# A NaN that no text parses to, so it can stand for a key that an entry lacks.
_ABSENT_BITS = 0x7FF8_0000_0BAD_F00D
_ABSENT = float(np.array(_ABSENT_BITS, np.uint64).view(np.float64))


class FlatRecords(NamedTuple):
    entries: int
    columns: list[Series]


class _RecordDecoder:
    def __init__(self, keys: list[str]) -> None:
        self.keys = keys
        fields = {f"field{index}": key for index, key in enumerate(keys)}
        entry: Any = msgspec.defstruct(
            "Entry", [(name, float, _ABSENT) for name in fields], rename=fields, gc=False, forbid_unknown_fields=True
        )
        # Not strict, so that "NaN" and numbers in quotes are floats.
        self.array = msgspec.json.Decoder(list[entry], strict=False)
        self.lines = msgspec.json.Decoder(entry, strict=False)
        header_bytes = len(msgspec.msgpack.encode([None] * len(keys))) - len(keys)
        self._packed = np.dtype(
            [("header", "u1", header_bytes), ("cells", [("tag", "u1"), ("value", ">f8")], (len(keys),))]
        )

    def table(self, entries: list[Any]) -> FlatRecords:
        # MessagePack gives each float a tag and eight bytes, so NumPy reads it in place. It is three times as quick as
        # `np.fromiter`.
        packed = msgspec.msgpack.encode(list(map(msgspec.structs.astuple, entries)))
        rows_packed = np.frombuffer(packed, self._packed, offset=len(packed) - len(entries) * self._packed.itemsize)
        by_key = rows_packed["cells"]["value"].T.astype(np.float64, order="C")
        present = by_key.view(np.uint64) != _ABSENT_BITS
        shared: dict[bytes, Ints] = {}
        columns = []
        for key, values, mask in zip(self.keys, by_key, present, strict=True):
            if (rows := shared.get(pattern := mask.tobytes())) is None:
                rows = shared[pattern] = mask.nonzero()[0]
            if len(rows):
                columns.append(Series(key, rows, values.copy() if len(rows) == len(entries) else values[rows]))
        return FlatRecords(len(entries), columns)


_decoders: dict[tuple[bytes, ...], _RecordDecoder] = {}


def decode(data: bytes, *, lines: bool = False) -> FlatRecords | None:
    """Decode a JSON array of records, or JSON Lines, into columns. Return None if the general parser is needed."""
    if (decoder := _decoders.get(_first_keys(data))) is None:
        return None
    try:
        return decoder.table(decoder.lines.decode_lines(data) if lines else decoder.array.decode(data))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def learn(data: bytes, records: Sequence[Any]) -> None:
    """Remember the keys of `records`, parsed from `data`, so that `decode` can parse data that starts likewise."""
    if not records or set(map(type, records)) != {dict}:
        return
    keys = set(chain.from_iterable(records))
    if not 0 < len(keys) <= _MAX_KEYS or not all(map(_FIELD_NAME.fullmatch, keys)):
        return
    if not _FLAT.issuperset(map(type, chain.from_iterable(map(dict.values, records)))):
        return
    first_keys = _first_keys(data)
    known = set(_decoders[first_keys].keys) if first_keys in _decoders else set()
    if keys <= known:
        return
    if len(_decoders) >= _MAX_DECODERS:
        _decoders.clear()
    # Runs that differ by a few keys share a layout, but every unused field costs time.
    _decoders[first_keys] = _RecordDecoder(sorted(keys | known if len(known - keys) <= len(keys) else keys))


def _first_keys(data: bytes) -> tuple[bytes, ...]:
    return tuple(_KEY.findall(data, 0, max(data.find(b"}", 0, 1 << 13), 0)))
