import argparse
import collections
import enum
import io
import json
import pathlib
import pickle
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import read_one
from support import FIXTURES

from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.formats.sidecar import pickled, reader, training_args

REAL = (FIXTURES / "team/logs/nlp/fast-1/checkpoint-10/training_args.bin").read_bytes()
PICKLE = zipfile.ZipFile(io.BytesIO(REAL)).read("training_args/data.pkl")


def zipped(content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        archive.writestr("archive/data.pkl", content)
    return stream.getvalue()


def test_the_trainers_own_file(tmp_path):
    params = read_one(reader, tmp_path / "training_args.bin", REAL).params
    wanted = {"learning_rate": 0.01, "gradient_accumulation_steps": 4, "optim": "adamw_torch_fused", "world_size": 1}
    assert wanted.items() <= params.items() and params["accelerator_config.split_batches"] is False
    assert "num_train_epochs" not in params and not any(key.startswith(("_", "distributed_state")) for key in params)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_objects_are_read_as_their_fields(protocol):
    shared = [1, (2.5, None)]
    fields = {"a": shared, "b": shared, "set": {3}, "ordered": collections.OrderedDict(k=True), "big": -(2**70)}
    fields |= {"path": pathlib.PurePosixPath("/out/run"), "kind": enum.FlagBoundary.KEEP, "class": argparse.Namespace}
    assert pickled.load(io.BytesIO(pickle.dumps(argparse.Namespace(**fields), protocol))) == fields | {
        "a": [1, [2.5, None]],
        "b": [1, [2.5, None]],
        "set": [3],
        "path": "/out/run",
        "kind": "keep",
        "class": "argparse.Namespace",
    }


def test_the_layout_of_old_torch():
    parts = 0x1950A86A20F9469CFC6C, 1001, {}, argparse.Namespace(learning_rate=0.1, local_rank=-1, max_steps=-1)
    arguments = training_args.params(b"".join(pickle.dumps(part, 2) for part in parts))
    assert arguments == {"learning_rate": 0.1, "local_rank": -1}


@pytest.mark.parametrize(("gpus", "device", "processes"), [(2, "cuda", 1), (0, "cpu", 1), (0, "xla", None)])
def test_old_arguments_do_not_say_how_many_tpu_cores_trained(gpus, device, processes):
    fields = {"learning_rate": 0.1, "local_rank": -1, "_n_gpu": gpus, "__cached__setup_devices": device}
    assert training_args.params(zipped(pickle.dumps(fields, 2))).get("world_size") == processes


def test_nothing_is_called(tmp_path):
    class Call:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "called",)

    read_one(reader, tmp_path / "training_args.bin", zipped(pickle.dumps({"learning_rate": 1, "x": Call()}, 2)))
    assert not (tmp_path / "called").exists()


def doubling(levels):
    value = ["x"]
    for _ in range(levels):
        value = [value, value]
    return pickle.dumps({"learning_rate": value}, 2)


REFUSED = {
    "doubling": (doubling(40), "expands"),
    "shared text": (pickle.dumps({"learning_rate": ["x" * 100_000] * 100}, 2), "expands"),
    "cycle": (b"\x80\x02]q\x00h\x00a.", "nests"),
    "deep": (b"\x80\x02N" + b"\x85" * 100_000 + b".", "nests"),
    "huge memo index": (b"\x80\x02Nr\xff\xff\xff\x7f.", "no training arguments"),
    "huge length": (b"\x80\x04\x8e" + b"\xff" * 7 + b"\x7f", "damaged"),
    "extension": (b"\x80\x02\x82\x01.", "opcode EXT1"),
    "zip bomb": (zipped(bytes(2 << 20)), "limit"),
    "other method": (zipped(PICKLE, zipfile.ZIP_BZIP2), "torch did not write"),
    "cut": (REAL[:2000], "cut or damaged"),
    "large": (b"x" * (2 << 20), "limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_skipped_with_a_reason(tmp_path, case):
    content, reason = REFUSED[case]
    with pytest.raises(NotALog, match=reason):
        read_one(reader, tmp_path / "training_args.bin", content)


@settings(max_examples=300)
@given(st.sampled_from([REAL, PICKLE]), st.lists(st.tuples(st.integers(0, 5300), st.binary(max_size=3)), max_size=4))
def test_any_damage_gives_params_or_a_reason(content, edits):
    for at, replacement in edits:
        content = content[:at] + replacement + content[at + 1 :]
    try:
        assert all(isinstance(each, str | int | float) for each in training_args.params(content).values())
    except Unreadable as error:
        assert str(error).startswith(("it ", "its "))


OPCODES = [
    *(bytes([code]) for code in b"N])}(tRb\x81\x85\x86\x87aesu\x90\x8f\x91\x93\x94Q"),
    *(b"q\x00", b"h\x00", b"K\x01", b"U\x01k", b"cpathlib\nPath\n", b"cbuiltins\ngetattr\n"),
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(OPCODES), max_size=12))
def test_any_opcodes_give_plain_data_or_a_reason(opcodes):
    try:
        json.dumps(pickled.load(io.BytesIO(b"ca\nb\n)Rq\x00}](h\x00h\x00" + b"".join(opcodes) + b".")))
    except Unreadable as error:
        assert str(error).startswith("its pickle")
