import os

import pandera.pyarrow as pandera
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrors
from stored_rows import curve, rows
from support import EXAMPLES, FIXTURES

import runlake
from runlake.schemas.stored import METRICS, STORED
from runlake.schemas.validation import validate


@pytest.mark.parametrize(
    ("table", "row", "fault"),
    [
        ("runs", {"progress": 0.5}, "progress is known without max_steps"),
        ("runs", {"progress": 1.5, "max_steps": 1}, "progress is above 1"),
        ("runs", {"last_step": None}, "it has points and no last_step"),
        ("runs", {"duplicate_of": "x"}, "it is a copy of itself"),
        ("runs", {"digests": [1]}, "its files and digests differ in number"),
        ("run_metrics", {"first_step": 9}, "first_step is above last_step"),
        ("run_metrics", {"points": 3, "last_step": 2}, "it has more points than steps"),
        ("run_metrics", {"goal": "min", "best_value": 1, "best_step": 5}, "best_step is above last_step"),
        ("run_metrics", {"goal": "min", "best_value": 1}, "only one of best_value and best_step is known"),
        ("run_metrics", {"min_value": 2, "mean_value": 1}, "min_value is above mean_value"),
        ("findings", {"split": "train"}, "split is known without metric"),
        ("files", {"format": None}, "it is loaded, and format is missing"),
        ("files", {"status": "skipped", "reason": None}, "it is skipped or quarantined, and reason is missing"),
    ],
)
def test_a_rule_across_columns_names_its_fault(table, row, fault):
    assert validate(STORED[table], rows(STORED[table], row)).failures["reason"].to_pylist() == [fault]


@pytest.mark.parametrize("setting", [{"validation_enabled": False}, {"validation_depth": ValidationDepth.SCHEMA_ONLY}])
@pytest.mark.parametrize("repeats", [1, 2000])
def test_turning_pandera_off_lets_no_duplicate_key_through(setting, repeats):
    with config_context(**setting):
        checked = validate(METRICS, rows(METRICS, *curve(1, [1.0]) * (repeats + 1)))
    assert (checked.data.num_rows, checked.failures.num_rows) == (1, repeats)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    runlake.ingest([EXAMPLES, FIXTURES / "loggers" / "trainer"], folder / "lake", export=folder / "parquet")
    return folder


def test_the_public_schemas_accept_an_export_and_a_query(exported):
    assert sorted(runlake.schemas.__all__) == sorted(
        name for name in os.listdir(exported / "parquet") if name[0] != "_"
    )
    with runlake.connect(exported / "lake") as connection:
        for name in runlake.schemas.__all__:
            for data in pq.read_table(exported / "parquet" / name), connection.sql(f"from {name}").to_arrow_table():
                assert getattr(runlake.schemas, name).validate(data, lazy=True).num_rows == data.num_rows


def test_a_public_schema_names_the_failing_row_and_can_be_built_on(exported):
    runs = pq.read_table(exported / "parquet" / "runs")
    wrong = runs.set_column(runs.column_names.index("points"), "points", pa.array([-7, *[1] * (len(runs) - 1)]))
    with pytest.raises(SchemaErrors, match="points is below 0") as raised:
        runlake.schemas.runs.validate(wrong, lazy=True)
    assert raised.value.failure_cases.select(["index", "failure_case"]).to_pylist() == [
        {"index": 0, "failure_case": "-7"}
    ]
    stricter = runlake.schemas.runs.update_column("points", checks=[pandera.Check.ge(10**6)])
    with pytest.raises(SchemaErrors, match="1000000"):
        stricter.validate(runs, lazy=True)
    assert runlake.schemas.runs.validate(runs).equals(runs)
