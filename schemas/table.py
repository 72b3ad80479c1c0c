"""The form in which a table is declared.

Declarations are plain data, so that a query can use them without the cost of importing pandera and pyarrow.
`schemas.arrow`, `schemas.validation` and `schemas.contracts` turn one into its Arrow and pandera schemas.
"""

from dataclasses import dataclass
from typing import Literal

# A label is text with few distinct values. It is dictionary-encoded in memory, and plain text to SQL.
Type = Literal["text", "label", "integer", "number", "boolean", "time", "texts", "integers"]


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    description: str
    nullable: bool = False
    minimum: int | None = None
    maximum: int | None = None
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    name: str
    grain: str
    """What one row stands for, as the end of the sentence "One row per ..."."""
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    """The columns whose combined values are unique to each row."""
    order: tuple[str, ...] = ()
    """How rows are sorted within a stored file."""

    def __hash__(self) -> int:
        return hash(self.name)

    def __getitem__(self, name: str) -> Column:
        return {column.name: column for column in self.columns}[name]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]
