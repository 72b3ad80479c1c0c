import io
import json
import shutil
import sys
import tomllib

import pytest
from stored_rows import skip_catalog
from support import load, query, write

import runlake


def epochs(*losses, form="Epoch {n} loss: {loss:.4f}\n"):
    return "".join(form.format(n=n, loss=loss, score=1 - loss / 3) for n, loss in enumerate(losses, 1))


FALLING = (2.31, 1.72, 1.33, 1.04, 0.85, 0.76)
TRAINED = epochs(*FALLING)
BARE_SCORE = epochs(*FALLING, form="Epoch {n} loss: {loss:.4f}\naccuracy: {score:.4f}\n")
RUNS = "select count(*) from runs where points > 0 and duplicate_of is null"
LAST_STEP = "select max(last_step) from runs"

# For each doubt: the files, a query, and its answer before and after the fix.
# Unevenly many for each epoch, so that they cannot be several series that take turns.
SCATTERED = {1: (0.31, 0.72), 2: (0.55, 0.18, 0.64, 0.43), 3: (0.27, 0.81, 0.39)}
CASES = {
    "guessed_split": (
        {"a.log": BARE_SCORE},
        "select max(split) from metrics where metric = 'accuracy'",
        "train",
        "eval",
    ),
    "guessed_step: a column counts": (
        {"a.csv": "seen,loss\n" + epochs(*FALLING, form="{n}00,{loss}\n")},
        LAST_STEP,
        6,
        600,
    ),
    "guessed_step: a param has the interval": (
        {"a.log": "Namespace(log_interval=50, lr=0.1, seed=1)\n" + epochs(*FALLING, form="train loss: {loss}\n")},
        LAST_STEP,
        6,
        300,
    ),
    "guessed_step: values share a step": (
        {"a.csv": "step,loss\n" + "".join(f"{n // 4},{3 - n / 8}\n" for n in range(12))},
        "select count(*) from metrics",
        3,
        12,
    ),
    "not_training: a rollout": (
        {"a.csv": "step,reward,loss\n" + epochs(*FALLING, form="{n},{loss},0.0\n")},
        f"select ({RUNS}) || ' ' || count(*) from benchmarks",
        "1 0",
        "0 12",
    ),
    "not_training: a quotation": ({"a.log": epochs(3.1, 2.2, 1.5), "notes.md": TRAINED}, RUNS, 2, 1),
    "same_run: a second stage": (
        {"a.log": TRAINED + epochs(0.81, 0.7, 0.62, 0.55)},
        f"select ({RUNS}) || ' ' || max(step) || ' ' || count(*) from metrics",
        "2 6 10",
        "1 10 10",
    ),
    "same_run: rounds": (
        {"a.log": "".join(epochs(start, round(start * 0.9, 4)) for start in (3.1, 2.6, 2.2, 1.9, 1.65))},
        RUNS,
        5,
        1,
    ),
    "same_run: evaluations in another file": (
        {"a.log": TRAINED, "scores.txt": epochs(*FALLING, form="Epoch {n} val acc: {score:.4f}\n")},
        RUNS,
        2,
        1,
    ),
    "unread: lines that share a step": (
        {
            "a.log": "".join(
                f"Epoch {n} loss: {3 / n:.4f}\n" + epochs(*SCATTERED[n], form="dice {loss:.4f}\n") for n in (1, 2, 3)
            )
        },
        "select count(*) from metrics",
        3,
        12,
    ),
    "unread: final scores": (
        {"a.log": "dataset=books\nRecall:0.1432, NDCG:0.0871\n"},
        "select sum(value) from metrics",
        None,
        0.1432 + 0.0871,
    ),
    "unread: numbers with no names": (
        {"log.txt": epochs(*FALLING, form="({loss:.4f}, {score:.4f})\n")},
        "select count(*) from metrics",
        0,
        12,
    ),
    "unread: most rows lack a step": (
        {"a.csv": "step,loss\n1,3.5\n2,3.4\n" + epochs(*FALLING, form=",{loss}\n")},
        "select count(*) from metrics",
        2,
        8,
    ),
}


@pytest.fixture(autouse=True)
def no_catalog(monkeypatch):
    skip_catalog(monkeypatch)


def groups(command, lake, *arguments):
    return json.loads(command("review", "--json", "-w", lake, *arguments).out)


@pytest.mark.parametrize("name", CASES)
def test_each_fix_gives_the_other_reading_and_ends_the_doubt(command, tmp_path, name):
    files, sql, before, after = CASES[name]
    lake = load(tmp_path, files)
    (group,) = groups(command, lake)
    assert (group["kind"], query(lake, sql)) == (name.partition(":")[0], [(before,)])
    assert command("review", "--apply", group["id"], "-w", lake).code == 0
    assert query(lake, sql) == [(after,)]
    assert group["kind"] not in [each["kind"] for each in groups(command, lake)]


def test_plain_logs_raise_no_doubt(tmp_path):
    files = {
        "a/train.log": epochs(*FALLING, form="Epoch {n} loss: {loss}\nval acc: {score:.4f}\nbest acc {score:.4f}\n"),
        "b/seeds.log": epochs(3.2, 2.1, 1.4, 1.1) + epochs(3.1, 2.3, 1.5, 1.2),
        "b/install.log": "Collecting numpy 1.26\n",
    }
    assert query(load(tmp_path, files), "select message from doubts") == []


def test_like_doubts_share_one_glob_and_the_settings_keep_their_comments(command, tmp_path):
    write(tmp_path / "lake/runlake.toml", "# Ours.\ngrace_hours = 2  # Short.")
    logs = {f"s{n}/train.log": BARE_SCORE.replace("2.31", f"2.{n}").replace("0.85", f"0.9{n}") for n in (1, 2)}
    lake = load(tmp_path, logs | {"other.log": epochs(5.5, 4.4, 3.3)})
    write(tmp_path / "logs/excluded.log", epochs(9.1, 8.2, 7.3))
    (group,) = groups(command, lake)
    assert tomllib.loads(group["fix"])["files"][0]["glob"] == f"{tmp_path}/logs/**/train.log"
    assert "     2  accuracy: 0.2300" in command("review", "-w", lake).out
    command("review", "--apply", group["id"], "-w", lake)
    assert (lake / "runlake.toml").read_text().startswith("# Ours.\ngrace_hours = 2  # Short.\n\n# Added")
    assert query(lake, "select run from runs order by 1") == [("other",), ("s1/train",), ("s2/train",)]


@pytest.mark.slow
def test_a_doubt_is_new_once_and_stays_accepted_while_its_log_grows(command, tmp_path):
    log, lake = write(tmp_path / "logs/a.log", BARE_SCORE), tmp_path / "lake"
    assert "1 new doubt about how the logs were read:\nguessed_split" in command("ingest", log.parent, "-w", lake).out
    assert "No split is named for accuracy" in command("show", "a", "-w", lake).out
    assert command("review", "--accept", "nothing", "-w", lake).code == 2
    assert command("review", "--accept", "all", "-w", lake).out == "Accepted 1 doubt.\n"
    write(log, BARE_SCORE + "Epoch 7 loss: 0.7\naccuracy: 0.8\n")
    assert (runlake.ingest(log.parent, lake).doubts, query(lake, "from doubts")) == ([], [])
    (group,) = groups(command, lake, "--accepted")
    command("review", "--reopen", group["id"], "-w", lake)
    shutil.rmtree(log.parent)
    log.parent.mkdir()
    runlake.ingest(log.parent, lake)
    assert query(lake, "select fix from doubts") == [("runlake show a",)]


def test_a_terminal_is_asked_about_each_group(command, tmp_path, monkeypatch):
    lake = load(tmp_path, {"a/train.log": BARE_SCORE, "a/config.json": '{"lr": 0.1,'})
    assert query(lake, "select kind, run from doubts order by 1") == [
        ("guessed_split", "a/train"),
        ("unread", "a/train"),
    ]
    monkeypatch.setattr(sys, "stdin", answers := io.StringIO("f\na\nfix\n"))
    monkeypatch.setattr(answers, "isatty", lambda: True, raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True, raising=False)
    done = command("review", "-w", lake)
    assert "Applied the fix for 1 doubt.\nAccepted 1 doubt." in done.out
    assert query(lake, "from doubts") == []


def test_a_load_says_so_when_a_setting_removes_a_run(command, tmp_path):
    lake = load(tmp_path, {"a.log": TRAINED, "b.log": epochs(3.1, 2.2, 1.5)})
    (lake / "runlake.toml").write_text('[[files]]\nglob = "b.log"\nrole = "evaluation"\n')
    assert "1 joined to others or removed" in command("ingest", tmp_path / "logs", "-w", lake).out


@pytest.mark.parametrize(("gain", "doubts"), [(0, [("not_training",)]), (0.02, [])])
def test_a_constant_loss_is_doubted_unless_the_reward_rises(tmp_path, gain, doubts):
    rows = "".join(f"{step},0.0,{0.3 + gain * step:.2f}\n" for step in range(1, 30))
    lake = load(tmp_path, {"grpo/metrics.csv": f"step,loss,reward\n{rows}"})
    assert query(lake, "select kind from doubts") == doubts
