"""The SQL that defines the published views and macros, and the user's own, over one snapshot."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from runlake.errors import WarehouseError, raise_if_from_bucket
from runlake.schemas.published import LAST_LOADS, MACROS, PUBLISHED, SQL_TYPES
from runlake.schemas.stored import STORED, TOKEN_METRICS
from runlake.schemas.table import Table
from runlake.warehouse.storage.last_loads import read_last_loads
from runlake.warehouse.storage.location import STATUS
from runlake.warehouse.storage.manifest import DataFile, Snapshot
from runlake.warehouse.storage.store import FileStore

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, Statement

BUILT_IN = Path(__file__).parents[1] / "views"

COMMENTS = r"(?:\s|--[^\n]*\n|/\*[\s\S]*?\*/)*+"
"""A pattern for what may come before a statement's first word."""
_DEFINITION = r'create\s+(?:or\s+replace\s+)?(?:view|macro|function)\s+(?:if\s+not\s+exists\s+)?([\w."]+)'
_ALSO_FROM = {"findings": ("sql_findings",), "tags": ("runs",)}
"""The other stored tables that can give a view rows while its own is empty."""


class Script(NamedTuple):
    """One of the user's SQL files in the warehouse."""

    path: str
    name: str
    """Without its folder and `.sql`."""
    text: str
    fault: str | None = None
    """Why it could not be read."""


def read_scripts(root: FileStore, folder: str) -> list[Script]:
    scripts = []
    for key in root.scripts(folder):
        script = Script(root.path(key), Path(key).stem, "")
        try:
            scripts.append(script._replace(text=root.read(key).decode("utf-8-sig")))
        except (OSError, ValueError) as error:
            scripts.append(script._replace(fault=first_line(error)))
    return scripts


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def is_query(statement: "Statement") -> bool:
    # A statement with a `pivot` in it is MULTI, whether it selects or copies.
    if statement.type.name == "MULTI":
        return bool(_opens_with(statement, r"\(|(?:select|from|with|pivot|pivot_wider|unpivot|describe|summarize)\b"))
    return statement.type.name == "SELECT"


def stored_rows(snapshot: Snapshot, table: Table) -> str:
    """Return SQL for a `from` clause that reads a stored table, with its internal columns and outdated rows."""
    if sql := snapshot.derivation(table.name):
        return f"({for_snapshot(snapshot, sql)})"
    alike: dict[tuple[str, ...], list[DataFile]] = {}
    for file in snapshot.files(table):
        alike.setdefault(file.columns, []).append(file)
    scans = {columns: _scan(snapshot.root, files) for columns, files in alike.items()}
    if list(scans) == [tuple(table.names)]:
        return scans[tuple(table.names)]
    selects = [f"select {_or_null(table, columns)} from {scan}" for columns, scan in scans.items()]
    return f"({' union all '.join(selects) or f'select {_or_null(table, ())} where false'})"


def as_glob(root: FileStore) -> str:
    return re.sub(r"[\[*?]", r"[\g<0>]", str(root).replace(os.sep, "/"))


def _scan(root: FileStore, files: list[DataFile]) -> str:
    # DuckDB takes each path for a glob, and a folder named `step=9` for a column.
    folder = as_glob(root)
    arguments = f"[{', '.join(literal(f'{folder}/{file.path}') for file in files)}], hive_partitioning = false"
    deleted = [
        f"ends_with(filename, {literal(file.path.rpartition('/')[2])})"
        f" and file_row_number in ({', '.join(map(str, file.deleted))})"
        for file in files
        if file.deleted
    ]
    if not deleted:
        return f"read_parquet({arguments})"
    return (
        "(select * exclude (filename, file_row_number)"
        f" from read_parquet({arguments}, filename = true, file_row_number = true) where not ({' or '.join(deleted)}))"
    )


def _or_null(table: Table, present: tuple[str, ...]) -> str:
    """Return a select list of the table's columns, with a typed null for each that is not `present` in the files."""
    return ", ".join(
        ("" if column.name in present else f"null::{SQL_TYPES[column.type]} as ") + identifier(column.name)
        for column in table.columns
    )


def published_rows(table: str) -> str:
    """Return SQL that makes a published table look like its stored table, with `run_id` serving as the revision.

    This lets the SQL in `views/` run in an export, which has only the published tables.
    """
    return f"(select *, run_id as revision, run_id as points_revision, false as forgotten from {table})"


def define_published(
    connection: "DuckDBPyConnection", snapshot: Snapshot, macros: Iterable[str] = MACROS, lazily: bool = False
) -> None:
    """Create the published views and these macros over `snapshot`. With `lazily`, bind each view on its first use.

    A macro must name no view: DuckDB would look for it in the caller's database, not in an attached catalog.
    """
    import duckdb

    def sql(name: str) -> str:
        sources = (name, *_ALSO_FROM.get(name, ()))
        is_empty = name in STORED and not any(snapshot.files(STORED[each]) for each in sources)
        if is_empty and not snapshot.derivation(name):
            # Parsing a view's query is most of what it costs, and every commit and connection pays that.
            return f"select {_or_null(PUBLISHED[name], ())} where false"
        return built_in_sql(name, lambda table: stored_rows(snapshot, STORED[table]))

    options = " with (defer_binding)" if lazily else ""
    try:
        connection.execute(
            ";\n".join([*(f"create view {name}{options} as\n{sql(name)}" for name in PUBLISHED), *map(sql, macros)])
        )
    except duckdb.Error as error:
        raise_if_from_bucket(error)
        raise WarehouseError(
            f"Cannot read the tables of {snapshot.root}: {first_line(error)}. Run `runlake verify`."
        ) from error


def built_in_sql(name: str, stored_table: Callable[[str], str], has_tables: bool = False) -> str:
    """Return the SQL in `views/NAME.sql`, with its table references replaced as `expand_sql` describes."""
    return expand_sql((BUILT_IN / f"{name}.sql").read_text("utf-8"), stored_table, has_tables)


def expand_sql(sql: str, stored_table: Callable[[str], str], has_tables: bool = False) -> str:
    """Replace the `stored.`, `shared.` and `published.` table references in `sql`.

    `stored.NAME` becomes `stored_table(NAME)`, and `shared.NAME` the query in `views/_NAME.sql`. `published.NAME`
    becomes that view's query, or just `NAME` in a database that `has_tables`.
    """

    def table(match: re.Match[str]) -> str:
        kind, name = match.groups()
        if kind == "stored":
            return stored_table(name)
        if kind == "published" and has_tables:
            return name
        return f"({built_in_sql(f'_{name}' if kind == 'shared' else name, stored_table, has_tables)})"

    sql = sql.replace("$token_metrics", ", ".join(map(literal, TOKEN_METRICS)))
    return re.sub(r"\b(shared|stored|published)\.(\w+)", table, sql)


def for_snapshot(snapshot: Snapshot, sql: str) -> str:
    """Expand the table references in `sql`, such as `stored.runs`, so that it reads this snapshot's files."""
    return expand_sql(sql, lambda table: stored_rows(snapshot, STORED[table]))


def last_loads_sql(snapshot: Snapshot, is_live: bool = False) -> str:
    """Return the query of the view `last_loads`, whose records change without a commit.

    With `is_live` the query reads the record files each time it runs. Otherwise their current content is embedded.
    """
    if is_live:
        records = f"read_text({literal(f'{as_glob(snapshot.root)}/{STATUS}/*.json')})"
    else:
        texts = (literal(msgspec.json.encode(each).decode()) for each in read_last_loads(snapshot.root))
        records = f"(select unnest([{', '.join(texts)}]::varchar[]) as content)"
    data_bytes = str(sum(file.size for file in snapshot.manifest.live))
    before, _, after = (
        (BUILT_IN / "last_loads.sql").read_text("utf-8").replace("$data_bytes", data_bytes).partition("$records")
    )
    return for_snapshot(snapshot, before) + records + for_snapshot(snapshot, after)


def define_last_loads(connection: "DuckDBPyConnection", snapshot: Snapshot, is_live: bool = False) -> None:
    connection.execute(f"create view {LAST_LOADS.name} as\n{last_loads_sql(snapshot, is_live)}")


def describe_published(connection: "DuckDBPyConnection") -> None:
    connection.execute(";\n".join(_comments()))


def define_user_views(connection: "DuckDBPyConnection", pending: Sequence[Script]) -> list[str]:
    """Apply each of `views/*.sql` whole or not at all, and return a message for each that is broken."""
    while True:
        # One view may build on another, whatever their names, so failures are retried while any succeeds.
        faults = {script: fault for script in pending if (fault := script.fault or _apply(connection, script))}
        if len(faults) == len(pending):
            return [f"{script.path} was left out: {fault}. Correct or remove it." for script, fault in faults.items()]
        pending = list(faults)


def _comments() -> Iterator[str]:
    for table in (*PUBLISHED.values(), LAST_LOADS):
        yield f"comment on view {table.name} is {literal(f'One row per {table.grain}.')}"
        for column in table.columns:
            yield f"comment on column {table.name}.{identifier(column.name)} is {literal(column.description)}"


def _apply(connection: "DuckDBPyConnection", script: Script) -> str | None:
    import duckdb

    connection.begin()
    try:
        for statement in _user_statements(connection, script):
            connection.execute(statement)
    except (duckdb.Error, ValueError) as error:
        connection.rollback()
        raise_if_from_bucket(error)
        return first_line(error)
    connection.commit()
    return None


def _user_statements(connection: "DuckDBPyConnection", script: Script) -> list[str]:
    """Return the statements that apply one of the user's view files, or raise ValueError if it holds anything else.

    A file with one query becomes a view named after the file. Any other file may only define views, macros and
    comments.
    """
    statements = connection.extract_statements(script.text)
    if len(statements) == 1 and is_query(statements[0]):
        return [f"create view {identifier(script.name)} as\n{statements[0].query}"]
    for statement in statements:
        if definition := _opens_with(statement, _DEFINITION):
            name = definition[1].replace('"', "").rpartition(".")[2].lower()
            if name in (*PUBLISHED, *MACROS, LAST_LOADS.name):
                raise ValueError(f"the name {name} is taken by runlake")
        elif not _opens_with(statement, r"comment\s+on\b"):
            raise ValueError("it may hold one query, or else `create view`, `create macro` and `comment on` statements")
    return [statement.query for statement in statements]


def _opens_with(statement: "Statement", pattern: str) -> re.Match[str] | None:
    return re.match(f"{COMMENTS}(?:{pattern})", statement.query, re.IGNORECASE)


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".!")
