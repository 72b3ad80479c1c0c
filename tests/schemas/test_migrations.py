"""Warehouses that a release with other tables and columns wrote."""

from dataclasses import replace

import pyarrow as pa
import pytest
from stored_rows import contents, curve, load, losses, rows
from support import query

from runlake import WarehouseError, connect
from runlake.schemas import migrations
from runlake.schemas.stored import METRICS, RUNS
from runlake.schemas.table import Column
from runlake.warehouse.storage import commit, parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.verify import verify
from runlake.warehouse.writer import Writer


def written_as(lake, table, declared, monkeypatch):
    """Write the table's files again, as a release would that declared it so."""
    snapshot = read_snapshot(lake)
    with monkeypatch.context() as patch:
        patch.setattr(parquet, "arrow_schema", lambda _: data.schema)
        patch.setattr(parquet, "BY_KEY", [*parquet.BY_KEY, *[declared] * (table in parquet.BY_KEY)])
        live = [file for file in snapshot.manifest.live if file.table != table.name]
        for file in snapshot.files(table):
            data = parquet.open_checked(resolve(lake), table, file).read()
            data = data.append_column("added", pa.array([1] * len(data))).select(declared.names)
            live += parquet.write_rows(resolve(lake), declared, data)
    commit.publish(resolve(lake), commit.next_manifest(snapshot.manifest, live, snapshot.manifest.next_revision, 0))


def without(table, name):
    return replace(table, columns=tuple(column for column in table.columns if column.name != name))


@pytest.mark.parametrize(("table", "column"), [(RUNS, "model"), (METRICS, "epoch")], ids=["runs", "metrics"])
@pytest.mark.slow
def test_files_from_before_a_nullable_column_was_added_read_as_null_and_merge(tmp_path, monkeypatch, table, column):
    written_as(load(tmp_path, a=[1, 2]), table, without(table, column), monkeypatch)
    assert verify(tmp_path) == []
    assert query(tmp_path, f"select distinct {column} from {table.name}") == [(None,)]
    load(tmp_path, b=[3])
    assert losses(connect(tmp_path)) == {"a": [1, 2], "b": [3]}
    load(load(tmp_path, c=[4]), d=[5])
    assert [file.columns for file in read_snapshot(tmp_path).files(table)] == [tuple(table.names)]
    assert losses(connect(tmp_path)) == {"a": [1, 2], "b": [3], "c": [4], "d": [5]}


def test_a_newer_releases_column_can_be_queried_around_but_is_never_dropped_or_called_damage(tmp_path, monkeypatch):
    newer = replace(RUNS, columns=(*RUNS.columns, Column("added", "integer", "New.", nullable=True)))
    written_as(load(tmp_path, a=[1]), RUNS, newer, monkeypatch)
    before = contents(tmp_path)
    for attempt in (load, verify, lambda root: verify(root, repair=True)):
        with pytest.raises(WarehouseError, match=r"newer runlake, which added runs\.added.*Upgrade runlake"):
            attempt(tmp_path)
    assert losses(connect(tmp_path)) == {"a": [1]} and contents(tmp_path) == before


def test_each_file_climbs_the_steps_that_came_after_it_in_order(tmp_path, monkeypatch):
    def on_source(change):
        return {"metrics": lambda data: data.set_column(8, "source", pa.array(map(change, data["source"].to_pylist())))}

    load(tmp_path, a=[1])
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, on_source(lambda source: source + 1)])
    later = parquet.write_rows(resolve(tmp_path), METRICS, rows(METRICS, *curve(7, [1])))
    migrations.MIGRATIONS.append(on_source(lambda source: source * 10))
    assert parquet.read_files(resolve(tmp_path), METRICS, later, None)["source"].to_pylist() == [10]
    with Writer(tmp_path) as writer:
        (file,) = writer.snapshot.files(METRICS)
        assert parquet.open_checked(resolve(tmp_path), METRICS, file).read()["source"].to_pylist() == [20]
    assert file.version == migrations.format_version() and losses(connect(tmp_path)) == {"a": [1]}
