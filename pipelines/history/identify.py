"""Gives each linked run its id, and the row that it has if it is composed from segments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace as changed

from runlake.pipelines.attach.job_outputs import error_of_parts
from runlake.pipelines.history.locations import family_name
from runlake.pipelines.link.run import Run
from runlake.pipelines.model.links import NAMED_IN_FINDINGS, encode_links
from runlake.pipelines.model.rows import RunRow


class IdentifiedRun(NamedTuple):
    run: Run
    run_id: str
    duplicate_of: str | None

    @property
    def is_composed(self) -> bool:
        """Whether it needs rows of its own. Otherwise those of its only segment are the run's."""
        run = self.run
        has_findings = any(link.kind in NAMED_IN_FINDINGS for link in run.links)
        return (
            len(run.segments) > 1
            or has_findings
            or run.training.params.keys() != run.segments[0].training.params.keys()
        )

    def linked(self, row: RunRow, is_composed: bool) -> RunRow:
        """Return the row of one of its segments, with the links that the linker gave it."""
        evidence = encode_links([link for link in self.run.links if link.run_id == row.run_id])
        merged_into = self.run_id if is_composed else None
        return changed(row, merged_into=merged_into, duplicate_of=self.duplicate_of, evidence=evidence)

    def composed_row(self, rows: Sequence[RunRow], stored: RunRow | None) -> RunRow:
        """Return its row of `runs` before the checks. `rows` are its segments', and `stored` is its last such row."""
        lead = rows[0]
        digests = {path: digest for row in rows for path, digest in zip(row.files, row.digests, strict=True)}
        seen = max([*rows, *filter(None, [stored])], key=lambda row: row.last_seen_at or 0)
        has_parts = any(link.kind == "part" and link.other_id == lead.run_id for link in self.run.links)
        return changed(
            lead,
            run_id=self.run_id,
            path=lead.family or lead.path if has_parts else lead.path,
            relative=family_name(lead) if has_parts else lead.relative,
            superseded=self.run.superseded,
            modified_at=max((row.modified_at for row in rows if row.modified_at is not None), default=None),
            attached=any(row.attached for row in rows),
            last_seen_at=seen.last_seen_at,
            stalls_at=seen.stalls_at,
            eta=seen.eta,
            error=error_of_parts(rows),
            files=list(digests),
            digests=list(digests.values()),
            joins=list(dict.fromkeys(each for row in rows for each in row.joins or ())) or None,
            evidence=encode_links(self.run.links),
            corrections=None,
            links_fixed=all(row.links_fixed for row in rows) or None,
            **{
                name: getattr(stored or RunRow(), name)
                for name in ("revision", "content", "points_revision", "appended", "sources")
            },
        )


def identify(runs: Sequence[Run]) -> Iterator[IdentifiedRun]:
    for run in runs:
        run_id = _run_id(run)
        yield IdentifiedRun(run, run_id, None)
        yield from (IdentifiedRun(copy, _run_id(copy), run_id) for copy in run.copies)


def _run_id(run: Run) -> str:
    """Keep the id that the run had, also when a better logger of it turns up. It is the id of one of its segments."""
    rows = (segment.row for segment in run.segments)
    return min(rows, key=lambda row: (not row.run, (row.merged_into or row.run_id) != row.run_id)).run_id
