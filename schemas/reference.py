"""Renders docs/tables.md from the declarations: `python -m runlake.schemas.reference > docs/tables.md`."""

from runlake.schemas.published import LAST_LOADS, MACROS, PUBLISHED, SQL_TYPES
from runlake.schemas.table import Column, Table

_INTRODUCTION = """\
# Tables

<!-- Generated from schemas/ by `python -m runlake.schemas.reference > docs/tables.md`. -->

Times are UTC. An unknown value is NULL, never 0, and only columns marked below can be NULL. Tables may gain columns,
and enumerations values.

NaN and infinities are stored as logged. DuckDB sorts NaN above every number, so `max` and `avg` return it: add
`where isfinite(value)`, or use `run_metrics`, whose minimum, maximum, mean and best leave them out.
"""


def render() -> str:
    tables = [*PUBLISHED.values(), LAST_LOADS]
    contents = ["| Table | One row per |", "|---|---|"]
    contents += [f"| [`{table.name}`](#{table.name}) | {table.grain} |" for table in tables]
    macros = ["## Macros", "", "Use a macro as a table: `select * from at_step(1000)`.", ""]
    macros += [f"- {description}" for description in MACROS.values()]
    sections = [contents, *map(_section, tables), macros]
    return "\n".join([_INTRODUCTION, *("\n".join(lines) + "\n" for lines in sections)])


def _section(table: Table) -> list[str]:
    key = f" Key: `{', '.join(table.key)}`." if table.key else ""
    head = [f"## {table.name}", "", f"One row per {table.grain}.{key}", ""]
    return [*head, "| Column | Type | NULL | Meaning |", "|---|---|---|---|", *map(_row, table.columns)]


def _row(column: Column) -> str:
    meaning = column.description
    if any(f"`{choice}`" not in meaning for choice in column.choices):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in column.choices)}."
    return f"| `{column.name}` | {SQL_TYPES[column.type].lower()} | {'yes' if column.nullable else ''} | {meaning} |"


if __name__ == "__main__":
    print(render(), end="")
