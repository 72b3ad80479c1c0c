import math
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandera.errors import SchemaErrors
from stored_rows import curve, load, rows
from support import ROOT

from runlake.schemas import reference
from runlake.schemas.arrow import arrow_schema, sort_rows
from runlake.schemas.published import PUBLISHED
from runlake.schemas.stored import FILES, METRICS, REJECTS, STORED
from runlake.schemas.validation import pandera_schema, validate

every_stored_table = pytest.mark.parametrize("table", STORED.values(), ids=STORED)


@pytest.mark.parametrize("table", [*STORED.values(), *PUBLISHED.values()], ids=lambda table: table.name)
def test_a_declaration_is_complete(table):
    assert len(set(table.names)) == len(table.names)
    assert all(column.description.endswith(".") for column in table.columns)
    assert not any(table[name].nullable for name in (*table.key, *table.order))
    # Sorted columns get statistics, which floats must not have.
    assert all(table[name].type != "number" for name in table.order)


@every_stored_table
def test_the_pandera_schema_refuses_a_missing_value(table):
    schema, data = pandera_schema(table), rows(table, {})
    assert schema.validate(data, lazy=True).equals(data)
    with pytest.raises(SchemaErrors):
        schema.validate(rows(table, {table.names[0]: None}), lazy=True)


@every_stored_table
def test_each_rule_sets_aside_only_the_row_that_breaks_it(table):
    faults = []
    for column in table.columns:
        if not column.nullable:
            faults.append(({column.name: None}, f"{column.name} is missing"))
        if column.minimum is not None:
            faults.append(({column.name: column.minimum - 1}, f"{column.name} is below {column.minimum}"))
        if column.choices:
            faults.append(({column.name: "other"}, f"{column.name} is not one of {', '.join(column.choices)}"))
    result = validate(table, rows(table, {}, *(row for row, _ in faults)))
    assert result.data.to_pylist() == rows(table, {}).to_pylist()
    assert result.failures["reason"].to_pylist() == [reason for _, reason in faults]


def test_non_finite_numbers_are_values():
    result = validate(METRICS, rows(METRICS, *curve(1, [math.nan, math.inf, -math.inf, None])))
    assert result.data["step"].to_pylist() == [10, 20, 30]
    assert result.failures.select(["step", "reason"]).to_pylist() == [{"step": 40, "reason": "value is missing"}]


def test_a_null_in_a_dictionary_is_missing():
    data = rows(METRICS, *curve(1, [1, 2]))
    data = data.set_column(2, "metric", pa.DictionaryArray.from_arrays(pa.array([0, 1], pa.int32()), ["a", None]))
    assert validate(METRICS, data).failures["reason"].to_pylist() == ["metric is missing"]


@given(st.lists(st.tuples(st.sampled_from("cab"), st.integers(1, 2), st.integers(0, 2)), min_size=1), st.booleans())
def test_the_first_row_of_each_key_passes_whatever_the_chunks_and_order(keys, in_order):
    keys = sorted(keys) if in_order else keys
    points = [dict(zip(("metric", "revision", "step"), key, strict=True), value=at) for at, key in enumerate(keys)]
    data = pa.concat_tables(rows(METRICS, *points[at : at + 2]) for at in range(0, len(points), 2))
    result = validate(METRICS, data)
    assert result.data["value"].to_pylist() == sorted({keys.index(key) for key in keys})
    assert result.failures.num_rows == len(keys) - len(set(keys))


def test_labels_sort_by_their_text():
    data = pa.concat_tables(rows(METRICS, {"metric": name}) for name in ("b", "é", "a"))
    assert sort_rows(METRICS, data)["metric"].to_pylist() == ["a", "b", "é"]


def test_a_tables_own_reason_is_kept_beside_the_fault():
    failures = validate(REJECTS, rows(REJECTS, {"reason": "text among numbers", "count": 0})).failures
    assert failures.select(["row_reason", "reason"]).to_pylist() == [
        {"row_reason": "text among numbers", "reason": "count is below 1"}
    ]


def test_columns_are_cast_and_ordered_but_not_invented():
    data = rows(METRICS, {})
    loose = data.set_column(2, "metric", pa.array(["x"])).select(METRICS.names[::-1])
    assert validate(METRICS, loose).data.schema == arrow_schema(METRICS)
    with pytest.raises(ValueError, match="Table files has the columns"):
        validate(FILES, data)


def test_the_table_reference_is_current():
    assert (ROOT / "docs" / "tables.md").read_text("utf-8") == reference.render(), reference.__doc__


@pytest.mark.slow
def test_heavy_libraries_are_imported_only_where_they_are_needed(tmp_path):
    def imported(script):
        script += "\nprint(*sorted({'duckdb', 'pandera', 'pyarrow', 'pyarrow.dataset'} & set(sys.modules)))"
        return subprocess.check_output([sys.executable, "-c", "import sys\n" + script, tmp_path], text=True).split()

    load(tmp_path, a=[1])
    unchanged_load = """
from runlake.schemas.stored import RUNS
from runlake.warehouse import writer
from runlake.warehouse.storage import parquet
with writer.Writer(sys.argv[1]) as handle:
    parquet.read(handle.snapshot, RUNS)
"""
    assert imported(unchanged_load) == ["pyarrow"]
    assert imported("import runlake; runlake.connect(sys.argv[1]).execute('from runs').fetchall()") == ["duckdb"]
