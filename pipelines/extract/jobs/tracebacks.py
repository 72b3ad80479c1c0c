"""Find Python tracebacks in a job's output, even with a prefix on each line or with several processes interleaved."""

import re
from collections import deque
from dataclasses import dataclass, field

_HEADER = re.compile(r"(\+ Exception Group |╭─+ )?Traceback \(most recent call last\)(?::| ─+╮)$")
_RANK_TAGS = re.compile(r"^(?:(?:\[(?:rank|default)\d+\]:| *\d+:(?= |$)) ?)+")
_FRAME = re.compile(r' *File "(.*)", line \d+, in (\S+)')
_INDENTS = ("", " ", "│", "╰")
"""How a line within a traceback starts. The package rich draws a box around it."""
_EXCEPTION = re.compile(
    r"(?:\w+\.)*[A-Z]\w*(?:Error|Exception|Interrupt|Exit|Iteration)\b"
    # Any other class, but not `INFO: ...` or `Epoch: 3` from another stream.
    r"|(?:(?:\w+\.)+\w+|[A-Z]+[a-z]\w*)(?::(?! *\[?\d)|$)"
)
_CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct cause")
# Python announces these tracebacks and carries on.
_IGNORED = re.compile(r"Exception ignored|--- Logging error|Exception in thread|Error in atexit")
# Python also carries on after tracebacks that start in these frames: finalizers, and multiprocessing's helpers.
_HOUSEKEEPING = re.compile(
    r"(?:multiprocessing[/\\](?:util|queues|resource_sharer|resource_tracker)|[/\\]weakref)\.py \S+$| __del__$"
)
_TOP_LEVEL = (" <module>", " _run_module_as_main")
_MOST_PROCESSES = 64
_LONGEST_PREFIX = 200


@dataclass(eq=False)
class Traceback:
    prefix: str
    is_ignored: bool
    causes: list["Traceback"] = field(default_factory=list)
    """The earlier tracebacks of its chain of exceptions."""
    outermost: str = ""
    """The file and the function of its first frame."""
    exception: str = ""
    """Its closing line, without the prefix. Empty until that has been read."""

    @property
    def is_harmless(self) -> bool:
        """Return whether the process is known to keep running after it prints this traceback."""
        return self.is_ignored or _HOUSEKEEPING.search(self.outermost) is not None

    @property
    def is_uncaught(self) -> bool:
        return self.outermost.endswith(_TOP_LEVEL)


class TracebackReader:
    """Collects tracebacks line by line.

    The text before a traceback's header is taken as the prefix of all its lines.
    """

    def __init__(self) -> None:
        self._open: deque[Traceback] = deque(maxlen=_MOST_PROCESSES)
        self._closed: deque[Traceback] = deque(maxlen=_MOST_PROCESSES)
        self._recent: deque[str] = deque(maxlen=_MOST_PROCESSES)

    def read(self, line: str) -> Traceback | None:
        """Return the traceback that the line belongs to, if any."""
        if "Traceback" in line and (header := _HEADER.search(line)):
            traceback: Traceback | None = self._begin(line[: header.start()], header[1] or "")
        else:
            traceback = self._extend(line) if self._open else None
        if without_rank(line):
            self._recent.append(line)
        return traceback

    def abandon(self) -> None:
        """Stop waiting for the rest of the open tracebacks."""
        self._open.clear()

    def _begin(self, prefix: str, decoration: str) -> Traceback:
        prefix = prefix[-_LONGEST_PREFIX:] + ("| " if decoration.startswith("+") else "")
        own = (line for line in reversed(self._recent) if line.startswith(prefix) and line != prefix.rstrip())
        previous = next(own, None) or self._previous_with_text(prefix)
        traceback = Traceback(prefix, is_ignored=bool(_IGNORED.search(previous)) or "WARN" in prefix)
        if _CHAINED.search(previous) and self._closed:
            cause = next((each for each in reversed(self._closed) if each.prefix == prefix), self._closed[-1])
            traceback.causes, traceback.is_ignored = [*cause.causes[-8:], cause], cause.is_ignored
        self._open.append(traceback)
        return traceback

    def _previous_with_text(self, prefix: str) -> str:
        return next((line for line in reversed(self._recent) if _strip_similar_prefix(prefix, line) != ""), "")

    def _extend(self, line: str) -> Traceback | None:
        traceback, text = self._owner(line)
        if text[:1] in _INDENTS:
            if not traceback.outermost and (frame := _FRAME.match(text)):
                traceback.outermost = f"{frame[1]} {frame[2]}"
        elif _EXCEPTION.match(text):
            traceback.exception = text
            self._open.remove(traceback)
            self._closed.append(traceback)
        else:
            return None
        return traceback

    def _owner(self, line: str) -> tuple[Traceback, str]:
        """Find the open traceback whose prefix the line has, and the rest of the line.

        If none matches, return the first open traceback without a prefix, or else the last one, and the line without
        its rank tag.
        """
        prefixed = sorted((each for each in self._open if each.prefix), key=lambda each: -len(each.prefix))
        for each in prefixed:
            if line.startswith(each.prefix):
                return each, line[len(each.prefix) :]
        for each in prefixed:
            if (text := _strip_similar_prefix(each.prefix, line)) is not None:
                return each, text
        # A logger puts its prefix on the first line of a message only.
        return next((each for each in self._open if not each.prefix), self._open[-1]), without_rank(line)


def without_rank(line: str) -> str:
    """Strip the tags that torch, torchrun and `srun --label` put before a line."""
    return _RANK_TAGS.sub("", line)


def _strip_similar_prefix(prefix: str, line: str) -> str | None:
    """Strip a prefix that differs from `prefix` only in its numbers, such as a time. Return None if there is none."""
    match = re.match(re.sub(r"\d+", r"\\d+", re.escape(prefix)), line + " ")
    return line[match.end() :] if match else None
