"""Exports to a real PostgreSQL server."""

import json
import random
import shutil
import threading
import traceback

import pyarrow as pa
import pytest
from exports import damage_points, rows_of, sample_lake, trainer_log, warehouse_contents
from postgres_server import PASSWORD, free_port
from support import load, query, run_command

import runlake
from runlake.errors import ExportError
from runlake.pipelines.ingest import forget
from runlake.schemas.published import MACROS, PUBLISHED
from runlake.warehouse.export import export, source

pytestmark = pytest.mark.services

GROWN = {"good/trainer_state.json": trainer_log(6)}


@pytest.fixture
def lake(tmp_path, database):
    """A warehouse that has been exported once."""
    lake = sample_lake(tmp_path)
    export(lake, database.url)
    return lake


def before_copying(monkeypatch, table, action):
    """Run `action` once in the middle of the next export, when old rows are deleted and some new ones sent."""
    from runlake.warehouse.export.postgres_session import Session

    copy, pending = Session.copy, [action]

    def interrupted(session, name, rows):
        if name == table and pending:
            pending.pop()()
        copy(session, name, rows)

    monkeypatch.setattr(Session, "copy", interrupted)


def test_every_table_is_copied_row_for_row_with_keys_and_comments(lake, database):
    expected = warehouse_contents(lake)
    assert all(expected.values())
    assert database.contents() == expected
    odd = database.column("select value::text from runlake.metrics where abs(value) >= 'Infinity' order by 1")
    assert odd == ["-Infinity", "Infinity", "NaN"]
    keyed = database.column("select table_name::text from information_schema.key_column_usage")
    assert set(keyed) >= {name for name, table in PUBLISHED.items() if table.key}
    indexes = database.column("select indexdef from pg_indexes where tablename = 'metrics'")
    assert sorted(index.partition("btree ")[2] for index in indexes) == [
        "(run, metric, split)",
        "(run_id, split, metric, step)",
    ]
    assert database.column("select obj_description('runlake.runs'::regclass)") == ["One row per training."]
    assert database.column("select col_description('runlake.metrics'::regclass, 9)") == ["The name as logged."]


def test_only_what_changed_is_sent_again(lake, database, tmp_path):
    writers = "select distinct xmin::text from runlake.metrics where run <> 'good'"
    first = database.column(writers)
    assert not export(lake, database.url).changed
    done = export(load(tmp_path, GROWN), database.url)
    assert (done.runs, done.points, done.removed) == (1, 18, 0)
    assert database.column(writers) == first
    assert database.contents() == warehouse_contents(lake)


def test_renamed_superseded_and_forgotten_runs_follow(lake, database, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BATCH_POINTS", 10)
    (tmp_path / "logs" / "good").rename(tmp_path / "logs" / "better")
    export(load(tmp_path, {"resumed.csv": "step,loss\n1,9\n2,8\n"}), database.url)
    assert {"better", "resumed", "resumed#1"} < set(database.column("select run from runlake.metrics"))
    assert database.contents() == warehouse_contents(lake)

    forget(["better"], lake, print)
    done = export(lake, database.url)
    assert (done.runs, done.removed) == (0, 1)
    assert database.contents() == warehouse_contents(lake)


def test_a_restored_warehouse_that_went_another_way_is_followed(lake, database, tmp_path):
    shutil.copytree(lake, tmp_path / "backup")
    export(load(tmp_path, GROWN), database.url)
    shutil.rmtree(lake)
    (tmp_path / "backup").rename(lake)
    export(load(tmp_path, {"good/trainer_state.json": trainer_log(8)}), database.url)
    assert database.contents() == warehouse_contents(lake)


@pytest.mark.parametrize("replace", [False, True])
def test_readers_see_the_earlier_snapshot_meanwhile_and_their_views_last(
    lake, database, tmp_path, monkeypatch, replace
):
    database.execute("create view public.mine as select max(step) from runlake.train_log where run = 'good'")
    earlier, seen = database.contents(), []
    before_copying(monkeypatch, "ingests", lambda: seen.append(database.contents()))
    export(load(tmp_path, GROWN), database.url, replace=replace)
    assert seen == [earlier]
    assert database.column("select * from public.mine") == [6]


def test_a_connection_lost_midway_leaves_the_earlier_snapshot(lake, database, tmp_path, monkeypatch):
    cut = "select pg_terminate_backend(pid, 10000) from pg_stat_activity where application_name = 'runlake'"
    earlier = database.contents()
    before_copying(monkeypatch, "train_log", lambda: database.execute(cut))
    with pytest.raises(ExportError, match="Export again"):
        export(load(tmp_path, GROWN), database.url)
    assert database.contents() == earlier
    export(lake, database.url)
    assert database.contents() == warehouse_contents(lake) != earlier


def test_a_damaged_warehouse_leaves_the_earlier_snapshot(lake, database):
    earlier = database.contents()
    damage_points(lake)
    with pytest.raises(ExportError, match="runlake verify"):
        export(lake, database.url, replace=True)
    assert database.contents() == earlier


def test_rows_that_stop_coming_are_not_taken_for_all(lake, database, monkeypatch):
    earlier, rows = database.contents(), source.SnapshotReader.rows

    def cut_short(chunks):
        yield from chunks
        raise OSError("the disk went away")

    def failing(*arguments):
        for table, chunks in rows(*arguments):
            yield table, pa.RecordBatchReader.from_batches(chunks.schema, cut_short(chunks))

    monkeypatch.setattr(source.SnapshotReader, "rows", failing)
    with pytest.raises(ExportError, match="the disk went away"):
        export(lake, database.url, replace=True)
    assert database.contents() == earlier


def test_two_exports_at_once_take_turns(database, tmp_path, monkeypatch):
    lake, waiting = sample_lake(tmp_path), threading.Event()
    database.execute(
        f"alter database {database.url.rpartition('/')[2]} set default_transaction_isolation = serializable"
    )
    second = threading.Thread(target=lambda: export(lake, database.url, notify=lambda message: waiting.set()))

    def overtake():
        second.start()
        assert waiting.wait(120)
        load(tmp_path, GROWN)

    before_copying(monkeypatch, "metrics", overtake)
    export(lake, database.url)
    second.join()
    assert database.contents() == warehouse_contents(lake)


def test_tables_and_columns_of_a_newer_release_are_added(lake, database, monkeypatch):
    database.execute("alter table runlake.metrics drop column epoch")
    database.execute("create view public.mine as select run from runlake.metrics")
    seen = []
    before_copying(monkeypatch, "ingests", lambda: seen.extend(database.column("select * from public.mine")))
    export(lake, database.url)
    assert "good" in seen
    assert database.contents() == warehouse_contents(lake)

    database.execute("drop table runlake.findings")
    export(lake, database.url)
    assert database.contents() == warehouse_contents(lake)


def test_other_peoples_tables_are_left_alone(lake, database, tmp_path):
    other = load(tmp_path / "other", {"a.csv": "step,loss\n1,1\n"})
    with pytest.raises(ExportError, match="another warehouse"):
        export(other, database.url)
    database.execute("create table public.runs as select 'mine' as run")
    with pytest.raises(ExportError, match="not from an export"):
        export(other, f"{database.url}?schema=public", replace=True)
    export(other, f"{database.url}?schema=Team%20%22B%22")
    assert database.contents('"Team ""B"""') == warehouse_contents(other)
    assert database.contents() == warehouse_contents(lake)
    assert database.column("select run from public.runs") == ["mine"]

    export(other, database.url, replace=True)
    assert database.contents() == warehouse_contents(other)


def test_a_user_who_was_only_given_a_schema_can_export(database, tmp_path):
    database.execute(f"create user loader password '{PASSWORD}'; create schema runlake authorization loader")
    export(sample_lake(tmp_path), database.url.replace("admin:", "loader:"))
    assert database.contents() == warehouse_contents(tmp_path / "lake")


def test_text_that_postgres_cannot_hold_or_index_blocks_nothing(database, tmp_path):
    long = random.Random(0).randbytes(2000).hex()
    rows = [{"step": step, "loss": 1, "a\0b": 2, f"{long}_x": 3, f"{long}_y": 4} for step in (1, 2)]
    export(load(tmp_path, {"a.jsonl": "".join(json.dumps(row) + "\n" for row in rows)}), database.url)
    points = database.table("select metric, key, value from runlake.metrics where step = 1 order by value")
    assert points["value"].to_pylist() == [1, 2, 3, 4]
    assert points["key"][1].as_py() == "a\u2400b"
    assert len(set(points["metric"].to_pylist())) == 4


def test_the_password_is_never_shown(postgres, lake, database, tmp_path):
    place = postgres.rpartition("@")[2]
    for url in (
        f"postgresql://nobody:{PASSWORD}@{place}/postgres",
        f"postgresql://{place}/absent?user=admin&password={PASSWORD}",
        f"postgresql://admin:{PASSWORD}@127.0.0.1:{free_port()}/postgres",
        f"{database.url}?no_such_option=1",
        f"{database.url}?schema=pg_reserved",
    ):
        with pytest.raises(ExportError, match=r"127\.0\.0\.1") as caught:
            export(lake, url)
        assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    done = run_command("export", database.url, "--replace", "-w", lake)
    failed = run_command("ingest", tmp_path / "logs", "-w", lake, "--json", "--export", f"{postgres}/absent")
    assert (done.returncode, failed.returncode) == (0, 1)
    assert PASSWORD not in done.stdout + done.stderr + failed.stdout + failed.stderr


def test_a_tag_or_a_tie_reaches_the_export_and_no_point_is_sent_again(lake, database):
    runlake.tag("good", lake, set="ship", remove="keep")
    runlake.tag("resumed", lake, set="note=x")
    assert export(lake, database.url).points == 0
    tags = sorted(database.column("select key from runlake.tags"))
    assert tags == sorted(key for (key,) in query(lake, "select key from tags"))
    assert "ship" in tags and "keep" not in tags
    assert database.column("select run from runlake.benchmarks") == ["good"]
    forget(["good"], lake, print)
    export(lake, database.url)
    assert database.column("select run from runlake.benchmarks") == [None]
    assert database.contents() == warehouse_contents(lake)


@pytest.mark.parametrize("is_from_an_earlier_release", [False, True])
def test_a_publication_does_not_stop_an_export(database, tmp_path, is_from_an_earlier_release):
    database.execute("create publication everything for all tables")
    export(sample_lake(tmp_path), database.url)
    if is_from_an_earlier_release:
        for name in ("_export", *PUBLISHED):
            database.execute(f"alter table runlake.{name} replica identity default")
    lake = load(tmp_path, GROWN | {"resumed.csv": "step,loss\n1,9\n2,8\n"})
    for replace in (False, True):
        assert export(lake, database.url, replace=replace).changed
        assert database.contents() == warehouse_contents(lake)


def test_the_functions_answer_as_the_macros_do(database, tmp_path):
    from runlake.warehouse.export.postgres_functions import SIGNATURES

    timed = "step,loss,elapsed,num_tokens\n1,4.5,10,100\n2,nan,20,200\n3,2.5,10,100\n4,1.5,20,200\n"
    seeds = {f"seed-{seed}/config.json": json.dumps({"lr": 0.1, "seed": seed}) for seed in (1, 2)}
    seeds |= {"seed-1/metrics.csv": timed, "seed-2/metrics.csv": timed.replace(".5", ".25")}
    seeds |= {"tuned/metrics.csv": "step,loss\n1,0.7\n", "tuned/args.json": '{"model_name_or_path": "./seed-1"}'}
    sample_lake(tmp_path)
    export(lake := load(tmp_path, seeds), f"{database.url}?schema=Team%20B")
    calls = "at_step(2)", "at_step(3.5)", "at_tokens(300)", "at_tokens(2e2)", "at_time(1.5)", "at_time(30)"
    calls += "mean_curve('seed-1', 'train', 'loss')", "curve('resumed', 'train', 'grad_norm')", "lineage('seed-1')"
    calls += ("""curve('it''s "odd" {é,\\}', 'train', 'loss', width := 2)""",)
    assert {call.partition("(")[0] for call in calls} == SIGNATURES.keys() == MACROS.keys()
    with runlake.connect(lake) as connection:
        for call in calls:
            expected = connection.sql(f"from {call}").to_arrow_table()
            assert len(expected) and rows_of(database.table(f'select * from "Team B".{call}')) == rows_of(expected), (
                call
            )
