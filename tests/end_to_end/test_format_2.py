"""A warehouse of the second release, with a resume, two wrongly joined seeds, a copy and a forgotten run."""

import json
import shutil

import pytest
from support import FIXTURES, load, query

import runlake
from runlake.cli.output.terminal import plain
from runlake.warehouse.verify import verify

FROZEN = FIXTURES / "format-2"
TABLES = json.loads((FROZEN / "tables.json").read_text())
RUNS = "select run, points from runs where duplicate_of is null order by run"


@pytest.fixture
def lake(tmp_path):
    return shutil.copytree(FROZEN / "lake", tmp_path / "lake")


def require_whole(lake):
    assert verify(lake) == []
    for name, table in TABLES.items():
        columns = [each for each in table["columns"] if each != "state"]
        rows = [[row[table["columns"].index(each)] for each in columns] for row in table["rows"]]
        assert plain(query(lake, f"select {', '.join(columns)} from {name} order by all")) == rows, name


def test_runs_whose_logs_are_gone_stay_exactly_as_they_were(lake, tmp_path):
    require_whole(lake)
    load(tmp_path, {})
    require_whole(lake)


def test_a_wrong_join_of_that_release_can_be_split_without_the_logs(lake):
    before = query(lake, RUNS)
    names = runlake.split("sweep/seed_0", lake)
    assert [row for row in query(lake, RUNS) if row[0] in names] == [("sweep/seed_0", 12), ("sweep/seed_1", 10)]
    runlake.merge(names, lake)
    assert query(lake, RUNS) == before


def test_logs_that_are_read_again_are_linked_by_the_present_rules(lake, tmp_path):
    ids = query(lake, "select run_id from runs")
    runlake.ingest(shutil.copytree(FROZEN / "logs", tmp_path / "logs"), lake, exclude="unwanted")
    assert query(lake, RUNS) == [
        ("backup", 5),
        ("parts", 10),
        ("resumed/version_0", 20),
        ("reused", 7),
        ("sweep/seed_0", 12),
        ("sweep/seed_1", 10),
    ]
    assert set(ids) < set(query(lake, "select run_id from runs"))
    assert query(lake, "select run from tags") == [("resumed/version_0",)]
