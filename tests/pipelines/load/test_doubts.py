import tomllib

import openpyxl
import pytest
from support import load, query

from runlake.pipelines.extract import read
from runlake.pipelines.model.settings_text import exact_glob, files_block
from runlake.pipelines.settings import glob_matcher


def test_a_doubt_that_a_reader_raises_is_published_with_its_run_and_fix(tmp_path, monkeypatch):
    def doubting(file, hold_back_open_line=read.hold_back_open_line):
        file.doubt("guessed_step", "Minor.", {"step": "i"})
        file.doubt("guessed_step", "It may count in n.", {"step": "n"}, lines=[(2, "1,5,0.5")], count=2)
        hold_back_open_line(file)

    monkeypatch.setattr(read, "hold_back_open_line", doubting)
    lake = load(tmp_path, {"a.csv": "step,n,loss\n1,5,0.5\n2,9,0.4\n"})
    fix = f'[[files]]\nglob = "{tmp_path}/logs/a.csv"\nstep = "n"'
    assert query(lake, "select kind, run, message, fix from doubts") == [
        ("guessed_step", "a", "It may count in n.", fix)
    ]


@pytest.mark.parametrize("path", ["/a/[1]*?.log", '/a/it\'s "b"\\c ', "/a/#b\n!c\x1b\U0001f600", "s3://bucket/a.log"])
def test_a_printed_block_matches_exactly_its_file(path):
    (block,) = tomllib.loads(files_block([exact_glob(path)], {"pattern": ("\\d'", r"\s")}))["files"]
    matches = glob_matcher((block["glob"],))
    assert matches(path)
    assert not any(map(matches, ["/a/1xy.log", path + "x"]))
    assert block["pattern"] == ["\\d'", r"\s"]


def test_numbered_rows_are_no_doubt_once_another_log_has_given_them_steps(tmp_path):
    losses = [round(2 / (index + 1.37) + index % 3 / 97, 6) for index in range(20)]
    printed = "logging_steps=500\nlearning_rate=0.001\nseed=1\n" + "".join(f"loss: {loss}\n" for loss in losses)
    table = "step,loss\n" + "".join(f"{500 * (index + 1)},{loss}\n" for index, loss in enumerate(losses))
    assert query(load(tmp_path, {"a/train.log": printed}), "select kind from doubts") == [("guessed_step",)]
    lake = load(tmp_path, {"a/metrics.csv": table})
    assert query(lake, "select step_unit, points from runs") == [("step", 20)]
    assert query(lake, "select kind from doubts") == []


def test_a_sheet_with_steps_does_not_dismiss_the_doubt_about_another(tmp_path):
    book = openpyxl.Workbook()
    for counter, rows in ("step", 100), ("ticks", 40):
        sheet = book.create_sheet(counter)
        for row in [counter, "loss"], *([10 * index + 10, rows / (index + 1.3)] for index in range(rows)):
            sheet.append(row)
    (tmp_path / "logs").mkdir()
    book.save(tmp_path / "logs" / "runs.xlsx")
    assert query(load(tmp_path, {}), "select kind from doubts") == [("guessed_step",)]
