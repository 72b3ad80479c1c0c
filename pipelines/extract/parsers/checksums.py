"""Compute a checksum of each run in a tracker's SQLite database. SQLite aggregates the rows, so none reach Python."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import xxhash

_BLOCK_ROWS = 8192
"""Rows are summed in blocks, which keeps each lock short and each joined text small."""
_FIRST_ROW, _LAST_ROW = -(2**63), 2**63 - 1


class ChecksumQuery(NamedTuple):
    """The SQL for one table's share of the checksums: the table, its column of run ids, and the aggregates to hash."""

    table: str
    run: str
    aggregates: Sequence[str]


def joined(expression: str) -> str:
    """Return a SQL aggregate that concatenates the values of `expression`, and so changes if any value changes."""
    return f"cast(group_concat({expression}) as blob)"


class Checksums:
    """The checksums of a database's runs.

    Each is the sum of a hash of the run's description and of each block of rows.
    """

    def __init__(
        self,
        connection: sqlite3.Connection,
        described: Mapping[Any, Any],
        metrics: ChecksumQuery,
        *others: ChecksumQuery,
    ):
        self._connection, self._described, self._metrics, self._others = connection, described, metrics, others
        self._added: dict[int, Counter[str]] = {}
        self.samples: Counter[str] = Counter()
        """How many rows of system metrics each run has, if those are in a separate table from its metrics."""

    @cached_property
    def last_row(self) -> int:
        """Return the last rowid of the metrics table.

        Rows that are written after the first call wait for the next load.
        """
        return int(self._connection.execute(f"select max(rowid) from {self._metrics.table}").fetchall()[0][0] or 0)

    def of_runs(self) -> dict[str, int] | None:
        """Return each run's checksum, or None if the queries fail on this database's tables."""
        sums = Counter({str(run): _hash(ascii(description)) for run, description in self._described.items()})
        sums.update(self.samples)
        try:
            sums.update(self._sums(self._metrics, _FIRST_ROW, self.last_row))
            for checksum_query in self._others:
                sums.update(self._sums(checksum_query, _FIRST_ROW, _LAST_ROW))
        except (sqlite3.OperationalError, sqlite3.DataError):
            return None
        return {run: total % 2**64 for run, total in sums.items()}

    def added_since(self, last_row: int, run: str) -> int:
        """Return the amount that the metric rows after `last_row` have added to a run's checksum."""
        if last_row not in self._added:
            first = last_row & -_BLOCK_ROWS
            self._added[last_row] = self._sums(self._metrics, first, self.last_row)
            self._added[last_row].subtract(self._sums(self._metrics, first, last_row))
        return self._added[last_row][run]

    def middle(self, last_row: int, run: str, margin: int) -> tuple[int, int] | None:
        """Return the rowid range of a run's metric rows up to `last_row`, without its first and last `margin` rows.

        Return None if the run has no more than `margin` such rows.
        """
        query = f"select rowid from {self._metrics.table} where {self._metrics.run} = ? and rowid <= ? order by rowid"
        first, last = (
            self._connection.execute(f"{query} {order} limit 1 offset ?", (run, last_row, margin)).fetchall()
            for order in ("asc", "desc")
        )
        return (first[0][0], last[0][0]) if first and last else None

    def _sums(self, checksum_query: ChecksumQuery, first: int, last: int) -> Counter[str]:
        table, run, aggregates = checksum_query
        # The plus keeps SQLite from going through the whole index of runs for each block.
        query = (
            f"select {run}, count(*), {', '.join(aggregates)} from {table} where rowid between ? and ? group by +{run}"
        )
        sums: Counter[str] = Counter()
        for block in self._blocks(table, first, last):
            for name, *values in self._connection.execute(query, block).fetchall():
                sums[str(name)] += _hash(table, block[0] // _BLOCK_ROWS, *values)
        return sums

    def _blocks(self, table: str, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Yield the rowid range of each non-empty block.

        Blocks are aligned, so they stay the same as the table grows.
        """
        query = f"select min(rowid) from {table} where rowid between ? and ?"
        while first <= last and (found := self._connection.execute(query, (first, last)).fetchall()[0][0]) is not None:
            end = min(found | (_BLOCK_ROWS - 1), last)
            yield found, end
            first = end + 1


def _hash(*values: object) -> int:
    encoded = (value if isinstance(value, bytes) else f" {value} ".encode() for value in values)
    return xxhash.xxh3_64_intdigest(b"".join(encoded))
