import contextlib
import errno
import itertools
import os
import shutil
import time

import pytest
from buckets import open_catalog, save
from stored_rows import checked, contents, curve, load, losses, put, run, skip_catalog, stored_losses

from runlake import connect
from runlake.errors import ConflictError, LockTimeoutError, WarehouseError
from runlake.schemas.migrations import format_version
from runlake.schemas.stored import METRICS, RUNS
from runlake.warehouse import writer as writer_module
from runlake.warehouse.storage import commit, parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import is_warehouse, manifest_numbers, read_snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.verify import verify
from runlake.warehouse.writer import Writer


class Crash(BaseException):
    pass


@pytest.fixture(autouse=True)
def catalog_only_where_it_is_read(request, monkeypatch):
    if "catalog" not in request.fixturenames:
        skip_catalog(monkeypatch)


@pytest.fixture
def catalog():
    return open_catalog


def stray_files(root):
    manifest = read_snapshot(root).manifest
    known = {file.path for file in (*manifest.live, *manifest.retired)}
    return [name for name in contents(root) if ".draft" in name or (name.startswith("data/") and name not in known)]


def test_a_new_warehouse_can_be_queried(place, catalog):
    with Writer(place / "a" / "lake") as writer:
        assert writer.snapshot.number == 0
    assert losses(connect(place / "a" / "lake")) == losses(catalog(place / "a" / "lake")) == {}


@pytest.mark.parametrize("name", ["runlake.toml", "views/mine.sql", "manifests/.draft-1", "runlake.lock"])
def test_a_folder_with_only_settings_or_an_unfinished_start_becomes_a_warehouse(place, name):
    save(place / name, "")
    assert stored_losses(load(place, a=[1])) == {"a": [1]}
    assert is_warehouse(resolve(place))


@pytest.mark.parametrize("name", ["notes.txt", "data/x.parquet", "manifests/train.json", "manifests/1.json"])
def test_any_other_folder_is_refused_untouched(place, name):
    save(place / name, "{}")
    for attempt in (
        lambda: load(place),
        lambda: connect(place),
        *[lambda: load(place / name)] * (not resolve(place).is_remote),
    ):
        with pytest.raises(WarehouseError, match="is not a runlake warehouse"):
            attempt()
    assert list(contents(place)) == [name]
    assert not is_warehouse(resolve(place))


def test_reading_a_missing_warehouse_creates_nothing(place):
    with pytest.raises(WarehouseError, match=r"no warehouse at .*`runlake ingest PATH`"):
        connect(place / "lake")
    assert not (place / "lake").exists()


def test_a_changed_run_writes_only_its_own_points_and_other_tables_stay(place, catalog):
    [first] = read_snapshot(load(place, a=[1, 2], b=[3, 4, 5])).files(METRICS)
    with Writer(place) as writer:
        put(writer, a=[1, 2, 9])
        writer.commit([], [])
    assert [file.rows if file != first else "kept" for file in writer.snapshot.files(METRICS)] == ["kept", 3]
    assert losses(connect(place)) == losses(catalog(place)) == {"a": [1, 2, 9], "b": [3, 4, 5]}


def test_revisions_are_never_given_out_again(place):
    with Writer(place) as writer:
        blocks = [writer.reserve(), writer.reserve()]
        writer.commit([], [])
    with Writer(place) as writer:
        assert [*blocks, writer.reserve()] == [2**24, 2 * 2**24, 3 * 2**24]


def test_a_load_without_a_commit_changes_nothing(place):
    before = contents(load(place, a=[1]))
    with Writer(place):
        pass
    assert contents(place) == before


def stop_at(monkeypatch, step, error):
    """Fail the `step`th call that makes something durable or visible, and after a crash all later ones too."""
    calls = []

    def watch(name, real):
        def watched(*arguments, **options):
            calls.append(name)
            if (len(calls) > step and isinstance(error, Crash)) or len(calls) == step:
                raise error
            return real(*arguments, **options)

        monkeypatch.setattr(os, name, watched)

    for name in ("fsync", "link", "replace", "unlink"):
        watch(name, getattr(os, name))
    return calls


@pytest.mark.slow
@pytest.mark.parametrize("error", [Crash(), OSError(errno.ENOSPC, "No space left on device")], ids=["crash", "full"])
def test_a_failure_at_any_step_leaves_a_whole_snapshot_and_the_next_load_recovers(tmp_path, monkeypatch, error):
    old, new = {"a": [1]}, {"a": [1, 2]}
    start, seen = load(tmp_path / "start", **old), []
    for step in itertools.count(1):
        root = shutil.copytree(start, tmp_path / str(step))
        with (
            monkeypatch.context() as patch,
            contextlib.suppress(Crash, WarehouseError),
            Writer(root, grace_s=0) as writer,
        ):
            calls = stop_at(patch, step, error)
            put(writer, **new)
        if len(calls) < step:
            break
        seen.append(stored_losses(root))
        with Writer(root, timeout_s=0) as writer:
            if seen[-1] != new:
                put(writer, **new)
        assert (stored_losses(root), verify(root), stray_files(root)) == (new, [], [])
    landed = seen.index(new)
    assert landed > 3
    assert seen == [old] * landed + [new] * (len(seen) - landed)


def test_a_commit_that_landed_before_its_catalog_is_published_by_the_next_load(place, catalog, monkeypatch):
    load(place, a=[1])
    with Writer(place) as writer, monkeypatch.context() as patch:
        patch.setattr(writer_module, "refresh_catalog", lambda *_: False)
        put(writer, b=[2])
        assert losses(catalog(place)) == {"a": [1]}
    assert losses(catalog(place)) == {"a": [1], "b": [2]}


def test_a_full_disk_says_what_to_do(tmp_path, monkeypatch):
    stop_at(monkeypatch, 1, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(WarehouseError, match=r"No space left.*Free some space"):
        parquet.write(resolve(tmp_path), checked(METRICS, {}))
    assert contents(tmp_path) == {}


def test_a_failed_load_removes_what_it_wrote(tmp_path):
    with pytest.raises(Crash), Writer(load(tmp_path, a=[1])):
        parquet.write(resolve(tmp_path), checked(METRICS, {}))
        assert stray_files(tmp_path)
        raise Crash
    assert (stray_files(tmp_path), stored_losses(tmp_path)) == ([], {"a": [1]})


def test_expired_files_and_those_of_a_killed_load_go_before_anything_is_written(tmp_path):
    expired = read_snapshot(load(tmp_path, a=[1])).files(METRICS)
    left = parquet.write(resolve(load(tmp_path, a=[2])), checked(METRICS, {}))
    with Writer(tmp_path, grace_s=0):
        assert [(tmp_path / file.path).exists() for file in (*expired, *left)] == [False, False]


def test_files_that_the_committer_cannot_see_are_not_committed(place):
    with Writer(place / "lake") as writer, pytest.raises(WarehouseError, match="shared storage"):
        added = parquet.write(resolve(place / "elsewhere"), checked(METRICS, *curve(1, [1])))
        writer.commit(added, [Upsert(checked(RUNS, run("a", 1)))])
    assert read_snapshot(place / "lake").manifest.live == ()


def test_a_second_writer_says_for_whom_it_waits_and_gives_up(tmp_path):
    said = []
    with Writer(tmp_path), pytest.raises(LockTimeoutError, match=f"process {os.getpid()} on "):
        Writer(tmp_path, timeout_s=0.01, notify=said.append).__enter__()
    assert [f"process {os.getpid()}" in message for message in said] == [True]


def test_a_waiting_writer_builds_on_what_the_first_committed(tmp_path):
    first = Writer(tmp_path).__enter__()

    def finish_first(message):
        put(first, a=[1])
        first.__exit__(None)

    with Writer(tmp_path, notify=finish_first) as second:
        put(second, b=[2])
    assert losses(connect(tmp_path)) == {"a": [1], "b": [2]}


@pytest.mark.parametrize("later_commits", [1, 3])
def test_a_stale_writer_neither_commits_nor_cleans_up_where_locks_do_not_work(place, monkeypatch, later_commits):
    monkeypatch.setattr(writer_module, "locked", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(commit, "KEPT_MANIFESTS", 1)
    with Writer(load(place, a=[1])) as stale:
        for _ in range(later_commits):
            load(place, b=[2])
        with pytest.raises(ConflictError, match="Another writer committed"):
            put(stale, c=[3])
    assert stored_losses(place) == {"a": [1], "b": [2]}
    assert commit.read_spare(resolve(place)) == read_snapshot(place).manifest


@pytest.mark.parametrize("hard_links", [True, False])
def test_publishing_never_overwrites(tmp_path, monkeypatch, hard_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    resolve(tmp_path).create("1.json", b"first")
    with pytest.raises(FileExistsError):
        resolve(tmp_path).create("1.json", b"second")
    assert contents(tmp_path) == {"1.json": b"first"}


def test_a_connection_keeps_its_snapshot_for_the_grace_period(tmp_path, monkeypatch):
    pinned = connect(load(tmp_path, a=[1]))
    retired = [tmp_path / file.path for file in read_snapshot(tmp_path).manifest.live]
    load(tmp_path, a=[1, 2])
    now = time.time()
    for hours, kept in ((23, True), (25, False)):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * 3600)
        with Writer(tmp_path):
            pass
        assert [path.exists() for path in retired] == [kept] * 3
        if kept:
            assert losses(pinned) == {"a": [1]}
    with Writer(tmp_path) as writer:
        writer.commit([], [])
    assert writer.snapshot.manifest.retired == ()
    assert stored_losses(tmp_path) == {"a": [1, 2]}


def test_clean_up_takes_old_manifests_and_leaves_files_that_are_not_ours(place):
    notes = save(load(place, a=[1]) / "data" / "metrics" / "mine.parquet", "mine")
    with Writer(place) as writer:
        for _ in range(14):
            writer.commit([], [])
    assert manifest_numbers(resolve(place)) == list(range(6, 16))
    assert notes.exists()


@pytest.mark.parametrize(("field", "readable"), [("min_reader_version", False), ("min_writer_version", True)])
def test_a_newer_format_is_refused_untouched(tmp_path, field, readable):
    path = load(tmp_path, a=[1]) / "manifests" / "1.json"
    path.write_text(path.read_text().replace(f'"{field}":{format_version()}', f'"{field}":99'))
    (tmp_path / "runlake.lock").unlink()
    before = contents(tmp_path)
    for attempt in (load, lambda root: verify(root, repair=True), *(() if readable else (connect,))):
        with pytest.raises(WarehouseError, match=r"storage format 99.*Upgrade runlake"):
            attempt(tmp_path)
    if readable:
        assert losses(connect(tmp_path)) == {"a": [1]}
    assert contents(tmp_path) == before
