"""The framing of event files: an 8-byte length, its checksum, the payload, its checksum. All little-endian."""

import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import numpy.typing as npt
from google_crc32c import extend, value

from runlake.pipelines.extract.file import File
from runlake.pipelines.model.arrays import Ints

HEADER_BYTES = 12
_FOOTER_BYTES = 4
_BLOCK_BYTES = 4 << 20
_BULK_BYTES = 1 << 20
"""A record longer than this is streamed, and a field longer than this is left out."""
_MAX_REACH = 512 << 10
"""The most bytes to frame at once. More is slower, since the arrays then leave the processor's cache."""

_MASK, _ALL_ONES = 0xA282EAD8, 0xFFFFFFFF
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
# No protobuf message reaches 4 GiB, so the upper half of a length is zero. Runs of zeros are passed over.
_UPPER_HALF = re.compile(rb"\x00\x00\x00\x00(?<!\x00{8})")
_SUMMARY_VALUES = (5, 1)
"""The field numbers that lead from an event to its values."""


class Block(NamedTuple):
    """Records with valid checksums. The payload of record `i` is `data[starts[i] : ends[i]]`."""

    data: bytes
    starts: Ints
    ends: Ints
    offset: int
    """Add this to a start to get that record's offset in the file."""


def _masked(checksum: int | npt.NDArray[np.uint32]) -> Any:
    return ((checksum >> 15 | checksum << 17) + _MASK) & _ALL_ONES


def payload_length(header: bytes) -> int | None:
    """Return the payload length in a record's header, or None if the header is truncated or fails its checksum."""
    if len(header) < HEADER_BYTES:
        return None
    length, checksum = _HEADER.unpack_from(header)
    return length if _masked(value(header[:8])) == checksum else None


def blocks(file: File) -> Iterator[Block]:
    """Yield blocks of valid records. Reject and skip damaged records, and silently leave a truncated last one."""
    with file.open() as stream:
        window, reach = _Window(stream), _MAX_REACH
        while window.fill(HEADER_BYTES):
            start = window.tell()
            length = payload_length(window.peek(HEADER_BYTES))
            try:
                block = None if length is None else _next_block(window, length, reach)
                cut = False
            except EOFError:
                block, cut = None, True
            # Work beyond a damaged record is wasted, so the reach follows how far the last block got.
            reach = min(4 * (window.tell() - start), _MAX_REACH)
            if block is not None:
                yield block
                continue
            # A writer that died mid-record may have been followed by another, so the length is not trusted.
            window.return_to(start + 1)
            if _find_header(window) or not cut:
                reason = "a damaged record: its checksum does not match"
                file.reject(reason, byte_offset=start, raw=f"{window.tell() - start} bytes passed over")


class _Window:
    """The part of a stream that is in memory, and a position in it."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.data, self.offset, self.position = b"", 0, 0

    def tell(self) -> int:
        return self.offset + self.position

    def fill(self, size: int) -> bool:
        """Read until `data` has `size` bytes after the position. Return False if the stream ends first."""
        if len(self.data) - self.position < size:
            self.data = self.data[self.position :] + self._stream.read(max(size, _BLOCK_BYTES))
            self.offset, self.position = self.tell(), 0
        return len(self.data) - self.position >= size

    def peek(self, size: int) -> bytes:
        if not self.fill(size):
            raise EOFError
        return self.data[self.position : self.position + size]

    def take(self, size: int) -> bytes:
        taken = self.peek(size)
        self.position += size
        return taken

    def return_to(self, offset: int) -> None:
        """Go back to `offset`, or as near it as a compressed stream allows."""
        if offset < self.offset and self._stream.seekable():
            self.data, self.offset = b"", self._stream.seek(offset)
        self.position = max(0, offset - self.offset)


def _next_block(window: _Window, first_length: int, reach: int) -> Block | None:
    """Consume consecutive valid records, up to `reach` bytes beyond the first. Return None if the first is damaged.

    `first_length` is the length of the first record's payload.
    """
    if first_length > _BULK_BYTES:
        return _read_large_record(window, first_length)
    first_size = len(window.peek(HEADER_BYTES + first_length + _FOOTER_BYTES))
    data, offset = window.data[window.position : window.position + first_size + reach], window.tell()
    starts, ends = _frames(data)
    if not (count := _count_valid(data, starts, ends)):
        return None
    window.position += int(ends[count - 1]) + _FOOTER_BYTES
    return Block(data, starts[:count], ends[:count], offset - HEADER_BYTES)


def at_every_byte(data: bytes | bytearray, dtype: str) -> npt.NDArray[Any]:
    """View `data` as overlapping numbers, so that item `i` is the number that begins at byte `i`."""
    return np.ndarray(max(0, len(data) - np.dtype(dtype).itemsize + 1), dtype, data, strides=1)


def _frames(data: bytes) -> tuple[Ints, Ints]:
    """Return the payloads' starts and ends for the leading records that are complete and have valid headers."""
    is_zero = np.frombuffer(data, np.uint8) == 0
    two_zeros = is_zero[:-1] & is_zero[1:]
    # The last five bytes of a length are zero.
    heads = np.flatnonzero(is_zero[3:-8] & two_zeros[4:-6] & two_zeros[6:-4])
    words = at_every_byte(data, f"V{HEADER_BYTES}")[heads].view("<u4")
    lengths = words[::3].astype(np.int64)
    is_valid = (_header_checksums().take(lengths, mode="clip") == words[2::3]) & (lengths <= _BULK_BYTES)
    valid = np.flatnonzero(is_valid)
    starts = heads[valid] + HEADER_BYTES
    ends = starts + lengths[valid]
    follows = ends + _FOOTER_BYTES <= len(data)
    follows[1:] &= starts[1:] == ends[:-1] + _FOOTER_BYTES + HEADER_BYTES
    count = len(follows) if follows.all() else int(follows.argmin())
    return starts[:count], ends[:count]


@cache
def _header_checksums() -> npt.NDArray[np.uint32]:
    """Return the masked checksum of each length up to `_BULK_BYTES`. `crc(a ^ b ^ c)` is `crc(a) ^ crc(b) ^ crc(c)`."""
    low, middle, high = (
        np.array([value((byte << shift).to_bytes(8, "little")) for byte in range(count)], np.uint32)
        for shift, count in ((0, 256), (8, 256), (16, (_BULK_BYTES >> 16) + 1))
    )
    return np.asarray(_masked((high[:, None, None] ^ middle[:, None] ^ low).ravel()))


def _count_valid(data: bytes, starts: Ints, ends: Ints) -> int:
    """Count the records before the first whose payload fails its checksum.

    A CRC is linear. With its header zeroed, its checksum unmasked, and both that and the payload's first four bytes
    inverted, a valid record leaves a register of zero at zero. So one CRC checks any number of records.
    """
    words = at_every_byte(changed := bytearray(data), "<u4")
    rotated = words[ends] - np.uint32(_MASK)
    words[ends] = ~(rotated << 15 | rotated >> 17)
    words[starts - HEADER_BYTES] = words[starts - 4] = 0
    words[starts] ^= _ALL_ONES

    def is_valid(start: int, end: int) -> bool:
        # `extend` inverts the register before and after.
        return bool(extend(_ALL_ONES, bytes(memoryview(changed)[start : end + _FOOTER_BYTES])) == _ALL_ONES)

    if is_valid(0, ends[-1]):
        return len(ends)
    return next(index for index, bounds in enumerate(zip(starts, ends, strict=True)) if not is_valid(*bounds))


def _find_header(window: _Window) -> bool:
    """Move to the next valid header and return True, or else move to the end and return False."""
    while window.fill(HEADER_BYTES):
        match = _UPPER_HALF.search(window.data, window.position + 4)
        if match is None:
            window.position = len(window.data) - 7
            continue
        window.position = match.start() - 4
        if window.fill(HEADER_BYTES) and payload_length(window.peek(HEADER_BYTES)) is not None:
            return True
        window.position += 1
    window.position = len(window.data)
    return False


def _read_large_record(window: _Window, length: int) -> Block | None:
    """Read a large record with its large fields emptied. TensorFlow 1 puts scalars and images in one record.

    `length` is the length of its payload. Return None if the record is damaged.
    """
    offset = window.tell()
    window.take(HEADER_BYTES)
    payload = _Payload(window)
    try:
        kept = payload.without_bulk(length, _SUMMARY_VALUES)
    except ValueError:
        return None
    if _masked(payload.checksum) != _FOOTER.unpack(window.take(_FOOTER_BYTES))[0]:
        return None
    return Block(kept, np.array([0]), np.array([len(kept)]), offset)


class _Payload:
    """A protobuf message read from the stream, with the checksum of what has been read."""

    def __init__(self, window: _Window) -> None:
        self._window, self.checksum = window, 0

    def without_bulk(self, size: int, path: tuple[int, ...]) -> bytes:
        """Read a message of `size` bytes, emptying its large fields and those of the nested messages along `path`.

        `path` has the field number to descend into at each level.
        """
        end, kept = self._window.tell() + size, bytearray()
        while self._window.tell() < end:
            key = self._varint()
            number, wire_type = divmod(key, 8)
            kept += _encoded(key)
            if wire_type == 0 and number:
                kept += _encoded(self._varint())
            elif wire_type in (1, 5):
                kept += self._take(8 if wire_type == 1 else 4)
            elif wire_type == 2 and (length := self._varint()) <= end - self._window.tell():
                field = self.without_bulk(length, path[1:]) if path[:1] == (number,) else self._unless_bulk(length)
                kept += _encoded(len(field)) + field
            else:
                raise ValueError("not protobuf")
        return bytes(kept)

    def _unless_bulk(self, size: int) -> bytes:
        if size <= _BULK_BYTES:
            return self._take(size)
        for taken in range(0, size, _BULK_BYTES):
            self._take(min(_BULK_BYTES, size - taken))
        return b""

    def _take(self, size: int) -> bytes:
        taken = self._window.take(size)
        self.checksum = extend(self.checksum, taken)
        return taken

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            (byte,) = self._take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("not protobuf")


def _encoded(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encoded(number >> 7)
