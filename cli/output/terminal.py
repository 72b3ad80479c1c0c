"""Print to a terminal. Names and values come from logs, so markup and escape codes in them are shown as text."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal

from runlake.common.escapes import one_line, safe


def say(message: str = "") -> None:
    print(safe(message))


def warn(message: str) -> None:
    print(safe(message), file=sys.stderr, flush=True)


def shown_status(status: str, points: int) -> str:
    """Return `status`, or `empty` for a run without points, such as a tracker's launch that logged nothing."""
    return status if points else "empty"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_units(size: int | None) -> str | None:
    """Format a number of bytes in decimal units, such as `1.5 GB`."""
    if size is None:
        return None
    power = min((len(str(size)) - 1) // 3, 5)
    return f"{size / 1000**power:.1f} {' kMGTP'[power]}B" if power else f"{size} B"


def cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        if not math.isfinite(value):
            return str(plain(value))
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S")
    return one_line(str(value))


def print_table(names: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print rows as a table. On a terminal long text wraps to fit, and in a pipe each row is one line."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(names):
        is_number = any(type(row[index]) in (int, float, Decimal) for row in rows)
        table.add_column(Text(cell(name)), justify="right" if is_number else "left", overflow="fold", no_wrap=is_number)
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row))
    console = Console(width=None if sys.stdout.isatty() else 1 << 20)
    if sum(4 for _ in names) * 2 > console.width:
        print_records(names, rows)
    else:
        console.print(table)


def print_records(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as `name  value` lines, for results too wide for a table."""
    width = max(len(cell(name)) for name in names)
    for row in rows:
        print(
            *(f"{cell(name):>{width}}  {cell(value)}".rstrip() for name, value in zip(names, row, strict=True)),
            sep="\n",
            end="\n\n",
        )


def plain(value: object) -> object:
    """Convert a value to types that JSON can hold. NaN and infinities become strings, and times ISO 8601 text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def print_json(value: object) -> None:
    print(json.dumps(plain(value), indent=2))
