"""Text from logs, made safe to show in a terminal or in Prefect."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """Return `text` with its control characters written as escapes, except for line breaks and tabs."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")
