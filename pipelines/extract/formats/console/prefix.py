"""Parses the timestamp and the process rank in a logging prefix."""

import re

import numpy as np

from runlake.pipelines.extract.formats.console.template import Number, Template, pattern
from runlake.pipelines.model.arrays import Floats

_STAMP = pattern(
    r"(?:(?P<year><n>)[-/](?P<month><n>)[-/](?P<day><n>)|(?:<n>[-/])?(?P<date><n>))[ T_-]{1,2}"
    r"(?P<hour><n>):(?P<minute><n>):(?P<second><n>)(?:[,:](?P<fraction><n>))?"
    r"(?:Z\b|(?P<sign>[+-])(?P<zone><n>):(?P<zone_minute><n>))?",
    re.NOFLAG,
)
_RANK = pattern(
    r"\b(?:(?:local[ _]|global[ _])?rank[ :=_]{0,2}|(?<=\[)(?:gpu|default)[ :]?)(<n>)(?:/<n>)?(?![\w:] ?<n>)"
)
_PREFIX_LENGTH = 80


def take_prefix(text: str, template: Template, axes: dict[str, Number]) -> str:
    """Return the text without its timestamp and process rank, and add those to `axes`.

    `text` has placeholders for its numbers, and `template` has their digits.
    """
    if stamp := _STAMP.search(text, 0, _PREFIX_LENGTH):
        if date := _date(stamp, template):
            axes["date"], axes["time"] = date, _time_of_day(stamp, template)
        if date or not stamp["date"] or (len(template.digits(stamp["date"])) in (2, 4, 6) and stamp.start() < 4):
            text = f"{text[: stamp.start()]} | {text[stamp.end() :]}"
    if (rank := _RANK.search(text, 0, _PREFIX_LENGTH)) and template.digits(rank[1]).isdecimal():
        axes["rank"] = template.number(rank[1])
        text = f"{text[: rank.start()]} | {text[rank.end() :]}"
    return text


def seconds(date: Floats, time: Floats) -> Floats:
    """Return Unix times for dates written as 20240131 and times of day in seconds. An invalid date gives NaN."""
    exists = (date > 1970_00_00) & (date < 2200_00_00)
    day = np.where(exists, date, 1970_01_01).astype(np.int64)
    months = (day // 10000 - 1970) * 12 + day // 100 % 100 - 1
    days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) + day % 100 - 1
    return np.where(exists, days * 86400 + time, np.nan)


def _date(stamp: re.Match[str], template: Template) -> Number | None:
    """Return the timestamp's date as a number such as 20240131, or None unless the year comes first."""
    if stamp["date"]:
        return template.number(stamp["date"]) if len(template.digits(stamp["date"])) == 8 else None
    if len(template.digits(stamp["year"])) != 4:
        return None
    return _sum(stamp, template, {"year": 10000, "month": 100, "day": 1})


def _time_of_day(stamp: re.Match[str], template: Template) -> Number:
    east = -1 if stamp["sign"] == "-" else 1
    weights: dict[str, float] = {
        "hour": 3600,
        "minute": 60,
        "second": 1,
        "zone": -3600 * east,
        "zone_minute": -60 * east,
    }
    if stamp["fraction"]:
        weights["fraction"] = 10.0 ** -min(len(template.digits(stamp["fraction"])), 20)
    return _sum(stamp, template, weights)


def _sum(stamp: re.Match[str], template: Template, weights: dict[str, float]) -> Number:
    return Number(tuple((template.slot(stamp[name]), weight) for name, weight in weights.items() if stamp[name]))
