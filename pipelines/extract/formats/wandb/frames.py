"""The framing of `.wandb` files: a LevelDB log, whose records are cut into chunks that never cross a block's end."""

import re
import struct
import zlib
from collections.abc import Iterator

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.wandb import BLOCK_BYTES
from runlake.pipelines.extract.limits import MAX_LINE_BYTES

MAGIC = b":W&B\xe1\xbe"
_VERSION = b"\x00"
_CHUNK = struct.Struct("<IHB")
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_DAMAGED = 0
_KIND = re.compile(rb"[\x01-\x04]")


def records(file: File) -> Iterator[tuple[int, bytes]]:
    """Yield each valid record's offset and data. Reject and skip damage, and silently leave a truncated last record."""
    start, size = 0, 0
    parts: list[bytes] = []
    for offset, kind, data in _chunks(file):
        if kind == _DAMAGED:
            file.reject("a damaged record: its checksum does not match", byte_offset=start if parts else offset)
            parts = []
        elif kind in (_WHOLE, _FIRST):
            if parts:
                file.reject("a record that its writer did not finish", byte_offset=start)
            start, size, parts = offset, len(data), [data]
        elif parts:
            size += len(data)
            parts.append(data)
            if size > MAX_LINE_BYTES:
                file.reject("a record past the limit of 64 MiB", byte_offset=start)
                parts = []
        if parts and kind in (_WHOLE, _LAST):
            yield start, b"".join(parts)
            parts = []


def _chunks(file: File) -> Iterator[tuple[int, int, bytes]]:
    if file.head.startswith(MAGIC) and not _VERSION.startswith(file.head[len(MAGIC) : len(MAGIC) + 1]):
        raise Unreadable("it is in a newer version of the W&B format than runlake knows. Upgrade runlake.")
    with file.open() as stream:
        offset, position = 0, len(MAGIC + _VERSION)
        while block := stream.read(BLOCK_BYTES):
            while position + _CHUNK.size <= len(block):
                if chunk := _chunk_at(block, position):
                    yield offset + position, *chunk
                    position += _CHUNK.size + len(chunk[1])
                    continue
                later = (kind.end() - _CHUNK.size for kind in _KIND.finditer(block, position + _CHUNK.size))
                following = next((place for place in later if _chunk_at(block, place)), None)
                end = position + _CHUNK.size + _CHUNK.unpack_from(block, position)[1]
                if following is not None or not len(block) < end <= BLOCK_BYTES:
                    yield offset + position, _DAMAGED, b""
                position = len(block) if following is None else following
            offset, position = offset + len(block), 0


def _chunk_at(block: bytes, position: int) -> tuple[int, bytes] | None:
    checksum, length, kind = _CHUNK.unpack_from(block, position)
    start = position + _CHUNK.size
    # The checksum is plain CRC-32 of the kind and the data, although W&B's source calls it CRC-32C.
    if _WHOLE <= kind <= _LAST and start + length <= len(block):
        return (
            (kind, block[start : start + length]) if zlib.crc32(block[start - 1 : start + length]) == checksum else None
        )
    return None
