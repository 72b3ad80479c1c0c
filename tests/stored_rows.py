"""Builds warehouses from a few literal rows, without the pipeline."""

import pyarrow as pa

from runlake.schemas.arrow import arrow_schema, sort_rows
from runlake.schemas.stored import BY_KEY, FILES, METRICS, RUNS, STORED
from runlake.schemas.validation import validate
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer

FILLERS = {"text": "x", "label": "x", "integer": 1, "number": 1.0, "boolean": False, "time": 0}


def rows(table, *given):
    """An Arrow table in which what the rows leave out is null, or else any valid value."""
    filler = {
        column.name: None if column.nullable else next(iter(column.choices), FILLERS.get(column.type, []))
        for column in table.columns
    }
    filler |= {"runs": {"last_step": 1}, "files": {"format": "csv", "reason": "x"}}.get(table.name, {})
    return pa.Table.from_pylist([filler | row for row in given], arrow_schema(table))


def checked(table, *given):
    result = validate(table, sort_rows(table, rows(table, *given)))
    assert result.failures.to_pylist() == []
    return result


def run(name, revision, **fields):
    return {
        "run_id": f"id-{name}",
        "run": name,
        "revision": revision,
        "digests": [1] * len(fields.get("files", "")),
    } | fields


def curve(revision, values, metric="loss", split="train"):
    """Points at steps 10, 20, ..."""
    common = {"revision": revision, "split": split, "metric": metric, "key": metric}
    return [common | {"step": 10 * at, "value": value} for at, value in enumerate(values, 1)]


def build(root, **tables):
    """A warehouse with one commit of these tables' rows."""
    batches = [checked(STORED[name], *given) for name, given in tables.items()]
    with Writer(root) as writer:
        added = [file for batch in batches if batch.table not in BY_KEY for file in parquet.write(resolve(root), batch)]
        writer.commit(added, [Upsert(batch) for batch in batches if batch.table in BY_KEY])
    return root


def put(writer, **losses):
    """Commit new or changed runs, each with a loss curve and a source file."""
    runs = {row["run"]: row for row in parquet.read(writer.snapshot, RUNS).to_pylist()}
    points = []
    for revision, (name, values) in enumerate(losses.items(), writer.reserve()):
        runs[name] = run(name, revision, points=len(values), files=[f"/logs/{name}"])
        points += curve(revision, values)
    files = [{"path": f"/logs/{name}", "revision": row["revision"], "digest": 7} for name, row in runs.items()]
    added = parquet.write(writer.root, checked(METRICS, *points))
    writer.commit(added, [Upsert(checked(RUNS, *runs.values())), Upsert(checked(FILES, *files))])


def load(root, **losses):
    with Writer(root) as writer:
        put(writer, **losses)
    return root


def losses(connection):
    with connection:
        return dict(connection.sql("select run, list(value order by step) from metrics group by run").fetchall())


def stored_losses(root):
    """The same as `losses`, without the cost of starting DuckDB."""
    snapshot = read_snapshot(root)
    runs = parquet.read(snapshot, RUNS).to_pylist()
    curves = {row["run"]: parquet.read(snapshot, METRICS, [row["revision"]])["value"].to_pylist() for row in runs}
    return {name: values for name, values in curves.items() if values}


def skip_catalog(monkeypatch):
    """Write empty catalogs. Building one is most of what a small commit costs."""
    monkeypatch.setattr("runlake.warehouse.catalog._build", lambda snapshot: (b"", []))


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}
