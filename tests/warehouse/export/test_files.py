"""Exports to a `.duckdb` file and to a Parquet folder."""

import shutil
import stat
import subprocess
import sys
import threading

import duckdb
import filelock
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from exports import contents, damage_points, sample_lake, trainer_log, warehouse_contents
from support import load, run_command, write

from runlake.errors import ExportError, UsageError, WarehouseError
from runlake.schemas.published import PUBLISHED
from runlake.warehouse.export import export, source
from runlake.warehouse.export.destination import local_format, local_path
from runlake.warehouse.storage.location import resolve

both = pytest.mark.parametrize("name", ["out.duckdb", "out"])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    lake = sample_lake(folder)
    write(lake / "views" / "finals.sql", "select run, final_loss from runs")
    write(lake / "views" / "broken.sql", "select nothing from runs")
    notes = []
    for name in ("out.duckdb", "out"):
        export(lake, str(folder / name), notify=notes.append)
    (folder / "notes.txt").write_text("\n".join(notes))
    return folder


@pytest.fixture
def copy(sample, tmp_path):
    return shutil.copytree(sample, tmp_path / "copy")


def exported(path):
    if path.is_dir():
        return contents(lambda name: pq.read_table(path / name))
    with duckdb.connect(path, read_only=True) as connection:
        return contents(lambda name: connection.sql(f"from {name}").to_arrow_table())


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


@both
def test_every_table_is_copied_row_for_row(sample, name):
    expected = warehouse_contents(sample / "lake")
    assert all(expected.values())
    assert exported(sample / name) == expected


@pytest.mark.services
def test_parquet_gives_the_same_answers_in_duckdb_pyarrow_and_polars(tmp_path):
    pl = pytest.importorskip("polars")
    # With statistics, the minimum and maximum of these would hide the NaN between them.
    export(load(tmp_path, {"a.csv": "step,loss\n1,1\n2,nan\n3,3\n"}), str(tmp_path / "out"))
    glob, value = str(tmp_path / "out" / "metrics" / "*.parquet"), pl.col("value")
    arrow, field = ds.dataset(tmp_path / "out" / "metrics"), pc.field("value")
    for sql, in_arrow, in_polars, steps in [
        ("isnan(value)", field.is_nan(), value.is_nan(), [2]),
        ("value <= 3", field <= 3, value <= 3, [1, 3]),
        ("not value <= 3", ~(field <= 3), ~(value <= 3), [2]),
    ]:
        assert [step for (step,) in duckdb.sql(f"select step from '{glob}' where {sql}").fetchall()] == steps
        assert arrow.to_table(filter=in_arrow)["step"].to_pylist() == steps
        assert pl.scan_parquet(glob).filter(in_polars).collect()["step"].to_list() == steps


def test_a_plain_glob_reads_each_row_once(sample):
    glob, expected = str(sample / "out" / "{}" / "*.parquet"), warehouse_contents(sample / "lake")
    assert contents(lambda name: duckdb.read_parquet(glob.format(name)).to_arrow_table()) == expected


@pytest.mark.services
def test_polars_reads_every_table_by_a_plain_glob(sample):
    pl, glob = pytest.importorskip("polars"), str(sample / "out" / "{}" / "*.parquet")
    assert contents(lambda name: pl.read_parquet(glob.format(name)).to_arrow()) == warehouse_contents(sample / "lake")


def test_the_duckdb_file_needs_no_warehouse(copy):
    with duckdb.connect(copy / "out.duckdb", read_only=True, config={"enable_external_access": False}) as connection:
        assert connection.execute("select loss from at_step(2) where run = 'good'").fetchall() == [(0.5,)]
        assert connection.execute("select final_loss from finals where run = 'good'").fetchall() == [(0.25,)]
        assert {name for (name,) in connection.execute("show tables").fetchall()} == {*PUBLISHED, "finals"}
        described = "select comment from duckdb_columns() where table_name = 'metrics' and column_name = 'key'"
        assert connection.execute(described).fetchall() == [("The name as logged.",)]
    assert "broken.sql was left out" in (copy / "notes.txt").read_text()


@both
@pytest.mark.slow
def test_an_export_follows_the_warehouse_and_is_left_alone_when_current(copy, name, monkeypatch):
    before = files(copy)
    assert not export(copy / "lake", str(copy / name)).changed
    assert files(copy) == before

    monkeypatch.setattr(source, "BATCH_POINTS", 20)
    (copy / name).chmod(0o750)
    lake = load(copy, {"more/trainer_state.json": trainer_log(7, scale=2)})
    assert export(lake, str(copy / name)).changed
    assert exported(copy / name) == warehouse_contents(lake)
    assert stat.S_IMODE((copy / name).stat().st_mode) == 0o750
    assert not list(copy.glob(".*draft*"))


def test_a_changed_view_or_a_lost_file_is_exported_again(copy):
    (copy / "lake" / "views" / "broken.sql").unlink()
    (copy / "out" / "metrics" / "metrics.parquet").unlink()
    assert export(copy / "lake", str(copy / "out.duckdb")).changed
    assert export(copy / "lake", str(copy / "out")).changed


def test_a_folder_is_replaced_where_names_cannot_be_exchanged(copy, monkeypatch):
    monkeypatch.setattr("runlake.warehouse.storage.disk._exchange", lambda one, other: False)
    earlier = (copy / "out").stat().st_ino
    export(copy / "lake", str(copy / "out"), replace=True)
    assert (copy / "out").stat().st_ino != earlier
    assert exported(copy / "out") == warehouse_contents(copy / "lake")


@both
def test_a_warehouse_without_runs_gives_empty_tables(tmp_path, name):
    export(load(tmp_path, {}), str(tmp_path / name))
    assert not any(exported(tmp_path / name).values())


@both
def test_a_failed_export_leaves_the_earlier_one(copy, name):
    damage_points(copy / "lake")
    before = files(copy)
    with pytest.raises(ExportError, match="runlake verify"):
        export(copy / "lake", str(copy / name), replace=True)
    assert files(copy) == before


@both
def test_another_warehouses_export_is_replaced_only_on_request(copy, tmp_path, name):
    other = load(tmp_path, {"a.csv": "step,loss\n1,1\n"})
    with pytest.raises(ExportError, match="another warehouse"):
        export(other, str(copy / name))
    export(other, str(copy / name), replace=True)
    assert exported(copy / name) == warehouse_contents(other)


def test_what_is_not_an_export_is_never_overwritten(copy):
    write(copy / "thesis" / "chapter", "mine")
    write(copy / "text.duckdb", "mine")
    write(copy / "out" / "runs" / "notes.txt", "mine")
    for name in ("own.duckdb", "out.duckdb"):
        duckdb.connect(copy / name).execute("create table mine as select 1").close()
    before = files(copy)
    for name in ("thesis", "thesis/chapter", "text.duckdb", "own.duckdb", "out", "out.duckdb"):
        with pytest.raises(ExportError, match=r"not an earlier export|not part of the export"):
            export(copy / "lake", str(copy / name), replace=True)
    for name in ("", "lake", "lake/runlake.duckdb", "lake/data/out"):
        with pytest.raises(UsageError, match="warehouse's own files"):
            export(copy / "lake", str(copy / name), replace=True)
    assert files(copy) == before


@pytest.mark.parametrize("read_only", [True, False])
def test_only_a_client_that_may_write_holds_up_an_export(copy, read_only):
    script = f"import duckdb, sys; held = duckdb.connect(sys.argv[1], {read_only}); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, copy / "out.duckdb"], **pipes) as client:
        client.stdout.readline()
        if read_only:
            assert export(copy / "lake", str(copy / "out.duckdb"), replace=True).changed
        else:
            with pytest.raises(ExportError, match="open for writing"):
                export(copy / "lake", str(copy / "out.duckdb"), replace=True)


@pytest.mark.slow
def test_an_export_that_waits_for_another_then_writes_the_newest_snapshot(copy):
    waiting = threading.Event()
    second = threading.Thread(
        target=lambda: export(copy / "lake", str(copy / "out"), notify=lambda message: waiting.set())
    )
    with filelock.FileLock(copy / ".out.lock"):
        write(copy / ".out.draft" / "new" / "left-by-a-killed-export", "")
        second.start()
        assert waiting.wait(120)
        lake = load(copy, {"late.csv": "step,loss\n1,1\n"})
    second.join()
    assert exported(copy / "out") == warehouse_contents(lake)


@pytest.mark.parametrize(
    "destination",
    [
        "",
        "out.csv",
        "out.iceberg",
        "out.detla",
        "ducklake:x",
        "ducklake:catalog.duckdb",
        "md:analytics",
        "gs://team/bi.delta",
        "mysql://me:sesame@127.0.0.1/db",
        "postgresql+psycopg://me:sesame@127.0.0.1/db",
        "jdbc:postgresql://127.0.0.1/db?password=sesame",
        "postgresql:/me:sesame@127.0.0.1/db",
        "me:sesame@127.0.0.1/db",
        "host=127.0.0.1 password=sesame",
    ],
)
def test_other_destinations_are_refused_without_being_repeated(sample, tmp_path, monkeypatch, destination):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"\.duckdb") as caught:
        export(sample / "lake", destination)
    assert "sesame" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_a_name_with_a_dot_or_a_colon_can_still_be_a_parquet_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team.old").mkdir()
    for name in ("bi.2025", "bi.v2", "bi.parquet", "bi.old/", "team.old", "./md:x", "2025-01-01T12:00"):
        assert local_format(name, local_path(name, resolve("lake"))) == "parquet"


def test_delta_lake_without_its_extra_names_the_extra(sample, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    for module in ("delta", "delta_log"):
        monkeypatch.delitem(sys.modules, f"runlake.warehouse.export.{module}", raising=False)
    with pytest.raises(UsageError, match="`delta` extra"):
        export(sample / "lake", str(tmp_path / "out.delta"))
    assert not list(tmp_path.iterdir())


def test_a_missing_warehouse_creates_nothing(tmp_path):
    with pytest.raises(WarehouseError, match="no warehouse"):
        export(tmp_path / "lake", str(tmp_path / "new" / "out"))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_failed_export_leaves_the_load_committed_and_catches_up(tmp_path):
    write(tmp_path / "logs" / "a.csv", "step,loss\n1,1\n2,0.5\n")
    obstacle = write(tmp_path / "out" / "mine.txt", "")
    command = ("ingest", "logs", "--export", "out")
    failed = run_command(*command, cwd=tmp_path)
    assert (failed.returncode, "not an earlier export" in failed.stderr) == (1, True)
    loaded = warehouse_contents(tmp_path / "lake")
    assert loaded["metrics"].total() == 2

    obstacle.unlink()
    assert run_command(*command, cwd=tmp_path).returncode == 0
    assert exported(tmp_path / "out") == loaded
    assert run_command("export", "out", cwd=tmp_path).stdout.endswith("out is up to date.\n")
