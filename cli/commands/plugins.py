"""`runlake plugins`."""

import typer

from runlake.cli import options
from runlake.cli.output.terminal import print_json, print_table, say, warn


def plugins(as_json: options.Json = False) -> None:
    """List the readers and checks that other packages have installed."""
    from runlake.pipelines.runners.plugins import all_plugins

    found = all_plugins()
    rows = [
        {
            "type": plugin.type,
            "name": plugin.name,
            "version": None if plugin.problem else plugin.version,
            "package": plugin.package,
            "globs": " ".join(getattr(plugin.target, "globs", ())) or None,
            "problem": plugin.problem,
        }
        for plugin in found
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0])[:-1], [list(row.values())[:-1] for row in rows])
    else:
        say("No plug-ins are installed. docs/plugins.md shows how to write one.")
    for plugin in found:
        if plugin.problem:
            warn(f"Error: {plugin.problem}. It is left out of every load.")
    raise typer.Exit(int(any(plugin.problem for plugin in found)))
