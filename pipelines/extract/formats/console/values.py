"""Parses a printed value with its decorations: thousands, units, percentages and a meter's running mean."""

import re
from typing import NamedTuple

from runlake.pipelines.extract.formats.console.template import Number, Template, pattern
from runlake.pipelines.extract.formats.console.words import is_score, is_setting, is_time
from runlake.pipelines.model.vocabulary import snake

START = pattern(r"<n>|(?<![\w/.])[-+]?(?:nan|inf)(?![\w/])")

_GROUP = pattern(",(<n>)")
_TIME = r"(?:hours?|minutes?|mins?|ms|sec(?:ond)?s?|s|h|m)"
_SUFFIX = pattern(
    r"(?:(?P<clock>(?: days?, <n>)?(?::<n>){1,2})"
    r"|(?: ?/ *| of )(?P<total><n>)(?P<share> ?\( *<n> ?%\))?"
    r"| ?%|(?P<rate> ?(?:[a-z]+ )??[a-z]+/(?:s|sec|it|iter|step|batch|epoch|sample)\b(?! *[:=]| +<n>(?! ?[a-z])))"
    r"|(?P<scale>(?-i:[kKMB]))\b|(?P<bytes> ?[KMG]i?B|(?-i:G))\b"
    rf"|(?P<time>(?! [hm]\b) ?{_TIME}(?:(?: and)? ?<n> ?{_TIME}){{0,2}})(?![\w/]| *[:=])| ?dB\b)?"
)
_MEAN = pattern(r" {0,2}\( *\+?(?P<mean><n>)(?P<other> ?/ ?<n>| ?%)?\)")
_TIME_PART = pattern(r"(<n>?) ?(h|ms|m|s)[a-z]*")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3}
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}


class Value(NamedTuple):
    number: Number
    written: str
    suffix: re.Match[str]
    total: Number | None
    mean: Number | None
    end: int

    @property
    def is_whole(self) -> bool:
        return self.written.replace(",", "").lstrip("-").isdecimal()

    @property
    def has_unit(self) -> bool:
        return bool(self.suffix[0]) and self.total is None


def read_value(text: str, start: re.Match[str], template: Template) -> Value:
    if len(start[0]) > 1:
        number, written, end = Number(constant=float(start[0])), start[0], start.end()
    else:
        number, written, end = _grouped(text, start.start(), template)
    suffix = _SUFFIX.match(text, end)
    assert suffix is not None
    total, end = None, suffix.end()
    if suffix["total"]:
        total, _, total_end = _grouped(text, suffix.start("total"), template)
        end = max(end, total_end)
    if meter := _MEAN.match(text, end):
        end = meter.end()
    mean = template.number(meter["mean"]) if meter and not meter["other"] else None
    return Value(number, written, suffix, total, mean, end)


def measured(key: str, value: Value, text: str, template: Template) -> tuple[str, Number] | None:
    """Return a metric's key and number with its unit applied (durations in seconds), or None if it is ambiguous.

    `text` is the line that `value` is in, with placeholders for its numbers, and `template` has their digits.
    """
    number, suffix = value.number, value.suffix
    # In `loss 1,013` or `loss 0,5` the comma may mark decimals.
    has_comma = ("," in value.written and value.is_whole) or (value.is_whole and _GROUP.match(text, value.end))
    if suffix["clock"] or value.written.count(".") > 1 or (has_comma and (is_score(key) or is_setting(key))):
        return None
    if value.total and value.is_whole:
        return (key, number.times(100)._replace(divisor=value.total.slots[0])) if suffix["share"] else None
    if suffix["scale"]:
        # `B` may be bytes.
        return (key, number.times(_SCALES[suffix["scale"]])) if suffix["scale"] != "B" or "tok" in key.lower() else None
    if suffix["bytes"]:
        return f"{key} {suffix['bytes'].strip()}", number
    if not (units := (suffix["time"] or "").lower()) or units.strip() in snake(key).split("_"):
        return key, number
    if units in ("m", "h") and not is_time(key):
        return None
    total = Number(constant=number.constant)
    for placeholder, unit in _TIME_PART.findall(units.replace("and", "")):
        total = total.plus((template.number(placeholder) if placeholder else number).times(_SECONDS[unit]))
    return key, total


def _grouped(text: str, start: int, template: Template) -> tuple[Number, str, int]:
    """Parse the number at `start`, joining groups such as `1,234,567`. Return it, its text, and where it ends."""
    number, written, end = template.number(text[start]), template.digits(text[start]), start + 1
    while (group := _GROUP.match(text, end)) and re.fullmatch(r"[1-9]\d{0,2}(,\d{3}){0,3}", written):
        if not re.fullmatch(r"\d{3}(\.\d+)?", digits := template.digits(group[1])):
            break
        number, written, end = number.times(1000).plus(template.number(group[1])), f"{written},{digits}", group.end()
    return number, written, end
