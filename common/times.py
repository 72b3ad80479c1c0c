"""Parse ISO 8601 times."""

from datetime import UTC, datetime
from typing import Any


def parse_iso_time(text: str) -> datetime:
    """Parse an ISO date or time, or raise `ValueError`. A time without a zone is taken as UTC."""
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def iso_seconds(value: Any) -> float | None:
    """Return an ISO date or time as seconds since 1970, or None if `value` is anything else."""
    try:
        return parse_iso_time(value).timestamp()
    except (TypeError, ValueError):
        return None
