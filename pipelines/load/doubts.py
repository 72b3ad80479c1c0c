"""The rows of `doubts`: those that were raised while reading files, and those that follow from the runs."""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher

import msgspec

from runlake.pipelines.extract.registry import FORMATS, logs_of
from runlake.pipelines.load.segment_rows import SegmentRows
from runlake.pipelines.model import layout
from runlake.pipelines.model.doubts import Doubt, decode_doubts
from runlake.pipelines.model.links import Link, decode_links
from runlake.pipelines.model.rows import FileRow, Row, RunRow
from runlake.pipelines.model.settings_text import exact_glob, files_block
from runlake.pipelines.settings import Settings

_MOST_COMPARED = 50
_LEAST_DIGITS = 4


def find_doubts(
    rows: SegmentRows, files: Mapping[str, FileRow], settings: Settings, stored: Mapping[str, Row]
) -> dict[str, Row]:
    """Return the current rows of `doubts` by id. A doubt that is accepted in `stored` stays accepted."""
    runs = [run for run in rows.published.values() if not run.forgotten]
    found = (*_of_equal_losses(runs, settings), *_of_links(rows), *_of_files(files.values(), runs))
    accepted = {doubt_id for doubt_id, row in stored.items() if row["accepted"]}
    return {row["doubt_id"]: row | {"accepted": row["doubt_id"] in accepted} for row in found}


def as_argument(run: RunRow) -> str:
    """Return the run's name quoted for a shell, or its id if the name is unprintable or looks like an option."""
    return shlex.quote(run.run) if run.run.isprintable() and not run.run.startswith("-") else run.run_id


class _RunIndex:
    """The live runs, indexed by their files and folders."""

    def __init__(self, runs: list[RunRow]) -> None:
        ranked = sorted(runs, key=lambda run: (not run.duplicate_of, not run.superseded, run.points, run.run_id))
        self.by_file = {path: run for run in ranked for path in run.files}
        """The run that best stands for each file."""
        self.by_folder = {layout.parent(path): run for path, run in self.by_file.items()}
        self._counted = [run for run in ranked if run.points and not run.duplicate_of]
        self._led_by = Counter(run.files[0] for run in self._counted if run.attached)
        self._numbered = {path for run in runs if run.step_unit == "row" for path in run.files}
        self._occupied = {each for folder in self.by_folder for each in (folder, layout.parent(folder))}
        self._trained = defaultdict(list)
        for run in (run for run in self._counted if run.final_loss is not None):
            self._trained[layout.parent(run.files[0])].append(run)

    def settles(self, doubt: Doubt, path: str, run: RunRow | None) -> bool:
        """Tell whether the other runs in the warehouse resolve a file's doubt, so that it need not be raised.

        `path` is the file, and `run` the run that it belongs to, if any.
        """
        if doubt.kind == "not_training" and (not run or run.duplicate_of or len(logs_of(run)) > 1):
            return True
        match doubt.unless:
            case "one run":
                return self._led_by[path] < 2
            case "no other run":
                return len(self._counted) <= self._led_by[path]
            case "runs nearby":
                return not self._occupied.isdisjoint((layout.parent(path), layout.parent(layout.parent(path))))
            case "no training beside it":
                return not run or self.training_beside(run) is None
            case "another log has steps":
                return path not in self._numbered
        return False

    def training_beside(self, run: RunRow) -> RunRow | None:
        """Find the training that an evaluation-only run may belong to, or None.

        The candidates are the runs without an evaluation loss in its folder or the one above. The most similar path
        wins.
        """
        if run.duplicate_of or run.corrections or len(logs_of(run)) > 1:
            return None
        folder = layout.parent(path := run.files[0])
        near = self._trained.get(folder) or self._trained.get(layout.parent(folder), [])
        others = [each for each in near[:_MOST_COMPARED] if each.best_eval_loss is None and each.files[0] != path]
        return max(
            others, key=lambda each: SequenceMatcher(None, each.files[0][-80:], path[-80:]).ratio(), default=None
        )


def _of_files(files: Iterable[FileRow], live: list[RunRow]) -> Iterator[Row]:
    if not (doubted := [file for file in files if file.doubts]):
        return
    runs = _RunIndex(live)
    for file in doubted:
        is_sidecar = bool(file.format and FORMATS[file.format].is_sidecar)
        run = runs.by_folder.get(layout.parent(file.path)) if is_sidecar else runs.by_file.get(file.path)
        # Ignore a broken config that has no run beside it, and a log whose run was forgotten.
        if run is None and (is_sidecar or file.status in ("loaded", "missing")):
            continue
        for doubt in (each for each in decode_doubts(file.doubts) if not runs.settles(each, file.path, run)):
            row = _file_row(doubt, file, run)
            if run and doubt.unless == "no training beside it" and (other := runs.training_beside(run)):
                row["fix"] = f"runlake merge {as_argument(other)} {as_argument(run)}"
            yield row


def _file_row(doubt: Doubt, file: FileRow, run: RunRow | None) -> Row:
    message, settings = doubt.message, doubt.fix
    if file.status == "missing":
        message, settings = f"{message} The log is gone, so it cannot be read again.", {}
        fix = f"runlake show {as_argument(run)}" if run else ""
    else:
        fix = (
            files_block([exact_glob(file.path)], settings) if settings else f"runlake explain {shlex.quote(file.path)}"
        )
    return {
        "doubt_id": f"{doubt.kind} {file.path}",
        "kind": doubt.kind,
        "path": file.path,
        "run_id": run and run.run_id,
        "message": message,
        "fix": fix,
        "settings": msgspec.json.encode(settings).decode() if settings else None,
        "lines": "\n".join(f"{number or '':>6}  {text}" for number, text in doubt.lines) or None,
        "count": doubt.count,
    }


def _of_equal_losses(runs: list[RunRow], settings: Settings) -> Iterator[Row]:
    """Yield a `same_run` doubt for each pair of runs in different formats with equal final and best losses.

    Losses that more than two runs share, or that have too few digits, prove nothing and are ignored.
    """
    # With fewer digits, some pair among this many runs would agree by chance.
    alike, least_digits = defaultdict(list), max(_LEAST_DIGITS, 2 * math.log10(len(runs) + 1) + 1.5)
    for run in (run for run in runs if run.final_loss and not run.duplicate_of and not run.corrections):
        losses = [f"{loss:.4f}" for loss in (run.final_loss, run.best_eval_loss) if loss is not None]
        if sum(len(loss.replace(".", "").strip("0")) for loss in losses) >= least_digits:
            alike[run.root, *losses].append(run)
    for first, second in (sorted(each, key=lambda run: run.run) for each in alike.values() if len(each) == 2):
        is_decided = any((own := settings.for_file(run.files[0])).run or own.separate for run in (first, second))
        if first.format != second.format and not is_decided:
            reason = f"both end with a loss of {first.final_loss:.4f}, but their curves do not prove it"
            yield _run_row(second, first, second.files[0], *_may_be_one(second, first, reason))


def _of_links(rows: SegmentRows) -> Iterator[Row]:
    for segment in rows.segments.values():
        if segment.evidence and ('"maybe"' in segment.evidence or '"doubt"' in segment.evidence):
            for link in decode_links(segment.evidence):
                run, other = rows.run_of(link.run_id), rows.run_of(link.other_id)
                if run and other and not run.duplicate_of and (said := _of_link(link, run, other)):
                    yield _run_row(run, other, segment.files[0], *said)


def _run_row(run: RunRow, other: RunRow, path: str, kind: str, message: str, fix: str) -> Row:
    return {
        "doubt_id": " ".join([kind, *sorted({run.run_id, other.run_id})]),
        "kind": kind,
        "path": path,
        "run_id": run.run_id,
        "message": message,
        "fix": fix,
        "settings": None,
        "lines": None,
        "count": run.points,
    }


def _may_be_one(run: RunRow, other: RunRow, reason: str) -> tuple[str, str, str]:
    message = f"{run.run} and {other.run} may be one training, and count as two: {reason}."
    return "same_run", message, f"runlake merge {as_argument(other)} {as_argument(run)}"


def _of_link(link: Link, run: RunRow, other: RunRow) -> tuple[str, str, str] | None:
    if link.kind == "maybe" and run is not other and other.duplicate_of != run.run_id:
        return _may_be_one(run, other, link.reason)
    if link.doubt and run is other:
        why = f"It was taken for a resume, because {link.reason}, although {link.doubt}."
        return "several_runs", f"{run.run} may hold two trainings. {why}", f"runlake split {as_argument(run)}"
    return None
