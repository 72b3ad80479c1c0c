from pathlib import Path

import pytest
from buckets import copy, open_catalog
from msgspec.structs import replace
from stored_rows import checked, contents, load, losses, skip_catalog, stored_losses

from runlake import connect
from runlake.errors import WarehouseError
from runlake.schemas.stored import FILES, METRICS, PARAMS, RUNS
from runlake.warehouse.catalog import _build
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.verify import verify
from runlake.warehouse.writer import Writer

BOTH = {"a": [1], "b": [2]}


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(bytes(content))


def cut(path):
    path.write_bytes(path.read_bytes()[:40])


def remove(path):
    path.unlink()


every_harm = pytest.mark.parametrize("harm", [flip, cut, remove])


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return load(load(tmp_path_factory.mktemp("sound"), a=[1]), b=[2])


@pytest.fixture
def lake(sound, place, monkeypatch):
    skip_catalog(monkeypatch)
    return copy(sound, place / "lake")


def data_files(root):
    return {name.rpartition("/")[2] for name in contents(root) if name.endswith(".parquet")}


def after_a_clean_up(root):
    with Writer(root, grace_s=0) as writer:
        writer.commit([], [])
    assert verify(root) == []
    return stored_losses(root)


def test_a_long_list_of_runs_has_a_spare_that_goes_with_it(lake):
    many = {f"run{n}": [n] for n in range(100)}
    [runs] = read_snapshot(load(lake, **many)).files(RUNS)
    flip(lake / runs.path)
    assert ["nothing is lost" in problem.advice for problem in verify(lake, repair=True)] == [True]
    assert after_a_clean_up(lake) == BOTH | many
    load(lake, **many)
    after_a_clean_up(lake)
    assert len(list((lake / "data").rglob("*.bak"))) == 1


def test_a_sound_warehouse_needs_no_repair(lake):
    before = contents(lake)
    assert verify(lake) == [] and contents(lake) == before
    assert verify(lake, repair=True) == []
    assert {name for name, _ in contents(lake).items() ^ before.items()} <= {
        ".holder",
        ".catalog.json",
        "runlake.duckdb",
    }


@every_harm
def test_a_damaged_manifest_stops_writers_and_comes_back_from_its_spare(lake, harm):
    harm(lake / "manifests" / "2.json")
    before = contents(lake)
    with pytest.raises(WarehouseError, match=r"2\.json is .*`runlake verify`"):
        load(lake, c=[3])
    [problem] = verify(lake)
    assert problem.path.endswith("/2.json") and "nothing is lost" in problem.advice
    assert contents(lake) == before
    assert verify(lake, repair=True) == [problem]
    assert after_a_clean_up(lake) == BOTH


def test_all_manifests_can_be_lost(lake, monkeypatch):
    monkeypatch.setattr("runlake.warehouse.catalog._build", _build)
    for path in list((lake / "manifests").rglob("*")):
        path.unlink()
    if isinstance(lake, Path):
        (lake / "manifests").rmdir()
    with pytest.raises(WarehouseError, match="runlake verify"):
        load(lake, c=[3])
    verify(lake, repair=True)
    assert losses(open_catalog(lake)) == after_a_clean_up(lake) == BOTH


def test_without_a_spare_a_repair_goes_back_and_deletes_nothing(lake):
    files, used = data_files(lake), read_snapshot(lake).manifest.next_revision
    cut(lake / "manifests" / "2.json")
    cut(lake / "manifest.bak")
    assert "back to commit 1" in verify(lake, repair=True)[0].advice
    assert after_a_clean_up(lake) == {"a": [1]}
    assert data_files(lake) == files
    assert read_snapshot(lake).manifest.next_revision >= used


@every_harm
def test_damaged_points_are_named_and_their_logs_are_read_again(lake, harm):
    path = lake / read_snapshot(lake).files(METRICS)[0].path
    harm(path)
    said = []
    assert [problem.path for problem in verify(lake, repair=True, notify=said.append)] == [str(path)]
    assert said[0] == "Runs that lost rows (1): a"
    assert after_a_clean_up(lake) == {"b": [2]}
    snapshot = read_snapshot(lake)
    assert parquet.read(snapshot, RUNS).select(["content", "points"]).to_pydict() == {
        "content": [0, 1],
        "points": [0, 1],
    }
    assert parquet.read(snapshot, FILES).select(["signature", "digest"]).to_pydict() == {
        "signature": ["", "x"],
        "digest": [None, 7],
    }
    assert (path.name in data_files(lake / "set-aside")) == (harm is not remove)


def test_a_damaged_list_of_runs_goes_back_one_commit(lake):
    files = data_files(lake)
    flip(lake / read_snapshot(lake).files(RUNS)[0].path)
    verify(lake, repair=True)
    assert after_a_clean_up(lake) == {"a": [1]}
    assert data_files(lake) == files


def test_a_damaged_list_of_files_costs_no_points(lake):
    cut(lake / read_snapshot(lake).files(FILES)[0].path)
    with pytest.raises(WarehouseError, match="runlake verify"):
        connect(lake) if isinstance(lake, Path) else parquet.read(read_snapshot(lake), FILES)
    verify(lake, repair=True)
    assert after_a_clean_up(lake) == BOTH


def test_a_file_with_another_tables_columns_is_found(lake):
    with Writer(lake) as writer:
        revision = writer.snapshot.files(METRICS)[-1].last_revision
        [file] = parquet.write(resolve(lake), checked(PARAMS, {"revision": revision}))
        writer.commit([replace(file, table="metrics", columns=tuple(METRICS.names))], [])
    assert [problem.fault for problem in verify(lake)] == ["does not have the columns that the manifest lists"]
