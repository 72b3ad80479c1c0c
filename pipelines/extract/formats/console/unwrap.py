"""Removes the logging prefix that nearly all lines with metrics share, whatever its words."""

import re
from collections import Counter
from collections.abc import Iterable

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.prefix import take_prefix
from runlake.pipelines.extract.formats.console.template import SLOT, Template, pattern

_SHARE = 0.9
_MOST_FIELDS = 16
_FIELD = pattern(
    r"(?P<gap>(?:[\s|:>]|-+(?=[\s>]))*+)(?P<field>(?P<time>(?:<n>[-/ ]+){0,3}<n>:<n>:<n>(?:,<n>)?)"
    r"|(?-i:DEBUG|INFO|WARNING):[\w.\ue000-\uefff-]{1,80}(?=:)|(?P<group>\[[^\[\]]{0,120}\]|\([^()]{0,120}\))"
    r"|[^\s\[\]()|:{}=,]{1,120}+(?:(?<=\.py):<n>|\[<n>\](?=:)|:<n>(?= - ))?)"
)
_TIED = pattern(r"[ \t]*[:=,]?[ \t]*[\[(]?[ \t]*(?:<n>|nan\b)(?!:<n>:)")
_COUNT_FOLLOWS = pattern(r"(?:\(\w+\)| \w+)?\W{0,6}<n>")
_LABELLED = pattern(r"([^\W\d][\w/ ]{0,40}?)[ :=]*<n>")
_GAP = re.compile(r"^(?: *(?:[|:>]|-+(?= ))+)* ?")
_LEVEL = re.compile(r"DEBUG|INFO|WARNING")
_DAY = re.compile(r"Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec")


def shared_fields(examples: Iterable[tuple[Template, int]]) -> frozenset[str]:
    """Return the fields of the logging prefix that nearly all lines share.

    `examples` has a template and a line count for each shape of line with metrics.
    """
    counts: Counter[str] = Counter()
    splits: set[str] = set()
    total = 0
    for template, lines in examples:
        text = take_prefix(template.text, template, {})
        fields = _leading_fields(text, template)
        counts.update(dict.fromkeys(map(_masked, fields), lines))
        named = (words.split_word(word) for word in re.findall(r"\w+", text[fields[-1].end() if fields else 0 :][:200]))
        splits.update(filter(None, named))
        total += lines
    # `[Test]` gives the split of its lines. It is only a logger's name if the lines below it name several splits.
    return frozenset(
        field
        for field, count in counts.items()
        if count >= _SHARE * total > 1 and (not _names_split(field) or (count == total and len(splits) > 1))
    )


def without_fields(text: str, template: Template, shared: frozenset[str]) -> str:
    """Remove the shared fields from the start of a line whose timestamp and rank have been taken.

    `shared` is the result of `shared_fields`. `template` has the digits of the numbers in `text`.
    """
    fields = _leading_fields(text, template) if shared else []
    if not any(_masked(field) in shared for field in fields):
        return text
    kept = [field for field in fields if _masked(field) not in shared and not _is_plain(field)]
    rest = text[fields[-1].end() :]
    line = "".join(field[0] for field in kept) + (
        rest if fields[-1] in kept else " | " * bool(kept) + _GAP.sub("", rest)
    )
    line = _GAP.sub("", line) if kept else line
    # The bar that opens the row of a box is no separator of the prefix.
    return f"| {line}" if line.endswith("|") else line


def _leading_fields(text: str, template: Template) -> list[re.Match[str]]:
    """Return the bracketed groups and the words that come before the first label of the line."""
    fields: list[re.Match[str]] = []
    position, closed = 0, 0
    while len(fields) < _MOST_FIELDS and (field := _FIELD.match(text, position)):
        closed = len(fields) if field["gap"].strip() else closed
        if not _is_plain(field) and _is_content(field, text, template):
            # The word before `epoch 3` is no part of a label, unlike the one before `loss 0.5`.
            pair = f"{fields[-1]['field']} {field['field']}" if closed == len(fields) - 1 else ""
            counter = words.counter_in(pair) if pair else None
            closed += bool(counter and counter[2] and not words.is_joining(counter[2]))
            break
        fields.append(field)
        position = field.end()
        closed = len(fields) if field["group"] or _is_plain(field) else closed
    else:
        closed = len(fields) if re.match(r":| +(?:[|{]|- )", text[position : position + 20]) else closed
    return fields[:closed]


def _is_plain(field: re.Match[str]) -> bool:
    """Return whether the field is a time, a log level or the brackets around one, which never carry meaning."""
    inner = field["field"].strip("[]() |")
    return bool(field["time"] or not inner or _LEVEL.fullmatch(inner) or _DAY.fullmatch(inner))


def _is_content(field: re.Match[str], text: str, template: Template) -> bool:
    """Return whether the field is a number, the label of one, or the plain name of a score or a counter."""
    written = field["field"]
    if not re.search(r"[^\W\d_]", written):
        return ":" not in written
    if field["group"] and re.search(rf"{SLOT}:{SLOT}:{SLOT}|^. \| ", written):
        return False  # It holds a time, or the mark that is left of one.
    if field["group"]:
        labels = _LABELLED.findall(written)
        has_value = re.search(r"[ :=]\d+\.\d+[\]),]", template.filled(written)) is not None
        is_tied = re.match(f" ?[:=] ?{SLOT}", text[field.end() :]) is not None
        return has_value or is_tied or any(words.counter_in(label) or words.is_score(label) for label in labels)
    # In `fit:main:42 - ` the number is a line of code, and in `step:42 - ` it is not.
    if re.match(SLOT, written) or (re.fullmatch(rf"\w+:{SLOT}", written) and field["gap"] != ":"):
        return True
    is_name = re.search(r"\.py|\]$|:", written) is not None
    counts = words.counter_in(written) and _COUNT_FOLLOWS.match(text, field.end())
    is_label = written.isalpha() and bool(words.is_score(written) or counts)
    glued = _LABELLED.fullmatch(written)
    is_glued = glued is not None and bool(words.counter_in(glued[1]) or len(glued[1]) == 1)
    return is_label or is_glued or (not is_name and _TIED.match(text, field.end()) is not None)


def _names_split(field: str) -> bool:
    return any(words.split_words_in(word) for word in re.split(r"[\s\[\]()]+", field) if word.isalpha())


def _masked(field: re.Match[str]) -> str:
    return re.sub(SLOT, "0", field["field"])
