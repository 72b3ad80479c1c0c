import csv
import io
import json
import subprocess

import duckdb
import pytest
from support import COMMAND, query, write

import runlake
from runlake.schemas.published import PUBLISHED


def test_json_is_one_array_with_non_finite_numbers_as_text(command, examples):
    sql = "select 'nan'::double a, ['-inf'::double] a, null n, 1.5 d, timestamptz '2024-01-02 03:04:05+01' t"
    assert json.loads(command("sql", sql, "-w", examples, "--format", "json").out) == [
        {"a": "NaN", "a_1": ["-Infinity"], "n": None, "d": 1.5, "t": "2024-01-02T02:04:05+00:00"}
    ]
    assert json.loads(command("sql", "select 1 where false", "-w", examples, "--format", "json").out) == []
    assert len(json.loads(command("sql", "from range(25000)", "-w", examples, "--format", "json").out)) == 25000


@pytest.mark.parametrize(
    ("flags", "texts"), [([], ["'=1+1", "'@x", "' -x", "-3e-4"]), (["--raw-csv"], ["=1+1", "@x", " -x", "-3e-4"])]
)
def test_csv_keeps_text_from_running_as_a_formula(command, examples, flags, texts):
    sql = "select '=1+1', '@x', ' -x', '-3e-4', -0.1::double, -2"
    _, row = csv.reader(io.StringIO(command("sql", sql, "-w", examples, "--format", "csv", *flags).out))
    assert row == [*texts, "-0.1", "-2"]


def test_parquet_keeps_nan_findable(command, examples, tmp_path):
    sql = write(tmp_path / "q.sql", "select unnest([1, 'nan'::double, 3]) as v")
    assert command("sql", "-f", sql, "-w", examples, "-o", tmp_path / "out.parquet").code == 0
    assert duckdb.sql(f"select count(*) from '{tmp_path}/out.parquet' where v <= 3").fetchall() == [(2,)]


def test_a_table_spells_out_escape_codes_and_says_when_it_is_cut(command, examples):
    done = command("sql", "select chr(27) || '[31m[bold]x' from range(1001)", "-w", examples)
    assert done.out.count("\\x1b[31m[bold]x") == 1000
    assert "first 1,000 rows" in done.err


def test_a_failed_query_says_why_and_leaves_the_output_file(command, examples, tmp_path):
    output = write(tmp_path / "out.csv", "earlier")
    done = command("sql", "select lose from metrics", "-w", examples, "-o", output)
    assert (done.code, "lose" in done.err) == (2, True)
    late = "select if(range < 200000, range, error('late')) from range(300000)"
    assert command("sql", late, "-w", examples, "-o", output).code == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_query_cannot_change_the_warehouse(command, examples):
    (points,) = (examples / "data" / "metrics").iterdir()
    for arguments in (["drop view runs"], [f"copy (select 1) to '{points}'"], ["select 1", "-o", points]):
        assert command("sql", *arguments, "-w", examples).code == 2
    assert query(examples, "select count(*) from metrics") == [(2321,)]


def test_a_reader_that_stops_early_is_no_error(examples):
    arguments = [COMMAND, "sql", "from range(10000000)", "-w", examples, "--format", "csv"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"range"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("sql", "name", "advice"), [("select 1", "out.xlsx", "--format"), ("select interval 1 day", "out.parquet", "epoch")]
)
def test_what_cannot_be_written_is_refused_with_advice(command, examples, tmp_path, sql, name, advice):
    done = command("sql", sql, "-w", examples, "-o", tmp_path / name)
    assert (done.code, advice in done.err, list(tmp_path.iterdir())) == (2, True, [])


def test_columns_are_described_in_sql_and_in_python(command, examples):
    expected = [column.description for column in PUBLISHED["params"].columns]
    comments = "select comment as description from duckdb_columns() where table_name = 'params' order by column_index"
    for sql in ("DESCRIBE params;", comments):
        rows = json.loads(command("sql", sql, "--format", "json", "-w", examples).out)
        assert [row["description"] for row in rows] == expected
    with runlake.connect(examples) as connection:
        assert [comment for (comment,) in connection.execute(comments).fetchall()] == expected
