"""What a path says about the order of a training's launches. Seeds, folds and other numbers say nothing of it."""

import re
from functools import lru_cache
from typing import NamedTuple

from runlake.pipelines.model import layout

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_NUMBERED = re.compile(
    # Lightning's versions, Slurm's and PBS's jobs, and NeMo's runs. An array task's index, as in `slurm-7_2`, stays.
    r"(?:(?<=/version_)|(?<=/slurm-)|(?<=/run_)|(?<=\.o))\d+|(?<=[-_./])\d{5,9}(?=(?:_\d+)?\.(?:out|err)$)"
    r"|(?<!\d)20\d\d[-_]?[01]\d[-_]?[0-3]\d(?:[-_T /]?[0-2]\d(?:[-_:.]?[0-5]\d){1,2})?(?:-[a-z0-9]{8}(?=/|$))?(?!\d)"
    rf"|(?:{'|'.join(_MONTHS)})[0-3]\d_[0-2]\d-[0-5]\d-[0-5]\d(?:_[^/]*)?"
)
_CALLED_A_RESUME = re.compile(
    r"[-_.](?:resumed?|continued?|restart(?:ed)?)(?:[-_]?(\d{1,3}))?(?=[./]|$)", re.IGNORECASE
)
_ARCHIVED = "/run_#"


class Launch(NamedTuple):
    series: str
    """The path with its launch number or date replaced by `#`. All launches of one series share it."""
    order: tuple[float, ...]


@lru_cache(maxsize=1 << 12)
def launch_of(path: str) -> Launch:
    """Read `exp/version_3` as launch 3 of the series `exp/version_#`, and `exp_resumed` as the one after `exp`."""
    resumed = _CALLED_A_RESUME.search(path)
    path = _CALLED_A_RESUME.sub("", path, count=1)
    order = [number for found in _NUMBERED.findall(path) for number in _numbers(found)]
    series = _NUMBERED.sub("#", path)
    # NeMo moves each finished job's logs down into `run_N`, so the folder itself holds the latest.
    if layout.basename(series) == _ARCHIVED[1:]:
        series = series.removesuffix(_ARCHIVED)
    else:
        order.append(float("inf"))
    return Launch(series, (*order, 1 + int(resumed[1] or 0) if resumed else 0))


def _numbers(text: str) -> list[float]:
    month = [_MONTHS.index(text[:3])] if text[:3] in _MONTHS else []
    return [*month, *map(int, re.findall(r"\d+", text))]


def are_numbered_alike(first: str, second: str) -> bool:
    """Return whether two different paths differ only in numbers, as those of a sweep's runs do."""
    return first != second and unnumbered(first) == unnumbered(second)


def resumes_another(first: str, resumed: str) -> bool:
    """Return whether the path `resumed` is named like `X_resumed`, where `X` is some run other than `first`."""
    return _CALLED_A_RESUME.search(resumed) is not None and launch_of(first).series != launch_of(resumed).series


def unnumbered(path: str) -> str:
    return re.sub(r"\d+(?:\.\d+)?(?:e-?\d+)?", "0", path)
