"""A real PostgreSQL server, to which the real MLflow logs what it also logs to a SQLite store."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from postgres_server import PASSWORD, free_port
from support import FIXTURES, query, run_command

import runlake
from runlake.pipelines.extract.formats.mlflow import server
from runlake.warehouse.storage.manifest import read_snapshot

pytestmark = pytest.mark.services

COMPARED = (
    # A file's time says when a run was last seen to grow, and a server has none.
    "select * exclude (run_id, root, path, modified_at, state, last_seen_at) from runs",
    *(f"select * exclude run_id from {name}" for name in ("metrics", "replaced_points", "params", "findings")),
    "select * exclude path from rejects",
)


def answers(lake):
    return [sorted(query(lake, f"select found::text from ({sql}) as found")) for sql in COMPARED]


@pytest.fixture
def log(database, tmp_path):
    """Has MLflow run a function of `log_to_mlflow.py` on both stores."""
    if not shutil.which("uv"):
        pytest.skip("uv is not installed, and it builds MLflow's environment.")
    command = ["uv", "run", "--isolated", "--no-project", "--python", sys.executable]
    command += [f"--with={each}" for each in ("mlflow-skinny==3.18.*", "sqlalchemy", "alembic", "psycopg2-binary")]
    stores = f"sqlite:///{tmp_path}/{database.url.rpartition('/')[2]}.db", database.url.replace(":", "+psycopg2:", 1)
    with subprocess.Popen(
        [*command, "python", "-I", FIXTURES / "log_to_mlflow.py", *stores],
        cwd=tmp_path,
        env=os.environ | {"DO_NOT_TRACK": "1", "MLFLOW_DISABLE_TELEMETRY": "true"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as mlflow:

        def log(name):
            print(name, file=mlflow.stdin, flush=True)
            assert mlflow.stdout.readline() == "done\n"

        yield log


def test_it_gives_what_the_sqlite_store_does_and_fetches_only_what_changed(database, log, tmp_path, monkeypatch):
    log("first")
    database.execute(f"create user reader password '{PASSWORD}'; grant select on all tables in schema public to reader")
    url, (store,) = database.url.replace("://admin:", "+psycopg2://reader:"), tmp_path.glob("*.db")
    lake, twin = tmp_path / "lake", tmp_path / "twin"
    done = run_command("ingest", url, "-w", lake, "--json")
    assert (done.returncode, json.loads(done.stdout)["runs_added"]) == (0, 4), done.stderr
    runlake.ingest(store, twin)
    assert answers(lake) == answers(twin)
    curves = "select list(value order by step)::text from metrics where {} group by run, metric order by 1"
    assert query(lake, curves.format("metric = 'grad_norm' or run like '%no steps'")) == [
        ("[3.5, 1.5, 2.5, 0.5, 4.5, 0.25]",),
        ("[nan, inf, -inf, 0.0, 1e-300]",),
    ]
    assert query(lake, "select count(distinct key) from metrics where key like '%/accuracy'") == [(2,)]

    commits = read_snapshot(lake).number
    database.execute("create table unrelated as select 1")
    database.execute("vacuum full metrics")
    assert not runlake.ingest(url, lake).changed and read_snapshot(lake).number == commits

    log("later")
    fetched, literal = set(), server._literal
    monkeypatch.setattr(server, "_literal", lambda run: fetched.add(run) or literal(run))
    report = runlake.ingest(url, lake)
    runlake.ingest(store, twin)
    assert (report.runs_added, report.runs_updated, len(fetched)) == (1, 2, 3)
    assert answers(lake) == answers(twin)

    shown = run_command("explain", url, "-w", lake)
    assert "train/loss" in shown.stdout and PASSWORD not in shown.stdout + shown.stderr + done.stdout + done.stderr
    stored = query(lake, f"select found::text from read_parquet('{lake}/data/*/*', union_by_name = true) as found")
    assert PASSWORD not in str(stored) and "made-up" not in str(stored)
    assert not any(PASSWORD.encode() in path.read_bytes() for path in lake.rglob("*") if path.is_file())

    before = answers(lake)
    database.execute("revoke select on metrics from reader")
    (error,) = runlake.ingest(url, lake).errors
    assert "permission denied for table metrics" in error and answers(lake) == before


def test_a_database_that_cannot_be_read_is_named_without_its_password(database, tmp_path):
    place = database.url.rpartition("@")[2]
    for url, reason in (
        (database.url, "lacks MLflow's table `experiments`"),
        (f"postgresql://nobody:{PASSWORD}@{place}", "password authentication failed"),
        (f"postgres://{place}_absent?user=admin&password={PASSWORD}", "does not exist"),
        (f"postgresql://admin:{PASSWORD}@127.0.0.1:{free_port()}/mlflow", "refused"),
    ):
        (error,) = runlake.ingest(url, tmp_path).errors
        assert error.startswith("postgresql://127.0.0.1:") and reason in error and PASSWORD not in error
    with pytest.raises(runlake.UsageError, match="%40") as raised:
        runlake.ingest(f"postgresql://admin:a@{PASSWORD}@{place}", tmp_path)
    assert PASSWORD not in str(raised.value)
