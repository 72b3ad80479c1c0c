"""The plug-ins of all stages together. Every worker must have the same plug-ins installed."""

from runlake.pipelines.checks.versions import CHECKS, check_plugins
from runlake.pipelines.extract.registry import READER_PLUGINS
from runlake.pipelines.model.plugins import Plugin
from runlake.pipelines.settings import Settings


def all_plugins() -> list[Plugin]:
    return [*READER_PLUGINS, *check_plugins()]


def plugin_warnings(settings: Settings) -> list[str]:
    """Return a warning for each broken plug-in, and for each unknown kind of finding in the setting `checks.off`."""
    warnings = [f"A plug-in is left out: {plugin.problem}." for plugin in all_plugins() if plugin.problem]
    # Not an error, since the plug-in of that kind may be installed elsewhere.
    unknown = set(settings.checks.off) - {*CHECKS, *(plugin.name for plugin in check_plugins())}
    return warnings + [
        f"`checks.off` names {kind}, which is not a known kind of finding. Check its spelling in runlake.toml."
        for kind in sorted(unknown)
    ]
