"""Parse date and time columns into seconds since 1970. A time that names no zone is taken as UTC."""

import re
import warnings
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runlake.pipelines.model.arrays import Floats
from runlake.pipelines.model.vocabulary import snake
from runlake.pipelines.normalize.texts import extract_groups, first_text, to_numbers

_TIME = (
    r"(?:[T_ ,-]+(?P<hour>\d{1,2})[:.h_-]?(?P<minute>\d\d)(?:[:.m_-]?(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
    r"\s*(?P<half>[AaPp][Mm])?\s*(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<zone>\d\d?):?(?P<zone_minute>\d\d)?)?)?\]?$"
)
_YEAR_FIRST = r"^\[?(?P<year>(?:19|20)\d\d)[-/.年_]?(?P<month>\d\d?)[-/.月_]?(?P<day>\d\d?)日?" + _TIME
_YEAR_LAST = r"^\[?(?P<first>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)[-/.](?P<year>\d{4}|\d\d)" + _TIME
_MONTH_NAME = re.compile(r"(?=.*\b(19|20)\d\d\b).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)

# 2001 to 2096, in seconds. The same span in a finer unit does not overlap it.
_EARLIEST, _LATEST = 1e9, 4e9
_SPREADSHEET_DAYS_TO_1970 = 25569
_DAY = 86400


class AmbiguousDates(Exception):
    """The dates can be read with the day or the month first."""


def clock_from_numbers(key: str, values: Floats) -> Floats | None:
    """Convert Unix times in any unit, or a spreadsheet's day numbers, to seconds since 1970.

    Return None if the numbers are not dates, as in a `time` column of durations.
    """
    known = values[np.isfinite(values) & (values != 0)]
    if not len(known):
        return None
    typical = known[len(known) // 2]
    readings = [values / scale for scale in (1, 1e3, 1e6, 1e9) if _EARLIEST <= typical / scale < _LATEST]
    # Elapsed seconds pass through the same range as a spreadsheet's count of days, so the name must say "date".
    if re.search("dat|stamp", snake(key)) and known.min() > 36526 and known.max() < 73000:
        readings.append(np.round((values - _SPREADSHEET_DAYS_TO_1970) * _DAY, 3))
    if not readings:
        return None
    seconds = np.where((readings[0] > _EARLIEST * 0.9) & (readings[0] < _LATEST), readings[0], np.nan)
    return seconds if np.count_nonzero(~np.isnan(seconds)) > 0.9 * len(known) else None


def is_date(text: str) -> bool:
    return len(text) < 64 and any(re.match(pattern, text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAME))


def is_time_of_day(text: str) -> bool:
    return ":" in text and re.match(_TIME, " " + text) is not None


def clock_from_texts(texts: pa.Array) -> Floats:
    """Parse dates into seconds since 1970, with NaN for a cell that is not a date. May raise `AmbiguousDates`."""
    first = first_text(texts)
    if re.match(_YEAR_FIRST, first):
        return _parse_year_first(texts)
    return _parse_year_last(texts) if re.match(_YEAR_LAST, first) else _parse_month_names(texts)


def _parse_year_first(texts: pa.Array) -> Floats:
    for zone in (None, "UTC"):
        try:
            texts[:1].cast(pa.timestamp("us", zone))
            micros: Floats = texts.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
        return micros / 1e6
    parts = extract_groups(texts, _YEAR_FIRST)
    return _midnight(*(to_numbers(parts[name]) for name in ("year", "month", "day"))) + _time_of_day(parts)


def _parse_year_last(texts: pa.Array) -> Floats:
    parts = extract_groups(texts, _YEAR_LAST)
    year, first, other = (to_numbers(parts[name]) for name in ("year", "first", "other"))
    year = np.where(year < 100, year + 2000, year)
    day_first, month_first = _midnight(year, other, first), _midnight(year, first, other)
    # Nobody writes the month first with dots.
    dotted = first_text(parts["mark"]) == "."
    return (day_first if dotted else _likelier_reading(day_first, month_first)) + _time_of_day(parts)


def _likelier_reading(day_first: Floats, month_first: Floats) -> Floats:
    """Choose between the day-first and the month-first reading of dates, or raise `AmbiguousDates` on a tie.

    The reading with more valid dates wins, or else the one with smaller gaps between consecutive dates.
    """
    if np.array_equal(day_first, month_first, equal_nan=True):
        return day_first
    costs = [
        (np.isnan(days).sum(), np.nansum(np.abs(np.diff(days[~np.isnan(days)])))) for days in (day_first, month_first)
    ]
    if costs[0] == costs[1]:
        raise AmbiguousDates
    return day_first if costs[0] < costs[1] else month_first


def _midnight(year: Floats, month: Floats, day: Floats) -> Floats:
    """Return the start of each date in seconds since 1970, or NaN for a date that does not exist."""
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = (edge.astype("datetime64[D]").astype(np.int64) for edge in (months, months + np.timedelta64(1, "M")))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, (start + day - 1) * _DAY, np.nan)


def _time_of_day(parts: dict[str, pa.Array]) -> Floats:
    """Return the seconds from the date's midnight in UTC, given the groups that `_TIME` matched."""
    hour, minute, second, zone, zone_minute, fraction = (
        to_numbers(parts[name], "0") for name in ("hour", "minute", "second", "zone", "zone_minute", "fraction")
    )
    digits = pc.utf8_length(parts["fraction"]).to_numpy(zero_copy_only=False)
    half = pc.utf8_lower(parts["half"])
    morning, afternoon, west = (
        pc.equal(cells, mark).fill_null(False).to_numpy(zero_copy_only=False)
        for cells, mark in ((half, "am"), (half, "pm"), (parts["sign"], "-"))
    )
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    offset = np.where(west, -1, 1) * (zone * 3600 + zone_minute * 60)
    seconds = hour * 3600 + minute * 60 + second + fraction / 10.0**digits - offset
    return np.where((hour <= 24) & (minute < 60) & (second <= 60), seconds, np.nan)


def _parse_month_names(texts: pa.Array) -> Floats:
    from dateutil import parser

    def seconds(text: str) -> float:
        try:
            # The zone of the machine that loads the log says nothing of the one that wrote it.
            moment = parser.parse(text, default=datetime(1970, 1, 1), tzinfos=lambda name, offset: offset or 0)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if is_date(text) else np.nan
        except (ValueError, OverflowError):
            return np.nan

    encoded = texts.dictionary_encode()
    with warnings.catch_warnings(action="ignore"):
        known = np.array([*map(seconds, encoded.dictionary.to_pylist()), np.nan])
    moments: Floats = known[encoded.indices.fill_null(-1).to_numpy()]
    return moments
