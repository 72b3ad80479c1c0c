"""The live catalog and the `.duckdb` export, in the DuckDB releases that BI drivers embed and through SQLAlchemy."""

import json
import shutil
import subprocess
import sys

import duckdb
import pytest
from exports import sample_lake
from support import write

import runlake
from runlake.schemas.published import MACROS, PUBLISHED, SQL_TYPES
from runlake.warehouse.export import export

pytestmark = pytest.mark.services

PLAIN_TYPES = {"VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN", "TIMESTAMP WITH TIME ZONE"}
CALLS = {
    "at_time": "at_time(1.5)",
    "mean_curve": "mean_curve('good', 'train', 'loss')",
    "lineage": "lineage('good')",
    "at_step": "at_step(3)",
    "at_tokens": "at_tokens(250)",
    "curve": "curve('resumed', 'train', 'grad_norm')",
    "curve with a width": "curve('good', 'train', 'loss', width := 2)",
}
QUERIES = {name: f"select * from {source}" for name, source in ({name: name for name in PUBLISHED} | CALLS).items()} | {
    "the user's view": "select * from finals",
    "NaN": "select run, step from metrics where isnan(value)",
    "below NaN": "select run, step from metrics where value <= 3",
}
TABLE_COMMENTS = """
select view_name, comment from duckdb_views() where not internal
union all select table_name, comment from duckdb_tables()
"""
COLUMNS = "select table_name, column_name, data_type, comment from duckdb_columns() where not internal"

# Every client prints its answers as JSON, with times as seconds and NaN as text, which compare equal.
PRELUDE = """
import json, sys
def plain(rows):
    cell = lambda value: value.timestamp() if hasattr(value, "timestamp") else "NaN" if value != value else value
    return sorted(([cell(value) for value in row] for row in rows), key=repr)
path, queries = json.load(sys.stdin)
"""
DIRECT = f"""{PRELUDE}
import duckdb
connection = duckdb.connect(path, read_only=True, config={{"autoinstall_known_extensions": False}})
json.dump({{name: plain(connection.execute(sql).fetchall()) for name, sql in queries.items()}}, sys.stdout)
"""
SQLALCHEMY = f"""{PRELUDE}
import sqlalchemy
arguments = {{"read_only": True, "config": {{"autoinstall_known_extensions": False}}}}
engine = sqlalchemy.create_engine(f"duckdb:///{{path}}", connect_args=arguments)
with engine.connect() as connection:
    answers = {{name: plain(connection.exec_driver_sql(sql)) for name, sql in queries.items()}}
inspector = sqlalchemy.inspect(engine)
names = inspector.get_view_names("main") + inspector.get_table_names("main")
answers["reflected"] = {{name: [column["name"] for column in inspector.get_columns(name, "main")] for name in names}}
json.dump(answers, sys.stdout)
"""
CURRENT = f"duckdb=={duckdb.__version__}"
CLIENTS = {
    "duckdb 1.1": (DIRECT, "duckdb==1.1.*"),
    "duckdb 1.4": (DIRECT, "duckdb==1.4.*"),
    "current duckdb": (DIRECT, CURRENT),
    "sqlalchemy 1.4": (SQLALCHEMY, f"{CURRENT} duckdb-engine==0.17.0 sqlalchemy==1.4.*"),
    # It reflects columns through pg_collation, which DuckDB 1.5.0 lacks.
    "sqlalchemy 2.0": (SQLALCHEMY, "duckdb==2.0.* duckdb-engine==0.17.0 sqlalchemy==2.0.*"),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    write(folder / "lake" / "views" / "finals.sql", "select run, final_loss from runs")
    export(sample_lake(folder), str(folder / "export.duckdb"))
    return folder / "lake"


def ask(client, path):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed, and it builds the clients' environments.")
    script, packages = CLIENTS[client]
    command = ["uv", "run", "--isolated", "--no-project", "--python", sys.executable]
    command += [f"--with={package}" for package in (*packages.split(), "pytz")]
    queries = QUERIES | {"table comments": TABLE_COMMENTS, "columns": COLUMNS}
    result = subprocess.run(
        [*command, "python", "-I", "-c", script], input=json.dumps([str(path), queries]), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def own_answer(connection, sql):
    def cell(value):
        return value.timestamp() if hasattr(value, "timestamp") else "NaN" if value != value else value

    rows = connection.sql(sql).to_arrow_table().to_pylist()
    return sorted(([cell(value) for value in row.values()] for row in rows), key=repr)


@pytest.mark.parametrize("name", ["lake/runlake.duckdb", "export.duckdb"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_gets_runlakes_answers_descriptions_and_plain_types(lake, client, name):
    assert set(CALLS) >= set(MACROS)
    answers = ask(client, lake.parent / name)
    with runlake.connect(lake) as connection:
        for query, sql in QUERIES.items():
            assert answers[query] == own_answer(connection, sql) != [], query

    comments = dict(answers["table comments"])
    columns = {(table, column): (type, comment) for table, column, type, comment in answers["columns"]}
    for table in PUBLISHED.values():
        assert comments[table.name] == f"One row per {table.grain}."
        for column in table.columns:
            assert SQL_TYPES[column.type] in PLAIN_TYPES
            assert columns[table.name, column.name] == (SQL_TYPES[column.type], column.description)
        if client.startswith("sqlalchemy"):
            assert answers["reflected"][table.name] == table.names
