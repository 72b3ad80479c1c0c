"""The lines of a hand-written training loop, such as `Epoch 3/10 | Train Loss: 0.5 | Val Acc: 0.9`.

No writer fixes their form, so a line counts only if all of it after a logging prefix is names and numbers.
"""

import re
from collections import defaultdict
from itertools import islice, pairwise

import numpy as np

from runlake.pipelines.interpret.vocabulary import SPLITS, is_axis, is_metric, role, snake
from runlake.pipelines.readers.consolelines import NUMBER, Blocks, Entries
from runlake.pipelines.readers.file import Unreadable
from runlake.pipelines.readers.log import Log

_LIKE_LINES = 3
_SAMPLE_ENTRIES = 200
_LONGEST_LINE = 2000
_OUTER_COUNTERS = ("epoch", "group", "cycle")

_GAP = r"[\s,;:|\[\]()>=*#\u2013\u2014]|-(?![\d.])"
_SPLIT = "train(?:ing)?|val(?:id(?:ation|ate)?)?|eval(?:uation)?|dev|test(?:ing)?"
_COUNTER = r"epoch|(?:global[ _])?step|iter(?:ation|s)?|batch|fold|seed|trial|client|round"
# What comes before is a time, a level or a logger's name. After any other word, a counter is part of a sentence.
_START = re.compile(
    rf"(?:^|[\]|>:\-]|[:.,]\d\d+|INFO|DEBUG)[\s\[(*#=]*+(?:(?P<split>{_SPLIT})\b[\s:|\[\]-]*+)?"
    rf"(?=(?:{_COUNTER})[\s:=#\[]*+\d|(?(split)loss\b|(?:{_SPLIT})_loss\b))",
    re.IGNORECASE,
)
_HELD_OUT = re.compile(r"(?<![\w/.])(?:val(?=id|\b)|eval|test)[a-z]*+(?![\w/]|\.\w)", re.IGNORECASE)
_ASIDE = re.compile(r"best|sav|resum|load|restor|stop|final|check|warn|error|loss|['\"{]", re.IGNORECASE)
_ITEM = re.compile(
    rf"(?:{_GAP})*+(?:"
    rf"(?P<counter>{_COUNTER})[\s:=#\[]*+(?P<count>\d{{1,15}}+)(?![.\w]|,\d)(?: ?/ ?\d++)?"
    r"|(?:(?:[a-z_]++ ?){1,2}[:=]? *+)?\d++:\d\d(?::\d\d)?(?:\.\d++)?|\d[\d.]*+ ?m?s\b"
    rf"|(?P<split>{_SPLIT})(?: *+[:|\]>-])++(?! *+[-\d.]| *+nan)"
    rf"|(?P<key>[a-z][\w/@.-]*+(?: [a-z][\w/@.-]*+){{0,2}}?)(?: *+[:=] *+| ++)(?P<value>(?>{NUMBER}))"
    r"(?: ?(?:%|(?:ms|s|sec|min|[MG]i?B)\b))?(?![\w/]|[.,:]\d)"
    r")",
    re.IGNORECASE,
)
_END = re.compile(rf"(?:{_GAP}|[^\w\s])*+")
_SETTING = re.compile(r"(^|_)(lr|learning_rate|norm)($|_)")

Entry = dict[str, float]


class Loop:
    def __init__(self) -> None:
        self._unread = 0
        self._first_unread = (0, "")

    def entries(self, blocks: Blocks) -> Entries:
        epoch: Entry = {}
        stepped: set[str] = set()
        for first, block in blocks:
            for line, printed in enumerate(block.split(b"\n"), first):
                lower = printed.lower()
                if len(printed) > _LONGEST_LINE or not (b"loss" in lower or b"epoch" in lower):
                    continue
                written = printed.decode(errors="replace")
                if (entry := _entry(written)) is None:
                    if b"loss" in lower:
                        self._first_unread = self._first_unread if self._unread else (line, written)
                        self._unread += 1
                    continue
                if "epoch" in entry:
                    epoch = {key: value for key, value in entry.items() if role(key).kind in _OUTER_COUNTERS}
                measured = [key for key in entry if not role(key).kind]
                if not any(map(is_metric, measured)) or not (epoch or any(map(is_axis, entry))):
                    continue
                if any(role(key).kind in ("step", "batch") for key in entry):
                    stepped.update(measured)
                else:
                    # The mean of an epoch is not one more batch.
                    entry = {f"{key}_epoch" if key in stepped else key: value for key, value in entry.items()}
                yield line, epoch | entry

    def finish(self, log: Log) -> None:
        _refuse_second_passes(log)
        if self._unread:
            line, raw = self._first_unread
            reason = "a line with a loss is not only names and numbers"
            log.file.reject(reason, line=line, raw=raw, count=self._unread, fault=False)


def _refuse_second_passes(log: Log) -> None:
    """A loop that validates with its training's `print` counts the batches of one loss twice in most epochs."""
    counters = {role(column.key).kind: column for column in log.numbers}
    epoch, batch = counters.get("epoch"), counters.get("batch") or counters.get("step")
    if not epoch or not batch:
        return
    for loss in (column for column in log.numbers if "loss" in column.key.lower()):
        rows = np.intersect1d(loss.rows, np.intersect1d(epoch.rows, batch.rows))
        epochs, batches = (column.values[column.rows.searchsorted(rows)] for column in (epoch, batch))
        twice = len(np.unique(epochs[1:][(np.diff(epochs) == 0) & (np.diff(batches) < 0)]))
        if twice > max(1, len(np.unique(epochs)) // 2):
            raise Unreadable(
                f"its lines count the batches of `{loss.key}` twice in most epochs. "
                "If some are the validation's, begin those with `val`."
            )


def is_printed_in(block: bytes) -> bool:
    """Whether several like lines give a loss, at counters that differ."""
    if b"loss" not in block.lower():
        return False
    like: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for _, entry in islice(Loop().entries([(1, block)]), _SAMPLE_ENTRIES):
        if any(_is_plain_loss(key, entry) for key in entry):
            like[tuple(entry)].append(entry)
    # Two losses at one place differ in something that their lines do not say, such as a heading above them.
    clashes = sum(a != b and _place(a) == _place(b) for entries in like.values() for a, b in pairwise(entries))
    if 4 * clashes > sum(map(len, like.values())):
        return False
    return any(len(set(map(_place, entries))) >= _LIKE_LINES for entries in like.values())


def _is_plain_loss(key: str, entry: Entry) -> bool:
    words = snake(key).split("_")
    return "loss" in words and "packet" not in words and ("epoch" in entry or not entry[key].is_integer())


def _place(entry: Entry) -> tuple[float, ...]:
    return tuple(value for key, value in entry.items() if role(key).kind in ("step", "batch", *_OUTER_COUNTERS))


def _entry(line: str) -> Entry | None:
    """The counters and numbers of a line. Empty for chatter, and None if it begins like an entry but is unclear."""
    if not (start := _START.search(line)) or _ASIDE.search(line, 0, start.start() + 1):
        return {}
    entry: Entry = {}
    position, heading, carried = start.end(), start["split"], None
    if not heading and (held_out := _HELD_OUT.search(line, 0, start.end())):
        heading = "test" if held_out[0].lower().startswith("test") else "val"
    while item := _ITEM.match(line, position):
        position = item.end()
        carried = None if "|" in item[0] else carried
        heading = item["split"] or heading
        if key := item["key"]:
            name = snake(key)
            if own := next((word for word in name.split("_") if word in SPLITS), None):
                carried = own
            # In `Val Loss: 0.5 Acc: 0.9` the accuracy is the validation's too.
            elif is_metric(key) and not _SETTING.search(name) and (split := (name != "loss" and carried) or heading):
                key = f"{split} {key}"
        elif item["counter"]:
            key = item["counter"].lower()
        else:
            continue
        if key in entry:
            return None
        entry[key] = float(item["value"] or item["count"])
    return entry if _END.fullmatch(line, position) else None
