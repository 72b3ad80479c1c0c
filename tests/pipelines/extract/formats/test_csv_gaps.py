"""Tables that lack something: the last cells of most rows, or the header after a rotation."""

import gzip

import pytest
from reading import read_one, values
from support import load, query

from runlake.pipelines.extract import text
from runlake.pipelines.extract.formats.csv import reader as csv


def table(header, short, full, every=10, steps=40):
    rows = ((short if step % every else full).format(step=step, loss=3 - step / 100) for step in range(1, steps + 1))
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
@pytest.mark.parametrize("steps", [5, 40, 45])
def test_rows_may_leave_out_the_evaluation(tmp_path, monkeypatch, steps, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    content = table("step,loss,val_loss,val_acc", "{step},{loss}", "{step},{loss},2.75,0.5", steps=steps)
    log = read_one(csv, tmp_path / "a.csv", content.rstrip())
    assert values(log)["loss"] == [3 - step / 100 for step in range(1, steps + 1)]
    assert values(log).get("val_loss", []) == [2.75] * (steps // 10) and not log.file.rejects


def test_other_last_cells_may_be_left_out_if_the_rest_are_like_those_of_full_rows(tmp_path):
    content = table("step;loss;lr;bleu", "{step};{loss};0.001", "{step};{loss};0.001;27.5")
    found = values(read_one(csv, tmp_path / "a.csv", content))
    assert (len(found["loss"]), found["lr"], found["bleu"]) == (40, [0.001] * 40, [27.5] * 4)


@pytest.mark.parametrize(
    ("header", "short", "full"),
    [
        ("step,loss,bleu,lr", "{step},{loss},0.001", "{step},{loss},27.5,0.001"),
        ("step,val_loss,loss", "{step},{loss}", "{step},2.75,{loss}"),
        ("step,loss,note,lr", "{step},{loss},0.001", "{step},{loss},saved,0.001"),
    ],
)
def test_rows_that_lack_a_cell_in_the_middle_are_set_aside(tmp_path, header, short, full):
    log = read_one(csv, tmp_path / "a.csv", table(header, short, full))
    assert values(log)["step"] == [10, 20, 30, 40] and log.file.rejected == 36


def test_one_short_row_may_have_been_cut_by_a_crash(tmp_path):
    log = read_one(csv, tmp_path / "a.csv", "step,loss,val_loss\n1,2.5,2.75\n2,2.25,2.5\n3,2\n4,1.5,1.75\n")
    assert values(log)["step"] == [1, 2, 4] and log.file.rejected == 1


def rows(first, last):
    return "".join(f"{step},{2 + step % 7 / 100},0.001,warm\n" for step in range(first, last + 1))


def test_a_rotated_table_goes_on_under_its_first_header(tmp_path):
    first = "step,loss,lr,note\n" + rows(1, 20)
    lake = load(tmp_path, {"a/train.csv": first})
    [(run_id,)] = query(lake, "select run_id from runs")
    files = {
        "a/train.csv.2.gz": gzip.compress(first.encode()),
        "a/train.csv.1": rows(21, 30),
        "a/train.csv": rows(31, 35),
    }
    load(tmp_path, files)
    assert query(lake, "select run_id, last_step, points from runs") == [(run_id, 35, 70)]

    (tmp_path / "logs/a/train.csv.2.gz").unlink()
    load(tmp_path, {"a/train.csv": rows(31, 40)})
    assert query(lake, "select points from runs") == [(70,)]
    [(status, reason)] = query(lake, "select status, reason from files where path like '%train.csv'")
    assert status == "quarantined" and "`columns`" in reason


@pytest.mark.parametrize("later", [rows(1, 9), rows(31, 35).replace(",warm", "")], ids=["earlier steps", "fewer cells"])
def test_rows_that_do_not_go_on_from_a_rotation_do_not_take_its_header(tmp_path, later):
    lake = load(tmp_path, {"a/train.csv.1": "step,loss,lr,note\n" + rows(11, 30), "a/train.csv": later})
    assert query(lake, "select points from runs") == [(40,)]
