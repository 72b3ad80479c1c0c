"""The filters of `runs`, `table` and `sweep`: `--since`, `--user` and `--where`."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from runlake.common.times import parse_iso_time
from runlake.errors import UsageError, raise_if_from_bucket
from runlake.warehouse.query.definitions import first_line, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NO_MATCH = "No run passes these filters."

_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?) *([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_FILTERED = "select * from runs join hyperparameters using (run_id, run) join provenance using (run_id, run)"


class Filters(NamedTuple):
    since: str | None = None
    user: str | None = None
    where: str | None = None

    @property
    def is_set(self) -> bool:
        return any(each is not None for each in self)

    def apply(self, connection: DuckDBPyConnection) -> None:
        """Shadow the view `runs` on this connection with one that has only the runs that pass the filters."""
        import duckdb

        if not self.is_set:
            return
        chosen = connection.sql(_FILTERED)
        if self.since is not None:
            moment = literal(read_moment(self.since).isoformat())
            chosen = chosen.filter(f"coalesce(last_seen_at, modified_at) >= {moment}::timestamptz")
        if self.user is not None:
            known = "lower(coalesce(username, file_owner))"
            chosen = chosen.filter(f"lower({literal(self.user)}) in ({known}, split_part({known}, '@', 1))")
        try:
            # A relation's filter is parsed as one expression, so the text cannot end the query and begin another.
            run_ids = (chosen if self.where is None else chosen.filter(self.where)).select("run_id").fetchall()
        except duckdb.Error as error:
            raise_if_from_bucket(error)
            raise UsageError(
                f"--where: {first_line(error)}. Give one condition on the columns of `runs`, "
                '`hyperparameters` and `provenance`, such as "learning_rate < 1e-3".'
            ) from None
        listed = ", ".join(literal(run_id) for (run_id,) in run_ids) or "null"
        connection.execute(f"create temporary view runs as select * from memory.main.runs where run_id in ({listed})")


def read_moment(text: str) -> datetime:
    """Parse the value of `--since`: an age such as `7d`, or an ISO date or time. A time without a zone is in UTC."""
    with suppress(ValueError, OverflowError):
        if ago := _AGO.fullmatch(text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
        return parse_iso_time(text.strip()).astimezone(UTC)
    raise UsageError(f"--since {text!r:.60}: give a time ago, such as 30m, 12h, 7d or 2w, or a date, as 2026-03-01.")
