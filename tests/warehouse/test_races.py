"""Writers that no lock keeps apart: in a bucket, and on a file system without `flock`."""

import errno
import os
import threading

import pytest
from buckets import open_catalog, save
from receivers import webhook
from stored_rows import checked, contents, curve, load, losses, put, run, skip_catalog, stored_losses
from support import query, write

import runlake
from runlake.errors import ConflictError
from runlake.pipelines.alerts import outbox
from runlake.pipelines.alerts.receivers import Receiver
from runlake.schemas.stored import METRICS, RUNS
from runlake.warehouse import writer as writer_module
from runlake.warehouse.storage import commit, parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.verify import verify
from runlake.warehouse.writer import Writer

fcntl = pytest.importorskip("fcntl")


def without_flock(monkeypatch, code=errno.ENOSYS):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.fixture
def lake(place, monkeypatch):
    without_flock(monkeypatch)
    skip_catalog(monkeypatch)
    return load(place / "lake", a=[1])


def before(monkeypatch, owner, name, action):
    """Do something just before the next call."""
    real = getattr(owner, name)

    def once(*arguments):
        monkeypatch.setattr(owner, name, real)
        action()
        return real(*arguments)

    monkeypatch.setattr(owner, name, once)


def pending(writer):
    """Write a run's points now, and give the call that commits them."""
    revision = writer.reserve()
    added = parquet.write(writer.root, checked(METRICS, *curve(revision, [9])))
    return added[0].path, lambda: writer.commit(added, [Upsert(checked(RUNS, run("late", revision, points=1)))])


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, 524])
def test_a_file_system_without_flock_holds_a_warehouse_and_an_export(tmp_path, monkeypatch, code):
    without_flock(monkeypatch, code)
    if code == 524:
        write(tmp_path / "logs" / "a.csv", "step,loss\n1,2\n2,1\n")
        assert runlake.ingest(tmp_path / "logs", tmp_path / "lake", export=tmp_path / "out").errors == []
        assert query(tmp_path / "lake", f"select count(*) from '{tmp_path}/out/metrics/*.parquet'") == [(2,)]
    else:
        skip_catalog(monkeypatch)
        assert stored_losses(load(tmp_path, a=[1])) == {"a": [1]}


def test_the_loser_tries_again_and_both_commits_count(lake):
    said = []

    def action(writer):
        if not said:
            load(lake, b=[2])
        put(writer, c=[3])

    Writer(lake, notify=said.append).run(action)
    assert stored_losses(lake) == {"a": [1], "b": [2], "c": [3]} and "Trying again" in said[0]
    assert commit.unlisted(read_snapshot(lake).manifest, commit.data_keys(resolve(lake))) == []


def test_a_writer_that_keeps_losing_gives_up_with_75(lake):
    with pytest.raises(ConflictError) as raised:
        Writer(lake, timeout_s=0).run(lambda writer: (load(lake, b=[2]), put(writer, c=[3])))
    assert raised.value.exit_code == 75 and stored_losses(lake) == {"a": [1], "b": [2]}


def test_a_load_that_loses_reads_its_logs_again(place, tmp_path, monkeypatch):
    without_flock(monkeypatch)
    skip_catalog(monkeypatch)
    mine, theirs = (write(tmp_path / f"{n}" / f"{n}.csv", f"step,loss\n1,{n}\n2,0.5\n") for n in (1, 2))
    before(monkeypatch, Writer, "commit", lambda: runlake.ingest(theirs, place / "lake"))
    report = runlake.ingest(mine, place / "lake")
    assert (report.runs_added, report.total_runs) == (1, 2)
    assert stored_losses(place / "lake") == {"1": [1, 0.5], "2": [2, 0.5]}


def test_two_writers_may_create_the_warehouse_at_once(lake, place, monkeypatch):
    before(monkeypatch, commit, "publish", lambda: load(place / "new", a=[1]))
    Writer(place / "new").run(lambda writer: put(writer, b=[2]))
    assert stored_losses(place / "new") == {"a": [1], "b": [2]}


def test_clean_up_leaves_what_another_writer_can_still_commit(lake):
    with Writer(lake, grace_s=0) as first:
        put(first, b=[2])
        second = Writer(lake).__enter__()
        _, finish = pending(second)
    with Writer(lake, grace_s=0), pytest.raises(KeyError), Writer(lake, grace_s=0):
        raise KeyError
    finish()
    assert stored_losses(lake) == {"a": [1], "b": [2], "late": [9]} and verify(lake) == []


def test_a_writer_with_the_lock_commits_before_it_removes_the_files_of_one_without(tmp_path, monkeypatch):
    skip_catalog(monkeypatch)
    with monkeypatch.context() as patch:
        without_flock(patch)
        key, finish = pending(Writer(load(tmp_path, a=[1])).__enter__())

    def other_machine():
        with Writer(tmp_path):
            assert key not in contents(tmp_path)

    before(monkeypatch, type(resolve(tmp_path)), "create", other_machine)
    with pytest.raises(ConflictError):
        finish()
    assert stored_losses(tmp_path) == {"a": [1]} and verify(tmp_path) == []


def test_a_writer_that_was_held_up_does_not_take_a_freed_name_for_a_commit(lake, monkeypatch):
    monkeypatch.setattr(commit, "KEPT_MANIFESTS", 1)
    with Writer(lake) as slow, pytest.raises(ConflictError):
        before(monkeypatch, type(slow.root), "create", lambda: load(load(lake, b=[2]), c=[3]))
        put(slow, d=[4])
    assert stored_losses(lake) == {"a": [1], "b": [2], "c": [3]}


def test_a_commit_that_landed_and_reported_failure_keeps_its_files(lake, monkeypatch):
    def interrupted(*arguments, real=commit.publish):
        real(*arguments)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Writer(lake) as writer:
        _, finish = pending(writer)
        put(writer, b=[2])
        monkeypatch.setattr(commit, "publish", interrupted)
        finish()
    assert stored_losses(lake) == {"a": [1], "b": [2], "late": [9]}


def test_a_slow_writer_does_not_leave_its_older_catalog(place, monkeypatch):
    without_flock(monkeypatch)
    with Writer(place) as slow:
        before(monkeypatch, writer_module, "refresh_catalog", lambda: load(place, b=[2]))
        put(slow, a=[1])
    assert losses(open_catalog(place)) == {"a": [1], "b": [2]}


def test_a_repair_that_loses_removes_nothing(lake, monkeypatch):
    save(lake / read_snapshot(lake).files(METRICS)[0].path, "junk")
    _, finish = pending(Writer(lake).__enter__())
    before(monkeypatch, commit, "publish", finish)
    with pytest.raises(ConflictError):
        verify(lake, repair=True)
    verify(lake, repair=True)
    assert stored_losses(lake) == {"late": [9]}


@pytest.mark.slow
def test_two_loads_that_end_together_send_an_alert_once_and_a_killed_one_only_delays_it(place, tmp_path, monkeypatch):
    without_flock(monkeypatch)
    lake = place / "lake"

    def ingest(name):
        return runlake.ingest(write(tmp_path / name, f"step,loss\n1,{len(name)}\n2,nan\n"), lake, notify=hook.url)

    with webhook() as hook:
        other = threading.Thread(target=runlake.ingest, args=[tmp_path / "b.csv", lake], kwargs={"notify": hook.url})
        before(monkeypatch, Receiver, "send", lambda: (other.start(), other.join(0.7)))
        ingest("b.csv")
        other.join()
        assert len(hook.take()) == 1
        save(lake / "alerts.lease", "of a load that was killed")
        monkeypatch.setattr(outbox, "_LOCK_WAIT_S", 0.1)
        assert not ingest("cc.csv").warnings and len(hook.take()) == 1 and not (lake / "alerts.lease").exists()
