import gzip
import itertools
import math
import random
import struct
import tracemalloc

import numpy as np
import pytest
from support import as_file, write
from tracker_logs import (
    LOGGERS,
    comparable,
    entries,
    event,
    field,
    framed,
    logged,
    points,
    read_file,
    read_folder,
    scalars,
    simple,
    tensor,
)

from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.formats.tensorboard import frames
from runlake.pipelines.extract.formats.tensorboard import reader as tensorboard

NAME = "events.out.tfevents.1700000000.host"
ATTEMPT = "out/runs/Jan01_10-00-00_host"
ROWS = [("loss", step, step / 4) for step in range(1, 6)]
RECORDS = [scalars(row) for row in ROWS]
BOUNDS = [0, *itertools.accumulate(map(len, RECORDS))]


def read(folder, content):
    file, (log,) = read_file("tensorboard", write(folder / NAME, content))
    return file, log


def places(root, folders):
    for folder, content in folders.items():
        write(root / folder / NAME, content)
    return [
        (log.log_dir.removeprefix(f"{root}/"), column.split, column.name or column.key)
        for log in read_folder("tensorboard", root)
        for column in log.numbers
    ]


def test_tensorboardx_gives_what_was_logged():
    main, hparams, decoder, encoder = sorted(
        read_folder("tensorboard", LOGGERS / "tensorboardx"), key=lambda log: log.file.folder
    )
    expected = logged("tensorboardx")
    assert points(main) == comparable((key, step, np.float32(value)) for key, step, value in expected["points"])
    assert main.wall_time.tolist() == (1_700_000_000 + main.step).tolist()
    assert hparams.params == expected["params"]
    assert [(column.key, column.split) for column in hparams.numbers] == [("val/accuracy", "summary")]
    assert points(encoder)[0] == ("norm/encoder", 10, "2.5") and points(decoder)[0] == ("norm/decoder", 10, "1.25")
    assert {log.log_dir for log in (main, hparams, decoder, encoder)} == {main.file.folder}
    assert main.file.rejected == 0 and [reject.raw for reject in main.file.rejects] == ["sample, weights"]


def test_lightning_has_no_placeholder():
    (log,) = read_folder("tensorboard", LOGGERS / "lightning", "events.*")
    assert [point for point in points(log) if point[0] != "epoch"] == comparable(logged("lightning")["points"])
    assert log.params == {"lr": 0.1}


@pytest.mark.parametrize(
    ("folder", "calls"),
    [("trainer/stopped", logged("trainer")["stopped"]), ("trainer_trackers", logged("trainer_trackers")["calls"])],
)
def test_the_trainers_entries_come_back(folder, calls):
    logs = read_folder("tensorboard", LOGGERS / folder, "events.*")
    assert [entry for log in logs for entry in entries(log)] == [
        {key: float(np.float32(value)) for key, value in call.items()} for call in calls
    ]
    assert {log.log_dir for log in logs} == {str(LOGGERS / folder / "sft")}
    assert logs[0].metadata.max_steps == calls[-1]["step"] + (folder == "trainer/stopped")
    assert logs[0].params["model_config.model_type"] == "gpt2"


def test_a_cut_at_any_byte_keeps_the_whole_records(tmp_path):
    for size in range(BOUNDS[1], BOUNDS[-1] + 1):
        file, log = read(tmp_path, b"".join(RECORDS)[:size])
        assert points(log) == comparable(ROWS[: sum(bound <= size for bound in BOUNDS[1:])])
        assert not file.rejects
    for size in range(1, BOUNDS[1]):
        with pytest.raises(NotALog):
            read(tmp_path, RECORDS[0][:size])


def test_damage_at_any_byte_costs_one_record(tmp_path):
    for position in range(BOUNDS[-1]):
        data = bytearray(b"".join(RECORDS))
        data[position] ^= 0x41
        file, log = read(tmp_path, bytes(data))
        hit = sum(bound <= position for bound in BOUNDS[1:])
        assert points(log) == comparable(ROWS[:hit] + ROWS[hit + 1 :])
        assert [reject.byte_offset for reject in file.rejects] == [BOUNDS[hit]]


@pytest.mark.parametrize(
    "gap", [bytes(5000), RECORDS[0][:20], framed(bytes(9000))[:99], framed(b"x" * (2 << 20))[:99], framed(b"\xff")]
)
def test_records_after_a_gap_are_recovered(tmp_path, gap):
    file, log = read(tmp_path, b"".join([*RECORDS[:2], gap, *RECORDS[2:]]))
    assert points(log) == comparable(ROWS)
    assert [reject.byte_offset for reject in file.rejects] == [BOUNDS[2]]


def test_damage_among_many_records_costs_only_those(tmp_path):
    rows = [(f"loss{'x' * (step % 300)}", step, step / 4) for step in range(1, 5001)]
    records = [bytearray(scalars(row)) for row in rows]
    damaged = {7: 0, 8: 20, 2500: -1, 2502: 9, 4990: 13}
    for index, position in damaged.items():
        records[index][position] ^= 0x10
    file, log = read(tmp_path, b"".join(records))
    assert points(log) == comparable(row for index, row in enumerate(rows) if index not in damaged)
    assert [each.byte_offset for each in file.rejects] == [sum(map(len, records[:at])) for at in damaged]


def test_records_that_are_tiny_or_hold_other_records_are_sound(tmp_path):
    nested = framed(field(4, RECORDS[0]))
    file, log = read(tmp_path, b"".join([framed(b""), RECORDS[1], framed(field(2, 1)), nested, RECORDS[2]]))
    assert points(log) == comparable(ROWS[1:3])
    assert not file.rejected


def test_scalars_of_every_encoding_are_read_in_bulk(tmp_path):
    def encodings(value):
        packed = struct.pack("<f", value)
        yield simple("plain", value)
        yield simple("long" * 28, value)
        yield tensor("content", 1, field(2, b"") + field(4, packed))
        yield tensor("list", 1, field(2, b"") + field(5, packed))
        yield tensor("shapeless", 1, field(5, packed))
        yield tensor("unnamed", 1, field(2, b"") + field(4, packed), plugin="")
        yield tensor("double", 2, field(2, b"") + field(4, struct.pack("<d", value)))
        yield tensor("other", 1, field(2, b"") + field(4, packed), plugin="texture")

    steps = range(0, 20_000, 100)
    _, log = read(tmp_path, b"".join(event(step, value) for step in steps for value in encodings(step / 8)))
    tags = "plain", "long" * 28, "content", "list", "shapeless", "unnamed", "double"
    assert points(log) == comparable((tag, step, step / 8) for tag in tags for step in steps)


def test_what_has_no_sound_record_is_quarantined_and_an_export_is_not_claimed(tmp_path):
    with pytest.raises(Unreadable, match="checksum"):
        read(tmp_path, random.Random(0).randbytes(999))
    assert not tensorboard.claims(as_file(write(tmp_path / f"{NAME}.csv", "step,loss\n1,2\n")))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_all_shapes_of_record_keep_their_order_across_blocks(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(frames, "_BLOCK_BYTES", 9000)
    chance, rows, data = random.Random(0), [], b""
    for index in range(1500):
        tag = chance.choice(["a", "损失", "", *("t" * size for size in (117, 118, 119, 120, 300))])
        step, value = chance.choice([0, 127, 128, 2**40, 2**63 - 1, -1]), chance.choice([index, math.nan, -math.inf])
        as_tensor = tensor(tag, 2, field(6, float(value)))
        data += event(step, simple(tag, value) if chance.random() < 0.8 else as_tensor, time=1.0 + index)
        rows.append((index, tag, step, value))
    _, log = read(tmp_path, pack(data))
    assert log.wall_time.tolist() == [1.0 + index for index in range(1500)]
    found = [
        (row, column.key, log.step[row], value)
        for column in log.numbers
        for row, value in zip(column.rows, column.values, strict=True)
    ]
    assert comparable(found) == comparable(rows)


def test_tensors_of_every_numeric_type(tmp_path):
    values = [
        tensor("float", 1, field(4, struct.pack("<f", 0.5))),
        tensor("double", 2, field(6, struct.pack("<d", 0.1))),
        tensor("long", 9, field(10, -7)),
        tensor("half", 19, field(4, struct.pack("<e", 1.5))),
        tensor("bfloat", 14, field(13, 0x4020)),
        tensor("vector", 1, field(2, field(2, field(1, 2))) + field(4, bytes(8))),
        tensor("curve", 1, field(4, bytes(4)), plugin="pr_curves"),
    ]
    later = [tensor(tag, 1, field(4, struct.pack("<f", 2)), plugin=None) for tag in ("float", "curve")]
    _, log = read(tmp_path, event(1, *values) + event(2, *later))
    assert entries(log) == [
        {"step": 1, "float": 0.5, "double": 0.1, "long": -7, "half": 1.5, "bfloat": 2.5},
        {"step": 2, "float": 2},
    ]


def test_an_image_costs_no_memory_and_its_neighbours_are_kept(tmp_path):
    image = field(1, "sample") + field(4, field(4, b"\x89" * (48 << 20)))
    path = write(tmp_path / NAME, event(1, simple("a", 1), image, simple("b", 2)) + scalars(("a", 2, 3)))
    tracemalloc.start()
    file, (log,) = read_file("tensorboard", path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert entries(log) == [{"step": 1, "a": 1, "b": 2}, {"step": 2, "a": 3}]
    assert peak < 20 << 20 and file.rejected == 0


def test_an_entry_ends_at_a_new_step_a_repeated_tag_or_a_pause(tmp_path):
    data = scalars(("a", 1, 1), ("b", 1, 2), ("a", 1, 3), ("b", 1, 4), ("b", 2, 5)) + scalars(("a", 2, 6), time=1060.0)
    _, log = read(tmp_path, data)
    assert [len(entry) - 1 for entry in entries(log)] == [2, 2, 1, 1]
    assert log.wall_time.tolist() == [1000, 1000, 1000, 1060]


def test_a_purge_is_placed_before_the_next_entry(tmp_path):
    start = framed(field(1, 1000.0) + field(2, 50) + field(7, field(1, 1)))
    before = scalars(*((tag, step, 1) for step in range(70) for tag in "ab"))
    _, log = read(tmp_path, before + start + scalars(("c", 69, 2)) + start)
    assert log.purges == [(70, 50), (71, 50)]


def test_a_markdown_table_of_hyperparameters(tmp_path):
    table = tensor("hyperparameters/text_summary", 7, field(8, "|param|value|\n|-|-|\n|seed|1|\n|env|Pong|"), "text")
    assert read(tmp_path, event(0, table))[1].params == {"seed": "1", "env": "Pong"}


def test_too_many_tags_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("runlake.pipelines.extract.parsers.scalars.MAX_METRICS", 3)
    with pytest.raises(Unreadable, match="limit"):
        read(tmp_path, scalars(*((tag, 1, 1) for tag in "abcd")))


LOSS = scalars(("loss", 1, 1))
LIKE_TRAINER = scalars(*((f"train/{tag}", 1, 1) for tag in ("learning_rate", "epoch")))


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ({"k/train": scalars(("epoch_loss", 0, 1))}, [("k", "train", "loss")]),
        ({"k/validation": scalars(("epoch_loss", 0, 1))}, [("k", "eval", "loss")]),
        ({"k/test": LOSS, "k/train": LOSS}, [("k", "test", "loss"), ("k", "train", "loss")]),
        ({"yolo/train": scalars(("train/loss", 1, 1))}, [("yolo/train", None, "train/loss")]),
        ({"runs/test": LOSS}, [("runs/test", None, "loss")]),
        ({"p": LOSS, "p/loss_val": LOSS}, [("p", None, "loss"), ("p", None, "loss/val")]),
        ({"p/loss_val": LOSS}, [("p/loss_val", None, "loss")]),
        ({ATTEMPT: LOSS}, [(ATTEMPT, None, "loss")]),
        ({ATTEMPT: LIKE_TRAINER}, [("out", None, "learning_rate"), ("out", None, "epoch")]),
    ],
)
def test_folders_of_one_run(tmp_path, folders, expected):
    assert places(tmp_path, folders) == expected


def test_trials_reported_through_one_writer_stay_apart(tmp_path):
    (hparams,) = (LOGGERS / "tensorboardx").glob("exp/1*/*")
    found = places(tmp_path, {f"search/170000000{trial}.5": hparams.read_bytes() for trial in (1, 2)})
    assert [place for place, _, _ in found] == ["search/1700000001.5", "search/1700000002.5"]
