"""The check that every row passes before it is written."""

from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from runlake.schemas.arrow import arrow_schema
from runlake.schemas.rules import Rule, all_of, column_rules, key_rules, null_rules, row_rules
from runlake.schemas.table import Column, Table

if TYPE_CHECKING:
    from pandera.pyarrow import Check, DataFrameSchema, PyArrowData

FAILURES_NAMED = 1000


@dataclass(frozen=True)
class Checked:
    """The result of validating some rows of a table."""

    table: Table
    data: pa.Table
    """The rows that pass."""
    failures: pa.Table
    """The rows that fail, with a last column `reason`. A table's own `reason` is renamed `row_reason`."""


def validate(table: Table, data: pa.Table) -> Checked:
    """Separate the rows that keep the table's rules from those that do not. Of rows that share a key, the first passes.

    Missing or unknown columns, and types that cannot be cast, are the caller's bug and raise ValueError.
    """
    data = _conform(table, data)
    reasons = pa.nulls(0, pa.string())
    failing = data.slice(0, 0)
    if rules := _rules_to_explain(table, data):
        reasons = pc.coalesce(*(pc.if_else(rule.passes(data), None, rule.fault) for rule in rules))
        failing, data, reasons = data.filter(reasons.is_valid()), data.filter(reasons.is_null()), reasons.drop_null()
    names = ["row_reason" if name == "reason" else name for name in table.names]
    return Checked(table, data, failing.rename_columns(names).append_column("reason", reasons))


@cache
def import_pandera() -> None:
    """Import pandera and run one small validation, so that workers forked later inherit all that it loads lazily."""
    table = Table("trial", "number", (Column("number", "integer", ""),), key=("number",))
    validate(table, pa.table({"number": [1, 2]}))


def require_valid_rows(table: Table, data: pa.Table) -> None:
    """Raise ValueError if any row breaks a rule other than uniqueness. Use this for rows that have no key yet."""
    for rule in _rules_of_one_row(table):
        if pc.any(pc.invert(rule.passes(data))).as_py():
            raise ValueError(f"a row of {table.name} failed validation: {rule.fault}")


@cache
def pandera_schema(table: Table) -> "DataFrameSchema":
    """Build the schema that a load checks a stored table's rows with. `contracts` has the public ones.

    It names no types, since `_conform` has settled them. To check one column's type, pandera tries two imports that
    fail on most installations, at a millisecond each.
    """
    from pandera.pyarrow import DataFrameSchema

    # pandera spends half a millisecond on each check, so the rules for single rows share one.
    rules = [all_of("a value is missing or not allowed", _rules_of_one_row(table)), *key_rules(table)]
    return DataFrameSchema(checks=[as_check(rule) for rule in rules], name=table.name)


def as_check(rule: Rule) -> "Check":
    from pandera.pyarrow import Check

    return Check(partial(_check, rule), name=rule.fault)


def failures_of(schema: "DataFrameSchema", data: pa.Table) -> list[Any]:
    """Validate `data` even if pandera is disabled, and return a `SchemaError` for each failed check."""
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    try:
        # People turn pandera off or down in the environment for their own schemas. The warehouse depends on these.
        with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
            schema.validate(data, lazy=True)
    except SchemaErrors as errors:
        return list(errors.schema_errors)
    return []


def _check(rule: Rule, data: "PyArrowData") -> bool | pa.ChunkedArray:
    """Run a rule as a pandera check. Return a mask if few rows fail, and otherwise one boolean for the whole table.

    With a mask pandera describes each failing row in Python, which is slow for many.
    """
    mask = rule.passes(data.table)
    failing = sum(chunk.false_count for chunk in mask.chunks)
    return mask.fill_null(True) if 0 < failing <= FAILURES_NAMED else not failing


def _conform(table: Table, data: pa.Table) -> pa.Table:
    schema = arrow_schema(table)
    if data.schema.equals(schema):
        return data
    if sorted(data.column_names) != sorted(table.names):
        raise ValueError(f"Table {table.name} has the columns {table.names}, not {data.column_names}.")
    return data.select(table.names).cast(schema)


def _rules_to_explain(table: Table, data: pa.Table) -> list[Rule]:
    """Return no rules if the rows pass their pandera schema.

    Otherwise return all, to find each failing row's reason.
    """
    if not data.num_rows:
        return []
    failures = failures_of(pandera_schema(table), data)
    for error in failures:
        if error.reason_code.name != "DATAFRAME_CHECK":
            raise error
    return [*_rules_of_one_row(table), *key_rules(table)] if failures else []


def _rules_of_one_row(table: Table) -> list[Rule]:
    return [*null_rules(table), *(rule for column in table.columns for rule in column_rules(column)), *row_rules(table)]
