"""Tools for the tests of the trackers' readers: the real loggers' files, and writers for what those do not cover."""

import json
import struct
import zlib

import google_crc32c
from support import FIXTURES, as_file

from runlake.pipelines.extract.registry import FORMATS, reader_of

LOGGERS = FIXTURES / "loggers"


def logged(name):
    return json.loads((LOGGERS / f"{name}.json").read_text())


def read_file(format, path, neighbours=()):
    """The file and its logs."""
    file = as_file(path)
    file.neighbours = [as_file(other) for other in neighbours]
    assert FORMATS[format].may_hold(file.path) and reader_of(FORMATS[format]).claims(file)
    return file, list(reader_of(FORMATS[format]).read(file))


def read_folder(format, folder, pattern="*"):
    paths = sorted(path for path in folder.rglob(pattern) if path.is_file())
    return [log for path in paths for log in read_file(format, path, paths)[1]]


def comparable(rows):
    """Rows in an order, and with NaN equal to NaN."""
    return sorted((*row[:-1], repr(float(row[-1]))) for row in rows)


def points(*logs):
    return comparable(
        (column.key, int(log.step[row]), value)
        for log in logs
        for column in log.numbers
        for row, value in zip(column.rows, column.values, strict=True)
    )


def entries(log):
    """Each entry as the Trainer would hold it."""
    found = [{"step": int(step)} for step in log.step]
    for column in log.numbers:
        for row, value in zip(column.rows, column.values, strict=True):
            found[row][column.name or column.key] = value
    return found


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """A protobuf field: a varint for an int, a double for a float, and else length-delimited."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def framed(payload):
    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    length = struct.pack("<Q", len(payload))
    return length + checksum(length) + payload + checksum(payload)


def event(step, *values, time=1000.0):
    summary = b"".join(field(1, value) for value in values)
    return framed(field(1, time) + (field(2, step) if step else b"") + field(5, summary))


def simple(tag, value):
    return field(1, tag) + b"\x15" + struct.pack("<f", value)


def tensor(tag, dtype, content, plugin="scalars"):
    return (
        field(1, tag) + field(8, field(1, dtype) + content) + (field(9, field(1, field(1, plugin))) if plugin else b"")
    )


def scalars(*rows, time=1000.0):
    return b"".join(event(step, simple(tag, value), time=time) for tag, step, value in rows)


def wandb_file(*records):
    data = bytearray(b":W&B\xe1\xbe\x00")
    for record in records:
        first = True
        while record:
            if (room := -len(data) % 32768) < 7:
                data += bytes(room)
                room = 32768
            part, record = record[: room - 7], record[room - 7 :]
            kind = bytes([(2 if record else 1) if first else (3 if record else 4)])
            data += struct.pack("<IH", zlib.crc32(kind + part), len(part)) + kind + part
            first = False
    return bytes(data)


def history(*entries):
    return [
        field(2, b"".join(field(1, field(1, key) + field(16, json.dumps(value))) for key, value in cells.items()))
        for cells in ({"_step": step} | entry for step, entry in enumerate(entries))
    ]


def wandb_stats(seconds, values):
    items = b"".join(field(3, field(1, key) + field(16, json.dumps(value))) for key, value in values.items())
    return field(7, field(2, field(1, int(seconds))) + items)
