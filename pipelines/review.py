"""Review a warehouse's doubts: list them in groups, apply a group's fix, or accept its present reading."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import msgspec
import xxhash

from runlake.errors import UsageError
from runlake.pipelines.ingest import Observer, run_load
from runlake.pipelines.load.changing import open_writer
from runlake.pipelines.load.corrections import merge_runs, split_run
from runlake.pipelines.model import layout
from runlake.pipelines.model.doubts import Setting
from runlake.pipelines.model.report import Report
from runlake.pipelines.model.request import Request
from runlake.pipelines.model.rows import Row, from_rows, to_rows
from runlake.pipelines.model.settings_text import exact_glob, files_block
from runlake.pipelines.settings import glob_matcher, parse_settings, read_settings
from runlake.schemas.stored import DOUBT_KINDS, DOUBTS, FILES, INGESTS, RUNS
from runlake.schemas.validation import validate
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import SETTINGS, Warehouse, resolve
from runlake.warehouse.storage.manifest import Snapshot, read_snapshot
from runlake.warehouse.storage.store import writing
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer

Notice = Callable[[str], None]

_CORRECTIONS = ("runlake merge ", "runlake split ")


@dataclass(frozen=True)
class DoubtGroup:
    """Doubts of one kind that have the same cause, and one fix."""

    id: str
    """A hash of the group's doubts. It changes when they do, so a fix reaches only the files that were shown."""
    kind: str
    message: str
    """The message of the group's first doubt, the one with the highest count. `lines` are from that doubt too."""
    lines: list[str]
    paths: list[str]
    runs: list[str]
    fix: str
    """A `[[files]]` block for the whole group, or one command a line for each doubt."""
    can_apply: bool
    accepted: bool
    doubt_ids: list[str]


def doubt_groups(warehouse: Warehouse = None, globs: Sequence[str] = (), accepted: bool = False) -> list[DoubtGroup]:
    """Return the groups of open doubts, or with `accepted` of accepted ones, most serious first.

    With `globs`, only the doubts about matching files count.
    """
    snapshot, matches = read_snapshot(warehouse), glob_matcher(tuple(globs))
    rows = [row for row in to_rows(parquet.read(snapshot, DOUBTS)) if bool(row["accepted"]) == accepted]
    rows = [row for row in rows if not globs or matches(row["path"])]
    if not rows:
        return []
    names = {run["run_id"]: run["run"] for run in to_rows(parquet.read(snapshot, RUNS, columns=["run_id", "run"]))}
    known = parquet.read(snapshot, FILES, columns=["path"])[0].to_pylist()
    alike = defaultdict(list)
    for row in sorted(rows, key=lambda row: (DOUBT_KINDS.index(row["kind"]), -(row["count"] or 0), row["path"])):
        alike[row["kind"], row["settings"], _cause(row)].append(row)
    return [_group(members, names, known) for members in alike.values()]


def find_groups(groups: Sequence[DoubtGroup], ids: Sequence[str]) -> list[DoubtGroup]:
    """Return the groups with these ids. Raise `UsageError` if an id is unknown."""
    by_id = {group.id: group for group in groups}
    if unknown := [each for each in ids if each not in by_id]:
        raise UsageError(
            f"There is no group of doubts {unknown[0]!r}, so nothing was changed. An id changes when its group does: "
            "list them again with `runlake review`, and give the same globs."
        )
    return [by_id[each] for each in dict.fromkeys(ids)]


def set_accepted(groups: Sequence[DoubtGroup], warehouse: Warehouse, accepted: bool, notice: Notice) -> None:
    """Mark the groups' doubts as accepted, or as open again, and commit that."""
    ids, root = {each for group in groups for each in group.doubt_ids}, resolve(warehouse)

    def change(writer: Writer) -> None:
        stored = to_rows(parquet.read(writer.snapshot, DOUBTS))
        rows = [row | {"accepted": accepted} for row in stored if row["doubt_id"] in ids]
        writer.commit([], [Upsert(validate(DOUBTS, from_rows(DOUBTS, rows)))])

    open_writer(root, read_settings(root), notice).run(change)


def apply_fixes(groups: Sequence[DoubtGroup], warehouse: Warehouse, notice: Notice) -> Report | None:
    """Apply the groups' fixes: run their `merge` and `split` commands, and add their blocks to `runlake.toml`.

    The files that the blocks affect are loaded again. Return the report of that load, or None if there was no load.
    """
    if manual := [group for group in groups if not group.can_apply]:
        raise UsageError(
            f"No setting fixes the group {manual[0].id}, so nothing was changed. "
            f"Correct its files, or accept the present reading with `--accept {manual[0].id}`."
        )
    location = str(root := resolve(warehouse))
    for line in (line for group in groups if group.fix.startswith(_CORRECTIONS) for line in group.fix.splitlines()):
        _, command, *names = shlex.split(line)
        if command == "merge":
            merge_runs(names, location, notice)
        else:
            split_run(names[0], location, notice)
    if not (blocks := [group for group in groups if not group.fix.startswith(_CORRECTIONS)]):
        return None
    open_writer(root, read_settings(root), notice).run(lambda writer: _add_blocks(writer, blocks))
    roots = _loaded_from(read_snapshot(root), [path for group in blocks for path in group.paths])
    if not roots:
        notice("The fix is saved. The files cannot be reached from here, so it takes effect at their next ingest.")
        return None
    return run_load(Request(roots, location), observer=Observer(notice), only_known=True)


def _cause(row: Row) -> str:
    """Return a key for grouping similar doubts: the message without its numbers and its runs' names."""
    message = row["message"].rpartition(" may be one training")[2]
    return re.sub(r"\d[\d,.]*", "0", message.rpartition(" may hold ")[2])


def _group(rows: list[Row], names: dict[str, str], known: Collection[str]) -> DoubtGroup:
    """Build the group of these similar doubts. `names` maps ids to run names, and `known` has all files' paths."""
    first, paths = rows[0], list(dict.fromkeys(row["path"] for row in rows))
    if first["settings"]:
        fix = files_block(_globs(paths, known), msgspec.json.decode(first["settings"], type=dict[str, Setting]))
    else:
        fix = "\n".join(row["fix"] for row in rows)
    ids = sorted(row["doubt_id"] for row in rows)
    return DoubtGroup(
        id=xxhash.xxh3_64_hexdigest(repr((ids, first["settings"])).encode())[:6],
        kind=first["kind"],
        message=first["message"],
        lines=(first["lines"] or "").splitlines(),
        paths=paths,
        runs=list(dict.fromkeys(names[row["run_id"]] for row in rows if row["run_id"] in names)),
        fix=fix,
        can_apply=bool(first["settings"]) or fix.startswith(_CORRECTIONS),
        accepted=bool(first["accepted"]),
        doubt_ids=ids,
    )


def _globs(paths: list[str], known: Collection[str]) -> list[str]:
    """Return one glob that matches `paths` and no other `known` path, or else an exact glob for each path."""
    if len(paths) > 1:
        folder = _common_prefix([layout.parent(path) + "/" for path in paths]).rpartition("/")[0]
        names = {layout.basename(path) for path in paths}
        start = _common_prefix(list(names))
        end = _common_prefix([name[len(start) :][::-1] for name in names])[::-1]
        name = exact_glob(start) + ("" if len(names) == 1 else f"*{exact_glob(end)}")
        glob = f"{exact_glob(folder)}/{'' if all(layout.parent(path) == folder for path in paths) else '**/'}{name}"
        matches = glob_matcher((glob,))
        if folder and name != "*" and {path for path in known if path.startswith(folder) and matches(path)} == {*paths}:
            return [glob]
    return sorted(map(exact_glob, paths))


def _common_prefix(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071


def _add_blocks(writer: Writer, groups: Sequence[DoubtGroup]) -> None:
    """Append the groups' `[[files]]` blocks to `runlake.toml`.

    Appending keeps its comments, and lets the new blocks win.
    """
    try:
        text = writer.root.read(SETTINGS).decode()
    except FileNotFoundError:
        text = ""
    line_end = "\r\n" if "\r\n" in text else "\n"
    for group in (group for group in groups if group.fix.replace("\n", line_end) not in text):
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        text += f"{gap}# Added by `runlake review`, for a doubt of the kind {group.kind}.\n{group.fix}\n".replace(
            "\n", line_end
        )
    parse_settings(text.removeprefix("\ufeff"), f"{writer.root.path(SETTINGS)} with the fix, which was not saved")
    with writing(writer.root):
        writer.root.replace(SETTINGS, text.encode())


def _loaded_from(snapshot: Snapshot, paths: Sequence[str]) -> list[str]:
    """Return the arguments of the latest loads that covered `paths`, among those that still exist or are URLs."""
    loads = sorted(to_rows(parquet.read(snapshot, INGESTS)), key=lambda row: -row["ingest_id"])
    given = [each for row in loads for each in sorted(row["paths"].split("\n"), key=len, reverse=True)]
    given = [each for each in dict.fromkeys(given) if "://" in each or os.path.exists(each)]
    roots = (next((each for each in given if layout.is_within(path, each)), None) for path in paths)
    return list(dict.fromkeys(filter(None, roots)))
