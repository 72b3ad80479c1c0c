"""Find out how a job ended from the last lines of its output."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from runlake.errors import TransientError
from runlake.pipelines.extract.content import HEAD_BYTES
from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File, JobOutput
from runlake.pipelines.extract.jobs.job_failures import Cause, Failure, failure_of_exception, failure_of_line
from runlake.pipelines.extract.jobs.launch import of_job_output
from runlake.pipelines.extract.jobs.tracebacks import Traceback, TracebackReader, without_rank

_TAIL_BYTES = 256 << 10
_ERROR_CHARACTERS = 500
_NAME = re.compile(
    r"(?:\.(?:out|log|err|stdout|stderr|[oe]\d+)|(?:log|out|err)[^/]*\.txt|^(?:log|stdout|stderr))(?:\.gz)?$", re.I
)
_HINTS = (
    *(
        b"Traceback",
        b"emory",
        b"oom",
        b"Kill",
        b"killed",
        b"NCCL",
        b"Watchdog",
        b"*** JOB",
        b"*** STEP",
        b"srun: error",
    ),
    *(b"Segmentation", b"Aborted", b"Bus error", b"Illegal instr", b"Floating point", b"Fatal Python", b"what():"),
    *(b"return code", b"exitcode", b"exited ", b"Requeued", b"Trainer.fit", b"Trainer to stop", b"early"),
)
"""Output that contains none of these says nothing about how it ended, and is not read line by line."""
_LINE_END_CHARACTERS = 1000
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_BAR = re.compile(r"\d+%\||\d(?:it/s|s/it)")
_GLUED_BAR = re.compile(r"^.*[\d?](?:[a-z]+/s|s/[a-z]+)(?=[\],])[^\]]*\](?=[^\s,])")
_PROGRESS = re.compile(
    r"(?i)(?<![a-z])(?:loss|acc|accuracy|reward|epoch|step|iter|iteration)[\w/]*['\"]?[ :=\['\"]+\d"
    r"|^[\d\s.,|e+-]*\d\.\d[\d\s.,|e+-]*$"
)
_AFTERWORD = re.compile(r"(?i)^(?:wandb|srun|slurmstepd|comet)\b|error|sav(?:ing|ed)|restoring|not in top")
_EVALUATION = re.compile(r"(?i)^(?!.*(?:epoch|step|iter)\w*\W+\d).*(?<![a-z])(?:test|val|eval|best)")
"""Matches a score without a counter. A score with a counter belongs to the next training in the same output."""
_SAYS_DONE = re.compile(r"(?i)training (?:is )?(?:complete|finished|done)")
_FINISHED = re.compile(
    r"`Trainer\.fit` stopped: `max_\w+=\d+` reached|Best score: \S+ Signaling Trainer to stop"  # Lightning
    r"|Epoch \d+: early stopping$|Training stopped early as no improvement"  # Keras, Ultralytics
)
_REQUEUED = re.compile(r"CANCELLED .*DUE TO JOB REQUEUE|Requeued SLURM job")
_BARS_AT_EXIT = 3
"""Open progress bars are redrawn as a process exits. More distinct bars than this mean that training continued."""


def job_output(file: File) -> JobOutput | None:
    """Return how the job ended, and set `file.provenance`.

    Return None if the file is no job's output, or is unreadable.
    """
    if not _NAME.search(file.name):
        return None
    with suppress(OSError, Unreadable, TransientError):
        file.provenance, tail = of_job_output(file), _tail(file)
        return ending(tail.decode(errors="replace")) if any(hint in tail for hint in _HINTS) else JobOutput()
    return None


def ending(text: str) -> JobOutput:
    """Return how a job ended, from the tail of its output.

    A failure counts only if no training or requeue follows it.
    """
    end, tracebacks = _Evidence(), TracebackReader()
    for whole in re.split(r"[\r\n]+", _TERMINAL_CODE.sub("", text)):
        if len(whole) > 2 * _LINE_END_CHARACTERS:
            whole = f"{whole[:_LINE_END_CHARACTERS]}…{whole[-_LINE_END_CHARACTERS:]}"
        whole = _GLUED_BAR.sub("", whole).rstrip()
        line, bar = without_rank(whole), _BAR.search(whole)
        if (not bar or "Traceback" in line) and (traceback := tracebacks.read(whole)):
            end.note_traceback(traceback)
        elif _REQUEUED.search(line):
            end = _Evidence(is_requeued=True)
        elif failure := failure_of_line(line):
            end.note_failure(failure)
        elif _FINISHED.search(line):
            end = _Evidence(is_finished=True)
        elif bar:
            end.note_bar(whole[: bar.end()])
        elif _PROGRESS.search(line) and not _AFTERWORD.search(line):
            # A script often scores its model once the training has finished.
            if not (end.is_finished and _EVALUATION.search(line)):
                end.note_training()
            tracebacks.abandon()
        elif _SAYS_DONE.search(line) and not (end.is_certain or end.is_finished or _AFTERWORD.search(line)):
            # A job's script prints this even after a crash, so it cannot cancel a reported exit.
            end.note_training()
    return end.verdict()


@dataclass
class _Evidence:
    """The evidence of an ending that the output has given since its last sign of training."""

    is_finished: bool = False
    is_requeued: bool = False
    failures: dict[object, Failure] = field(default_factory=dict)
    """The failures in order, keyed by their traceback, or by the failure itself if it has none."""
    has_exited: bool = False
    is_cancelled: bool = False
    uncaught: Failure | None = None
    unreported_crash: Failure | None = None
    """An exception that ended one rank while the others went on printing, and whose exit is yet to be reported."""
    bars: set[str] = field(default_factory=set)

    @property
    def is_certain(self) -> bool:
        return self.has_exited or self.uncaught is not None

    def note_traceback(self, traceback: Traceback) -> None:
        if not traceback.exception:
            return
        if traceback.is_harmless:
            for cause in traceback.causes:
                self.failures.pop(cause, None)
            return
        failure = failure_of_exception(traceback.exception)
        self.note_failure(failure, traceback)
        if traceback.is_uncaught and failure.cause >= Cause.STATED:
            self.uncaught = failure

    def note_failure(self, failure: Failure, source: Traceback | None = None) -> None:
        if self.is_requeued and failure.cause <= Cause.KILLED:
            return  # A requeue ends the processes with signals.
        is_aftermath = failure.cause <= Cause.STATED if self.is_cancelled else failure.cause == Cause.KILLED
        if is_aftermath and self.has_exited:
            failure = failure._replace(cause=Cause.LAUNCHER)
        # Slurm also cancels a step because one of its tasks has failed, so only a first report counts as a cause.
        self.is_cancelled |= failure.cause == Cause.CANCELLED and not self.failures
        self.is_cancelled |= failure.is_exit and failure.cause == Cause.STATED
        self.has_exited |= failure.is_exit
        self.failures[source or failure] = failure

    def note_bar(self, bar: str) -> None:
        self.bars = self.bars | {bar} if self.failures or self.is_requeued else set()
        if len(self.bars) > _BARS_AT_EXIT:
            self.note_training()

    def note_training(self) -> None:
        """Discard the evidence so far, because training has continued after it."""
        self.unreported_crash = None if self.has_exited else self.uncaught or self.unreported_crash
        self.failures, self.bars, self.uncaught = {}, set(), None
        self.is_finished = self.is_requeued = self.has_exited = self.is_cancelled = False

    def verdict(self) -> JobOutput:
        if not self.failures:
            return JobOutput(is_finished=self.is_finished, is_requeued=self.is_requeued)
        cause = max(failure.cause for failure in self.failures.values())
        alike = [failure for failure in self.failures.values() if failure.cause == cause]
        # A program may have handled its earlier exceptions. Among reports of an exit, the first is the nearest.
        root = alike[-1] if cause >= Cause.STATED else alike[0]
        if self.unreported_crash and cause <= Cause.PEER and cause != Cause.CANCELLED:
            root = self.unreported_crash
        error = root.line if len(root.line) <= _ERROR_CHARACTERS else root.line[:_ERROR_CHARACTERS] + "…"
        return JobOutput(error, root.cause)


def _tail(file: File) -> bytes:
    if len(file.head) < HEAD_BYTES:
        return file.head
    with file.open() as stream:
        if stream.seekable():
            stream.seek(max(0, file.size - _TAIL_BYTES))
        tail = b""
        while block := stream.read(_TAIL_BYTES):
            tail = (tail + block)[-_TAIL_BYTES:]
        return tail
