"""The pandera schema of a declared table, and the check that every row passes before it is written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from runlake.schemas.arrow import ARROW_TYPES, arrow_schema, first_of_key, sort_rows
from runlake.schemas.table import Column, Table

if TYPE_CHECKING:
    from pandera.pyarrow import DataFrameSchema, PyArrowData

__all__ = ["Checked", "arrow_schema", "import_pandera", "pandera_schema", "sort_rows", "validate"]


@dataclass(frozen=True)
class Checked:
    table: Table
    data: pa.Table
    """The rows that pass."""
    failures: pa.Table
    """The rows that do not, with a last column `reason`. A table's own `reason` is renamed `row_reason`."""


@dataclass(frozen=True)
class Rule:
    fault: str
    passes: Callable[[pa.Table], pa.ChunkedArray]
    """A mask of the rows that keep the rule. Null counts as kept."""

    def all_rows(self, data: "PyArrowData") -> bool:
        return bool(pc.all(self.passes(data.table), min_count=0).as_py())


def validate(table: Table, data: pa.Table) -> Checked:
    """Part the rows that keep the table's rules from those that do not. Of rows that share a key, the first passes.

    Missing or unknown columns, and types that cannot be cast, are the caller's bug and raise ValueError.
    """
    data = _conform(table, data)
    reasons = pa.nulls(0, pa.string())
    failing = data.slice(0, 0)
    if broken := _broken_rules(table, data):
        reasons = pc.coalesce(*(pc.if_else(rule.passes(data), None, rule.fault) for rule in broken))
        failing, data, reasons = data.filter(reasons.is_valid()), data.filter(reasons.is_null()), reasons.drop_null()
    names = ["row_reason" if name == "reason" else name for name in table.names]
    return Checked(table, data, failing.rename_columns(names).append_column("reason", reasons))


def import_pandera() -> None:
    """Import it with all that it would load on first use, so that processes forked later need not."""
    table = Table("trial", "number", (Column("number", "integer", ""),), key=("number",))
    validate(table, pa.table({"number": [1, 2]}))


@cache
def pandera_schema(table: Table) -> "DataFrameSchema":
    from pandera import pyarrow as pandera

    # pandera's `nullable=False` refuses NaN too, and its `unique` is slow, so both are rules here.
    columns = {
        column.name: pandera.Column(ARROW_TYPES[column.type], nullable=True, description=column.description)
        for column in table.columns
    }
    return pandera.DataFrameSchema(
        columns, _row_schema(table).checks, strict=True, name=table.name, description=f"One row per {table.grain}."
    )


@cache
def _row_schema(table: Table) -> "DataFrameSchema":
    """`pandera_schema` without its columns' types, which `_conform` has settled and which cost 1.5 ms a column."""
    from pandera.pyarrow import Check, DataFrameSchema

    # Each rule gives one answer for the whole table, since pandera would describe each failing row in Python.
    return DataFrameSchema(checks=[Check(rule.all_rows, name=rule.fault) for rule in _rules(table)], name=table.name)


def _conform(table: Table, data: pa.Table) -> pa.Table:
    schema = arrow_schema(table)
    if data.schema.equals(schema):
        return data
    if sorted(data.column_names) != sorted(table.names):
        raise ValueError(f"Table {table.name} has the columns {table.names}, not {data.column_names}.")
    return data.select(table.names).cast(schema)


def _broken_rules(table: Table, data: pa.Table) -> list[Rule]:
    if not data.num_rows:
        return []
    from pandera.errors import SchemaErrorReason, SchemaErrors

    try:
        _row_schema(table).validate(data, lazy=True)
    except SchemaErrors as errors:
        if any(error.reason_code != SchemaErrorReason.DATAFRAME_CHECK for error in errors.schema_errors):
            raise
        faults = {error.check.name for error in errors.schema_errors}
        return [rule for rule in _rules(table) if rule.fault in faults]
    return []


def _rules(table: Table) -> Iterator[Rule]:
    for column in table.columns:
        yield from _column_rules(column)
    if table.key:
        fault = f"another row is for the same {table.grain}"
        yield Rule(fault, lambda data: pa.chunked_array([first_of_key(data, table.key)]))


def _column_rules(column: Column) -> Iterator[Rule]:
    name = column.name
    if not column.nullable:
        yield Rule(f"{name} is missing", lambda data: _each(data[name], pc.is_valid))
    if column.minimum is not None:
        yield Rule(f"{name} is below {column.minimum}", lambda data: pc.greater_equal(data[name], column.minimum))
    if column.choices:
        choices = pa.array([*column.choices, None])
        fault = f"{name} is not one of {', '.join(column.choices)}"
        yield Rule(fault, lambda data: _each(data[name], lambda values: pc.is_in(values, choices)))


def _each(column: pa.ChunkedArray, test: Callable[[pa.Array], pa.Array]) -> pa.ChunkedArray:
    """`test` of each value. Labels are judged by their dictionary, if that settles it."""
    if not pa.types.is_dictionary(column.type):
        return test(column)
    if not column.null_count and not any(test(chunk.dictionary).false_count for chunk in column.chunks):
        return column.is_valid()
    return test(column.cast(pa.string()))
