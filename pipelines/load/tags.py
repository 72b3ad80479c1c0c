"""The tags that people set and remove. A tracker's own are stored with the run, and these overrule them."""

import os
import time
from collections.abc import Callable, Iterable, Mapping

from runlake.common.redaction import redact_tag
from runlake.errors import UsageError
from runlake.pipelines.model.rows import Row, from_rows, microseconds, to_rows
from runlake.pipelines.settings import read_settings
from runlake.schemas.stored import RUN_PARTS, RUNS, TAGS
from runlake.schemas.validation import validate
from runlake.warehouse.query.overview import no_such_run
from runlake.warehouse.storage import parquet
from runlake.warehouse.storage.location import resolve
from runlake.warehouse.storage.manifest import Snapshot, read_snapshot
from runlake.warehouse.storage.upsert import Upsert
from runlake.warehouse.writer import Writer

MAX_KEY_CHARACTERS = 200
MAX_VALUE_CHARACTERS = 10_000

Tags = Mapping[str, str | None]


def tag(
    runs: str | Iterable[str],
    warehouse: str | os.PathLike[str] | None = None,
    *,
    set: Tags | str | Iterable[str] = (),
    remove: str | Iterable[str] = (),
) -> list[str]:
    """Set and remove tags of the runs with these names or ids in one commit, and return the runs' names.

    `set` maps keys to values, or has `KEY` and `KEY=VALUE` as the command does.
    """
    tags = set if isinstance(set, Mapping) else parse_tags(_listed(set))
    return change_tags(_listed(runs), warehouse, tags, _listed(remove))


def parse_tags(texts: Iterable[str]) -> dict[str, str | None]:
    return {key: value if equals else None for key, equals, value in (text.partition("=") for text in texts)}


def change_tags(
    names: list[str],
    warehouse: str | os.PathLike[str] | None,
    tags: Tags,
    removed: list[str],
    notify: Callable[[str], None] = lambda message: None,
) -> list[str]:
    _require_valid(tags, removed)
    tags = {key: value and redact_tag(key, value) for key, value in tags.items()}
    root = resolve(warehouse)
    read_snapshot(root)  # A mistyped warehouse is refused, not created.
    settings = read_settings(root)

    def change(writer: Writer) -> list[str]:
        runs = _find(writer.snapshot, names)
        # A run that was made of several has the tags of each, under the id that each had.
        ids = {each for run in runs for each in (run["run_id"], *(run["aliases"] or ()))}
        stored = {
            row["tag_id"]: (row["value"], row["removed"])
            for row in to_rows(parquet.read(writer.snapshot, TAGS))
            if row["run_id"] in ids and (row["key"] in tags or row["key"] in removed)
        }
        wanted = [_row(run["run_id"], key, value) for run in runs for key, value in tags.items()]
        wanted += _removals(writer.snapshot, runs, removed)
        new = [row for row in wanted if stored.get(row["tag_id"]) != (row["value"], row["removed"])]
        gone = sorted(stored.keys() - {row["tag_id"] for row in wanted})
        if new or gone:
            writer.commit([], [Upsert(validate(TAGS, from_rows(TAGS, new)), gone)])
        return [run["run"] for run in runs]

    grace_s = settings.grace_hours * 3600
    return Writer(root, timeout_s=settings.lock_timeout_s, grace_s=grace_s, notify=notify).run(change)


def _removals(snapshot: Snapshot, runs: list[Row], keys: list[str]) -> list[Row]:
    """Return rows of `tags` that hide the tracker's tags with these keys.

    Each row names the segment that carries the tag, so that it still applies after a split.
    """
    chosen, columns = {run["run_id"] for run in runs}, ("run_id", "merged_into", "tracker_tags")
    parts = to_rows(parquet.read(snapshot, RUN_PARTS, columns=columns)) if keys else []
    holders = [*runs, *(part for part in parts if part["merged_into"] in chosen)]
    held = {(each["run_id"], tag.partition("=")[0]) for each in holders for tag in each["tracker_tags"] or ()}
    return [_row(run_id, key, None, removed=True) for run_id, key in sorted(held) if key in keys]


def _row(run_id: str, key: str, value: str | None, removed: bool | None = None) -> Row:
    row = {"tag_id": f"{run_id}={key}", "run_id": run_id, "key": key, "value": value, "removed": removed}
    return row | {"tagged_at": microseconds(time.time())}


def _find(snapshot: Snapshot, names: list[str]) -> list[Row]:
    stored = to_rows(parquet.read(snapshot, RUNS, columns=("run_id", "run", "aliases", "forgotten", "tracker_tags")))
    live = [run for run in stored if not run["forgotten"]]
    known = {alias: run for run in live for alias in run["aliases"] or ()}
    known |= {run[column]: run for column in ("run_id", "run") for run in live}
    for name in names:
        if name not in known:
            raise no_such_run(name, [run["run"] for run in live])
    return list({known[name]["run_id"]: known[name] for name in names}.values())


def _require_valid(tags: Tags, removed: list[str]) -> None:
    for key in (*tags, *removed):
        if (
            not (isinstance(key, str) and key.strip() and key.isprintable())
            or "=" in key
            or len(key) > MAX_KEY_CHARACTERS
        ):
            raise UsageError(
                f"{key!r:.60} is not a valid tag key. Give up to {MAX_KEY_CHARACTERS} characters, without `=`."
            )
    for key, value in tags.items():
        if key in removed:
            raise UsageError(f"The tag {key!r} is both set and removed. Do one of the two.")
        if value is not None and (not isinstance(value, str) or len(value) > MAX_VALUE_CHARACTERS):
            raise UsageError(f"The value of the tag {key!r} must be text of up to {MAX_VALUE_CHARACTERS:,} characters.")


def _listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
