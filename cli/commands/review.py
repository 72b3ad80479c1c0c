"""`runlake review`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from runlake.cli import options
from runlake.cli.output.terminal import counted, print_json, say, warn
from runlake.common.escapes import one_line
from runlake.errors import UsageError

if TYPE_CHECKING:
    from runlake.pipelines.review import DoubtGroup

_PATHS_SHOWN = 5


def _ids(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="ID", help=f"{help} Can be repeated.")  # type: ignore[no-any-return]


def review(
    globs: Annotated[
        list[str] | None, typer.Argument(metavar="[GLOB]...", help="Only the doubts about these files or folders.")
    ] = None,
    apply: Annotated[list[str] | None, _ids("Apply this group's fix.")] = None,
    accept: Annotated[
        list[str] | None, _ids("Accept how this group's files are read now. `all` accepts every group.")
    ] = None,
    reopen: Annotated[list[str] | None, _ids("Take back the acceptance of this group.")] = None,
    accepted: Annotated[bool, typer.Option("--accepted", help="List the doubts that were accepted.")] = False,
    warehouse: options.Warehouse = None,
    as_json: options.Json = False,
) -> None:
    """List the doubts about how logs were read, and fix or accept them. At a terminal it asks about each."""
    from runlake.pipelines.review import doubt_groups, find_groups, set_accepted

    groups = doubt_groups(warehouse, globs or (), accepted and not (apply or accept))
    if apply or accept or reopen:
        to_apply = find_groups(groups, apply or ())
        rest = [group for group in groups if group not in to_apply]
        to_accept = rest if "all" in (accept or ()) else find_groups(groups, accept or ())
        if any(group in to_apply for group in to_accept):
            raise UsageError("A group cannot be both applied and accepted. Choose one.")
        if to_reopen := find_groups(doubt_groups(warehouse, globs or (), True), reopen) if reopen else []:
            set_accepted(to_reopen, warehouse, False, warn)
            say(f"Reopened {_counted(to_reopen)}.")
        _apply_and_accept(to_apply, to_accept, warehouse)
    elif as_json:
        print_json([asdict(group) for group in groups])
    elif not groups:
        say("No doubt has been accepted." if accepted else "No reading is in doubt.")
    elif sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() and not accepted:
        _apply_and_accept(*_ask(groups, warehouse), warehouse)
    else:
        for group in groups:
            _show(group, warehouse)
        command = shlex.join(["runlake", "review", *(globs or ()), *(("-w", warehouse) if warehouse else ())])
        then = f"`{command} --reopen ID`" if accepted else f"`{command} --apply ID`, or `--accept ID` if it is right"
        say(one_line(f"{_counted(groups)} in {counted(len(groups), 'group')}. For each, run {then}."))


def _counted(groups: Sequence[DoubtGroup]) -> str:
    return counted(sum(len(group.doubt_ids) for group in groups), "doubt")


def _show(group: DoubtGroup, warehouse: str | None) -> None:
    say(f"[{group.id}] {group.kind}, {counted(len(group.paths), 'file')}")
    more = [f"and {len(group.paths) - _PATHS_SHOWN:,} more"] if len(group.paths) > _PATHS_SHOWN else []
    fix = group.fix.splitlines()
    if warehouse and group.fix.startswith("runlake "):
        fix = [f"{command} -w {shlex.quote(warehouse)}" for command in fix]
    title = "For the other reading:" if group.can_apply else "No setting fixes this. To see more:"
    for line in (*group.paths[:_PATHS_SHOWN], *more, group.message, *group.lines, title):
        say(one_line(f"  {line}".replace("\t", " ")))
    for line in fix:
        say(one_line(f"    {line}"))
    say()


def _ask(groups: Sequence[DoubtGroup], warehouse: str | None) -> tuple[list[DoubtGroup], list[DoubtGroup]]:
    """Ask the user about each group, and return the groups to fix and the groups to accept. Change nothing yet."""
    chosen: dict[str, list[DoubtGroup]] = {"f": [], "a": [], "s": []}
    for number, group in enumerate(groups, 1):
        _show(group, warehouse)
        keys, answer = "fasq" if group.can_apply else "asq", "?"
        while answer not in keys:
            fix = "[f]ix, " if group.can_apply else ""
            print(f"{number} of {len(groups)}: {fix}[a]ccept as it is, [S]kip or [q]uit? ", end="", flush=True)
            answer = (sys.stdin.readline() or "q").strip().lower()[:1] or "s"
        say()
        if answer == "q":
            break
        chosen[answer].append(group)
    return chosen["f"], chosen["a"]


def _apply_and_accept(to_apply: list[DoubtGroup], to_accept: list[DoubtGroup], warehouse: str | None) -> None:
    from runlake.cli.commands.ingest import print_report
    from runlake.pipelines.review import apply_fixes, set_accepted

    report = apply_fixes(to_apply, warehouse, warn) if to_apply else None
    if to_apply:
        say(f"Applied the fix for {_counted(to_apply)}.")
    if to_accept:
        set_accepted(to_accept, warehouse, True, warn)
        say(f"Accepted {_counted(to_accept)}.")
    if report:
        print_report(report, warehouse)
        raise typer.Exit(0 if report.ok else 1)
