"""The public pandera schema of a published table, which takes Arrow tables, and pandas and Polars frames."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import narwhals.stable.v1 as narwhals
import pyarrow as pa
from pandera import pyarrow as pandera
from pandera.config import get_config_context
from pandera.constants import CHECK_OUTPUT_KEY
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors

from runlake.schemas import frames
from runlake.schemas.arrow import PLAIN_TYPES
from runlake.schemas.frames import Frame
from runlake.schemas.published import PUBLISHED
from runlake.schemas.rules import Rule, null_rules, row_rules
from runlake.schemas.table import Column, Table
from runlake.schemas.validation import FAILURES_NAMED, as_check


class Contract(pandera.DataFrameSchema):
    """A schema for Arrow tables that converts other frames first, so that one set of checks serves them all."""

    @classmethod
    def get_backend(cls, *arguments: Any, **options: Any) -> Any:
        # pandera registers a backend for the exact class.
        return pandera.DataFrameSchema.get_backend(*arguments, **options)

    def validate(
        self,
        check_obj: Frame,
        head: int | None = None,
        tail: int | None = None,
        sample: int | None = None,
        random_state: int | None = None,
        lazy: bool = False,
        inplace: bool = False,
    ) -> Frame:
        """Return the frame, or raise pandera's error. Checks are given an Arrow table, and failures come as one."""
        if not get_config_context().validation_enabled:
            return check_obj
        declared = {name: column.metadata for name, column in self.columns.items() if _is_declared(column)}
        types = {name: PLAIN_TYPES[metadata["type"]] for name, metadata in declared.items()}
        data = frames.to_arrow(check_obj, types, [name for name, each in declared.items() if not each["nullable"]])
        try:
            result = super().validate(data, head, tail, sample, random_state, lazy, inplace)
        except SchemaErrors as errors:
            for error in errors.schema_errors:
                error.check_output = None if head or tail or sample else _passing_rows(error, data)
            numbered = SchemaErrors(self, errors.schema_errors, errors.data)
            # pandera lists wrong types in a Polars frame if Polars happens to be installed.
            numbered.failure_cases = frames.to_arrow(numbered.failure_cases, {}, ())
            raise numbered from None
        # A schema that was built on this one may coerce, fill or drop.
        return check_obj if _shape(result) == _shape(data) else frames.from_arrow(result, check_obj)


@cache
def contract(name: str) -> Contract:
    """Build the table's schema. Extra columns pass, since a later release may add some."""
    table = PUBLISHED[name]
    return Contract(
        {column.name: _column(table, column) for column in table.columns},
        [as_check(rule) for rule in row_rules(table)],
        unique=list(table.key) or None,
        name=table.name,
        description=f"One row per {table.grain}.",
    )


def _column(table: Table, column: Column) -> pandera.Column:
    # pandera's `nullable=False` refuses NaN too, which is a value here. Such a column refuses null by a check.
    may_be_nan = column.type == "number" and not column.nullable
    not_null: list[Rule] = [rule for rule in null_rules(table) if may_be_nan and rule.columns == (column.name,)]
    return pandera.Column(
        PLAIN_TYPES[column.type],
        [*map(as_check, not_null), *_value_checks(column)],
        nullable=column.nullable or may_be_nan,
        description=column.description,
        metadata={"type": column.type, "nullable": column.nullable},
    )


def _value_checks(column: Column) -> Iterator[pandera.Check]:
    name, limit = column.name, FAILURES_NAMED
    if column.minimum is not None:
        yield pandera.Check.ge(column.minimum, error=f"{name} is below {column.minimum}", n_failure_cases=limit)
    if column.maximum is not None:
        yield pandera.Check.le(column.maximum, error=f"{name} is above {column.maximum}", n_failure_cases=limit)
    if column.choices:
        fault = f"{name} is not one of {', '.join(column.choices)}"
        yield pandera.Check.isin(list(column.choices), error=fault, n_failure_cases=limit)


def _is_declared(column: pandera.Column) -> bool:
    """Tell whether runlake declared the column, as opposed to a user who extended the schema."""
    metadata = column.metadata or {}
    return metadata.keys() >= {"type", "nullable"} and metadata["type"] in PLAIN_TYPES


def _shape(data: pa.Table) -> object:
    return data.schema, data.num_rows, [column.null_count for column in data.columns]


def _passing_rows(error: SchemaError, data: pa.Table) -> Any:
    """Return the mask from which pandera numbers the failing rows.

    pandera's own mask cannot serve: it is an unevaluated expression for a built-in check, and inverted for nulls.
    """
    output, passes = error.check_output, narwhals.col(CHECK_OUTPUT_KEY)
    if isinstance(output, narwhals.Expr):
        return narwhals.from_native(data, eager_only=True).select(output.fill_null(True).alias(CHECK_OUTPUT_KEY))
    if error.reason_code == SchemaErrorReason.SERIES_CONTAINS_NULLS:
        return narwhals.from_native(output).select(~passes)
    return output
