"""Rewrites the many notations of values, counters and pairs to the plain form `label: number`.

Each table of rewrites is applied in one pass from left to right, so no entry sees the output of another in its table.
"""

import re

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.template import pattern
from runlake.pipelines.model.vocabulary import SPLITS, split_words

_SPLIT = split_words()
_SCORE = r"\w{0,30}(?:loss|acc|accuracy|error|score|f<n>|auc|ppl|iou|dice)"
_COUNTER = r"(?:epoch|step|iter|iteration|(?:mini-?)?batch|episode|round)"
_NAME = r"[a-z][\w@\ue000-\uefff]{0,40}+"
_OPENING = r"^((?:[^\w\[]|\[[ |]*\]|\[[^\]]*[a-z][^\]]*\]|[a-z_.]+(?= - |:)|INFO|\([\w.: \ue000-\uefff]*\))*+)"


class _Rewrites:
    def __init__(self, *entries: tuple[str, str]) -> None:
        self._entries = [(pattern(source), plain) for source, plain in entries]

    def apply(self, text: str) -> str:
        """Replace each match by its plain form. Of two matches that overlap, the one that begins first is taken."""
        found = [(match, plain) for notation, plain in self._entries for match in notation.finditer(text)]
        pieces, position = [], 0
        for match, plain in sorted(found, key=lambda each: each[0].start()):
            if match.start() >= position:
                pieces += [text[position : match.start()], match.expand(plain)]
                position = match.end()
        return "".join(pieces) + text[position:]


_VALUES = _Rewrites(
    (r"\b(?:tensor|array|(?:np|tf|torch)\.[a-z]+<n>?)\(\[?(<n>|nan|inf)\.?\]?(?:[^()]|\([^()]*\)){0,80}+\)", r"\1"),
    (r"\bTensor\(shape=(?:[^()]|\([^()]*\)){0,120}?, +\[?(<n>)\]?\)", r"\1"),
    (r"""(['"])(<n>|nan|-?inf)\1""", r"\2"),
    (r"\[\[ *(<n>)\]\]|<n>/<n> ?= ?(<n>)", r"\1\2"),
    # Remarks between a label and its number, and a dict of settings in front of each entry
    (r"(?<=\S)'s |(?<=loss)\[loss(?==)", " "),
    (rf" ?\((?![^()]*{_SPLIT})(?-i:[a-z]+(?: [a-z]+){{2,6}})\)(?= ?[:=] ?<n>)", ""),
    (r"\b(?:config|args|params)\w*\W{1,3}\{[^{}]*\}(?=.*<n>)", " | "),
    (rf"^[ |]*\{{[^{{}}]*\}}(?=\W*{_COUNTER}\W{{0,3}}<n>.*{_SCORE})", " | "),
)
_LINKS = _Rewrites(
    (r"\('([^']{1,60})', (<n>)\)", r"\1: \2"),
    (r"(?<=[a-z])[:=]?', (?=<n>)", ": "),
    (rf"\b({_SCORE}|{_COUNTER})(?: - |,)(?=<n>)", r"\1: "),
    (rf"(?:^|(?<=[,|])) *((?:{_SPLIT} )?{_SCORE}(?:_\w{{1,30}})?|{_COUNTER}|lr), *(?=<n>%? *(?:[,|]|$))", r" \1: "),
    (rf"\b({_SCORE})\((<n>%?)\)", r"\1: \2 "),
    (r"^([ |]*epoch:? <n>(?:/<n>)?)[:,]? +(<n>)$", r"\1 | value: \2"),
    (
        r"^(.{1,200}?)'?(?: has(?: been)?)? (?:reached|(?:improved|decreased|increased)\W{1,3}(?:from )?"
        r"(?:<n>|-?inf)%? ?(?:-+>|→|to)) ?(<n>)",
        r"improved | \1: \2",
    ),
    # The lines of conlleval for each class, and of COCO's summary
    (r"([\w-]{1,40}): (precision: +<n>%;) (recall: +<n>%;) (FB<n>: +<n>)(?: +<n>)?$", r"\1_\2 \1_\3 \1_\4"),
    (r"^.*\((A[PR])\) @\[ IoU=(<n>)(?::(<n>))? *\| area= *(\w+) \| maxDets= *(<n>) \]", r"\1_\2_\3_\4_\5"),
)
_COUNTERS = _Rewrites(
    (r"\bafter (<n>) (?:training )?(step|iteration|epoch)(?:\(s\)|s\b)", r" | \2 \1"),
    (rf"(<n>)(?:st|nd|rd|th) ({_COUNTER})\b", r" | \2 \1 |"),
    (r"第 ?(<n>) ?(?:轮|个?epoch)|(<n>)epoch\b", r" | epoch \1\2 | "),
    (r"^[\[ |]*E(<n>)(?=[\] :/].*loss)", r"epoch \1"),
    (r"<n>-(<n>)batch\b|(<n>/ *<n>) batches\b", r" | batch \1\2"),
    (r"(?<=<n>)(?: completed)? out of (?=<n>)", " of "),
    (rf"\b({_COUNTER}[:= ]+<n>) ?\((?:total|of)[:= ]+(<n>)\)", r"\1/\2"),
    (r"\b(epoch|iter)(?:\((\w+)\))?:? *\[ *(<n>)\] ?\[ *(<n>)\]", r"\2 \1 \3 batch \4 |"),
    (r"\b(epoch|iter)\(([a-z]+)\)", r"\2 \1"),
    (r"(?<!epoch)(?<!epoch:)(?<!epoch )(?<!epoch: )(\[ *<n>/ *<n>\]) ?(\[ *<n>/ *<n>\])", r" epoch \1\2"),
    (rf"{_OPENING}\[(<n>), *(<n>)\](?= *[a-z])", r"\1 epoch \2 batch \3 |"),
    (r"^(?!.*\b(?:epoch|step|iter))\s*\[(<n>)\]\s+(?=\S+( \S+)?: ?(?:<n>|nan))", r"step \1 | "),
)

BARE_LOSS = pattern(r"^(?: *(<n>) )? *(?=tensor\(<n>,[^()]*grad_fn=)")
"""Only a loss is printed with its gradient function and no label."""
_COUNTERS_BEFORE_VALUE = pattern(
    r"(?<=[\w)\ue000-\uefff])"
    rf"((?: (?:(?:at|after|for|in|on|of) {_COUNTER} +<n>|after <n> (?:step|iteration|epoch)s)){{1,3}})"
    r" ?(?::|=|is|was) *(<n>)"
)
_NAMES_THEN_NUMBERS = pattern(
    rf"(?<![\w/])(?:(?P<before>\w+) ?[(\[]|(?P<word>\w+) )??(?P<names>{_NAME}(?: ?[/,] ?{_NAME}){{1,7}})[)\]]?"
    r"(?: (?P<after>\w+))?[:= ]+(?P<numbers><n>%?(?:(?: ?[/,] ?| +)<n>%?){1,7})"
)
_SPLITS_AFTER_NAME = pattern(rf"\b({_SCORE})[: ]+({_SPLIT})[:= ]+(<n>%?)[,| ]+({_SPLIT})[:= ]+(?=<n>)")
_SPLITS_AFTER_VALUES = pattern(rf"\b({_NAME})\W{{1,4}}?((?:<n>%? ?[(\[]{_SPLIT}[)\]][,;/| ]*){{2,3}})")
_VALUE_THEN_LABEL = pattern(
    r"(?<![\w/])(<n>%?) +((?:[a-z][\w/@-]* ){0,2}[a-z][\w/@-]*)(?= *(?:[,;|]|- |$)| +<n>|\t|  )"
)
_NO_LABEL = pattern(r"(?:^|[,;|\])]|<n>:?| -)\s*$")


def plainly(text: str) -> str:
    """Rewrite a line so that each number directly follows its whole label."""
    text = _LINKS.apply(_VALUES.apply(BARE_LOSS.sub(r"\1 | loss: ", text)))
    text = _COUNTERS.apply(_COUNTERS_BEFORE_VALUE.sub(r": \2 |\1", text))
    text = _SPLITS_AFTER_NAME.sub(r"\2 \1: \3, \4 \1: ", _NAMES_THEN_NUMBERS.sub(_paired, text))
    return _labels_first(_SPLITS_AFTER_VALUES.sub(_split_first, text))


def _paired(found: re.Match[str]) -> str:
    """Pair the names with the numbers in `loss/acc: 0.5/0.9`, `Loss (train/val): 0.5/0.6` and their like."""
    names, numbers = re.split(" ?[/,] ?", found["names"]), re.split("[/, ]+", found["numbers"])
    before, after = found["before"] or found["word"] or "", found["after"] or ""
    if not after and names[0].lower() in SPLITS:
        names[-1], _, after = names[-1].partition("_")
    if len(names) != len(numbers):
        return found[0]
    if all(name.lower() in SPLITS for name in names) and (after or before):
        lead, names = before if after else "", [f"{name} {after or before}" for name in names]
    elif not found["after"] and (all(map(words.is_score, names)) or (not found.start() and "/" not in found[0])):
        lead = before
    else:
        return found[0]
    return f"{lead} " + ", ".join(map(": ".join, zip(names, numbers, strict=True)))


def _split_first(found: re.Match[str]) -> str:
    """Rewrite `loss 0.5 (train), 0.6 (val)` as `train loss: 0.5, val loss: 0.6`."""
    return "".join(f"{split} {found[1]}: {value}, " for value, split in re.findall(r"(\S%?) ?[(\[](\w+)", found[2]))


def _labels_first(text: str) -> str:
    """Swap numbers and labels where a score follows a number that has no label before it, as in `0.5 loss, 0.9 acc`."""
    pairs = list(_VALUE_THEN_LABEL.finditer(text))
    first = next(
        (
            pair
            for pair in pairs
            if words.is_score(pair[2]) and _NO_LABEL.search(text, max(0, pair.start() - 8), pair.start())
        ),
        None,
    )
    # In `3 loss 0.5 acc 0.9` the last label has a number of its own, so the labels come first.
    if first is None or not first.start():
        return text
    if re.match(r" *[,;|]| *$", text[first.end() :]) is None and pairs[-1].end() < len(text.rstrip(" .,;|")):
        return text
    return text[: first.start()] + _VALUE_THEN_LABEL.sub(r"| \2: \1 |", text[first.start() :])
