"""The pandera schema of each published table, under the table's name: `runlake.schemas.metrics.validate(rows)`.

The schemas take Arrow tables, and pandas and Polars frames.

The submodules are internal. They declare each table once, and derive its Arrow types, validation and documentation.
Read `table.py` first, then `stored/` for the Parquet tables and `published.py` for the tables that users query.
"""

from typing import TYPE_CHECKING

from runlake.schemas.published import PUBLISHED

if TYPE_CHECKING:
    from runlake.schemas.contracts import Contract

__all__ = list(PUBLISHED)


def __getattr__(name: str) -> "Contract":
    # Built on first use: importing pandera takes longer than most queries.
    if name not in __all__:
        raise AttributeError(f"module 'runlake.schemas' has no attribute {name!r}")
    from runlake.schemas.contracts import contract

    return contract(name)
