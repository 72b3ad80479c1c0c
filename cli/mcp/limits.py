"""Keeps each answer small enough for an agent to read."""

MAX_ROWS = 1000
MAX_ITEMS = 200
MAX_TEXT_CHARACTERS = 4000
MAX_ANSWER_CHARACTERS = 100_000


def shortened(value: object) -> object:
    """Truncate the long strings and lists within a JSON value, and note at each how much was left out."""
    if isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
        return f"{value[:MAX_TEXT_CHARACTERS]}... ({len(value) - MAX_TEXT_CHARACTERS:,} more characters)"
    if isinstance(value, list):
        rest = [f"... ({len(value) - MAX_ITEMS:,} more items)"] if len(value) > MAX_ITEMS else []
        return [*map(shortened, value[:MAX_ITEMS]), *rest]
    if isinstance(value, dict):
        return {key: shortened(each) for key, each in value.items()}
    return value
