"""Writes the single message that tells a receiver about a load's events."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from runlake.common.escapes import one_line
from runlake.pipelines.alerts.events import Event, cut

_IN_FULL = 5
_NAMED = 5
MAX_CHARACTERS = 1900
"""The longest body worth reading, even where the service allows more."""

_MOST_SEVERE_FIRST = (
    "load_failed",
    "failed",
    "error",
    "stalled",
    "warning",
    "quarantined",
    "doubt",
    "stopped",
    "finished",
)
_TYPES = {"warning": "warning", "quarantined": "warning", "doubt": "warning", "stopped": "info", "finished": "success"}
_FINDINGS = 'sql "select run, kind, step, message from findings order by first_seen_at desc"'
_FILES = 'sql "select path, status, reason from files where reason is not null order by status"'
# `@channel`, and the mentions of Slack (`<!here>`, `<@U1>`), Discord (`<@&1>`) and Teams (`<at>`).
_MENTION = re.compile(r"@(?=\S)|<(?=[!@#]|/?at\b)", re.IGNORECASE)


def message(events: Sequence[Event], warehouse: str, fits: Callable[[str, str], bool]) -> tuple[str, str, str]:
    """Return the title, body and apprise message type for the events, as detailed as `fits(title, body)` allows.

    The most severe events are given in full, and the rest as a short list.
    """
    events = sorted(events, key=lambda event: _MOST_SEVERE_FIRST.index(event.event))
    summary = _heading(events[0]) if len(events) == 1 else f"{len(events):,} alerts ({_counted(events)})"
    title = next((each for each in _cuts(cut(f"runlake: {summary}", 200)) if fits(each, "…")), "")
    bodies = (body for body in _bodies(events, warehouse) if len(body) <= MAX_CHARACTERS and fits(title, body))
    return title, next(bodies, "…"), _TYPES.get(events[0].event, "failure")


def _bodies(events: Sequence[Event], warehouse: str) -> Iterator[str]:
    """Yield candidate bodies from longest to shortest, dropping the detail of the least severe events first."""
    texts = [as_text(event, warehouse) for event in events[:_IN_FULL]]
    for count in range(len(texts), 0, -1):
        yield "\n\n".join(texts[:count] + ([_digest(events[count:], warehouse)] if events[count:] else []))
    if len(events) == 1:
        yield from _cuts(_without_mentions(events[0].message or events[0].headline))
    else:
        yield from _cuts("\n".join(map(_heading, events[:_NAMED])))


def _cuts(text: str) -> Iterator[str]:
    length = len(text)
    while length > 1:
        yield cut(text, length)
        length -= 1 + length // 50


def as_text(event: Event, warehouse: str) -> str:
    if event.event == "doubt":
        command = "review"
    elif event.run_id:
        # Any other name would need quotes, or would not survive `_without_mentions`.
        is_plain = re.fullmatch(r"\w[\w./=+-]{0,99}", event.subject)
        command = f"show {event.subject if is_plain else event.run_id}"
    else:
        command = _FILES if event.subject else f"ingest {_without_mentions(cut(shlex.join(event.paths)))}"
    return "\n".join(filter(None, (_heading(event), _without_mentions(event.message), _command(command, warehouse))))


def _digest(events: Sequence[Event], warehouse: str) -> str:
    names = list(dict.fromkeys(_without_mentions(cut(event.subject, 60)) for event in events if event.subject))
    named = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} others" if len(names) > _NAMED else "")
    present = {event.event for event in events}
    commands = [_FINDINGS] if present & {"error", "warning"} else []
    if states := sorted(present & {"failed", "stalled", "stopped", "finished"}):
        commands.append("runs " + " ".join(f"--state {state}" for state in states))
    commands += [_FILES] if "quarantined" in present else []
    commands += ["review"] if "doubt" in present else []
    lines = [f"And {len(events):,} more ({_counted(events)}): {named}"]
    return "\n".join(lines + [_command(command, warehouse) for command in commands])


def _counted(events: Sequence[Event]) -> str:
    """Summarise the first four kinds of event, as in `2 failed, 1 stalled`. The events come most severe first."""
    counts = list(Counter(event.kind for event in events).items())
    return ", ".join(f"{count:,} {_without_mentions(kind)}" for kind, count in counts[:4]) + (
        ", …" if counts[4:] else ""
    )


def _heading(event: Event) -> str:
    return _without_mentions(f"{cut(event.subject, 150)}: {event.headline}" if event.subject else event.headline)


def _command(arguments: str, warehouse: str) -> str:
    return f"runlake {arguments} -w {_without_mentions(shlex.quote(warehouse))}"


def _without_mentions(text: str) -> str:
    """Return text from logs on one line, with a zero-width space in each mention so that it pings nobody."""
    return _MENTION.sub("\\g<0>\u200b", one_line(text))
