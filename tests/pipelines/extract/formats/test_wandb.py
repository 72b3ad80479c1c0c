import contextlib

import pytest
from support import write
from tracker_logs import (
    LOGGERS,
    comparable,
    entries,
    field,
    history,
    logged,
    points,
    read_file,
    read_folder,
    wandb_file,
)

from runlake.pipelines.extract.errors import NotALog, Unreadable

LOSSES = [{"loss": float(index)} for index in range(4)]


def read(folder, content):
    file, (log,) = read_file("wandb", write(folder / "run-x.wandb", content))
    return file, log


def test_two_attempts_give_what_was_logged():
    first, second = read_folder("wandb", LOGGERS / "wandb", "run-abc123.wandb")
    expected = logged("wandb")
    extra = [(key, step, value) for step in (60, 120) for key, value in (("nested.a", 1.5), ("best_accuracy", 0.5))]
    assert points(first, second) == comparable(expected["points"] + extra)
    assert second.params == expected["params"] | {"model.depth": 2, "first_step": 70, "wandb.project": "demo"}
    assert (first.metadata.status, second.metadata.status) == ("failed", "finished")
    assert {(log.log_dir, log.part, log.label) for log in (first, second)} == {
        (str(LOGGERS / "wandb" / "wandb"), "abc123", "two-attempts")
    }
    assert first.file.rejected == 0
    assert [reject.raw for reject in first.file.rejects] == ["weights", "requirements.txt"]


def test_an_offline_resume_counts_on():
    logs = read_folder("wandb", LOGGERS / "wandb", "run-def456.wandb")
    assert points(*logs) == comparable(("loss", *point) for point in enumerate(logged("wandb")["without_steps"]))


def test_the_trainers_entries_come_back():
    (log,) = read_folder("wandb", LOGGERS / "trainer_trackers", "*.wandb")
    calls = logged("trainer_trackers")["calls"]
    for call in calls[:2]:
        del call["train_runtime"]  # The Trainer sends it to the summary, which keeps only the last.
    assert entries(log) == calls


@pytest.mark.parametrize(
    ("logged_entries", "steps"),
    [
        ([{"a": 1}, {"trainer/global_step": 50, "a": 1}, {"b": 1}], [0, 50, 50]),
        ([{"iter": 10, "a": 1}, {"b": 1}, {"iter": 20, "a": 1}], [10, 10, 20]),
        ([{"step": 5, "a": 1}, {"step": 6, "a": 1}, {"step": 5, "a": 1}], [0, 1, 2]),
        ([{"global_step": 9, "a": 1}, {"a": 2}, {"a": 3}], [0, 1, 2]),
        ([{"global_step": 0.5, "a": 1}], [0]),
    ],
)
def test_a_logged_step_is_used_if_it_can_be_the_axis(tmp_path, logged_entries, steps):
    assert read(tmp_path, wandb_file(*history(*logged_entries)))[1].step.tolist() == steps


def test_typed_cells_and_whole_media_objects(tmp_path):
    cells = {"number": field(6, 0.1), "integer": field(5, 3), "flag": field(4, 1), "json": field(8, '{"a": NaN}')}
    cells |= {"none": field(3, 0), "image": field(16, '{"_type": "image-file", "width": 3}')}
    record = field(2, b"".join(field(1, field(2, key) + cell) for key, cell in cells.items()) + field(2, field(1, 7)))
    assert points(read(tmp_path, wandb_file(record))[1]) == [
        ("flag", 7, "1.0"),
        ("integer", 7, "-2.0"),
        ("json.a", 7, "nan"),
        ("number", 7, "0.1"),
    ]


@pytest.mark.parametrize("ending", [[], [field(18, field(1, 255))]])
def test_a_run_that_was_killed_or_interrupted(tmp_path, ending):
    assert read(tmp_path, wandb_file(*history(*LOSSES), *ending))[1].metadata.status == "incomplete"


def test_a_cut_at_any_byte_keeps_the_whole_records(tmp_path):
    records = history(*LOSSES)
    ends = [len(wandb_file(*records[: count + 1])) for count in range(len(records))]
    for size in range(1, ends[-1] + 1):
        whole = sum(end <= size for end in ends)
        with contextlib.nullcontext() if whole else pytest.raises(NotALog):
            file, log = read(tmp_path, wandb_file(*records)[:size])
            assert log.step.tolist() == list(range(whole)) and not file.rejects


def test_damage_at_any_byte_costs_one_record(tmp_path):
    records = history(*LOSSES)
    starts = [len(wandb_file(*records[:count])) for count in range(len(records))]
    for position in range(starts[0], starts[-1]):
        data = bytearray(wandb_file(*records))
        data[position] ^= 0x41
        file, log = read(tmp_path, bytes(data))
        hit = sum(start <= position for start in starts) - 1
        assert log.step.tolist() == [step for step in range(4) if step != hit]
        assert [reject.byte_offset for reject in file.rejects] == [starts[hit]]


@pytest.mark.parametrize("filler", range(32740, 32752))
def test_records_cross_blocks_wherever_a_block_ends(tmp_path, filler):
    records = history({"loss": 1}, {"loss": 2, "note": "x" * 70000}, {"loss": 3})
    file, log = read(tmp_path, wandb_file(field(4, b"x" * filler), *records))
    assert [value for _, _, value in points(log)] == ["1.0", "2.0", "3.0"] and not file.rejected


def test_a_block_of_zeros_is_reported(tmp_path):
    data = bytearray(wandb_file(*history(*({"loss": index, "note": "x" * 9000} for index in range(12)))))
    data[32768:65536] = bytes(32768)
    file, log = read(tmp_path, bytes(data))
    assert log.step.tolist() == [0, 1, 2, 8, 9, 10, 11] and file.rejected == 1


@pytest.mark.parametrize(("content", "reason"), [(b":W&B\xe1\xbe\x01....", "newer"), (b"garbage" * 9, "checksum")])
def test_what_cannot_be_read_is_quarantined(tmp_path, content, reason):
    with pytest.raises(Unreadable, match=reason):
        read(tmp_path, content)


@pytest.mark.parametrize(("record", "has_history"), [(13, False), (4, False), (13, True)])
def test_console_text_is_read_only_without_a_history(tmp_path, record, has_history):
    printed = [field(record, field(3, f"Epoch {n} loss 0.{n}\n".encode())) for n in (1, 2)]
    _, log = read(tmp_path, wandb_file(*printed, *history({"loss": 7.0}) * has_history))
    (loss,) = (column for column in log.numbers if column.key == "loss")
    assert loss.values.tolist() == ([7] if has_history else [0.1, 0.2])
