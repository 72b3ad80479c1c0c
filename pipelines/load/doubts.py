"""The rows of `doubts`: those that were raised while reading files, and those that follow from links."""

import shlex
from collections.abc import Callable, Iterable, Iterator

from runlake.pipelines.model.doubts import decode_doubts
from runlake.pipelines.model.links import Link, decode_links
from runlake.pipelines.model.rows import FileRow, Row, RunRow
from runlake.pipelines.model.settings_text import exact_glob, files_block


def doubts_of_files(files: Iterable[FileRow], runs: Iterable[RunRow]) -> Iterator[Row]:
    doubted = [file for file in files if file.doubts]
    run_of = {path: run.run_id for run in (runs if doubted else ()) if not run.forgotten for path in run.files}
    for file in doubted:
        for doubt in decode_doubts(file.doubts):
            yield {
                "doubt_id": f"{doubt.kind} {file.path}",
                "kind": doubt.kind,
                "path": file.path,
                "run_id": run_of.get(file.path),
                "message": doubt.message,
                "fix": files_block([exact_glob(file.path)], doubt.fix),
            }


def doubts_of_links(segments: Iterable[RunRow], run_of: Callable[[str], RunRow | None]) -> Iterator[Row]:
    """`run_of` gives the row in `runs` that a segment's id belongs to."""
    for segment in segments:
        if segment.evidence and ('"maybe"' in segment.evidence or '"doubt"' in segment.evidence):
            for link in decode_links(segment.evidence):
                run, other = run_of(link.run_id), run_of(link.other_id)
                if run and other and not run.duplicate_of and (said := _doubt(link, run, other)):
                    kind, message, fix = said
                    ids = [run.run_id] if run is other else sorted((run.run_id, other.run_id))
                    yield {
                        "doubt_id": " ".join([kind, *ids]),
                        "kind": kind,
                        "path": segment.files[0],
                        "run_id": run.run_id,
                        "message": message,
                        "fix": fix,
                    }


def _doubt(link: Link, run: RunRow, other: RunRow) -> tuple[str, str, str] | None:
    if link.kind == "maybe" and run is not other and other.duplicate_of != run.run_id:
        message = f"{run.run} and {other.run} may be one training, and count as two: {link.reason}."
        return "same_run", message, f"runlake merge {as_argument(other)} {as_argument(run)}"
    if link.doubt and run is other:
        why = f"because {link.reason}, although {link.doubt}"
        message = f"{run.run} may hold two trainings. It was taken for a resume, {why}."
        return "several_runs", message, f"runlake split {as_argument(run)}"
    return None


def as_argument(run: RunRow) -> str:
    """Name the run for a shell. Its id stands in for a name that would pass for an option, or cannot be typed."""
    return shlex.quote(run.run) if run.run.isprintable() and not run.run.startswith("-") else run.run_id
