"""The checks and their versions. A load that finds nothing to do reads this, and imports none of them."""

import xxhash

from runlake.pipelines.model.plugins import Plugin, installed
from runlake.pipelines.settings import Settings, outer_roots

CHECKS = {
    "non_finite": 3,
    "zero_loss": 2,
    "diverged": 4,
    "loss_spike": 4,
    "plateau": 4,
    "overfitting": 4,
    "resumed": 2,
    "best_mismatch": 1,
    "best_missing": 1,
    "memory_pressure": 1,
    "idle_gpu": 1,
    "forked": 1,
    "no_effect": 1,
}
"""The modules in `findings`. Raise a version when the same points would give other findings."""
SUMMARIES = 9
"""Raise it when the same points would give other rows of `runs`, `run_metrics`, `token_counters` or `params`."""
LINKER = 5
"""Raise it when the same segments would be linked, composed or sampled differently. All are then linked again."""


def check_plugins() -> list[Plugin]:
    return installed("check", tuple(CHECKS))


def enabled_checks(settings: Settings) -> dict[str, int]:
    """Return the version of each built-in or plug-in check that the settings do not switch off, by kind."""
    kinds = CHECKS | {plugin.name: plugin.version for plugin in check_plugins() if not plugin.problem}
    return {kind: version for kind, version in kinds.items() if kind not in settings.checks.off}


def checked_by(settings: Settings) -> str:
    """Hash the check versions and the settings that summaries and findings depend on. A change rechecks all runs."""
    aliases = sorted(settings.aliases.items())
    grouping = [(each.glob, each.run, each.separate) for each in settings.files if each.run or each.separate]
    pattern = settings.path_pattern, outer_roots(settings)
    ranking = sorted(settings.goals.items()), settings.main_metrics
    inputs = SUMMARIES, LINKER, enabled_checks(settings), ranking, pattern, grouping, aliases
    return xxhash.xxh3_64_hexdigest(repr(inputs).encode())
