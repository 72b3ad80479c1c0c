"""Read the values of a results file as the expected type, tolerating any other type in their place."""

from typing import Any


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_number(value: Any) -> float | None:
    if isinstance(value, float):
        return value
    return float(value) if type(value) is int and abs(value) < 2**63 else None
