import math
import pickle
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored_rows import build, checked, curve, run
from support import query

from runlake.errors import WarehouseError
from runlake.schemas.arrow import arrow_schema
from runlake.schemas.stored import METRICS, STORED
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import read_snapshot


def row_groups(root, file, column):
    metadata = pq.read_metadata(root / file.path)
    groups = (metadata.row_group(at).column(METRICS.names.index(column)) for at in range(metadata.num_row_groups))
    return [(group.statistics.min, group.statistics.max) for group in groups]


@pytest.mark.parametrize("table", STORED.values(), ids=STORED)
def test_every_table_comes_back_as_it_was_written(tmp_path, table):
    batch = checked(table, {})
    back = parquet.read_files(resolve(tmp_path), table, parquet.write(resolve(tmp_path), batch), None)
    assert back.schema == arrow_schema(table)
    assert back.to_pylist() == batch.data.to_pylist()
    assert parquet.write(resolve(tmp_path), checked(table)) == []
    assert parquet.read_files(resolve(tmp_path), table, [], None).schema == arrow_schema(table)


@given(st.lists(st.tuples(st.floats(), st.integers(0, 2**63 - 1)), min_size=1, unique_by=lambda point: point[1]))
def test_values_and_steps_are_exact(tmp_path, points):
    files = parquet.write(
        resolve(tmp_path), checked(METRICS, *({"value": value, "step": step} for value, step in points))
    )
    back = parquet.read_files(resolve(tmp_path), METRICS, files, None).to_pylist()
    assert {row["step"]: struct.pack("d", row["value"]) for row in back} == {
        step: struct.pack("d", value) for value, step in points
    }


def test_duckdb_finds_nan(tmp_path):
    build(tmp_path, runs=[run("a", 1)], metrics=curve(1, [1, math.nan, 3]))
    assert query(tmp_path, "select step from metrics where value <= 3 order by step") == [(10,), (30,)]
    assert query(tmp_path, "select step from metrics where value = 'nan'::double") == [(20,)]


def test_row_groups_part_metrics_and_then_revisions(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MIN_GROUP_ROWS", 5)
    monkeypatch.setattr(parquet, "MAX_GROUP_ROWS", 10)
    points = [*curve(1, [1], "a"), *curve(1, [1], "b"), *curve(1, range(10)), *curve(2, range(10)), *curve(2, [1], "z")]
    [file] = parquet.write(resolve(tmp_path), checked(METRICS, *points))
    assert row_groups(tmp_path, file, "metric") == [("a", "b"), ("loss", "loss"), ("loss", "loss"), ("z", "z")]
    assert row_groups(tmp_path, file, "revision") == [(1, 1), (1, 1), (2, 2), (2, 2)]
    assert parquet.read_files(resolve(tmp_path), METRICS, [file], [2]).num_rows == 11


def test_many_small_metrics_share_row_groups_and_keep_their_names(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MIN_GROUP_ROWS", 100)
    names = [f"metric_{number:04}" for number in range(1000)]
    [file] = parquet.write(resolve(tmp_path), checked(METRICS, *({"metric": name} for name in names)))
    assert 2 <= len(row_groups(tmp_path, file, "metric")) <= 10
    assert parquet.read_files(resolve(tmp_path), METRICS, [file], None)["metric"].to_pylist() == names


def test_a_large_batch_is_split_between_revisions_and_only_needed_files_are_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_FILE_ROWS", 10)
    lengths = {1: 2, 2: 3, 3: 20, 5: 1}
    points = [point for at, n in lengths.items() for metric in "ab" for point in curve(at, range(n), metric)]
    files = parquet.write(resolve(tmp_path), checked(METRICS, *points))
    assert [(file.first_revision, file.last_revision, file.rows) for file in files] == [
        (1, 2, 10),
        (3, 3, 40),
        (5, 5, 2),
    ]
    (tmp_path / files[1].path).unlink()
    assert parquet.read_files(resolve(tmp_path), METRICS, files, {2, 4, 5})["revision"].to_pylist() == [2] * 6 + [5] * 2
    assert parquet.read_files(resolve(tmp_path), METRICS, files, []).num_rows == 0
    with pytest.raises(WarehouseError, match=r"is missing\. Run `runlake verify`"):
        parquet.read_files(resolve(tmp_path), METRICS, files, [3])


def test_chunks_with_different_dictionaries_keep_their_labels(tmp_path):
    data = pa.concat_tables(checked(METRICS, *curve(1, [1, 2], name)).data for name in "ab")
    files = parquet.write_rows(resolve(tmp_path), METRICS, data)
    assert parquet.read_files(resolve(tmp_path), METRICS, files, None)["key"].to_pylist() == ["a", "a", "b", "b"]


def test_what_workers_are_sent_can_be_pickled(tmp_path):
    snapshot = read_snapshot(build(tmp_path, runs=[run("a", 1)], metrics=curve(1, [1])))
    assert pickle.loads(pickle.dumps(snapshot)) == snapshot
    with pytest.raises(WarehouseError) as raised:
        parquet.read_files(resolve(tmp_path / "elsewhere"), METRICS, snapshot.files(METRICS), None)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
