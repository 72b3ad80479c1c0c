"""Parquet, Excel and NumPy files, as pandas, pyarrow, XlsxWriter, openpyxl and NumPy write them."""

import io
import math
import pickle
import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import values
from support import FIXTURES, as_file, load, query, write

import runlake
from runlake.pipelines.extract.formats.tables import cells, workbook
from runlake.pipelines.extract.read import read_files
from runlake.pipelines.extract.registry import FORMATS
from runlake.warehouse.export import export

LOSS = [2.5, 1.75, 1.25, 1.125]


def parquet(columns, **options):
    pq.write_table(pa.table(columns), content := io.BytesIO(), **options)
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def history(*names, scale=1):
    return [["epoch", *names], *([epoch, *[loss * scale] * len(names)] for epoch, loss in enumerate(LOSS, 1))]


@pytest.fixture
def read(tmp_path):
    def read(name, content, **settings):
        file = as_file(write(tmp_path / name, content), **settings)
        return file, read_files([file])

    return read


def test_what_pandas_writes_loads_and_its_predictions_do_not(tmp_path):
    lake = load(tmp_path, {f"{path.name}/{path.name}": path.read_bytes() for path in (FIXTURES / "tables").iterdir()})
    points = "select split, metric, step, value, epoch(wall_time) % 3600 from metrics where run_id = '{}' order by all"
    loaded = query(lake, "select run_id, run from runs where points > 0")
    assert loaded and not any("predictions" in run for _, run in loaded)
    for run_id, _ in loaded:
        assert query(lake, points.format(run_id)) == [
            ("eval", "loss", 20, 1.875, 60),
            ("eval", "loss", 40, 1.5, 180),
            *(("train", "loss", 10 * (at + 1), loss, 60 * at) for at, loss in enumerate(LOSS)),
        ]
    assert query(lake, "select distinct strftime(timezone('UTC', wall_time), '%H') from metrics") == [("11",)]
    assert query(lake, "select distinct key, value from params") == [("optimizer", "adam")]
    assert query(lake, "select status, count(*), sum(rejected) from files group by 1 order by 1") == [
        ("loaded", 5, 0),
        ("skipped", 2, 0),
    ]


def test_parquet_keeps_every_digit_and_flattens_structs(read):
    losses = [0.1 + 0.2, 1234.567, math.inf, 5e-324, None]
    columns = {"step": range(5), "train": [{"loss": loss, "grads": [1.0]} for loss in losses], "acc": [math.nan] * 5}
    file, [log] = read("history.parquet", parquet(columns), decimal=",")
    assert values(log)["train.loss"] == losses[:-1] and np.isnan(values(log)["acc"]).all()
    assert [(reject.key, reject.reason) for reject in file.rejects] == [
        ("train.grads", "a column of lists or binary values")
    ]


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"step": [1, 2, 3], "amount": [9.5, 1.5, 7.5]}, "none of its columns"),
        ({"step": [1, 2, 3], "reward": [0.5, 1.5, 1.0], "observation": [[0.5]] * 3}, "as a dataset does"),
    ],
)
def test_a_dataset_is_judged_by_its_schema_alone(read, columns, reason):
    content = parquet(columns)
    file, _ = read("data.parquet", content[:4] + bytes(40) + content[44:])
    assert file.status == "skipped" and reason in file.reason


def test_the_rest_of_a_long_table_is_read_only_if_its_first_rows_are_a_log(read, monkeypatch):
    monkeypatch.setattr(cells.check_size, "__defaults__", (500,))
    file, _ = read("a.parquet", parquet({"text": list(map(str, range(300))), "loss": [0.5] * 300}))
    assert file.status == "skipped" and "each example" in file.reason
    file, _ = read("b.parquet", parquet({"step": range(300), "loss": [0.5] * 300}))
    assert file.status == "quarantined" and "limit of 500 cells" in file.reason


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metrics.parquet", parquet({"step": range(4), "loss": LOSS})),
        ("loss.xlsx", xlsx(Sheet=history("loss"))),
        ("loss.npy", npy(LOSS)),
    ],
    ids=["parquet", "xlsx", "npy"],
)
def test_a_cut_file_is_quarantined_with_its_cause(read, name, content):
    for size in range(7, len(content), len(content) // 12):
        file, logs = read(name, content[:size])
        assert (file.status, logs) == ("quarantined", []) and "cut short" in file.reason


@pytest.mark.slow
def test_warehouses_and_exports_among_the_logs_are_not_read(tmp_path):
    lake = load(tmp_path, {"a/metrics.csv": "step,loss\n1,2.5\n2,1.5\n"})
    export(lake, str(tmp_path / "logs/bi"))
    shutil.copytree(lake, tmp_path / "logs/lake")
    shutil.copy(tmp_path / "logs/bi/metrics/metrics.parquet", tmp_path / "logs/copied.parquet")
    runlake.ingest(tmp_path / "logs", lake)
    assert query(lake, "select run from runs") == [("a",)]
    assert query(lake, "select parse_filename(path), reason from files order by 1") == [
        ("copied.parquet", "it is a table of a runlake warehouse or export."),
        ("metrics.csv", None),
    ]


def test_a_sheet_may_have_a_title_notes_and_tables_side_by_side(read):
    rows = [[None, *row, None, 10 * row[0], row[1] / 2] for row in history("loss")[1:]]
    rows[2].append("the best")
    file, logs = read(
        "runs.xlsx", xlsx(Sheet=[[], [None, "Two runs"], [None, "epoch", "loss", None, "step", "loss"], *rows])
    )
    assert {log.part: values(log) for log in logs} == {
        "": {"epoch": [1, 2, 3, 4], "loss": LOSS},
        "2": {"step": [10, 20, 30, 40], "loss": [loss / 2 for loss in LOSS]},
    }
    assert [reject.line for reject in file.rejects] == [6] and not file.rejected


def test_a_sheet_longer_than_the_judged_rows_loads_whole(read):
    _, [log] = read("a.xlsx", xlsx(Sheet=[["step", "loss"], *([step, 1 / step] for step in range(1, 251))]))
    assert values(log)["step"] == list(range(1, 251))


def test_a_workbook_past_a_limit_is_refused_before_it_is_parsed(read, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    for name, status in ("loss.xlsx", "quarantined"), ("customers.xlsx", "skipped"):
        file, _ = read(name, xlsx(Sheet=history("loss")))
        assert file.status == status and "past the limit" in file.reason


def test_sheets_are_runs_unless_they_name_the_parts_of_one(tmp_path):
    parts = xlsx(train=history("loss", scale=3), val=history("loss", scale=4), notes=[["Ask about the data"]])
    lake = load(tmp_path, {"a/runs.xlsx": xlsx(adam=history("loss")), "b/curves.xlsx": parts})
    before = query(lake, "select run_id from runs where run like 'a/%'")
    load(tmp_path, {"a/runs.xlsx": xlsx(adam=history("loss"), sgd=history("loss", scale=2))})
    assert query(lake, "select run, split, count(*), max(value) from metrics group by all order by all") == [
        ("a/runs/adam", "train", 4, 2.5),
        ("a/runs/sgd", "train", 4, 5),
        ("b/curves", "eval", 4, 10),
        ("b/curves", "train", 4, 7.5),
    ]
    assert query(lake, "select run_id from runs where run = 'a/runs/adam'") == before


def test_arrays_of_one_training_are_one_run(tmp_path):
    falling = np.array(LOSS)
    arrays = {"train_losses": falling, "val_loss": (falling + 1).astype(">f4")[:, None], "val_error": falling / 4}
    arrays |= {"labels": np.arange(4), "00017": falling}
    lake = load(tmp_path, {f"a/{name}.npy": npy(array) for name, array in arrays.items()})
    assert query(
        lake, "select run, split, metric, list(value order by step) from metrics group by all order by all"
    ) == [
        ("a", "eval", "error", list(falling / 4)),
        ("a", "eval", "loss", list(falling + 1)),
        ("a", "train", "loss", LOSS),
    ]
    assert query(lake, "select count(*) from files") == [(3,)]


def test_arrays_with_steps_or_with_names_for_their_columns(read):
    wanted = {"step": [10, 20, 30, 40], "loss": LOSS}
    pairs = list(zip(*wanted.values(), strict=True))
    assert values(*read("loss.npy", npy(pairs))[1]) == wanted
    assert values(*read("a.npy", npy(np.array(pairs, [("step", "i4"), ("loss", "f4")])))[1]) == wanted
    assert values(*read("b.npy", npy(pairs), columns=("step", "loss"))[1]) == wanted


@pytest.mark.parametrize(
    ("name", "array", "reason"),
    [
        ("test_losses", np.random.default_rng(0).exponential(size=500), "no trend"),
        ("per_class_accuracy", [0.5, 0.75, 0.25], "gives no metric"),
        ("acc", np.ones((9, 3)), "3 columns with no names"),
        ("loss", np.full((9, 2), 0.5), "2 columns with no names"),
        ("loss_maps", np.ones((2, 3, 4)), "no curve and no table"),
        ("best_acc", [0.5], "one number"),
    ],
)
def test_other_arrays_are_skipped(read, name, array, reason):
    file, _ = read(f"{name}.npy", npy(array))
    assert file.status == "skipped" and reason in file.reason


def test_a_pickled_history_is_reported_and_never_unpickled(read, monkeypatch):
    content = npy({"loss": LOSS})
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("It was unpickled."))
    file, _ = read("history.npy", content)
    assert file.status == "quarantined" and "pickled" in file.reason


@pytest.mark.slow
def test_a_file_that_an_earlier_release_skipped_is_read_again(tmp_path, monkeypatch):
    path, lake = write(tmp_path / "metrics.parquet", parquet({"step": range(4), "loss": LOSS})), tmp_path / "lake"
    with monkeypatch.context() as earlier:
        earlier.setitem(FORMATS, "parquet", replace(FORMATS["parquet"], version=0, paths="^$", magic=b""))
        runlake.ingest(path, lake)
        assert query(lake, "select status from files") == [("skipped",)]
    runlake.ingest(path, lake)
    assert query(lake, "select points from runs") == [(4,)]
