"""The manual's answers to a team's daily questions, on what the real Trainer and Lightning wrote."""

import json
import os
import re
import shlex
import shutil
import time

import pytest
from support import FIXTURES, ROOT, load, query, write

import runlake
from runlake.warehouse.export import export

PAGES = "".join((ROOT / "docs" / name).read_text() for name in ("ranking.md", "team.md", "queries.md"))
SESSIONS = "".join(re.findall(r"```console\n(.*?)```", PAGES, re.DOTALL))
SCORES = {
    "results": {"quiz": {"acc,none": 0.75, "acc_stderr,none": 0.02}},
    "config": {"model_args": "pretrained=/scratch/nlp/resumed/checkpoint-30"},
}


def copy_logs(name, folder, written):
    def copy(source, target):
        os.utime(shutil.copyfile(source, target), (written, written))

    shutil.copytree(FIXTURES / "team" / name, folder / "logs", copy_function=copy, dirs_exist_ok=True)


@pytest.fixture
def lake(tmp_path):
    write(tmp_path / "lake/runlake.toml", 'path_pattern = "{team}/*"')
    copy_logs("logs", tmp_path, time.time() - 60)
    load(tmp_path, {"evals/results.json": json.dumps(SCORES)})
    copy_logs("later", tmp_path, time.time())
    return load(tmp_path, {})


def test_each_answer_is_what_the_page_shows(command, lake):
    steps = re.findall(r'^\$ runlake ((?:[^"\n]|"[^"]*")*)\n((?:[^$].*\n)*)', SESSIONS, re.MULTILINE)
    assert len(steps) == SESSIONS.count("$ runlake") == 13
    for arguments, output in steps:
        printed = " ".join(command(*shlex.split(arguments), "-w", lake).out.split())
        parts = (re.escape(" ".join(part.split())) for part in output.split("..."))
        assert re.search(".*".join(parts), printed), printed
    assert query(lake, "select distinct value from params where key = 'hub_token'") == [("[redacted]",)]
    # The timer read 1.2157 when the checkpoint was saved, and the second attempt took 0.6077.
    assert query(lake, "select round(runtime_s, 4) from runs where run = 'nlp/resumed'") == [(1.8234,)]


@pytest.mark.services
def test_each_query_gives_the_same_answer_on_postgresql(lake, database):
    runlake.tag("nlp/resumed", lake, set="note=a node failed")
    export(lake, database.url)
    database.execute("set search_path = runlake")
    queries = re.findall(r'runlake sql "([^"]*)"', SESSIONS)
    assert len(queries) == 6
    for sql in queries:
        assert database.rows(sql) == [pytest.approx(row) for row in query(lake, sql)] != [], sql
