"""`runlake explain RUN [OTHER]`."""

from runlake.cli.output.terminal import counted, say
from runlake.common.escapes import one_line
from runlake.errors import UsageError

_RELATIONS = {
    "same": "is another log of",
    "part": "is a part of",
    "copy": "is a copy of",
    "resume": "resumes",
    "fork": "is a fork of",
    "no_effect": "has the same curves as, and is no copy of,",
    "maybe": "may be the same training as",
}
_MOST_SHOWN = 40


def explain_run(name: str, warehouse: str | None) -> bool:
    """Print the segments of the run with this name or id, and why they are one run.

    Return whether the run exists. If not, print nothing.
    """
    from runlake.warehouse.storage.location import resolve
    from runlake.warehouse.storage.manifest import is_warehouse

    if not is_warehouse(resolve(warehouse)):
        return False
    from runlake.pipelines.load.explanation import explain_links

    try:
        found = explain_links(name, warehouse)
    except UsageError:
        return False
    _say(f"{found.run.run} ({found.run.run_id})")
    if found.run.superseded:
        say("A later training was written to the same place.")
    say("Files, the main log first:")
    for file in found.files:
        notes = filter(None, (file.format, None if file.status == "loaded" else file.status))
        _say(f"  {file.path} ({', '.join(notes)})")
    if len(found.segments) > 1:
        say("Segments:")
        for label, row in list(found.segments.items())[:_MOST_SHOWN]:
            span = f"from {row.step_unit} {row.late_start:,} " if row.late_start else ""
            span += f"up to {row.step_unit} {row.last_step or 0:,}"
            _say(f"  {label}: {row.format}, {counted(row.points, 'point')} {span}")
    joins = found.run.joins or []
    say("Evidence:" if found.links or joins else "No other logger or place has the same training.")
    for join in joins:
        _say(f"  {join[:1].upper()}{join[1:]}.")
    for link in found.links[:_MOST_SHOWN]:
        relation = f"{link.run} {_RELATIONS[link.kind]} {link.other}" if link.kind in _RELATIONS else link.run
        _say(f"  {relation}: {link.reason}{f', although {link.doubt}' if link.doubt else ''}.")
    if len(found.links) > _MOST_SHOWN:
        say(f"  And {len(found.links) - _MOST_SHOWN:,} more links.")
    for key, value in found.replaced_params:
        _say(f"The param {key} was also logged as {value}.")
    say("To overrule this, use `runlake split RUN` or `runlake merge RUN OTHER`.")
    return True


def explain_pair(name: str, other: str, warehouse: str | None) -> None:
    from runlake.pipelines.load.explanation import explain_separation

    for line in explain_separation(name, other, warehouse):
        _say(line)


def _say(text: str) -> None:
    say(one_line(text))
