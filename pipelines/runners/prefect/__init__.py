"""Run a load on Prefect. Plain stage functions go in, and recorded task runs, events and artifacts come out.

Read `tasks.py` first, which turns a stage into a task. `api.py` finds or starts a server, `schedule.py` repeats the
flow, and `dask.py` sends batches to a cluster. Only this package and `flows.py` import Prefect, and always after the
defaults below are set.
"""

import os
from urllib.request import getproxies_environment

# Prefect reads its settings when it is imported.
_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    # A first start builds Prefect's database, which on a busy machine outlasts its 20 s.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}
for _name, _value in _DEFAULTS.items():
    os.environ.setdefault(_name, _value)

# Prefect's clients would send calls for a server on this machine to the proxy, which cannot reach it.
if (_proxies := getproxies_environment()) and _proxies.get("no") != "*":
    _direct = dict.fromkeys([*_proxies.get("no", "").split(","), "127.0.0.1", "localhost"])
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(filter(None, _direct))
