import json
import re

from support import load, query, write

import runlake

LOOP = "".join(f"Epoch {n} | loss: 0.{n}\nVal Acc: 0.{n}5\nSaving the best loss 0.{n}\n" for n in (1, 2, 3))
ODD = "".join(f"@{n} loss~{n / 8}~ [bold]\x1b]0;title\x07\n" for n in range(1, 7))


def test_shapes_of_line_with_what_was_taken_and_left(command, tmp_path):
    done = command("explain", write(tmp_path / "train.log", LOOP), "-w", tmp_path / "lake")
    assert done.code == 0
    for line in (
        "train.log: console, 1 training, 6 points.",
        "3 lines like line 1: Epoch 1 | loss: 0.1\n    3 read, by its own epoch\n      loss -> train/loss",
        "3 read, at the nearest counter\n      Val Acc -> eval/accuracy",
        "3 left: the line is about settings, saving or the best so far",
    ):
        assert line in done.out
    assert [path.name for path in tmp_path.iterdir()] == ["train.log"]


def test_the_suggestion_works_as_a_setting_and_text_stays_text(command, tmp_path):
    log = write(tmp_path / "odd.log", ODD)
    done = command("explain", log, "-w", tmp_path / "lake")
    assert "quarantined" in done.out
    assert "[bold]\\x1b]0;title\\x07" in done.out
    write(tmp_path / "lake/runlake.toml", done.out[done.out.index("[[files]]") :])
    assert "      loss -> train/loss" in command("explain", log, "-w", tmp_path / "lake").out


def test_columns_of_a_table(command, tmp_path):
    done = command("explain", write(tmp_path / "m.csv", "step,val_loss,note\n1,0.5,a\n2,0.25,b\n"))
    assert "val_loss -> eval/loss, 2 points" in done.out
    assert "note: a column of text (2)" in done.out


def test_a_folder_has_a_line_for_each_file(command, tmp_path):
    write(tmp_path / "a/train.log", LOOP)
    write(tmp_path / "empty.txt", "")
    assert command("explain", tmp_path).out.splitlines() == [
        "empty.txt: skipped, it is empty.",
        "a/train.log: console, 1 training, 6 points.",
    ]


def test_a_missing_path(command, tmp_path):
    done = command("explain", tmp_path / "nothing")
    assert (done.code, "no such file" in done.err) == (2, True)


def test_editing_one_name_in_the_settings_loses_no_other_metric(tmp_path):
    log = write(tmp_path / "train.log", LOOP)
    (before,) = runlake.explain(log, tmp_path).files
    (after,) = runlake.explain(log, tmp_path, settings=before.settings.replace("<val_acc>", "<test_f1>")).files
    assert {(each.split, each.metric, each.points) for each in after.metrics} == {
        ("train", "loss", 3),
        ("test", "f1", 3),
    }


def test_settings_are_tried_without_saving_them(command, tmp_path):
    log = write(tmp_path / "m.csv", "loss,acc\n0.5,0.1\n0.25,0.2\n")
    done = command("explain", log, "--try", "every = 10", "--try", "split.acc = 'eval'", "--json", "-w", tmp_path)
    (file,) = json.loads(done.out)["files"]
    assert file["trainings"][0]["last_step"] == 20
    assert {each["key"]: each["split"] for each in file["metrics"]} == {"loss": "train", "acc": "eval"}
    assert "Unknown setting `evry`" in command("explain", log, "--try", "evry = 1").err
    assert list(tmp_path.iterdir()) == [log]


def test_a_suggested_pattern_counts_by_the_number_that_is_the_step(tmp_path):
    lines = (f"<<shard {n}>> upd#{50 * n} :: xent~{2 + 1 / n:.4f} :: loss={1 + 1 / n:.4f}\n" for n in range(1, 21))
    (reading,) = runlake.explain(write(tmp_path / "train.log", "".join(lines)), tmp_path).files
    (pattern,) = (each.pattern for each in reading.templates)
    assert re.search(pattern, "<<shard 2>> upd#100 :: xent~2.5 :: loss=1.5")["step"] == "100"
    assert query(load(tmp_path, {"a.log": (tmp_path / "train.log").read_text()}), "select key, count from rejects") == [
        ("xent", 20)
    ]
