"""Exports to Delta Lake, in a folder and in a bucket."""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from buckets import s3, save
from exports import contents, sample_lake, trainer_log, warehouse_contents
from servers import curve
from support import load, run_command

import runlake
from runlake.errors import ExportError, UsageError
from runlake.schemas.published import PUBLISHED
from runlake.warehouse.export import delta_parts, export, source

pytestmark = pytest.mark.services

NAN_BETWEEN = {"a.csv": "step,loss\n1,1\n2,nan\n3,3\n"}


@pytest.fixture(autouse=True)
def deltalake():
    return pytest.importorskip("deltalake")


@pytest.fixture
def lake(tmp_path):
    return sample_lake(tmp_path / "source")


def table(out, name, version=None):
    from deltalake import DeltaTable

    return DeltaTable(out / name, version)


def sql(delta_table, query):
    from deltalake import QueryBuilder

    return pa.table(QueryBuilder().register("t", delta_table).execute(query).read_all())


def exported(out, versions=None):
    if not isinstance(out, Path):
        # deltalake's queries hold the interpreter's lock, so the server in this process could not answer them.
        with tempfile.TemporaryDirectory() as folder:
            s3().get(f"{out}/", f"{folder}/", recursive=True)
            return exported(Path(folder), versions)
    return contents(lambda name: sql(table(out, name, versions and versions[name]), "select * from t"))


def versions_of(out):
    return json.loads((out / "_runlake.json").read_bytes())["versions"]


def test_later_exports_follow_every_change_and_earlier_versions_stay_readable(lake, place):
    out, history = place / "out.delta", []
    changes = [
        lambda: None,
        lambda: load(lake.parent, {"new.csv": curve(7)}),
        lambda: load(lake.parent, {"good/trainer_state.json": trainer_log(6)}),
        lambda: runlake.tag("new", lake, set={"note": "later"}),
        lambda: run_command("forget", "resumed", "--yes", "-w", lake, check=True),
    ]
    for change in changes:
        change()
        done = export(lake, str(out))
        history.append((versions_of(out), warehouse_contents(lake)))
        assert done.changed
    assert done.removed == 1 and exported(out) == warehouse_contents(lake) and not export(lake, str(out)).changed
    assert all(exported(out, versions) == expected for versions, expected in history[:-1])


def test_only_what_changed_is_written(lake, tmp_path):
    out = tmp_path / "out.delta"
    export(lake, str(out))
    first = set(table(out, "metrics").file_uris())
    added = export(load(lake.parent, {"new.csv": curve(7)}), str(out))
    assert (added.runs, added.points) == (1, 3) and first < set(table(out, "metrics").file_uris())
    # The first change takes a run out of the file that it shares. After that it is written alone.
    export(load(lake.parent, {"seed_0/log.csv": "step,loss\n1,6.1\n2,5.6\n3,5.2\n9,1\n"}), str(out))
    grown = export(load(lake.parent, {"seed_0/log.csv": "step,loss\n1,6.1\n2,5.6\n3,5.2\n9,1\n10,0.5\n"}), str(out))
    assert (grown.runs, grown.points) == (1, 5)
    before = versions_of(out)
    runlake.tag("new", lake, set={"note": "later"})
    assert export(lake, str(out)).points == 0
    assert {name for name, version in versions_of(out).items() if version != before[name]} == {"tags"}


def test_small_files_are_merged_and_long_runs_are_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(delta_parts, "MAX_SMALL_PARTS", 3)
    out, counts = tmp_path / "out.delta", []
    for number in range(5):
        export(lake := load(tmp_path, {f"{number}/log.csv": curve(number)}), str(out))
        counts.append(len(table(out, "metrics").file_uris()))
    assert counts == [1, 2, 3, 2, 3] and exported(out) == warehouse_contents(lake)
    monkeypatch.setattr(delta_parts, "FILE_BYTES", 1)
    monkeypatch.setattr(source, "CHUNK_ROWS", 4)
    export(lake, str(out), replace=True)
    assert len(table(out, "metrics").file_uris()) == 4 and exported(out) == warehouse_contents(lake)


def test_nan_survives_filters_in_datafusion_pyarrow_and_polars(tmp_path):
    pl = pytest.importorskip("polars")
    export(load(tmp_path, NAN_BETWEEN), str(out := tmp_path / "out.delta"))
    metrics, value, field = table(out, "metrics"), pl.col("value"), pc.field("value")
    for condition, in_arrow, in_polars, steps in [
        ("isnan(value)", field.is_nan(), value.is_nan(), [2]),
        ("value <= 3", field <= 3, value <= 3, [1, 3]),
        ("not value <= 3", ~(field <= 3), ~(value <= 3), [2]),
        ("step = 3", pc.field("step") == 3, pl.col("step") == 3, [3]),
    ]:
        assert sql(metrics, f"select step from t where {condition} order by step")["step"].to_pylist() == steps
        assert metrics.to_pyarrow_dataset().to_table(filter=in_arrow)["step"].to_pylist() == steps
        assert pl.scan_delta(str(out / "metrics")).filter(in_polars).collect()["step"].to_list() == steps


def test_duckdbs_delta_extension_reads_the_same(lake, tmp_path):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed, and it builds the client's environment.")
    export(lake, str(out := tmp_path / "out.delta"))
    export(load(lake.parent, NAN_BETWEEN | {"good/trainer_state.json": trainer_log(6)}), str(out))
    queries = [f"select columns(*)::text from {name} order by all" for name in PUBLISHED]
    conditions = ("isnan(value)", "value <= 3", "value > 3", "run = 'a' and value > 3", "step > 5")
    queries += [f"select run, metric, step from metrics where {each} order by all" for each in conditions]
    script = f"""
import duckdb, duckdb_extension_delta, json, pathlib
connection = duckdb.connect(config={{"autoinstall_known_extensions": False}}).execute("set timezone = 'UTC'")
connection.load_extension(str(next(pathlib.Path(duckdb_extension_delta.__file__).parent.rglob("*.duckdb_extension"))))
for name in {list(PUBLISHED)}:
    connection.execute(f"create view {{name}} as from delta_scan('{out}/{{name}}')")
print(json.dumps([connection.execute(query).fetchall() for query in {queries}]))
"""
    client = ["uv", "run", "--isolated", "--no-project", "--python", sys.executable]
    client += ["--with=duckdb==1.5.5", "--with=duckdb-extension-delta==1.5.5", "python", "-I", "-c", script]
    done = subprocess.run(client, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with runlake.connect(lake) as connection:
        connection.execute("set timezone = 'UTC'")
        expected = [list(map(list, connection.execute(query).fetchall())) for query in queries]
    assert all(expected[-len(conditions) :]) and json.loads(done.stdout) == expected


@pytest.mark.parametrize("is_first", [True, False])
def test_the_next_export_finishes_one_that_was_cut_short(lake, place, monkeypatch, is_first):
    from runlake.warehouse.export.delta_log import DeltaLog

    out, commit = place / "out.delta", DeltaLog.commit
    if not is_first:
        export(lake, str(out))
    load(lake.parent, {"good/trainer_state.json": trainer_log(6), "new.csv": curve(7)})
    left = iter(range(5))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(DeltaLog, "commit", lambda *arguments: (next(left), commit(*arguments))[1])
        export(lake, str(out))
    assert export(lake, str(out)).changed and exported(out) == warehouse_contents(lake)


@pytest.mark.parametrize("is_first", [True, False])
def test_of_two_exports_that_race_to_a_bucket_one_fails_and_no_row_is_doubled(lake, bucket, monkeypatch, is_first):
    out, write_part = bucket / "out.delta", delta_parts.write_part
    if not is_first:
        export(lake, str(out))
    load(lake.parent, {"new.csv": curve(7)})

    def overtaken(*arguments):
        monkeypatch.setattr(delta_parts, "write_part", write_part)
        export(lake, str(out))
        return write_part(*arguments)

    monkeypatch.setattr(delta_parts, "write_part", overtaken)
    with pytest.raises(ExportError, match="Something else wrote"):
        export(lake, str(out))
    assert exported(out) == warehouse_contents(lake) and not export(lake, str(out)).changed


def test_a_refusal_by_the_store_is_reported_and_a_passing_fault_is_retried(lake, bucket, proxy):
    out, seen = bucket / "out.delta", set()
    proxy.fault = lambda request: 403 if request.method == "PUT" and "_delta_log" in request.path else None
    with pytest.raises(ExportError, match=r"runs could not be updated.*403"):
        export(lake, str(out))
    proxy.fault = lambda request: None if request[:2] in seen else seen.add(request[:2]) or 503
    export(lake, str(out))
    proxy.fault = lambda request: None
    assert exported(out) == warehouse_contents(lake)


def test_tables_that_someone_has_edited_are_mended(lake, tmp_path, deltalake):
    export(lake, str(out := tmp_path / "out.delta"))
    table(out, "metrics").delete("step = 2")
    deltalake.write_deltalake(out / "params", sql(table(out, "params"), "select * from t"), mode="append")
    table(out, "files").alter.add_columns(deltalake.Field("mine", "string"))
    shutil.rmtree(out / "tags")
    assert export(lake, str(out)).changed and exported(out) == warehouse_contents(lake)
    assert not export(lake, str(out)).changed


def test_a_table_of_an_earlier_release_gains_its_new_column(lake, tmp_path, monkeypatch):
    from runlake.warehouse.export import delta

    out, ingests = tmp_path / "out.delta", PUBLISHED["ingests"]
    older = replace(ingests, columns=ingests.columns[:-1])
    with monkeypatch.context() as patch:
        patch.setitem(PUBLISHED, "ingests", older)
        patch.setattr(delta, "GROUPS", (*source.GROUPS[:-1], replace(source.GROUPS[-1], tables=(older,))))
        export(lake, str(out))
    assert export(lake, str(out)).changed and exported(out) == warehouse_contents(lake)
    assert sql(table(out, "ingests", 0), "select * from t").column_names == older.names
    assert table(out, "ingests").schema().fields[0].metadata == {"comment": ingests.columns[0].description}


def test_what_is_not_this_warehouses_delta_export_is_left_alone(lake, place, tmp_path):
    save(place / "thesis.delta" / "chapter.txt", "mine")
    save(place / "table.delta" / "_delta_log" / f"{0:020}.json", "{}")
    save(place / "parquet.delta" / "_runlake.json", '{"sizes": {}}')
    for name in ("thesis.delta", "table.delta", "parquet.delta"):
        with pytest.raises(ExportError, match="not an earlier export to Delta Lake"):
            export(lake, str(place / name), replace=True)
        assert len([path for path in (place / name).rglob("*") if path.is_file()]) == 1
    export(lake, str(out := place / "out.delta"))
    other = load(tmp_path / "other", NAN_BETWEEN)
    with pytest.raises(ExportError, match="another warehouse"):
        export(other, str(out))
    export(other, f"{out}/", replace=True)
    assert exported(out) == warehouse_contents(other)


def test_a_path_is_taken_as_it_is_or_refused(lake, place):
    out = place / "it's #1 é 100%.delta"
    assert [export(lake, str(out)).changed for _ in range(2)] == [True, False]
    assert (out / "runs" / "_delta_log" / f"{0:020}.json").exists()
    with pytest.raises(UsageError, match="misread '%20'"):
        export(lake, str(place / "a%20b.delta"))
    with pytest.raises(UsageError, match=r"no \.iceberg export"):
        export(lake, str(place / "out.iceberg"))


def test_an_export_among_the_logs_is_not_loaded(tmp_path):
    export(lake := load(tmp_path, NAN_BETWEEN), str(tmp_path / "logs" / "out.delta"))
    before = warehouse_contents(lake)
    assert warehouse_contents(load(tmp_path, {})) == before
