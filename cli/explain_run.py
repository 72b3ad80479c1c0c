"""`runlake explain RUN`."""

from runlake.cli.terminal import say
from runlake.errors import UsageError
from runlake.escapes import one_line

_RELATIONS = {
    "twin": "is another log of",
    "copy": "is a copy of",
    "resume": "resumes",
    "fork": "is a fork of",
    "no_effect": "has the same curves as, and is no copy of,",
}


def explain_run(name: str, warehouse: str | None) -> bool:
    """Print the files of the run with this name or id, and why they are one run. False if there is no such run."""
    from runlake.warehouse.query import explanation, overview
    from runlake.warehouse.query.connection import connect_to
    from runlake.warehouse.storage.location import resolve
    from runlake.warehouse.storage.manifest import is_warehouse, read_snapshot

    if not is_warehouse(root := resolve(warehouse)):
        return False
    snapshot = read_snapshot(root)
    connection = connect_to(snapshot)
    try:
        (run_id,) = overview.find_runs(connection, [name], snapshot)
    except UsageError:
        return False
    run = explanation.explain_run(connection, snapshot, run_id)
    say(one_line(f"{run['run']} ({run['run_id']})"))
    if run["superseded"]:
        say("A later training was written to the same place.")
    say("Files, the main log first:")
    for file in run["files"]:
        notes = [file["format"], None if file["status"] == "loaded" else file["status"]]
        say(one_line(f"  {file['path']} ({', '.join(filter(None, notes))})"))
    say("Evidence:" if run["links"] or run["joins"] else "No other logger or place has the same training.")
    for join in run["joins"]:
        say(one_line(f"  {join}."))
    for link in run["links"]:
        say(one_line(f"  {link['run']} {_RELATIONS[link['kind']]} {link['other']}: {link['reason']}."))
    say("To overrule this, set `run` or `separate` for its files in runlake.toml.")
    return True
