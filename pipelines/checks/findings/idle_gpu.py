"""A run that left its GPUs mostly idle."""

from collections.abc import Iterator

from runlake.pipelines.checks.check import Run
from runlake.pipelines.checks.finding import Finding
from runlake.pipelines.checks.gpu_use import gpu_use

_IDLE_PERCENT = 30
_SHORTEST_S = 600
"""A shorter run may spend most of its time on starting."""


def find(run: Run) -> Iterator[Finding]:
    use = gpu_use(run.system_metrics)
    if use is None or use.seconds < _SHORTEST_S or use.utilization >= _IDLE_PERCENT:
        return
    period = f"{use.seconds / 3600:.1f} hours" if use.seconds >= 7200 else f"{use.seconds / 60:.0f} minutes"
    if use.gpus == 0:
        if str(run.params.get("device")).lower() != "cpu" and str(run.params.get("use_cpu")).lower() != "true":
            yield Finding("info", f"No GPU of the machine was used in {period}. Check that the model is on one.")
        return
    subject = {None: "Even the busiest GPU was", 1: "The run's GPU was"}.get(use.gpus)
    yield Finding(
        "warning",
        f"{subject or f'Its {use.gpus} GPUs were'} busy {use.utilization:.0f}% of the time, over {period}. "
        "Look for a slow data loader, a small batch, or work on the CPU between steps.",
    )
