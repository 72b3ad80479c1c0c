import itertools
import random

import pytest
from stored_rows import checked, load, losses, put, skip_catalog

from runlake import connect
from runlake.schemas.stored import METRICS, RUNS
from runlake.warehouse.storage import merge, parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import DataFile, read_snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer


@pytest.fixture(autouse=True)
def no_catalog(monkeypatch):
    skip_catalog(monkeypatch)


def file(rows, commit=1):
    return DataFile("metrics", f"{random.random()}", rows, 0, "", commit=commit)


def planned(files, commit, live=None):
    return [[file.rows for file in group] for group in merge.plan(files, live or [file.rows for file in files], commit)]


def test_a_first_load_and_one_grown_run_rewrite_nothing():
    batches = [file(608_000) for _ in range(10)]
    assert planned(batches, 1) == []
    assert planned([*batches, file(7296, 2)], 2, [601_920, *[608_000] * 9, 7296]) == []


def test_a_larger_merge_waits_until_its_runs_are_idle():
    files = [file(100_000) for _ in range(4)]
    assert planned(files, 2) == []
    assert planned(files, 20) == [[100_000] * 4]


def test_a_large_file_does_not_take_in_crumbs():
    assert planned([file(200_000), *(file(10) for _ in range(4))], 99) == [[10] * 4]


def test_one_commit_merges_a_bounded_amount():
    assert planned([file(200_000) for _ in range(50)], 99) == [[200_000] * 5]


@pytest.mark.parametrize("rows", [10, 6000, 100_000])
def test_many_loads_leave_few_files_and_rewrite_each_row_a_few_times(rows):
    files, written, most = [], 0, 0
    for commit in range(1, 501):
        files.append(file(rows, commit))
        for group in list(merge.plan(files, [each.rows for each in files], commit)):
            merged, at = file(sum(each.rows for each in group), group[-1].commit), files.index(group[0])
            files = [*files[:at], merged, *files[at + len(group) :]]
            written += merged.rows
        most = max(most, sum(each.rows < merge.SETTLED_ROWS for each in files))
    assert most <= 20
    assert written <= 4 * 500 * max(rows, merge.TINY_ROWS)


@pytest.mark.slow
def test_merges_keep_every_live_point_in_order_and_ranges_apart(tmp_path):
    chance, model = random.Random(1), {}
    with Writer(tmp_path, grace_s=0) as writer:
        for _ in range(16):
            changed = {name: [*model.get(name, []), chance.random()] for name in chance.sample("abcdefghijkl", 2)}
            model |= changed
            put(writer, **changed)
            files = writer.snapshot.files(METRICS)
            assert len(files) < merge.FAN_IN
            assert all(one.last_revision < other.first_revision for one, other in itertools.pairwise(files))
    assert losses(connect(tmp_path)) == model
    assert len(list((tmp_path / "data" / "metrics").iterdir())) == len(files)
    for each in files:
        keys = parquet.read_files(resolve(tmp_path), METRICS, [each], None).select(METRICS.order).to_pylist()
        assert keys == sorted(keys, key=lambda key: tuple(key.values()))


def test_batches_may_be_committed_out_of_order(tmp_path):
    with Writer(tmp_path) as writer:
        blocks = [writer.reserve() for _ in range(9)]
        for at in (0, 2, 4, 8, 3, 1, 7, 5, 6):
            writer.reserve = lambda at=at: blocks[at]
            put(writer, **{f"run{at}": [at]})
    assert losses(connect(tmp_path)) == {f"run{at}": [at] for at in range(9)}


def test_a_mostly_dead_file_shrinks_and_a_forgotten_run_is_dead(tmp_path):
    load(tmp_path, big=[1, 2, 3], small=[4])
    with Writer(tmp_path) as writer:
        runs = [row | {"forgotten": row["run"] == "big"} for row in parquet.read(writer.snapshot, RUNS).to_pylist()]
        writer.commit([], [Upsert(checked(RUNS, *runs))])
    assert parquet.read(writer.snapshot, METRICS)["value"].to_pylist() == [4]


def test_a_damaged_file_is_reported_and_not_merged(tmp_path):
    [damaged] = read_snapshot(load(tmp_path, a=[1])).files(METRICS)
    (tmp_path / damaged.path).write_bytes(bytes(damaged.size))
    said = []
    with Writer(tmp_path, notify=said.append) as writer:
        for name in "bcde":
            put(writer, **{name: [1]})
    assert damaged in writer.snapshot.files(METRICS)
    assert [damaged.path in message for message in said] == [True]
