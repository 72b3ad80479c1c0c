"""A device whose memory was nearly full."""

import re
from collections.abc import Iterator

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding, label
from runlake.pipelines.model.training import Name

_FULL = 0.95
_PEAK_AND_TOTAL = (
    ("max_memory_allocated_gb", "total_memory_available_gb"),
    ("memory_allocated_gb", "total_memory_available_gb"),
)
_MEMORY_PERCENT = re.compile(r"(gpu|cuda|device)_(\w+_)?mem(ory)?_(\w+_)?(percent|percentage|pct)$")


def find(run: Run) -> Iterator[Finding]:
    advice = "A longer batch may run out of memory. Lower the batch size or turn on gradient checkpointing."
    peaks = {name: row["max_value"] for name, row in run.metrics.items() if "mem" in name.metric}
    for used, available in _PEAK_AND_TOTAL:
        name = Name("train", used)
        peak, total = peaks.get(name), peaks.get(Name("train", available))
        if peak and total and _FULL <= peak / total <= 1:
            message = f"Memory peaked at {peak:.4g} of {total:.4g} GB ({peak / total:.0%}). {advice}"
            yield Finding("warning", message, name)
            return
    for name, peak in peaks.items():
        if peak and _FULL <= peak / 100 <= 1 and _MEMORY_PERCENT.search(name.metric):
            # Seen from outside the process, a framework that reserves the whole device looks the same.
            message = f"{label(name)} peaked at {peak:.0f}%, which may include reserved memory. {advice}"
            yield Finding("info", message, name)
            return
