"""Redact the secrets that the rules of earlier formats let into stored rows.

Each function takes the rows of one file, and skips the columns that its format did not have yet.
"""

import json
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from runlake.common.redaction import (
    only_numbers,
    redact,
    redact_message,
    redact_model,
    redact_name,
    redact_raw,
    redact_tag,
    redact_text,
)

Redactor = Callable[[str], str]

_NAMES_OF_RUNS = "run", "root", "path", "log_dir", "relative", "part", "stem", "files", "aliases", "former_paths"
# Earlier rules took the `b` of `token=b'SECRET'` for the value, and left the secret behind it.
_MISSED_BYTES = re.compile(r"""(?<=\[redacted\])(['"])[^\s'",:]+\1""")


def in_ragged_rows(rows: pa.Table) -> pa.Table:
    """Keep only the numbers in each reject that had the wrong number of cells.

    The table's header was not stored, so any of the cells may come from a secret column.
    """
    listed = zip(rows["raw"].to_pylist(), rows["reason"].to_pylist(), strict=True)
    return _with(rows, "raw", [only_numbers(raw) if raw and "as many cells" in why else raw for raw, why in listed])


def in_params(rows: pa.Table) -> pa.Table:
    listed = zip(*(rows[name].to_pylist() for name in ("revision", "key", "value")), strict=True)
    runs = ({key: _mended(value) for _, key, value in params} for _, params in groupby(listed, lambda param: param[0]))
    params = [param for each in runs for param in redact(each).items()]
    redacted = _with(_with(rows, "key", [key for key, _ in params]), "value", [value for _, value in params])
    return _with(redacted, "number", pc.if_else(pc.equal(redacted["value"], rows["value"]), rows["number"], None))


def in_rejects(rows: pa.Table) -> pa.Table:
    raw = list(map(redact_raw, rows["key"].to_pylist(), _redacted(rows, raw=_mended)["raw"].to_pylist()))
    return _redacted(_with(rows, "raw", raw), key=redact_name, reason=redact_text)


def in_runs(rows: pa.Table) -> pa.Table:
    return _redacted(
        rows,
        **dict.fromkeys((*_NAMES_OF_RUNS, "joins"), redact_name),
        model=redact_model,
        reported_best_checkpoint=redact_model,
        error=lambda error: redact_text(_mended(error)),
        metadata=_metadata,
        evidence=_evidence,
    )


def in_files(rows: pa.Table) -> pa.Table:
    return _redacted(rows, path=redact_name, reason=redact_text, checksums=_checksums)


def in_checkpoints(rows: pa.Table) -> pa.Table:
    return _redacted(rows, path=redact_name)


def in_benchmarks(rows: pa.Table) -> pa.Table:
    return _redacted(rows, model=redact_model, folder=redact_model)


def in_findings(rows: pa.Table) -> pa.Table:
    return _redacted(rows, message=redact_message)


def in_ingests(rows: pa.Table) -> pa.Table:
    return _redacted(rows, paths=lambda paths: "\n".join(map(redact_name, paths.split("\n"))))


def in_tags(rows: pa.Table) -> pa.Table:
    tags = zip(rows["key"].to_pylist(), rows["value"].to_pylist(), strict=True)
    return _with(rows, "value", [value and redact_tag(key, value) for key, value in tags])


def _mended(text: str) -> str:
    return _MISSED_BYTES.sub("", text)


def _metadata(text: str) -> str:
    metadata = json.loads(text)
    if params := metadata.get("earlier_params"):
        metadata["earlier_params"] = redact(params)
    if checkpoint := metadata.get("best_checkpoint"):
        metadata["best_checkpoint"] = redact_model(checkpoint)
    return _as_json(metadata, text)


def _evidence(text: str) -> str:
    links = json.loads(text)
    for link in links:
        link |= {"run": redact_name(link["run"]), "other": redact_name(link["other"])}
        link["reason"] = redact_message(link["reason"])
    return _as_json(links, text)


def _checksums(text: str) -> str:
    """Redact the rejects of each run of a database, which are lists of line, offset, key, raw, reason and count.

    `text` is the JSON in the column `checksums` of `files`.
    """
    readings = json.loads(text)
    for reject in (reject for reading in readings.values() for reject in reading.get("rejects", ())):
        key, raw, reason = reject[2:5]
        reject[2:5] = key and redact_name(key), redact_raw(key, raw), redact_text(reason)
    return _as_json(readings, text)


def _as_json(value: object, stored: str) -> str:
    return stored if value == json.loads(stored) else json.dumps(value, separators=(",", ":"))


def _redacted(rows: pa.Table, **redactors: Redactor) -> pa.Table:
    """Apply each redactor to the column that it is named for, including each item of a list. Skip absent columns."""

    def apply(redactor: Redactor, cell: Any) -> Any:
        return list(map(redactor, cell)) if isinstance(cell, list) else cell and redactor(cell)

    for name in redactors.keys() & set(rows.column_names):
        rows = _with(rows, name, [apply(redactors[name], cell) for cell in rows[name].to_pylist()])
    return rows


def _with(rows: pa.Table, name: str, values: Any) -> pa.Table:
    column = pa.array(values, rows[name].type) if isinstance(values, list) else values
    return rows.set_column(rows.schema.get_field_index(name), name, column)
