"""The public names for writing a reader or a check in another package. See docs/plugins.md."""

from runlake.pipelines.checks.check import Check, Run, check
from runlake.pipelines.checks.finding import Finding
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.reader import LogFile, RawLog, Reader

__all__ = ["Check", "Finding", "LogFile", "NotALog", "RawLog", "Reader", "Run", "Unreadable", "check"]
