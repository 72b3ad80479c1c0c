"""Provenance, trackers' tags and system metrics: from the real trackers' files, and through a warehouse's life."""

import json
import re
import shlex
import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest
from support import FIXTURES, ROOT, load, query, run_command, write
from tracker_logs import field, history, wandb_file, wandb_stats

import runlake
from runlake.pipelines.extract import databases, excerpts
from runlake.warehouse.export import export
from runlake.warehouse.verify import verify

REAL = FIXTURES / "provenance"
SECRET = "correct-horse-battery"
COMMAND = "train.py --name 'first try' --hub_token [redacted]"
WANDB = "wandb/wandb/base"
WITH_GPUS = ["mlflow/mlflow/demo/base", "mlflow/mlruns/ID/base", "trackio/demo/base", "trackio_inbox/demo/base"]
RUN = r"regexp_replace(run, '\d{9,}', 'ID')"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    runlake.ingest(REAL, lake := tmp_path_factory.mktemp("real"))
    return lake


@pytest.fixture(scope="module")
def ask(lake):
    with runlake.connect(lake) as connection:
        yield lambda sql: connection.sql(sql).fetchall()


def test_each_tracker_says_who_ran_what(ask):
    assert ask(f"select {RUN}, username, host, command, job_id, project from provenance order by 1") == [
        ("hydra/job", None, None, "train +lr=0.01 +hub_token=[redacted]", None, None),
        ("mlflow/mlflow/demo/base", "user", None, "train.py", None, "demo"),
        ("mlflow/mlruns/ID/base", "user", None, "train.py", None, "demo"),
        ("trackio/demo/base", None, None, f"python {COMMAND}", None, "demo"),
        ("trackio_inbox/demo/base", None, None, f"python {COMMAND}", None, "demo"),
        (WANDB, "user", "host", COMMAND, "4242", "demo"),
        ("wandb/wandb/fork", None, "host", None, None, "demo"),
    ]
    commit = next(REAL.rglob("mlflow.source.git.commit")).read_text()
    assert ask("select distinct git_commit from provenance where run <> 'hydra/job'") == [(commit,)]
    assert ask("select count(*) from provenance where git_remote like 'https://%example.org/team/project.git'") == [
        (4,)
    ]
    assert ask("select distinct file_owner from provenance") == [((REAL / "trackio/demo.db").owner(),)]


def test_no_secret_of_a_command_is_stored(lake):
    stored = duckdb.sql(f"select rows::text from read_parquet('{lake}/**/*.parquet', union_by_name = true) as rows")
    text = str(stored.fetchall())
    assert "--hub_token" in text and SECRET not in text


def test_a_fork_in_wandb_names_its_parent(ask):
    found = ask("select run, parent_run, parent_step from provenance where parent_run_id is not null")
    assert found == [("wandb/wandb/fork", WANDB, 2)]


def test_tags_and_notes_come_along_as_they_last_were(ask):
    described = [("data", "v2"), ("note", "cleaned data")]
    assert ask(f"select {RUN}, key, value from tags order by all") == [
        *((run, *tag) for run in WITH_GPUS[:2] for tag in described),
        *((WANDB, *tag) for tag in [("baseline", None), *described]),
    ]


@pytest.mark.parametrize("run", WITH_GPUS)
def test_gpus_have_one_name_and_unit_in_every_tracker(ask, run):
    assert ask(
        f"select distinct metric, value from system_metrics where {RUN} = '{run}' and device = 1 order by 1"
    ) == [
        ("gpu_memory_bytes", 8e9),
        ("gpu_memory_percent", 50),
        ("gpu_power_watts", 250),
        ("gpu_utilization_percent", 90),
    ]
    cost = f"select devices, device_hours * 3600 / runtime_s from runs join hyperparameters using (run) where {RUN} = "
    assert ask(f"{cost} '{run}'") == [(2, pytest.approx(2))]


def test_cpu_and_memory_are_sampled_while_the_run_lasts_and_are_no_metrics(ask):
    found = ask(
        f"""
        select {RUN}, list(distinct metric order by metric) from system_metrics join runs using (run_id, run)
        where device is null and value between 0 and 100 and abs(epoch(wall_time - started_at)) < 60
        group by all order by 1
        """
    )
    assert found == [(run, ["cpu_percent", "memory_percent"]) for run in (*WITH_GPUS, WANDB)]
    assert ask("select distinct metric from metrics") == [("loss",)]


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("run-base.wandb", ["alerts.* done", "artifacts.* weights", "console text", "disk, network", "versions"]),
        ("mlflow.db", ["table.* datasets", "GPUs power_usage_percentage", "disk, network"]),
        ("demo.db", ["table.* alerts", "total_memory", "swap", "versions"]),
        (".jsonl", ["record.* alert", "total_memory"]),
    ],
)
def test_what_is_left_out_is_named_and_is_no_fault(ask, file, words):
    rows = ask(f"select concat_ws(' ', reason, key, raw) from rejects where ends_with(path, '{file}')")
    assert [word for word in words if not any(re.search(word, text) for (text,) in rows)] == []
    assert ask("select sum(rejected) from files") == [(0,)]


@pytest.mark.slow
def test_the_manual_shows_real_output(lake):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("provenance.md", "moving.md"))
    shown = re.findall(r"```console\n\$ runlake (.*?)\n(.*?)```", pages, re.DOTALL)
    assert len(shown) == 4
    for command, output in shown:
        printed = " ".join(run_command(*shlex.split(command), "-w", lake).stdout.split())
        assert [part for part in output.split("...") if " ".join(part.split()) not in printed] == []


def sampled_run(samples, first_tag="baseline"):
    """A `.wandb` file with a point and a sample for each minute."""
    run = field(17, field(1, "abc") + field(10, first_tag) + field(10, "ship") + field(13, "node1"))
    points = history(*({"loss": 9.1234 / (at + 1), "_timestamp": 1.7e9 + 60 * at} for at in range(samples)))
    stats = (wandb_stats(1.7e9 + 60 * at, {"gpu.0.gpu": 90, "gpu.0.temp": 60}) for at in range(samples))
    return wandb_file(run, *(record for pair in zip(points, stats, strict=True) for record in pair))


def facts(lake):
    return query(
        lake,
        """
        select run, host, job_id, devices,
            (select list(key order by key) from tags where run_id = provenance.run_id),
            (select count(*) from system_metrics where run_id = provenance.run_id)
        from provenance join hyperparameters using (run_id, run) order by run
        """,
    )


def test_a_removed_tag_stays_removed_when_the_log_grows_and_can_be_set_again(tmp_path):
    lake = load(tmp_path, {"a/run-abc.wandb": sampled_run(3)})
    runlake.tag("a/abc", lake, remove="baseline", set={"ship": "later"})
    load(tmp_path, {"a/run-abc.wandb": sampled_run(5)})
    assert query(lake, "select key, value from tags") == [("ship", "later")]
    runlake.tag("a/abc", lake, set="baseline", remove="ship")
    assert query(lake, "select key, value from tags") == [("baseline", None)]


@pytest.mark.slow
def test_the_facts_last_through_merges_splits_moves_and_lost_logs_and_go_with_a_purge(tmp_path):
    logs = tmp_path / "logs"
    printed = "".join(f"step {step} loss {1 / step:.4f}\n" for step in range(5, 12))
    lake = load(tmp_path, {"a/run-abc.wandb": sampled_run(4), "b/slurm-77.out": printed})
    runlake.tag("a/abc", lake, remove="baseline")
    apart = [("a/abc", "node1", None, 1, ["ship"], 4), ("b/slurm-77", None, "77", None, None, 0)]
    assert facts(lake) == apart

    assert run_command("merge", "a/abc", "b/slurm-77", "-w", lake).returncode == 0
    (merged,) = facts(lake)
    assert merged[1:] == ("node1", "77", 1, ["ship"], 4)
    assert run_command("split", merged[0], "-w", lake).returncode == 0
    assert facts(lake) == apart

    (logs / "a").rename(logs / "moved")
    load(tmp_path, {})
    moved = [apart[1], ("moved/abc", *apart[0][1:])]
    assert facts(lake) == moved
    shutil.rmtree(logs)
    load(tmp_path, {})
    assert facts(lake) == moved and verify(lake) == []

    export(lake, str(tmp_path / "copy.duckdb"))
    with duckdb.connect(tmp_path / "copy.duckdb", read_only=True) as copy:
        counts = "select (select count(*) from system_metrics), (select max(host) from provenance), count(*)"
        assert copy.sql(f"{counts} from tags, lineage('moved/abc')").fetchall() == [(4, "node1", 1)]

    assert run_command("forget", "moved/abc", "--purge", "-w", lake).returncode == 0
    stored = duckdb.sql(f"select rows::text from read_parquet('{lake}/**/*.parquet', union_by_name = true) as rows")
    assert not re.search("node1|baseline|ship|gpu_utilization", str(stored.fetchall()))


def test_metadata_of_an_older_wandb_describes_its_attempt_and_outlives_its_file(tmp_path):
    metadata = {
        "username": "user",
        "gpu": "A100",
        "program": "/code/a.py",
        "args": ["-p", "1"],
        "slurm": {"job_id": "7"},
    }
    folder, other = "wandb/run-20240101_000000-abc", "wandb/run-20240102_000000-xyz"
    files = {f"{folder}/run-abc.wandb": sampled_run(2), f"{other}/run-xyz.wandb": wandb_file(*history({"loss": 1}))}
    lake = load(tmp_path, files | {f"{folder}/files/wandb-metadata.json": json.dumps(metadata)})
    sql = "select username, gpu, command, job_id from provenance order by run"
    assert query(lake, sql) == (expected := [("user", "A100", "/code/a.py -p 1", "7"), (None,) * 4])
    shutil.rmtree(tmp_path / "logs" / folder / "files")
    assert query(load(tmp_path, {f"{folder}/run-abc.wandb": sampled_run(3)}), sql) == expected


def test_the_last_jobs_output_describes_the_run_beside_it(tmp_path):
    sql = "select job_id, host from provenance"
    for job, rows in ((8, "1,3\n"), (9, "1,3\n2,2\n")):
        write(tmp_path / "logs/a/metrics.csv", f"step,loss\n{rows}")
        assert query(load(tmp_path, {f"a/slurm-{job}.out": f"Hostname: n{job}\n"}), sql) == [(f"{job}", f"n{job}")]


def everything(lake):
    return facts(lake), query(lake, "from system_metrics order by all"), query(lake, "from rejects order by all")


def fail(*arguments):
    raise AssertionError("The long log was read whole.")


@pytest.mark.slow
def test_a_long_wandb_file_is_read_on_with_its_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "EXCERPT_BYTES", 32768)
    lake = load(tmp_path, {"a/run-abc.wandb": sampled_run(3000)})
    with monkeypatch.context() as patch:
        patch.setattr("runlake.pipelines.runners.stages._read_whole", fail)
        load(tmp_path, {"a/run-abc.wandb": sampled_run(3010)})
    runlake.ingest(tmp_path / "logs", tmp_path / "fresh")
    assert everything(lake) == everything(tmp_path / "fresh") and facts(lake)[0][-1] == 3010


@pytest.mark.slow
def test_trackios_samples_load_when_only_they_grow_and_a_long_run_is_still_read_on(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "EXCERPT_ROWS", 4)
    database = write(tmp_path / "logs/demo.db", (REAL / "trackio/demo.db").read_bytes())

    def add(steps, minute):
        with closing(sqlite3.connect(database)) as connection, connection:
            for table, columns, rows in (
                ("metrics", "step, metrics", [(step, json.dumps({"loss": 1 / step})) for step in steps]),
                ("system_metrics", "metrics", [('{"gpu/0/utilization": 5, "gpu/0/temp": 50}',)]),
            ):
                values = f"run_id, run_name, '2099-01-01T00:0{minute}:00', {', '.join('?' * (columns.count(',') + 1))}"
                insert = f"insert into {table} (run_id, run_name, timestamp, {columns}) select {values} from configs"
                connection.executemany(insert, rows)
        return load(tmp_path, {})

    before = facts(add(range(4, 60), 1))[0][-1]
    with monkeypatch.context() as patch:
        patch.setattr("runlake.pipelines.runners.stages.renew", lambda *given: fail() if given[2] else ([], []))
        add([], 2)
        lake = add(range(60, 63), 3)
    runlake.ingest(tmp_path / "logs", tmp_path / "fresh")
    assert everything(lake) == everything(tmp_path / "fresh") and facts(lake)[0][-1] == before + 2
