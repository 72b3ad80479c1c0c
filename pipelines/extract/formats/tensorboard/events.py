"""Decode the events of a TensorBoard file into scalars, text, hparams and restarts."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.tensorboard.frames import Block, at_every_byte, blocks
from runlake.pipelines.extract.parsers.protos import message_classes, text
from runlake.pipelines.extract.parsers.scalars import Points, check_key_count
from runlake.pipelines.extract.parsers.trackers import Media
from runlake.pipelines.model.arrays import Mask, mask_of, take_rows
from runlake.pipelines.model.training import Param

# From event.proto, summary.proto, tensor.proto and the hparams plugin's plugin_data.proto, in tensorboard 2.22.
_MESSAGES = message_classes(
    {
        "Event": "double wall_time 1; int64 step 2; Summary summary 5; SessionLog session_log 7; bytes graph 4;"
        "bytes log_message 6; bytes run_metadata 8; bytes meta_graph 9",
        "SessionLog": "int32 status 1",
        "Summary": "repeated Value values 1",
        "Value": "bytes tag 1; float simple_value 2; bytes node_name 7; Tensor tensor 8; Metadata metadata 9",
        "Metadata": "Plugin plugin 1",
        "Plugin": "bytes name 1; bytes content 2",
        "Tensor": "int32 dtype 1; Shape shape 2; bytes content 4; repeated float floats 5; repeated double doubles 6;"
        "repeated int32 ints 7; repeated bytes strings 8; repeated int64 longs 10; repeated bool bools 11;"
        "repeated int32 halves 13",
        "Shape": "repeated Dimension dimensions 2",
        "Dimension": "int64 size 1",
        "Hparams": "SessionStart start 3",
        "SessionStart": "repeated Hparam hparams 1",
        "Hparam": "bytes name 1; HparamValue value 2",
        "HparamValue": "double number 2; bytes text 3; bool flag 4",
    }
)
_UNREAD_EVENTS = ("graph", "log_message", "run_metadata", "meta_graph")
_SESSION_START = 1
_HALF, _BFLOAT16 = 19, 14
# For each numeric dtype: how a number is packed as raw content, and the field that holds it otherwise.
_DTYPES = {
    1: ("<f", "floats"),
    2: ("<d", "doubles"),
    3: ("<i", "ints"),
    4: ("<B", "ints"),
    5: ("<h", "ints"),
    6: ("<b", "ints"),
    9: ("<q", "longs"),
    10: ("<?", "bools"),
    _BFLOAT16: ("<H", "halves"),
    _HALF: ("<H", "halves"),
}
_TEXTS_THAT_CONFIGURE = frozenset(("args", "model_config", "config", "hparams", "hyperparameters"))
_WORTH_VECTORISING = 64
_SCALARS_PLUGIN = b"\x4a\x0b\x0a\x09\x0a\x07scalars"
# How a float32 tensor begins, up to its value: as raw content or as a list of one, with or without an empty shape.
_TENSORS = b"\x42\x0a\x08\x01\x12\x00\x22\x04", b"\x42\x0a\x08\x01\x12\x00\x2a\x04", b"\x42\x08\x08\x01\x2a\x04"
# For the bytes between a scalar's tag and its value: how many bytes of the record follow the tag.
_AFTER_TAG = {b"\x15": 5} | {start: len(start) + 4 + len(_SCALARS_PLUGIN) for start in _TENSORS}


class Events:
    """The scalars, texts, hparams and restarts of one file."""

    def __init__(self, file: File) -> None:
        self.texts: dict[str, str] = {}
        self.hparams: dict[str, Param] = {}
        self.restarts: list[tuple[int, int]] = []
        """For each restart: how many points came before it, and the step that it restarts from."""
        self.other = Media()
        self.records = 0
        self._file = file
        self._keys: dict[bytes, int] = {}
        self._plugins: dict[bytes, bytes] = {}
        self._count = 0
        self.points = Points.joined([self._decode(block) for block in blocks(file)])
        self.tags = [text(tag) for tag in self._keys]

    def _key(self, tag: bytes) -> int:
        if tag not in self._keys:
            self._keys[tag] = len(self._keys)
            check_key_count(len(self._keys))
        return self._keys[tag]

    def _decode(self, block: Block) -> Points:
        plain, points = np.zeros(len(block.starts), dtype=bool), Points.joined([])
        if len(plain) >= _WORTH_VECTORISING:
            plain, tags, points = _plain_scalars(block)
            points = points._replace(key=np.array([self._key(tag) for tag in tags], dtype=np.int64)[points.key])
        rest = np.flatnonzero(~plain)
        found: list[tuple[int, int, int, float, float]] = []
        bounds = zip(rest.tolist(), block.starts[rest].tolist(), block.ends[rest].tolist(), strict=True)
        for parsed, (record, start, end) in enumerate(bounds):
            try:
                event = _MESSAGES["Event"].FromString(block.data[start:end])
                for value in event.summary.values:
                    tag = value.tag or value.node_name
                    if (number := self._number(tag, value)) is not None:
                        found.append((record, self._key(tag), event.step, event.wall_time, number))
            except DecodeError:
                self._file.reject("a record that is not a TensorBoard event", byte_offset=block.offset + start)
                continue
            if not event.HasField("summary"):
                self.other.update(name for name in _UNREAD_EVENTS if event.HasField(name))
            if event.session_log.status == _SESSION_START:
                self.restarts.append((self._count + record - parsed + len(found), event.step))
        if found:
            records, *columns = map(np.array, zip(*found, strict=True))
            order = np.argsort(np.concatenate([np.flatnonzero(plain), records]), kind="stable")
            points = Points.joined([points, Points._make(columns)]).select(order)
        self.records += len(plain)
        self._count += len(points.key)
        return points

    def _number(self, tag: bytes, value: Any) -> float | None:
        """Return a summary value's number if it is a scalar.

        Otherwise keep it as hparams or text, or count it as a reject.
        """
        if value.HasField("simple_value"):
            return float(value.simple_value)
        # TensorFlow names the plugin only with the first value of a tag.
        if plugin := value.metadata.plugin.name:
            self._plugins[tag] = plugin
        plugin = self._plugins.get(tag, b"scalars")
        if plugin == b"scalars" and (number := _only_number(value.tensor)) is not None:
            return number
        name = text(tag).removesuffix("/text_summary")
        if plugin == b"hparams":
            self.hparams |= _hparams(value.metadata.plugin.content)
        elif plugin == b"text" and name in _TEXTS_THAT_CONFIGURE and value.tensor.strings:
            self.texts[name] = text(value.tensor.strings[0])
        else:
            self.other[name] += 1
        return None


def _only_number(tensor: Any) -> float | None:
    if tensor.dtype not in _DTYPES or any(dimension.size != 1 for dimension in tensor.shape.dimensions):
        return None
    layout, field = _DTYPES[tensor.dtype]
    packed = len(tensor.content) == struct.calcsize(layout)
    numbers = struct.unpack(layout, tensor.content) if packed else getattr(tensor, field)
    if len(numbers) != 1:
        return None
    if tensor.dtype == _HALF:
        return float(np.uint16(numbers[0] & 0xFFFF).view(np.float16))
    if tensor.dtype == _BFLOAT16:
        return float(np.uint32((numbers[0] & 0xFFFF) << 16).view(np.float32))
    return float(numbers[0])


def _hparams(content: bytes) -> dict[str, Param]:
    hparams: dict[str, Param] = {}
    for hparam in _MESSAGES["Hparams"].FromString(content).start.hparams:
        for _, value in hparam.value.ListFields():
            # The format has only doubles, so a batch size of 32 arrives as 32.0.
            whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
            hparams[text(hparam.name)] = text(value) if isinstance(value, bytes) else int(value) if whole else value
    return dict(sorted(hparams.items()))


def _plain_scalars(block: Block) -> tuple[Mask, list[bytes], Points]:
    """Decode, all at once, the records that hold one float32 scalar. Return their mask, their tags and their points.

    Such a record is `09 TIME [10 STEP] HEAD VALUE`, and TensorFlow 2 adds the plugin's name. The head has the tag.
    """
    data, starts, ends = np.frombuffer(block.data, np.uint8), block.starts, block.ends
    step, position = np.zeros(len(starts), np.int64), starts + 9
    more = data.take(position, mode="clip") == 0x10
    position += more
    for shift in range(0, 63, 7):
        if not more.any():
            break
        digit = data.take(position, mode="clip") * more
        step |= (digit & 0x7F).astype(np.int64) << shift
        position += more
        more = digit >= 0x80
    size, suffixes = ends - position, at_every_byte(block.data, f"S{len(_SCALARS_PLUGIN)}")
    is_tensor = data[ends - 1] == _SCALARS_PLUGIN[-1]
    is_tensor[is_tensor] = suffixes[ends[is_tensor] - len(_SCALARS_PLUGIN)] == _SCALARS_PLUGIN
    value_at = ends - 4 - is_tensor * len(_SCALARS_PLUGIN)
    rows = np.flatnonzero((data[starts] == 0x09) & ~more & (value_at > position) & (size < 130))

    # Arrow's strings lie end to end, so the gaps between the heads are strings too, and every other one is taken.
    bounds = np.full(2 * len(rows) + 1, len(data))
    bounds[:-1:2], bounds[1::2] = position[rows], value_at[rows]
    pieces = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    heads = pieces.take(np.arange(0, len(pieces), 2)).dictionary_encode()
    # A head states the size of its record. Records with the same head can differ in size, so each is checked.
    described = [(_tag_in(head), head[1:2] or b"\0") for head in heads.dictionary.to_pylist()]
    tags = [tag for tag, _ in described if tag]
    codes = heads.indices.to_numpy().astype(np.int64)
    sizes = np.array([stated[0] + 2 if tag else -1 for tag, stated in described], np.int64)
    if not (fits := sizes[codes] == size[rows]).all():
        rows, codes = rows[fits], codes[fits]
    with np.errstate(invalid="ignore"):
        value = at_every_byte(block.data, "<f4")[value_at[rows]].astype(np.float64)
    wall_time = at_every_byte(block.data, "<f8")[starts[rows] + 1]
    return (
        mask_of(rows, len(starts)),
        tags,
        Points((np.cumsum(sizes > 0) - 1)[codes], take_rows(step, rows), wall_time, value),
    )


def _tag_in(head: bytes) -> bytes | None:
    """Return the tag in `2a SIZE 0a SIZE 0a SIZE TAG`, or None unless a float or a float's tensor begins after it."""
    length = head[5] if len(head) > 5 else 0
    if (after := _AFTER_TAG.get(head[6 + length :])) is None or (size := 2 + length + after) > 125:
        return None
    return head[6 : 6 + length] if head[:5] == bytes([0x2A, size + 2, 0x0A, size, 0x0A]) else None
