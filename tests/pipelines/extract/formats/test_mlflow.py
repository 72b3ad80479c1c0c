import shutil
import sqlite3
from contextlib import closing

import pytest
from support import as_file, write
from tracker_logs import LOGGERS, comparable, logged, points, read_file, read_folder

from runlake.pipelines.extract.formats.mlflow import reader as mlflow

RUN = "mlruns/1/" + "0123456789abcdef" * 2
DATABASE = LOGGERS / "mlflow_sqlite" / "mlflow.db"
PARAMS = {"lr": "0.01", "optimizer": "adamw", "augment": "True", "tags.team": "vision"}


def read_metric(folder, content, key="loss"):
    meta = write(folder / RUN / "meta.yaml", "run_id: x\n")
    file, (log,) = read_file("mlflow", write(folder / RUN / "metrics" / key, content), [meta])
    return file, log


def test_the_file_store_gives_what_was_logged():
    runs = [read_folder("mlflow", run) for run in (LOGGERS / "mlflow_files").glob("mlruns/*/*/")]
    runs = {next(log.label for log in logs if log.declared): logs for logs in runs}
    assert points(*runs["first"]) == comparable(logged("mlflow_files")["points"])
    assert {key: value for log in runs["first"] for key, value in log.params.items()} == PARAMS
    assert [name for name, logs in runs.items() if any(log.deleted for log in logs)] == ["deleted"]
    assert len({(log.log_dir, log.part) for log in runs["first"]}) == 1


def test_the_database_gives_what_was_logged():
    first, crashed, deleted = read_file("mlflow", DATABASE)[1]
    expected = logged("mlflow_sqlite")
    assert points(first) == comparable(expected["points"])
    assert first.wall_time.tolist() == (1_700_000_000 + first.step).tolist()
    assert (first.label, first.params, first.metadata.status) == ("tuning/first", PARAMS, "finished")
    assert points(crashed) == comparable(("loss", *point) for point in enumerate(expected["without_steps"]))
    assert crashed.metadata.status == "failed" and deleted.deleted and not crashed.deleted


def test_runs_of_a_deleted_experiment_are_deleted(tmp_path):
    with closing(sqlite3.connect(shutil.copy(DATABASE, tmp_path))) as connection, connection:
        connection.execute("update experiments set lifecycle_stage = 'deleted'")
    assert [log.deleted for log in read_file("mlflow", tmp_path / "mlflow.db")[1]] == [True] * 3


def test_a_cut_at_any_byte_invents_no_point(tmp_path):
    rows = [("loss", 90, 0.25), ("loss", 100, 1e-05), ("loss", 110, 0.125)]
    content = "".join(f"1700000000000 {value} {step}\n" for _, step, value in rows)
    for size in range(content.index("\n"), len(content) + 1):
        file, log = read_metric(tmp_path, content[:size])
        assert points(log) == comparable(rows[: content[: size + 1].count("\n")]) and not file.rejects


def test_every_form_of_line(tmp_path):
    file, log = read_metric(tmp_path, "1 0.5\r\n2 -inf 1 my set ab12\n\n3 oops 2\n4 1E+3 3\n5 nan -1\n")
    assert points(log) == [("loss", -1, "nan"), ("loss", 0, "0.5"), ("loss", 1, "-inf"), ("loss", 3, "1000.0")]
    assert [(reject.line, reject.raw) for reject in file.rejects] == [(4, "3 oops 2")]


def test_a_last_value_without_a_step_is_a_result(tmp_path):
    _, log = read_metric(tmp_path, "1 3.0 0\n2 2.0 1\n3 1.5 0\n")
    assert [(column.split, log.step[column.rows].tolist(), column.values.tolist()) for column in log.numbers] == [
        (None, [0, 1], [3, 2]),
        ("summary", [1], [1.5]),
    ]


def test_statistics_of_the_machine_that_are_not_loaded_are_named(tmp_path):
    file, log = read_metric(tmp_path, "1 3.0 0\n2 2.0 1\n", "system/disk_usage_percentage")
    assert not log.numbers and not file.rejected and [reject.times for reject in file.rejects] == [2]


@pytest.mark.parametrize(
    ("path", "content"),
    [(f"{RUN}/inputs/{'a' * 32}/meta.yaml", "source_id: x\n"), (f"{RUN}/metrics/log.csv", "step,loss\n1,2\n")],
)
def test_other_files_in_folders_named_by_a_hash_are_not_claimed(tmp_path, path, content):
    assert not mlflow.claims(as_file(write(tmp_path / path, content)))
