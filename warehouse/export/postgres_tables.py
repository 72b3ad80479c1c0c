"""The export's tables in PostgreSQL. They are never dropped, so users' views and grants on them survive."""

from collections.abc import Iterator

from runlake.errors import ExportError
from runlake.schemas.published import PUBLISHED
from runlake.schemas.table import Column, Table
from runlake.warehouse.export import statements
from runlake.warehouse.export.postgres_session import Session
from runlake.warehouse.export.source import GROUPS
from runlake.warehouse.query.definitions import identifier

EXPORT_INFO = Table(
    "_export",
    grain="export: runlake's note of what this schema holds",
    columns=(
        Column("warehouse_id", "text", "The warehouse that the tables come from."),
        Column("layout", "text", "Hash of the tables' definitions."),
        Column("content", "text", "Hash of the snapshot."),
        Column("exported_at", "time", "When the tables last changed."),
    ),
)
VERSIONS = Table(
    "_versions",
    grain="run, file or load: runlake's note of what need not be sent again",
    key=("kind", "id"),
    columns=(
        Column("kind", "text", "Which tables the row speaks for."),
        Column("id", "text", "The `run_id`, `path` or `ingest_id`."),
        Column("version", "text", "A hash that changes when its rows do."),
    ),
)
TABLES = (EXPORT_INFO, VERSIONS, *PUBLISHED.values())

# Dashboards filter by a run's name and by metric. The keys serve the export's own deletes, and joins.
_DASHBOARD_INDEXES = {
    "runs": ("run",),
    "metrics": ("run", "metric", "split"),
    "run_metrics": ("metric", "split"),
    "train_log": ("run",),
    "eval_log": ("run",),
}
_PARENT_KEY = {table.name: group.key.name for group in GROUPS for table in group.tables}
_INDEXED_TEXT = ("run", "metric", "key", "path")
_MAX_INDEXED_BYTES = 1200

_COLUMNS = """
select relname::text, attname::text
from pg_class
join pg_namespace on pg_namespace.oid = relnamespace
join pg_attribute on attrelid = pg_class.oid
where nspname = $1 and attnum > 0 and not attisdropped
"""
_DEFAULT_IDENTITIES = """
select relname::text
from pg_class
join pg_namespace on pg_namespace.oid = relnamespace
where nspname = $1 and relreplident = 'd'
"""


def storable(column: Column) -> str:
    """Return the DuckDB expression that makes a column's values fit PostgreSQL.

    It replaces NUL characters, and shortens indexed text, since an index entry holds only about 2,700 bytes.
    """
    name = identifier(column.name)
    if column.type not in ("text", "label") or column.choices or column.name == "run_id":
        return name
    text = f"replace({name}, chr(0), '\u2400')"
    if column.name not in _INDEXED_TEXT:
        return text
    return (
        f"case when strlen({text}) > {_MAX_INDEXED_BYTES} then left({text}, 250) || '…' || md5({name}) else {text} end"
    )


def existing_columns(session: Session) -> dict[str, set[str]]:
    """Return the column names of each export table that exists. Raise if such tables were not made by an export."""
    columns: dict[str, set[str]] = {}
    for table, column in session.query(_COLUMNS, session.url.schema):
        columns.setdefault(table, set()).add(column)
    ours = {table.name: columns[table.name] for table in TABLES if table.name in columns}
    if ours and EXPORT_INFO.name not in ours:
        raise ExportError(
            f"{session.url.shown} has a table {min(ours)} that is not from an export, and was left as it is. "
            "Name another schema with ?schema=NAME at the end of the URL."
        )
    return ours


def missing_columns(existing: dict[str, set[str]]) -> Iterator[str]:
    """Yield the statements that add the columns introduced since the tables were created."""
    for table in TABLES:
        for column in table.columns:
            if table.name in existing and column.name not in existing[table.name]:
                yield f"alter table {table.name} add column {statements.typed(column)}"


def missing_identities(session: Session) -> Iterator[str]:
    """Yield the statements that set a replica identity on keyless tables that an earlier release created."""
    names = {name for (name,) in session.query(_DEFAULT_IDENTITIES, session.url.schema)}
    return (_identity(table) for table in TABLES if table.name in names and not table.key)


def create_schema(session: Session) -> None:
    # `if not exists` needs the privilege to create schemas even when the schema exists.
    if not session.query("select 1 from pg_namespace where nspname = $1", session.url.schema):
        session.execute(f"create schema {identifier(session.url.schema)}")


def indexes(table: Table) -> Iterator[str]:
    if table.key:
        yield f"alter table {table.name} add primary key ({', '.join(map(identifier, table.key))})"
    else:
        yield _identity(table)
        if table.name in _PARENT_KEY:
            yield f"create index on {table.name} ({_PARENT_KEY[table.name]})"
    if columns := _DASHBOARD_INDEXES.get(table.name):
        yield f"create index on {table.name} ({', '.join(columns)})"


def _identity(table: Table) -> str:
    """Return the statement that sets a full replica identity, which deleting from a replicated keyless table needs."""
    return f"alter table {table.name} replica identity full"
