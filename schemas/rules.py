"""The rules that a table's rows must keep, as masks over Arrow columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import ChunkedArray

from runlake.schemas.arrow import first_of_key
from runlake.schemas.table import Column, Table


@dataclass(frozen=True)
class Rule:
    fault: str
    columns: tuple[str, ...]
    test: Callable[..., ChunkedArray]
    """Takes those columns, and returns a mask that is false for the rows that break the rule. Null passes."""

    def passes(self, data: pa.Table) -> ChunkedArray:
        return self.test(*(data[name] for name in self.columns))

    def __deepcopy__(self, memo: object) -> "Rule":
        """Return the rule itself. It is immutable, and pandera deep-copies every check each time it validates."""
        return self


def _in_order(*names: str) -> list[Rule]:
    return [Rule(f"{low} is above {high}", (low, high), pc.less_equal) for low, high in pairwise(names)]


def _together(one: str, other: str) -> Rule:
    return Rule(
        f"only one of {one} and {other} is known", (one, other), lambda a, b: pc.equal(a.is_valid(), b.is_valid())
    )


def _needs(name: str, needed: str) -> Rule:
    return Rule(f"{name} is known without {needed}", (name, needed), lambda a, b: pc.or_(a.is_null(), b.is_valid()))


def _when_status(statuses: list[str], needed: str) -> Rule:
    def test(status: ChunkedArray, column: ChunkedArray) -> ChunkedArray:
        return pc.or_(pc.invert(pc.is_in(status, pa.array(statuses))), column.is_valid())

    return Rule(f"it is {' or '.join(statuses)}, and {needed} is missing", ("status", needed), test)


# By table name. A rule applies to the stored table, and to the published one if that has the rule's columns.
_ACROSS_COLUMNS = {
    "runs": [
        _needs("progress", "last_step"),
        _needs("progress", "max_steps"),
        Rule(
            "it has points and no last_step",
            ("points", "last_step"),
            lambda n, last: pc.or_(pc.equal(n, 0), last.is_valid()),
        ),
        Rule("it is a copy of itself", ("run_id", "duplicate_of"), pc.not_equal),
        Rule(
            "its files and digests differ in number",
            ("files", "digests"),
            lambda files, digests: pc.equal(pc.list_value_length(files), pc.list_value_length(digests)),
        ),
    ],
    "run_metrics": [
        *_in_order("first_step", "last_step"),
        *_in_order("first_step", "best_step", "last_step"),
        *_in_order("min_value", "mean_value", "max_value"),
        *_in_order("non_finite", "points"),
        _together("best_value", "best_step"),
        _needs("best_value", "goal"),
        Rule(
            "it has more points than steps",
            ("points", "first_step", "last_step"),
            lambda points, first, last: pc.less_equal(pc.subtract(points, 1), pc.subtract(last, first)),
        ),
    ],
    "findings": [_needs("split", "metric")],
    "sql_findings": [_needs("split", "metric")],
    "files": [_when_status(["loaded"], "format"), _when_status(["skipped", "quarantined"], "reason")],
}


def null_rules(table: Table) -> list[Rule]:
    # pandera's own `nullable=False` would refuse NaN, which is a value here.
    required = (column.name for column in table.columns if not column.nullable)
    return [Rule(f"{name} is missing", (name,), lambda values: _each(values, pc.is_valid)) for name in required]


def all_of(fault: str, rules: list[Rule]) -> Rule:
    """Combine rules into one, which passes the rows that pass them all.

    `fault` is the reason that is reported for a row that fails the combined rule.
    """
    names = tuple(dict.fromkeys(name for rule in rules for name in rule.columns))

    def test(*columns: ChunkedArray) -> ChunkedArray:
        by_name = dict(zip(names, columns, strict=True))
        # Under plain `and`, a null from one rule would hide another rule's failure.
        return reduce(pc.and_kleene, (rule.test(*map(by_name.get, rule.columns)) for rule in rules))

    return Rule(fault, names, test)


def column_rules(column: Column) -> Iterator[Rule]:
    name = column.name
    if column.minimum is not None:
        yield Rule(
            f"{name} is below {column.minimum}", (name,), lambda values: pc.greater_equal(values, column.minimum)
        )
    if column.maximum is not None:
        yield Rule(f"{name} is above {column.maximum}", (name,), lambda values: pc.less_equal(values, column.maximum))
    if column.choices:
        choices = pa.array([*column.choices, None])
        fault = f"{name} is not one of {', '.join(column.choices)}"
        yield Rule(fault, (name,), lambda values: _each(values, lambda each: pc.is_in(each, choices)))


def row_rules(table: Table) -> list[Rule]:
    return [rule for rule in _ACROSS_COLUMNS.get(table.name, ()) if set(rule.columns) <= set(table.names)]


def key_rules(table: Table) -> list[Rule]:
    # pandera's own `unique` takes seconds on a batch of points. This takes milliseconds on sorted rows.
    def test(*columns: ChunkedArray) -> ChunkedArray:
        return pa.chunked_array([first_of_key(pa.table(list(columns), table.key), table.key)])

    return [Rule(f"another row is for the same {table.grain}", table.key, test)] if table.key else []


def _each(column: ChunkedArray, test: Callable[[pa.Array], pa.Array]) -> ChunkedArray:
    """Apply `test` to a column's values.

    For a dictionary column, first try the much shorter list of distinct labels.
    """
    if not pa.types.is_dictionary(column.type):
        return test(column)
    if not column.null_count and not any(test(chunk.dictionary).false_count for chunk in column.chunks):
        return column.is_valid()
    return test(column.cast(pa.string()))
