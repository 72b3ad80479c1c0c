"""Finds the current alert conditions in a warehouse. The outbox sends each one to each receiver once."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
import xxhash

from runlake.pipelines.model.layout import is_within
from runlake.pipelines.model.rows import Row
from runlake.warehouse.query.connection import open_duckdb
from runlake.warehouse.query.definitions import for_snapshot, literal
from runlake.warehouse.query.overview import records
from runlake.warehouse.storage.manifest import Snapshot

MAX_CHARACTERS = 400
SILENCES = ("stalled", "stopped")

_RUNS = """
select runs.run_id, runs.run, runs.root, runs.state, runs.step_unit, runs.last_step, runs.max_steps, runs.final_loss,
    runs.error, own.files, own.modified_at, epoch(own.stalls_at) as stalls_at, own.has_work_left,
    runs.state not in ('finished', 'failed') and own.attached and not own.superseded
        and epoch(current_timestamp) < epoch(own.stalls_at) + 24 * 3600 as is_recent,
    own.attached and not own.superseded as is_live, strftime(runs.last_seen_at, '%Y-%m-%d %H:%M UTC') as last_seen
from published.runs as runs join stored.runs as own using (run_id)
where runs.duplicate_of is null
"""
_STATES = f"""
select * exclude (modified_at) from ({_RUNS})
where is_recent or (state <> 'stopped' and state in ({{chosen}})) or run_id in ({{watched}})
order by modified_at desc, run
"""
_FINDINGS = f"""
select runs.run_id, runs.run, root, files, step_unit, kind, severity, split, metric, step, message
from published.findings as findings join ({_RUNS}) as runs using (run_id)
where severity in ({{chosen}})
order by severity, modified_at desc, runs.run, kind, step
"""
_QUARANTINED = "select path, reason from published.files where status = 'quarantined' order by modified_at desc, path"
_DOUBTS = "select kind, path, run_id, run, message, fix from published.doubts order by path, kind"


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    """Identifies the condition. It stays the same from load to load, so that the alert is sent only once."""
    event: str
    """One of `settings.EventKind`."""
    kind: str
    """The kind of a finding, or else `event`."""
    subject: str
    """A run's name or a file's path. Empty for a load."""
    headline: str
    message: str
    run_id: str | None = None
    step: int | None = None
    paths: tuple[str, ...] = ()
    """For a failed load, the paths that it was given."""


class Survey(NamedTuple):
    """The alert conditions that hold in one snapshot."""

    events: list[Event]
    elsewhere: set[str]
    """The ids of the events that are about runs outside the load's paths."""
    watched: list[str]
    """The ids of the runs that are running, or fell silent in the last day."""
    next_stall: float
    """The earliest time at which a running run would count as stalled, or infinity."""


def id_of(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def survey(
    snapshot: Snapshot, chosen: Collection[str], roots: Sequence[str], started: float, watched: Collection[str] = ()
) -> Survey:
    """Find the current events of the `chosen` types, after a load of `roots` that began at the time `started`.

    `chosen` has types such as `failed` or `stalled`, and `roots` are the loaded paths. `watched` has the run ids from
    the previous survey's `watched`, whose stalls are reported however late.
    """
    lists = {"chosen": _listed(chosen), "watched": _listed(watched)}
    with open_duckdb(snapshot) as connection:
        runs, findings = (
            records(connection, for_snapshot(snapshot, sql.format(**lists))) for sql in (_STATES, _FINDINGS)
        )
        files = records(connection, for_snapshot(snapshot, _QUARANTINED)) if "quarantined" in chosen else []
        doubts = records(connection, for_snapshot(snapshot, _DOUBTS)) if "doubt" in chosen else []
    found = [(_of_finding(row), row) for row in findings]
    next_stall = math.inf
    for run in runs:
        # Judge silence as of the load's start, since the load has not seen later writes. A run that was being
        # watched is reported even if no load ran during its first day of silence.
        if run["state"] in ("finished", "failed"):
            found.append((_of_state(run, run["state"]), run))
        elif run["is_live"] and run["stalls_at"] and run["stalls_at"] < started:
            found.append((_of_state(run, "stalled" if run["has_work_left"] else "stopped"), run))
        elif run["is_live"] and run["stalls_at"]:
            next_stall = min(next_stall, run["stalls_at"])
    events = [event for event, _ in found if event.event in chosen] + [*map(_of_file, files), *map(_of_doubt, doubts)]
    elsewhere = {event.id for event, run in found if not _lies_in(run, roots)}
    return Survey(events, elsewhere, [run["run_id"] for run in runs if run["is_recent"]], next_stall)


def cut(text: str, length: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _of_finding(row: Row) -> Event:
    event_id = id_of(*(row[name] for name in ("run_id", "kind", "severity", "split", "metric")))
    headline = row["kind"] + _at(row["step_unit"], row["step"])
    about = row["severity"], row["kind"], row["run"], headline, cut(row["message"])
    return Event(event_id, *about, row["run_id"], row["step"])


def _of_state(run: Row, state: str) -> Event:
    step = run["last_step"]
    explanation = {
        "failed": run["error"] or "Its tracker says that it failed.",
        "stalled": f"It has logged nothing since {run['last_seen']}.",
        "stopped": f"It has logged nothing since {run['last_seen']}, and may be done.",
        "finished": "",
    }[state]
    loss = "" if run["final_loss"] is None else f"The last training loss is {run['final_loss']:.4g}."
    plan = f" of {run['max_steps']:,}" if run["max_steps"] and step is not None else ""
    # A run that went on and stalled again between two loads has another last step.
    event_id = id_of(run["run_id"], state, step if state in SILENCES else None)
    message = cut(f"{loss} {explanation}".strip())
    return Event(
        event_id, state, state, run["run"], state + _at(run["step_unit"], step) + plan, message, run["run_id"], step
    )


def _of_file(row: Row) -> Event:
    reason = cut(row["reason"][:1].upper() + row["reason"][1:])
    return Event(id_of(row["path"]), "quarantined", "quarantined", row["path"], "quarantined", reason)


def _of_doubt(row: Row) -> Event:
    # A file can be in several pairs of runs, and a doubt about a file lasts although its latest run changes.
    event_id = id_of("doubt", row["kind"], row["path"], row["run_id"] if row["fix"].startswith("runlake merge") else "")
    subject = row["run"] or row["path"]
    return Event(
        event_id, "doubt", row["kind"], subject, f"in doubt ({row['kind']})", cut(row["message"]), row["run_id"]
    )


def _at(unit: str, step: int | None) -> str:
    return "" if step is None else f" at {unit} {step:,}"


def _lies_in(run: Row, roots: Sequence[str]) -> bool:
    return any(is_within(path, root) for path in (run["root"], *run["files"]) for root in roots)


def _listed(texts: Collection[str]) -> str:
    return ", ".join(map(literal, texts)) or "null"
