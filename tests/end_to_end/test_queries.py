"""Every query in docs/queries.md, on a warehouse small enough to work the answers out in one's head."""

import re
import shutil
from bisect import bisect_right
from itertools import accumulate
from random import Random

import pytest
from msgspec.structs import replace
from support import ROOT, load, query, state, write

import runlake
from runlake.schemas.stored import TOKEN_COUNTERS
from runlake.warehouse.export import export
from runlake.warehouse.storage import commit
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.writer import Writer

PAGE = (ROOT / "docs" / "queries.md").read_text().partition("## Choosing a model")[2]
QUERIES = dict(re.findall(r"^### ([^\n]+)\n.*?```sql\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))

SLOW_1, SLOW_2, FAST = "vision/lr=0.001/seed=1", "vision/lr=0.001/seed=2", "vision/lr=0.01/seed=1"
ASR, BROKEN = "speech/asr", "speech/broken"


def table(rate, losses, eval_losses, accuracy):
    rows = zip((10, 20, 30, 40), losses, eval_losses, strict=True)
    return "step,lr,time,loss,val_loss,val_acc\n" + "".join(
        f"{step},{rate},{step * 90},{loss},{eval_loss},{accuracy}\n" for step, loss, eval_loss in rows
    )


def asr_history():
    history = []
    rows = zip((10, 20, 30, 40), (5.0, 4.0, 3.5, 2.5), (1000, 2000, 1000, 2000), (2.0, 0.5, 0.52, 0.54), strict=True)
    for step, loss, tokens, eval_loss in rows:
        memory = {"max_memory_allocated (GB)": step / 2, "total_memory_available (GB)": 80}
        history += [{"step": step, "loss": loss, "num_tokens": tokens} | memory, {"step": step, "eval_loss": eval_loss}]
    return history


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queries")
    write(folder / "lake" / "runlake.toml", 'path_pattern = "{team}/*"\n')
    files = {
        f"{SLOW_1}/metrics.csv": table(0.001, (4, 3, 2, 1), (3, 2, 1.5, 1), 0.9),
        f"{SLOW_2}/metrics.csv": table(0.001, (4.1, 3.1, 2.1, 1.1), (3, 2, 1.6, 1.2), 0.8),
        f"{FAST}/metrics.csv": table(0.01, (4.2, 3.2, 2.2, 1.2), (3, 2, 2.1, 2.1), 0.7),
        f"{ASR}/checkpoint-30/trainer_state.json": state(asr_history()[:6], max_steps=80),
        f"{ASR}/checkpoint-40/trainer_state.json": state(asr_history(), max_steps=80),
        f"{BROKEN}/metrics.csv": "step,loss\n1,2.0\n2,nan\n3,nan\n",
        "speech/cut/trainer_state.json": '{"global_step": 20, "log_history": [{"loss": 1.',
    }
    lake = load(folder, files)
    shutil.copytree(folder / "logs" / SLOW_1, folder / "logs" / "vision" / "copy" / "lr=0.001")
    runlake.ingest(folder / "logs", warehouse=lake)
    return lake


# The leading columns of each row.
ANSWERS = {
    "Leaderboard": [(ASR, None, 0.5), (SLOW_1, None, 1), (SLOW_2, None, 1.2), (FAST, None, 2)],
    "Leaderboard by any metric": [(SLOW_1, 0.9, 10), (SLOW_2, 0.8, 10), (FAST, 0.7, 10)],
    "Best checkpoint still on disk": [(ASR, 20, 0.5, 30, 0.52)],
    "Steps spent after the best": [(ASR, 20, 20, "step"), (FAST, 20, 20, "step")],
    "Which learning rate wins": [(0.001, 2, 1), (0.01, 1, 2)],
    "Mean and spread over seeds": [(0.001, 2, 1.1, 0.02**0.5), (0.01, 1, 2, None)],
    "What differs between two runs": [("lr", "0.001", "0.01")],
    "Steps to reach a target": [(ASR, 20), (SLOW_1, 30), (SLOW_2, 40)],
    "Loss at equal steps": [(SLOW_1, 30, 2), (SLOW_2, 30, 2.1), (FAST, 30, 2.2), (ASR, 30, 3.5)],
    "Loss at equal tokens": [(ASR, 30, 3.5)],
    "One curve, smoothed": [(10, 5, 5), (20, 4, 4.5), (30, 3.5, 3.75), (40, 2.5, 3)],
    "Which runs broke, and when": [(BROKEN, "non_finite", "loss", 2)],
    "Unfinished runs": [(ASR, "incomplete", 40, 80, 0.5)],
    "Resumed runs": [(ASR, 20)],
    "What failed to load": [("speech/cut/trainer_state.json", "quarantined")],
    "Peak memory": [(ASR, "max_memory_allocated_gb", 20)],
    "Hours by team": [("vision", 3, 0), ("speech", None, 2)],
}


def test_every_query_on_the_page_has_an_answer():
    assert QUERIES.keys() == ANSWERS.keys()
    assert PAGE.count("```sql") == len(ANSWERS)


def check(lake, title, answer):
    logs, width = f"{lake.parent / 'logs'}/", len(ANSWERS[title][0])
    rows = [(first.removeprefix(logs) if isinstance(first, str) else first, *rest) for first, *rest in answer]
    assert [row[:width] for row in rows] == [pytest.approx(row) for row in ANSWERS[title]], title


@pytest.mark.parametrize("title", ANSWERS)
def test_query(lake, title):
    check(lake, title, query(lake, QUERIES[title]))


@pytest.mark.services
def test_every_query_gives_the_same_answer_on_postgresql(lake, database):
    export(lake, database.url)
    database.execute("set search_path = runlake")
    for title, sql in QUERIES.items():
        check(lake, title, database.rows(sql))


def test_a_logged_peak_that_just_misses_the_set_rate_counts_with_it(tmp_path):
    files = {
        "lr=0.01/metrics.csv": table(0.0095, range(4), range(4), 1),
        "b.csv": table(0.0098, range(5, 9), range(5, 9), 1),
    }
    assert query(load(tmp_path, files), QUERIES["Which learning rate wins"]) == [(0.01, 2, 0)]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_token_counter_that_restarts_is_added_up_also_in_an_older_format(tmp_path):
    random, seen = Random(0), {}
    for run in map(str, range(8)):
        amounts = [random.randint(90, 110) for _ in range(40)]
        restarts, counted = random.sample(range(5, 40, 5), int(run) % 4), 0
        rows = ["step,loss,num_tokens,consumed_tokens,num_input_tokens_seen"]
        for index, amount in enumerate(amounts):
            counted = amount if index in restarts else counted + amount
            seldom = sum(amounts[: index + 1]) if index % 20 == 19 else ""
            rows.append(f"{index + 1},{random.random()},{counted},{seldom},{seldom}")
        write(tmp_path / "logs" / run / "metrics.csv", "\n".join([*rows, ""]))
        seen[run] = list(accumulate(amounts))
    runlake.ingest(tmp_path / "logs", tmp_path / "lake")
    lake, counters = tmp_path / "lake", "from token_counters order by all"
    assert dict(query(lake, "select run, tokens from runs")) == {run: running[-1] for run, running in seen.items()}
    steps = {run: bisect_right(running, 3333) for run, running in seen.items()}
    assert dict(query(lake, "select run, step from at_tokens(3333)")) == steps

    stored, snapshot = query(lake, counters), read_snapshot(lake)
    older = [replace(file, version=2) for file in snapshot.manifest.live if file.table != "token_counters"]
    commit.publish(snapshot.root, commit.next_manifest(snapshot.manifest, older, snapshot.manifest.next_revision, 0))
    assert query(lake, counters) == stored and len(stored) == 20
    with Writer(lake) as writer:
        assert writer.snapshot.files(TOKEN_COUNTERS) and not writer.snapshot.derivation("token_counters")
    assert query(lake, counters) == stored
