"""A zip or tar archive that is named directly is read as a folder."""

import io
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import fsspec
import pytest
from support import EXAMPLES, FIXTURES, query, write

import runlake
from runlake.pipelines.discover import archives
from runlake.pipelines.discover.sources import open_listed, prefetching
from runlake.pipelines.discover.walk import discover
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.parsers import sqlite
from runlake.pipelines.extract.registry import FORMATS

FIRST, SECOND = "step,loss\n10,2.5\n20,1.5\n30,1.25\n", "step,loss\n100,3.5\n200,2.25\n"
both_kinds = pytest.mark.parametrize("kind", ["zip", "tar.gz"])


def pack(path, files):
    content = io.BytesIO()
    if path.name.endswith(".zip"):
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as package:
            for name, text in files.items():
                package.writestr(name, text)
    else:
        with tarfile.open(fileobj=content, mode="w:gz") as package:
            for name, text in files.items():
                data = text if isinstance(text, bytes) else text.encode()
                (info := tarfile.TarInfo(name)).size = len(data)
                package.addfile(info, io.BytesIO(data))
    return write(path, content.getvalue())


def contents(path):
    listing = discover([str(path)], FORMATS)
    assert not listing.unlisted
    with prefetching(listing.files.values()):
        return {name.removeprefix(f"{path}/"): File(listed).head.decode() for name, listed in listing.files.items()}


@pytest.mark.parametrize("kind", ["zip", pytest.param("tar.gz", marks=pytest.mark.slow)])
def test_runs_keep_their_ids_while_the_archive_is_loaded_again_and_replaced(tmp_path, kind):
    path, lake = tmp_path / f"sent/runs.{kind}", tmp_path / "lake"
    runlake.ingest(pack(path, {"a/metrics.csv": FIRST, "b/metrics.csv": SECOND}), lake)
    assert query(lake, "select run, points from runs order by 1") == [("a", 3), ("b", 2)]
    assert query(lake, "select path from files order by 1") == [(f"{path}/{run}/metrics.csv",) for run in "ab"]
    ids, manifests = query(lake, "select run_id from runs order by run"), sorted((lake / "manifests").iterdir())
    assert not runlake.ingest(path, lake).errors and sorted((lake / "manifests").iterdir()) == manifests

    # The folder above lists the archive without opening it, which must not make its members seem gone.
    runlake.ingest(path.parent, lake)
    assert query(lake, "select status from files order by path") == [("skipped",), ("loaded",), ("loaded",)]
    assert "name it directly" in query(lake, "select reason from files order by path")[0][0]

    runlake.ingest(pack(path, {"b/metrics.csv": SECOND + "300,2.0\n"}), lake)
    assert query(lake, "select run_id from runs order by run") == ids
    assert query(lake, "select run, points from runs order by 1") == [("a", 3), ("b", 3)]
    assert query(lake, "select status from files order by path") == [("skipped",), ("missing",), ("loaded",)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
@pytest.mark.parametrize("folder", [EXAMPLES, FIXTURES / "loggers"], ids=["examples", "loggers"])
def test_an_archive_gives_the_points_of_its_folder(tmp_path, folder, kind):
    runlake.ingest(folder, tmp_path / "unpacked")
    runlake.ingest(shutil.make_archive(tmp_path / "logs", kind, folder), tmp_path / "packed")
    points = "select run, split, metric, step, value::text from metrics order by all"
    assert query(tmp_path / "packed", points) == query(tmp_path / "unpacked", points) != []


@both_kinds
def test_every_name_stays_below_the_archive(tmp_path, kind):
    names = ["../up/a.csv", "/root/b.csv", "./dot//c.csv", "windows\\d.csv", "__MACOSX/._a.csv", "x/.git/log.txt"]
    path = pack(tmp_path / f"in/runs.{kind}", {name: name for name in names})
    assert contents(path) == dict(zip(["up/a.csv", "root/b.csv", "dot/c.csv", "windows/d.csv"], names, strict=False))
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_only_hard_links_within_the_archive_are_followed(tmp_path):
    outside, log = write(tmp_path / "outside.csv", SECOND), write(tmp_path / "logs/a.csv", FIRST)
    (log.parent / "hard.csv").hardlink_to(log)
    (log.parent / "soft.csv").symlink_to(outside)
    with tarfile.open(tmp_path / "runs.tgz", "w:gz") as package:
        package.add(log.parent, "")
        (stray := tarfile.TarInfo("stray.csv")).type, stray.linkname = tarfile.LNKTYPE, str(outside)
        package.addfile(stray)
    assert contents(tmp_path / "runs.tgz") == {"a.csv": FIRST, "hard.csv": FIRST}
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as package:
        (link := zipfile.ZipInfo("soft.csv")).external_attr = 0o120777 << 16
        package.writestr(link, str(outside))
    assert contents(tmp_path / "runs.zip") == {}


@both_kinds
@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [("MAX_MEMBERS", 1, "1 members"), ("MAX_UNPACKED_BYTES", 99, "GiB"), ("FREE_EXPANSION_BYTES", 99, "200 times")],
)
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, kind, limit, value, words):
    monkeypatch.setattr(archives, limit, value)
    listing = discover([str(pack(tmp_path / f"a.{kind}", {"a.csv": FIRST, "b.csv": "0" * 300_000}))], FORMATS)
    [reason] = listing.unlisted.values()
    assert not listing.files and words in reason and "unpack it" in reason


@both_kinds
def test_a_cut_archive_is_reported_and_gives_no_files(tmp_path, kind):
    content = pack(path := tmp_path / f"a.{kind}", {"a.csv": FIRST, "b.csv": SECOND}).read_bytes()
    for size in range(len(content)):
        listing = discover([str(write(path, content[:size]))], FORMATS)
        assert not listing.files and "cut short or damaged" in listing.unlisted[str(path)]


def test_a_damaged_member_of_a_zip_fails_alone(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "runs.zip", "w") as package:
        package.writestr("a/metrics.csv", FIRST)
        package.writestr("b/metrics.csv", SECOND)
    [problem] = runlake.ingest(write(path, path.read_bytes().replace(b"1.25", b"9.25")), tmp_path / "lake").problems
    assert problem.path == f"{path}/a/metrics.csv" and "damaged" in problem.reason
    assert query(tmp_path / "lake", "select run from runs") == [("b",)]


def test_a_member_is_not_read_from_an_archive_that_was_replaced_since_its_listing(tmp_path):
    path = pack(tmp_path / "runs.zip", {"a.csv": FIRST, "b.csv": SECOND})
    listed = discover([str(path)], FORMATS).files[f"{path}/a.csv"]
    pack(path, {"b.csv": SECOND, "a.csv": FIRST})
    with pytest.raises(OSError, match="replaced during the load"):
        open_listed(listed)


def test_a_database_is_read_with_its_write_ahead_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as writer:
        writer.executescript("pragma journal_mode = wal; create table t (x); insert into t values (7)")
        path = pack(tmp_path / "runs.tar.gz", {name: (tmp_path / name).read_bytes() for name in ("a.db", "a.db-wal")})
    [listed] = discover([str(path)], FORMATS).files.values()
    with sqlite.connect(File(listed)) as connection:
        assert connection.execute("select x from t").fetchall() == [(7,)]


@both_kinds
def test_an_archive_behind_a_url(tmp_path, kind):
    url = f"memory://{tmp_path.name}/runs.{kind}"
    fsspec.filesystem("memory").pipe_file(url, pack(tmp_path / f"a.{kind}", {"a/log.csv": FIRST}).read_bytes())
    assert contents(url) == {"a/log.csv": FIRST}
