"""The one message that tells a receiver of a load's events."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence

from runlake.escapes import one_line
from runlake.pipelines.alerts.events import Event, cut

_IN_FULL = 5
_IN_FULL_CHARACTERS = 1200
_NAMED = 5
MAX_CHARACTERS = 1900
"""Discord refuses more than 2,000."""

_GRAVEST_FIRST = ("load_failed", "stalled", "error", "failed", "warning", "quarantined", "finished")
_FINDINGS = 'sql "select run, kind, step, message from findings order by first_seen_at desc"'
_FILES = 'sql "select path, status, reason from files where reason is not null order by status"'
# `@channel`, and the mentions of Slack (`<!here>`, `<@U1>`), Discord (`<@&1>`) and Teams (`<at>`).
_MENTION = re.compile(r"@(?=\S)|<(?=[!@#]|/?at\b)", re.IGNORECASE)


def message(events: Sequence[Event], warehouse: str) -> tuple[str, str, str]:
    """Its title, its body and apprise's type. Many events make a digest."""
    events = sorted(events, key=lambda event: _GRAVEST_FIRST.index(event.event))
    texts = [as_text(events[0], warehouse)]
    for event in events[1:_IN_FULL]:
        if len("".join(texts)) + len(text := as_text(event, warehouse)) > _IN_FULL_CHARACTERS:
            break
        texts.append(text)
    if rest := events[len(texts) :]:
        texts.append(_digest(rest, warehouse))
    title = _heading(events[0]) if len(events) == 1 else f"{len(events):,} alerts ({_counted(events)})"
    kind = {"finished": "success", "warning": "warning", "quarantined": "warning"}.get(events[0].event, "failure")
    return cut(f"runlake: {title}", 200), cut("\n\n".join(texts), MAX_CHARACTERS), kind


def as_text(event: Event, warehouse: str) -> str:
    if event.run_id:
        # Any other name would need quotes, or would not survive `_inert`.
        is_plain = re.fullmatch(r"\w[\w./=+-]{0,99}", event.subject)
        command = f"show {event.subject if is_plain else event.run_id}"
    else:
        command = _FILES if event.subject else f"ingest {_inert(cut(shlex.join(event.paths)))}"
    return "\n".join(filter(None, (_heading(event), _inert(event.message), _command(command, warehouse))))


def _digest(events: Sequence[Event], warehouse: str) -> str:
    names = list(dict.fromkeys(_inert(cut(event.subject, 60)) for event in events if event.subject))
    named = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} others" if len(names) > _NAMED else "")
    present = {event.event for event in events}
    commands = [_FINDINGS] if present & {"error", "warning"} else []
    if states := sorted(present & {"failed", "stalled", "finished"}):
        commands.append("runs " + " ".join(f"--state {state}" for state in states))
    commands += [_FILES] if "quarantined" in present else []
    lines = [f"And {len(events):,} more ({_counted(events)}): {named}"]
    return "\n".join(lines + [_command(command, warehouse) for command in commands])


def _counted(events: Sequence[Event]) -> str:
    counts = Counter(event.kind for event in events).most_common()
    return ", ".join(f"{count:,} {_inert(kind)}" for kind, count in counts[:4]) + (", …" if counts[4:] else "")


def _heading(event: Event) -> str:
    return _inert(f"{cut(event.subject, 150)}: {event.headline}" if event.subject else event.headline)


def _command(arguments: str, warehouse: str) -> str:
    return f"runlake {arguments} -w {_inert(shlex.quote(warehouse))}"


def _inert(text: str) -> str:
    """Text from logs, on one line, with a space of no width in whatever would ping someone."""
    return _MENTION.sub("\\g<0>\u200b", one_line(text))
