"""The public schemas, on Arrow tables and on pandas and Polars frames."""

import math
import pickle
import subprocess
import sys

import pandera.pyarrow as pandera
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from exports import sample_lake
from pandera.decorators import check_input
from pandera.errors import SchemaError, SchemaErrors

import runlake
from runlake.schemas.arrow import PLAIN_TYPES
from runlake.schemas.published import PUBLISHED
from runlake.warehouse.export import export

services = pytest.mark.services


@pytest.fixture(params=["pyarrow", *(pytest.param(name, marks=services) for name in ("pandas", "polars"))])
def frame_of(request):
    library = pytest.importorskip(request.param)
    return {"pyarrow": lambda rows: rows, "pandas": pa.Table.to_pandas}.get(request.param) or library.from_arrow


def points(*changes):
    table = PUBLISHED["metrics"]
    usual = {"run_id": "1", "run": "a", "split": "train", "metric": "loss", "key": "loss", "value": 1.0}
    rows = [usual | {"step": step} | change for step, change in enumerate(changes)]
    return pa.Table.from_pylist(rows, pa.schema((each.name, PLAIN_TYPES[each.type]) for each in table.columns))


def failures(schema, frame):
    with pytest.raises(SchemaErrors) as raised:
        schema.validate(frame, lazy=True)
    return [(each["check"], each["index"]) for each in raised.value.failure_cases.to_pylist()]


@pytest.mark.parametrize("table", PUBLISHED.values(), ids=lambda table: table.name)
def test_types_nulls_ranges_and_keys_are_in_panderas_own_terms(table):
    schema = getattr(runlake.schemas, table.name)
    assert isinstance(schema, pandera.DataFrameSchema) and list(schema.columns) == table.names
    assert tuple(schema.unique or ()) == table.key
    for declared in table.columns:
        column = schema.columns[declared.name]
        assert (column.dtype, column.description) == (
            pandera.Column(PLAIN_TYPES[declared.type]).dtype,
            declared.description,
        )
        assert column.nullable == (declared.nullable or declared.type == "number")
        limits = {name: value for check in column.checks for name, value in check.statistics.items()}
        assert (limits.get("min_value"), limits.get("max_value")) == (declared.minimum, declared.maximum)
        assert tuple(limits.get("allowed_values", ())) == declared.choices


def test_each_fault_is_named_with_its_row(frame_of):
    wrong = points({}, {"value": math.nan}, {"run": None}, {"step": -1}, {"split": "dev"}, {"step": 0})
    assert dict(failures(runlake.schemas.metrics, frame_of(wrong))) == {
        "multiple_fields_uniqueness": None,
        "not_nullable": 2,
        "step is below 0": 3,
        f"split is not one of {', '.join(PUBLISHED['metrics']['split'].choices)}": 4,
    }


def test_nan_is_a_value_and_the_frame_itself_comes_back(frame_of):
    frame = frame_of(points({"value": math.nan}, {"value": math.inf}))
    assert runlake.schemas.metrics.validate(frame) is frame
    assert check_input(runlake.schemas.metrics)(lambda rows: len(rows))(frame) == 2


def test_a_null_value_is_not_nan():
    assert failures(runlake.schemas.metrics, points({"value": math.nan}, {"value": None})) == [("value is missing", 1)]


@pytest.mark.parametrize(("name", "values"), [("step", [1.5]), ("step", ["1"]), ("run", [1]), ("value", ["x"])])
def test_a_wrong_type_is_not_converted(frame_of, name, values):
    rows = points({}).drop_columns(name).append_column(name, pa.array(values))
    with pytest.raises(SchemaError, match=f"expected column '{name}' to have type"):
        runlake.schemas.metrics.validate(frame_of(rows))
    assert any(check.startswith("dtype(") for check, _ in failures(runlake.schemas.metrics, frame_of(rows)))


def test_a_schema_that_is_built_on_one_takes_the_same_frames(frame_of):
    frame = frame_of(points({}, {"value": 7.0}).append_column("mine", pa.array([1, 2])))
    stricter = runlake.schemas.metrics.update_column("value", checks=[pandera.Check.le(5)])
    assert failures(pickle.loads(pickle.dumps(stricter.select_columns(["step"]))), frame_of(points({"step": -1})))
    assert failures(stricter, frame) == [("less_than_or_equal_to(5)", 1)]
    stricter.strict = "filter"
    filtered = stricter.validate(frame[:1])
    assert type(filtered) is type(frame) and filtered.shape == (1, len(PUBLISHED["metrics"].columns))


def test_what_is_no_frame_is_refused():
    with pytest.raises(TypeError, match="pandas or Polars frame, not a list"):
        runlake.schemas.metrics.validate([])


@services
def test_every_table_passes_however_pandas_and_polars_came_by_it(tmp_path):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    export(lake := sample_lake(tmp_path), str(out := tmp_path / "out"))
    with runlake.connect(lake) as connection:
        connection.execute("set timezone = 'Asia/Tokyo'")
        for name in PUBLISHED:
            for frame in (
                connection.sql(f"from {name}").df(),
                connection.sql(f"from {name} limit 0").df(),
                connection.sql(f"from {name}").pl(),
                connection.sql(f"from {name}").to_arrow_table(),
                pd.read_parquet(out / name),
                pd.read_parquet(out / name, dtype_backend="pyarrow"),
                pq.read_table(out / name).to_pandas(strings_to_categorical=True),
                pl.scan_parquet(out / name),
                pl.read_parquet(out / name).with_columns(pl.col(pl.String).cast(pl.Categorical)),
            ):
                assert getattr(runlake.schemas, name).validate(frame, lazy=True) is frame


@services
def test_objects_of_mixed_types_fail_only_in_a_declared_column():
    pytest.importorskip("pandas")
    frame = points({}, {}).to_pandas().assign(mine=[1, "a"])
    assert runlake.schemas.metrics.validate(frame) is frame
    with pytest.raises(SchemaError, match="expected column 'run' to have type"):
        runlake.schemas.metrics.validate(frame.assign(run=[1, "a"]))


@pytest.mark.slow
def test_neither_a_load_nor_a_validation_blocks_an_import(tmp_path):
    (tmp_path / "a.csv").write_text("step,loss\n1,2\n2,1\n")
    script = """
import sys, runlake
runlake.ingest("a.csv", "lake")
runlake.schemas.runs.validate(runlake.connect("lake").sql("from runs").to_arrow_table())
print([name for name, module in sys.modules.items() if module is None])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"
