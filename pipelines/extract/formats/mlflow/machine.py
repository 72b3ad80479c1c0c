"""The names of MLflow's system metrics, from mlflow/system_metrics/ in 3.19."""

import re

from runlake.pipelines.extract.parsers.gauges import vocabulary

_KEY = r"system/(?:(?P<node>.+)/)?(?P<name>(?:cpu|gpu|system_memory|disk|network)_.+)"

is_system_metric = re.compile(_KEY).fullmatch
MEANING = vocabulary(
    _KEY,
    {
        "gpu_#_utilization_percentage": ("gpu_utilization_percent", 1),
        "gpu_#_memory_usage_percentage": ("gpu_memory_percent", 1),
        "gpu_#_memory_usage_megabytes": ("gpu_memory_bytes", 1e6),
        "gpu_#_memory_usage_gigabytes": ("gpu_memory_bytes", 1e9),
        "gpu_#_power_usage_watts": ("gpu_power_watts", 1),
        "cpu_utilization_percentage": ("cpu_percent", 1),
        "system_memory_usage_percentage": ("memory_percent", 1),
    },
)
