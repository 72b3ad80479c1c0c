"""A warehouse of the first release, with the logs it last loaded and the tables it showed. Never write it anew."""

import json
import shutil

import pytest
from stored_rows import contents
from support import FIXTURES, query

import runlake
from runlake.cli.output.terminal import plain
from runlake.schemas.migrations import format_version
from runlake.schemas.stored import METRICS, STORED
from runlake.schemas.validation import validate
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.verify import verify
from runlake.warehouse.writer import Writer

FROZEN = FIXTURES / "format-1"
TABLES = json.loads((FROZEN / "tables.json").read_text())


@pytest.fixture
def lake(tmp_path):
    return shutil.copytree(FROZEN / "lake", tmp_path / "lake")


def test_it_opens_whole_and_unchanged(lake):
    before = contents(lake)
    require_whole(lake)
    assert contents(lake) == before


def test_the_first_writer_migrates_it_and_rewrites_no_points(lake):
    points, said = read_snapshot(lake).files(METRICS), []
    with Writer(lake, notify=said.append) as writer:
        snapshot = writer.snapshot
    require_whole(lake)
    assert snapshot.files(METRICS) == points and not any(file.is_outdated for file in snapshot.manifest.live)
    assert len(said) == 1 and f"storage format {format_version()}" in said[0]
    # A column that became required without a migration, or lost its values in one, would fail here.
    assert [validate(table, parquet.read(snapshot, table)).failures.num_rows for table in STORED.values()] == [0] * len(
        STORED
    )


def test_damage_is_repaired_without_a_migration_first(lake):
    points = query(lake, "from metrics order by all")
    (lake / read_snapshot(lake).files(STORED["params"])[-1].path).unlink()
    assert len(verify(lake, repair=True)) == 1 and verify(lake) == []
    assert repr(query(lake, "from metrics order by all")) == repr(points)


def require_whole(lake):
    assert verify(lake) == []
    for name, table in TABLES.items():
        rows = query(lake, f"select {', '.join(table['columns'])} from {name} order by all")
        assert plain(rows) == table["rows"], name


def test_loading_goes_on_with_the_same_runs_and_all_their_history(lake, tmp_path):
    points = "select run_id, split, metric, step, value::text from {} order by all"
    before = [query(lake, points.format(table)) for table in ("metrics", "replaced_points")]
    runlake.ingest(shutil.copytree(FROZEN / "logs", tmp_path / "logs"), lake, exclude="forgotten.csv")
    assert [query(lake, points.format(table)) for table in ("metrics", "replaced_points")] == before
    assert query(lake, f"select run from runs where starts_with(path, '{tmp_path}') order by run") == [
        ("backup/table",),
        ("lr=0.1",),
        ("table",),
        ("table#1",),
    ]
