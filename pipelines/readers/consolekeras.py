"""The lines that `fit` prints in Keras 1, 2 and 3, with or without a progress bar."""

from typing import Any

from runlake.pipelines.readers.consolelines import Blocks, Dialect, Entries, numbered, pattern
from runlake.pipelines.readers.log import Log

_TIMES = r"(?P<seconds>\d+)s(?: (?:- )?\d+\w?s/\w+)?"
_LINE = pattern(
    r"Epoch (?P<epoch>\d+)/\d+ *$"
    rf"|(?:(?<!\d)(?P<done>\d+)/(?P<total>\d+) (?:\[[=>.]+\] - |(?:━)+ |- )|^){_TIMES}(?P<pairs> - [^\s:]+: <n>.*)"
)
_PAIR = pattern(r" - ([^\s:]+): (<n>)(?![\w.])")


class _Epochs:
    def entries(self, blocks: Blocks) -> Entries:
        epoch = None
        held: tuple[int, dict[str, Any]] | None = None
        batches, provisional = None, False
        for line, match in numbered(_LINE, blocks):
            if match["epoch"]:
                if held:
                    yield held
                epoch, held = float(match["epoch"]), None
            # Without its carriage return, a bar's count runs on from the last number of the bar before.
            elif epoch is not None and (match["done"] or b"").endswith(match["total"] or b""):
                pairs = {key.decode(errors="replace"): float(value) for key, value in _PAIR.findall(match["pairs"])}
                validated = any(key.startswith("val_") for key in pairs)
                # Keras 3 draws the full bar once more, with 0s to go, before the epoch's result.
                # Any other second line is from `evaluate`, which prints in the same way.
                if held is None or validated or (provisional and match["total"] == batches):
                    held = line, pairs | {"epoch": epoch}
                    batches = match["total"]
                    provisional = match["seconds"] == b"0" and not validated and "━".encode() in match.group()
        if held:
            yield held

    def finish(self, log: Log) -> None:
        """Every line holds its own epoch."""


KERAS = Dialect(
    (b"Epoch ",),
    pattern(r"Epoch \d+/\d+ *\n(?:.*\n){0,50}?.{0,200}?(?:\ds|/step|/sample|ETA: [\d:]+) - [^\s:]+: <n>"),
    _Epochs,
)
