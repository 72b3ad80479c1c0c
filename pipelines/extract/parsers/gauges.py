"""Collect a tracker's system metrics, such as GPU utilization, under runlake's names and units."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from runlake.common.redaction import redact_name
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.parsers.json_text import valid_unicode
from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.system_metrics import WHOLE_MACHINE, Gauge, Samples, SystemMetrics, union

Meaning = tuple[Gauge, float]
"""A key's gauge, and the factor from the tracker's unit to the gauge's. With a factor of 0, any value stands for 1."""

_LAST_TIME_S = 2.5e11


def vocabulary(key_pattern: str, names: Mapping[str, tuple[str, float]]) -> Callable[[str], Meaning | None]:
    """Return a function that maps a tracker's key to its gauge and unit factor, or to None if the key is not loaded.

    The pattern has the groups `node` and `name`. `names` has each name's metric and factor, with `#` for a GPU's index.
    """
    pattern = re.compile(key_pattern)

    @lru_cache(maxsize=1 << 12)
    def meaning(key: str) -> Meaning | None:
        if not (match := pattern.fullmatch(key)):
            return None
        index = re.search(r"[0-9]{1,6}", match["name"])
        if not (known := names.get(match["name"].replace(index[0], "#", 1) if index else match["name"])):
            return None
        node = redact_name(valid_unicode(match["node"] or ""))
        return Gauge(known[0], node, int(index[0]) if index else WHOLE_MACHINE), known[1]

    return meaning


class Gauges:
    """The system metrics of one file, or of one run in a database."""

    def __init__(self, file: File, meaning: Callable[[str], Meaning | None]) -> None:
        self.left_out: Counter[str] = Counter()
        self._file, self._meaning = file, meaning
        self._columns: dict[str, tuple[array[float], array[float]]] = {}

    def wants(self, key: str) -> bool:
        """Return whether a key is loaded. If it is not, count one of its values as left out."""
        if key in self._columns:
            return True
        if self._meaning(key) is None:
            self.left_out[key] += 1
            return False
        self._columns[key] = array("d"), array("d")
        return True

    def add(self, key: str, seconds: float, value: object) -> None:
        """Add one value, a number or its text, for a key that `wants` has accepted."""
        try:
            number = float(value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        times, values = self._columns[key]
        times.append(seconds)
        values.append(number)

    def add_column(self, key: str, seconds: Floats, values: Floats) -> None:
        if self._meaning(key) is None:
            self.left_out[key] += len(values)
        else:
            self._columns[key] = array("d", seconds.tobytes()), array("d", values.tobytes())

    def finish(self) -> SystemMetrics:
        """Return the collected samples, and record the unusable values and unloaded keys as rejects of the file."""
        gauges, unusable = [], Counter[str]()
        for key, columns in self._columns.items():
            seconds, values = map(np.frombuffer, columns)
            gauge, factor = self._meaning(key) or (Gauge(key), 1)
            usable = (seconds > 0) & (seconds < _LAST_TIME_S) & (np.abs(values) < 1e290)
            unusable[key] = len(usable) - int(usable.sum())
            if usable.any():
                scaled = values[usable] * factor if factor else np.ones(usable.sum())
                gauges.append({gauge: Samples.of(np.rint(seconds[usable] * 1e6).astype(np.int64), scaled)})
        self._reject_keys("a statistic of the machine with no time, or no finite value", +unusable)
        of_gpus = Counter({key: count for key, count in self.left_out.items() if "gpu" in key})
        self._reject_keys("other statistics of the GPUs", of_gpus)
        self._reject_keys("other statistics of the machine", self.left_out - of_gpus)
        return union(gauges)

    def _reject_keys(self, reason: str, counts: Counter[str]) -> None:
        if counts:
            self._file.reject(reason, raw=", ".join(_short_names(counts)), count=counts.total(), fault=False)


def _short_names(keys: Iterable[str]) -> Sequence[str]:
    """Shorten keys so that their list fits a reject: `gpu.0.temp` becomes `temp`, and `disk.sda.in` becomes `disk`."""
    names = (re.sub(r"^system/(?:[^/]+/)?|/l:.*", "", key) for key in keys)
    names = (re.sub(r"^gpu[._/](?:process\.)?(?:\d+[._/])?", "", name) for name in names)
    return sorted(
        {re.sub(r"^(disk|network|swap|temp|battery)[._/].*", r"\1", re.sub(r"\d+", "N", name)) for name in names}
    )
