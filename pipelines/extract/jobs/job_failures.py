"""Recognise the lines that report a job's failure, and rank each by how near it is to the root cause.

One fault sets off many such lines: other ranks lose their peer, the launcher raises, and Slurm reports a kill.
"""

import re
from enum import IntEnum
from typing import NamedTuple


class Cause(IntEnum):
    """The kinds of failure, ordered from the least to the most informative about the root cause."""

    LAUNCHER = 1
    """A launcher's exception, which only says that a worker ended."""
    EXIT = 2
    """An exit code, or a signal that is sent in response to something else: SIGTERM and SIGABRT."""
    CANCELLED = 3
    """The scheduler ended the job and gave no reason."""
    PEER = 4
    """A rank lost its connection to another, or waited too long for it."""
    KILLED = 5
    CRASH = 6
    """A signal for a fault in the process, such as SIGSEGV."""
    STATED = 7
    """The program's own exception, or the scheduler's reason."""
    MEMORY = 8


class Failure(NamedTuple):
    cause: Cause
    line: str
    is_exit: bool = False
    """Whether a shell, a launcher or the scheduler reports that a process has ended."""


_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV", 15: "SIGTERM"}
"""Linux's numbers, whichever system reads the log."""
_CRASHES = "Segmentation fault|Bus error|Illegal instruction|Floating point exception"
_EXIT = re.compile(
    # A shell's reports. `Terminated` is left out, since a shell also prints it when a script stops its own monitor.
    rf"(?:^|: |line \d+: +\d+ )(?:Killed|Aborted|{_CRASHES})(?:$| {{2}}| \(core)"
    r"|srun: error: \S+ tasks? [\d,-]+: "
    r"|(?:exits with return code = |failed \(exitcode: )-?[1-9]"  # DeepSpeed, torchrun
    r"|exited on signal \d+ \(|ssh exited with exit code [1-9]"  # mpirun, pdsh
    r"|\*\*\* (?:JOB|STEP) \S+ (?:ON \S+ )?(?:CANCELLED|FAILED)|PBS: job killed|^TERM_[A-Z]+: job killed"
)
_NEGATIVE_CODE = re.compile(r"(?:return code = |exitcode: )-(\d{1,3})\b")
_DEEPSPEED_COMMAND = re.compile(r"\[['\"].*\](?= exits with return code)")
_COLLECTIVE_TIMEOUT = r"NCCL.{0,200}(?:operation timeout|[Tt]imed out)|Watchdog caught collective operation timeout"
_FATAL = re.compile(
    r"(?:CUDA|HIP|MPS backend)(?: error:)? out of memory|(?i:oom[-_ ]kill)|Out [Oo]f [Mm]emory(?:$|: Kill)"
    rf"|{_COLLECTIVE_TIMEOUT}|Fatal Python error: |(?:^| )what\(\):  "
)
_HANDLED = re.compile(r"(?i)warn|skipping|retry|recover")
_KINDS = (
    (Cause.MEMORY, r"(?i:out.?of.?memory|oom[-_ ]kill)|TERM_MEMLIMIT"),
    (Cause.STATED, r"CANCELLED .*DUE TO|job killed"),
    (Cause.CRASH, rf"{_CRASHES}|SIG(?:SEGV|BUS|ILL|FPE)\b"),
    (Cause.KILLED, r"(?:^|: |\d |\()Killed(?:$|\)|\.| {2})|SIGKILL"),
    (
        Cause.PEER,
        rf"{_COLLECTIVE_TIMEOUT}|(?i:gloo|nccl).*(?:(?:closed|reset) by peer|remote process exited|was aborted)"
        r"|DistNetworkError|RendezvousConnectionError",
    ),
    (Cause.CANCELLED, r"\*\*\* (?:JOB|STEP) "),
    (Cause.EXIT, r"killed by signal: Terminated|Fatal Python error: Aborted"),
    (
        Cause.LAUNCHER,
        r"^[\w.]*(?:ChildFailedError|CalledProcessError|SignalException|Process(?:Exited|Raised)Exception)",
    ),
)
_PATTERNS = [(cause, re.compile(pattern)) for cause, pattern in _KINDS]


def failure_of_exception(line: str) -> Failure:
    """Classify the closing line of a traceback."""
    return Failure(_cause(line, Cause.STATED), line)


def failure_of_line(line: str) -> Failure | None:
    """Classify a line outside any traceback. Return None unless it reports a failure."""
    if _EXIT.search(line):
        # The command can be thousands of characters long, and would push the code out of the stored error.
        line = _DEEPSPEED_COMMAND.sub("[…]", line).strip()
        if (code := _NEGATIVE_CODE.search(line)) and (signal := _SIGNALS.get(int(code[1]))):
            line += f" ({signal})"
        return Failure(_cause(line, Cause.EXIT), line, is_exit=True)
    if _FATAL.search(line) and not _HANDLED.search(line):
        return Failure(_cause(line, Cause.STATED), line.strip())
    return None


def _cause(line: str, otherwise: Cause) -> Cause:
    return next((cause for cause, pattern in _PATTERNS if pattern.search(line)), otherwise)
