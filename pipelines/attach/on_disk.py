"""A linked run with those of its files that are on disk now."""

from collections.abc import Mapping
from dataclasses import dataclass

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.registry import logs_of
from runlake.pipelines.link.run import LinkedRun
from runlake.pipelines.model.segment import Segment


@dataclass(frozen=True, eq=False)
class RunOnDisk:
    run: LinkedRun
    logs: list[File]
    """The run's log files that this load read, those in the lead segment's format first."""
    main_logs: list[File]
    """Those of `logs` that are in the lead segment's format."""
    written: float
    """When its newest log was last written."""

    @staticmethod
    def of(run: LinkedRun, files: Mapping[str, File]) -> "RunOnDisk":
        def logs(segment: Segment) -> list[File]:
            found = (files[path] for path in logs_of(segment.row) if segment.row.attached and path in files)
            return [file for file in found if file.status == "loaded" and file.digest == segment.digests[file.path]]

        main = [file for each in reversed(run.segments) if each.row.format == run.row.format for file in logs(each)]
        others = [file for each in run.segments if each.row.format != run.row.format for file in logs(each)]
        return RunOnDisk(run, list(dict.fromkeys([*main, *others])), main, max(each.written for each in run.segments))

    @property
    def log_paths(self) -> list[str]:
        """The paths of the run's logs, or where they were if all are gone."""
        return [file.path for file in self.logs] or [path for each in self.run.segments for path in logs_of(each.row)]

    @property
    def superseded(self) -> bool:
        return self.run.superseded
