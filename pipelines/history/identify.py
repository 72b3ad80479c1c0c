"""Gives each linked run its id, and builds the `runs` row of a run that is composed of several segments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace as changed

from runlake.pipelines.attach.job_outputs import error_of_parts
from runlake.pipelines.history.locations import family_name
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model.links import NAMED_IN_FINDINGS, encode_links
from runlake.pipelines.model.rows import RunRow


class IdentifiedRun(NamedTuple):
    run: LinkedRun
    run_id: str
    duplicate_of: str | None

    @property
    def is_composed(self) -> bool:
        """Whether the run needs stored rows of its own. If not, the rows of its only segment serve as the run's."""
        run = self.run
        has_findings = any(link.kind in NAMED_IN_FINDINGS for link in run.links)
        return (
            len(run.segments) > 1
            or has_findings
            or run.training.params.keys() != run.segments[0].training.params.keys()
        )

    def linked(self, row: RunRow, is_composed: bool) -> RunRow:
        """Return `row`, of one of the run's segments, with `merged_into`, `duplicate_of` and `evidence` filled in.

        `merged_into` is set only if the run `is_composed`, that is, has stored rows of its own.
        """
        evidence = encode_links([link for link in self.run.links if link.run_id == row.run_id])
        merged_into = self.run_id if is_composed else None
        return changed(row, merged_into=merged_into, duplicate_of=self.duplicate_of, evidence=evidence)

    def composed_row(self, rows: Sequence[RunRow], stored: RunRow | None) -> RunRow:
        """Build the run's row for the `runs` table, before checks, from the `rows` of its segments.

        `stored` is the row that the run had before this load, if any.
        """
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


def identify(runs: Sequence[LinkedRun]) -> Iterator[IdentifiedRun]:
    for run in runs:
        run_id = _run_id(run)
        yield IdentifiedRun(run, run_id, None)
        yield from (IdentifiedRun(copy, _run_id(copy), run_id) for copy in run.copies)


def _run_id(run: LinkedRun) -> str:
    """Choose the segment id that serves as the run's id. A stored run keeps its id when another log joins it."""
    rows = (segment.row for segment in run.segments)
    return min(rows, key=lambda row: (not row.run, (row.merged_into or row.run_id) != row.run_id)).run_id
