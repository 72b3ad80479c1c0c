"""Migrates the runs of formats 1 and 2 to segments. Each keeps its points and links until its log is read again."""

import json
from typing import Any

import pyarrow as pa

_CURRENT = 1 << 20
"""The `sequence` of a run that is not superseded. It is higher than that of any superseded run."""


def as_segments(rows: pa.Table) -> pa.Table:
    names = {"run_id", "run", "number", "superseded", "duplicate_of", "evidence"} & set(rows.column_names)
    listed = rows.select(list(names)).to_pylist()
    columns = {
        "evidence": pa.array(map(_evidence, listed), pa.string()),
        "sequence": pa.array([(row["number"] or 0) if row["superseded"] else _CURRENT for row in listed], pa.int64()),
        "links_fixed": pa.array([True] * len(rows), pa.bool_()),
    }
    return pa.table({name: rows[name] for name in rows.column_names} | columns)


def _evidence(row: dict[str, Any]) -> str | None:
    links = [
        link | {"kind": "same"} if link["kind"] == "twin" else link for link in json.loads(row.get("evidence") or "[]")
    ]
    # Format 1 knew copies, and kept no evidence.
    if row["duplicate_of"] and not links:
        ends = {"run_id": row["run_id"], "other_id": row["duplicate_of"], "run": row["run"], "other": ""}
        links = [{"kind": "copy", **ends, "reason": "they had the same points"}]
    return json.dumps(links, separators=(",", ":")) if links else None
