"""The catalog file, connections, and the user's own views."""

import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import duckdb
import pytest
from stored_rows import build, contents, load, losses
from support import query, write

from runlake import connect
from runlake.errors import UsageError
from runlake.schemas.published import LAST_LOADS, MACROS, PUBLISHED, SQL_TYPES
from runlake.schemas.stored import STORED
from runlake.warehouse.query.connection import execute_read_only
from runlake.warehouse.writer import Writer


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return load(tmp_path_factory.mktemp("lake"), a=[1, 2])


def catalog(root):
    return duckdb.connect(root / "runlake.duckdb", read_only=True)


def idle_load(root):
    said = []
    with Writer(root, notify=said.append):
        return said


@pytest.mark.parametrize("full", [False, True], ids=["empty", "full"])
def test_views_have_the_declared_columns_types_and_comments(tmp_path, full):
    build(tmp_path, **{name: [{}] for name in STORED if full})
    with catalog(tmp_path) as connection:
        views = connection.sql("select view_name, comment from duckdb_views() where not internal").fetchall()
        declared = PUBLISHED | {LAST_LOADS.name: LAST_LOADS}
        assert dict(views) == {name: f"One row per {table.grain}." for name, table in declared.items()}
        columns = connection.sql(
            "select table_name, list((column_name, data_type, comment) order by column_index) "
            "from duckdb_columns() where not internal group by table_name"
        ).fetchall()
        assert dict(columns) == {
            name: [(column.name, SQL_TYPES[column.type], column.description) for column in table.columns]
            for name, table in declared.items()
        }
        assert not any("[" in kind for _, described in columns for _, kind, _ in described)
        macros = connection.sql("select function_name from duckdb_functions() where not internal").fetchall()
        assert {name for (name,) in macros} == set(MACROS)
        [(tags,)] = connection.sql("select tags from duckdb_databases() where database_name = 'runlake'").fetchall()
        assert tags["storage_version"].startswith("v1.0.0")


def test_a_plain_client_attaches_the_catalog_from_anywhere_under_any_name(lake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect() as connection:
        connection.execute(f"attach '{lake / 'runlake.duckdb'}' as other (read_only)")
        assert connection.sql("select step, loss from other.train_log order by step").fetchall() == [(10, 1), (20, 2)]
        assert connection.sql("select value from other.curve('a', 'train', 'loss')").fetchall() == [(1,), (2,)]
        for name in ("best_checkpoints", "at_step(99)", "at_tokens(99)"):
            assert connection.sql(f"from other.{name}").fetchall() == []


@pytest.mark.parametrize("name", ["g[1]", "g*", "g?", "step=9", 'it\'s "x"; é {a,b} %41 #', "stored.runs", "a\\b"])
def test_any_folder_name_works(lake, tmp_path, name):
    # A neighbour that the name would match as a glob.
    decoy = shutil.copytree(lake, tmp_path / "g1")
    root = shutil.copytree(lake, tmp_path / name)
    for path in decoy.rglob("*.parquet"):
        path.write_bytes(b"")
    assert idle_load(root) == []
    # DuckDB itself cannot open a database file at some of these paths.
    for connection in (connect(root), duckdb.connect(shutil.copy(root / "runlake.duckdb", tmp_path))):
        with connection:
            assert connection.sql("select step from metrics order by step").fetchall() == [(10,), (20,)]


def test_a_moved_warehouse_works_at_once_and_its_catalog_after_a_load(tmp_path):
    moved = load(tmp_path / "old", a=[1]).rename(tmp_path / "new")
    assert losses(connect(moved)) == {"a": [1]}
    idle_load(moved)
    assert losses(catalog(moved)) == {"a": [1]}


@pytest.mark.parametrize("harm", [os.unlink, lambda path: path.write_text("junk")])
def test_a_lost_catalog_is_built_again(tmp_path, harm):
    harm(load(tmp_path, a=[1]) / "runlake.duckdb")
    idle_load(tmp_path)
    assert losses(catalog(tmp_path)) == {"a": [1]}


def test_a_client_that_writes_to_the_catalog_blocks_and_breaks_nothing(tmp_path):
    script = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); c.execute('drop view metrics'); print(); input()"
    command = [sys.executable, "-u", "-c", script, load(tmp_path, a=[1]) / "runlake.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        assert (tmp_path / "runlake.duckdb.wal").exists()
        load(tmp_path, b=[2])
        client.kill()
    assert losses(catalog(tmp_path)) == {"a": [1], "b": [2]}


def test_the_default_warehouse_and_time_zone(lake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RUNLAKE_WAREHOUSE", raising=False)
    shutil.copytree(lake, "lake")
    with connect() as connection:
        noon = "timestamptz '2025-01-01 14:00:00+02'"
        assert connection.cursor().sql(f"select {noon}, {noon}::varchar").fetchall() == [
            (datetime(2025, 1, 1, 12, tzinfo=UTC), "2025-01-01 12:00:00+00")
        ]
    os.rename("lake", "other")
    monkeypatch.setenv("RUNLAKE_WAREHOUSE", "other")
    assert losses(connect()) == {"a": [1, 2]}


def test_user_views_appear_everywhere_and_broken_ones_are_reported(tmp_path):
    load(tmp_path, a=[1, 2])
    for name, sql in {
        "a first": "\ufeff-- Needs a later file.\nselect twice(total) as answer from totals; -- the end",
        "b": "create view totals as select sum(value) as total from metrics; /* and */ create macro twice(x) as 2 * x",
        "half": "create view half as select 1; create view other_half as select nothing",
        "runs": "select 1",
        "taken": 'create or replace view main."Metrics" as select 1',
        "writes": f"copy (select 1) to '{tmp_path / 'out.csv'}'",
        "typo": "selct 1",
    }.items():
        write(tmp_path / "views" / f"{name}.sql", sql)
    write(tmp_path / "views" / "binary.sql", b"\xff\xfe\x00")
    said = idle_load(tmp_path)
    assert [message.split(".sql")[0].rpartition(os.sep)[2] for message in said] == [
        *("binary", "half", "runs", "taken", "typo", "writes")
    ]
    assert idle_load(tmp_path) == said
    for connection in (connect(tmp_path), catalog(tmp_path)):
        with connection:
            assert connection.sql('from "a first"').fetchall() == [(6,)]
            with pytest.raises(duckdb.CatalogException):
                connection.sql("from half")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    "sql",
    [
        "copy (select 1) to '{data}'",
        "select 1; copy (select 1) to '{data}'; select 2",
        "/* plan */ explain analyze copy (select 1) to '{data}'",
        "explain (analyze, format json) copy (select 1) to '{data}'",
        "copy (pivot metrics on metric using count(*)) to '{data}'",
        "with saved as (copy (select 1) to '{data}') select 1",
        "attach '{lake}/runlake.duckdb' as c; drop view c.runs",
        "export database '{lake}'",
        "set profiling_output = '{lake}/p.json'; set enable_profiling = 'json'; select 1",
        "pragma profile_output = '{lake}/p.json'; select 1",
        "set log_query_path = '{lake}/log'; select 1",
        "from enable_logging(storage_path = '{lake}/log.csv'); select 1",
        "set secret_directory = '{lake}/secrets'; select 1",
        "create persistent secret s (type http, bearer_token 'x'); select 1",
        "create secret s in local_file (type http, bearer_token 'x'); select 1",
        "drop view runs",
        "create table kept as select 1",
        "-- nothing",
    ],
)
def test_a_query_cannot_change_the_warehouse(lake, sql, monkeypatch):
    monkeypatch.setenv("HOME", str(lake))  # Where DuckDB would store a secret.
    before = contents(lake)
    # DuckDB 1.5 cannot parse a `copy` inside `with`, which `runlake sql` reports as bad usage too.
    with pytest.raises((UsageError, duckdb.ParserException) if sql.startswith("with") else UsageError):
        execute_read_only(lake, sql.format(lake=lake, data=next(lake.rglob("*.parquet"))))
    assert contents(lake) == before


@pytest.mark.parametrize(
    "sql",
    [
        "select run from runs join '{csv}' using (run) where team = 'copy'",
        "create temp table t as from runs; set variable n = 1; select run from t limit getvariable('n');",
        "set threads = 1; set time zone 'CET'; create secret (type http, bearer_token 'x'); select min(run) from runs",
        "pivot metrics on metric using count(*) group by run",
    ],
)
def test_a_query_can_prepare_pivot_and_join_the_users_files(lake, tmp_path, sql):
    csv = write(tmp_path / "teams.csv", "run,team\na,copy\n")
    assert [row[0] for row in execute_read_only(lake, sql.format(csv=csv)).fetchall()] == ["a"]


@pytest.mark.parametrize("sql", ["explain (select 1)", "explain analyze from runs", "describe runs", "show tables"])
def test_a_query_can_look_around_and_leaves_no_trace(lake, sql):
    before = contents(lake)
    assert execute_read_only(lake, sql).fetchall()
    assert query(lake, "select current_setting('autoinstall_known_extensions')") == [(False,)]
    assert contents(lake) == before
