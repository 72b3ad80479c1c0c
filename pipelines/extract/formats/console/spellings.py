"""Other ways to write a label and its number, each with the plain one."""

import re

from runlake.pipelines.extract.formats.console.template import pattern
from runlake.pipelines.model.vocabulary import split_words

_SPLIT = split_words()
_SCORE = r"\w{0,30}(?:loss|acc|accuracy|error|score|f<n>|auc|ppl|iou|dice)"
_COUNTER = r"(?:epoch|step|iter|iteration|(?:mini-?)?batch|episode)"
_PAIR = r"[:= ]+(<n>)%? ?[/,] ?(<n>)"
_OPENING = (
    r"^(?P<opening>(?:[^\w\[]|\[[ |]*\]|\[[^\]]*[a-z][^\]]*\]|[a-z_.]+(?= - |:)|INFO|\([\w.: \ue000-\uefff]*\))*+)"
)
_NAME = r"[a-z][\w\ue000-\uefff]{0,40}+"
_NAMES_THEN_NUMBERS = pattern(rf"^(?P<names>{_NAME}(?:, ?{_NAME})++)[:= ]+(?P<numbers><n>(?:[, ]+<n>)++)$")
_SPELLINGS = tuple(
    (pattern(source), plain)
    for source, plain in (
        # Wrappers and quotes. Only the loss is printed with its gradient function and no label.
        (r"^(?: *(<n>) )? *(?=tensor\(<n>,[^()]*grad_fn=)", r"\1 | loss: "),
        (r"\b(?:tensor|array|(?:np|tf|torch)\.[a-z]+<n>?)\(\[?(<n>|nan|inf)\.?\]?(?:[^()]|\([^()]*\)){0,80}+\)", r"\1"),
        (r"""(['"])(<n>|nan|-?inf)\1""", r"\2"),
        (r"\('([^']{1,60})', (<n>)\)", r"\1: \2"),
        (r"(?<=\S)'s ", " "),
        (r"\bTensor\(shape=(?:[^()]|\([^()]*\)){0,120}?, +\[?(<n>)\]?\)", r"\1"),
        (r"\[\[ *(<n>)\]\]", r"\1"),
        (r"loss\[loss=", "loss="),
        # Other marks between a label and its number
        (r"(?<=[a-z])[:=]?', (?=<n>)", ": "),
        (rf"\b({_SCORE}|{_COUNTER})(?: - |,)(?=<n>)", r"\1: "),
        (rf"(?:^|(?<=[,|])) *((?:{_SPLIT} )?{_SCORE}(?:_\w{{1,30}})?|{_COUNTER}|lr), *(?=<n>%? *(?:[,|]|$))", r" \1: "),
        (rf"\b({_SCORE})\((<n>%?)\)", r"\1: \2 "),
        # A label after its number, or none beside the epoch
        (rf"(<n>:|[,|]) +(<n>%?) ((?:{_SPLIT} )?{_SCORE})(?= *(?:[,|]|$))", r"\1 | \3: \2"),
        (r"^([ |]*epoch:? <n>(?:/<n>)?)[:,]? +(<n>)$", r"\1 | value: \2"),
        # News of a better score
        (
            r"^(.{1,200}?)'?(?: has(?: been)?)? (?:reached|(?:improved|decreased|increased)\W{1,3}(?:from )?"
            r"(?:<n>|-?inf)%? ?(?:-+>|→|to)) ?(<n>)",
            r"improved | \1: \2",
        ),
        # A config dict in front of each entry
        (r"\b(?:config|args|params)\w*\W{1,3}\{[^{}]*\}(?=.*<n>)", " | "),
        # Counters that follow their number, or have no name
        (
            rf" (?:at|after|for|in|on|of) ({_COUNTER} +<n>) ?(?::|=|is|was) *(<n>)",
            r": \2 | \1",
        ),
        (r"(?<=\w) after (<n>) (step|iteration|epoch)s ?(?::|=|is|was) *(<n>)", r": \3 | \2 \1"),
        (r"\bafter (<n>) (?:training )?(step|iteration|epoch)(?:\(s\)|s\b)", r" | \2 \1"),
        (r"第 ?(<n>) ?(?:轮|个?epoch)", r" epoch \1 | "),
        (r"(?<=<n>)(?: completed)? out of (?=<n>)", " of "),
        (rf"\b({_COUNTER}[:= ]+<n>) ?\((?:total|of)[:= ]+(<n>)\)", r"\1/\2"),
        (r"^[\[ |]*E(<n>)(?=[\] :/].*loss)", r"epoch \1"),
        (rf"(<n>)(?:st|nd|rd|th) ({_COUNTER})\b", r" | \2 \1 |"),
        (r"(<n>)epoch\b", r" | epoch \1 "),
        (r"<n>-(<n>)batch\b", r" batch \1"),
        (r"(<n>/ *<n>) batches\b", r" | batch \1"),
        (r"\b(epoch|iter)\((\w+)\) *\[(<n>)\]\[(<n>)\]", r"\2 \1 \3 batch \4"),
        (r"\b(epoch|iter)\((\w+)\)", r"\2 \1"),
        (r"\b(epoch):? *\[ *(<n>)\] ?\[ *(<n>)\]", r"\1 \2 batch \3 |"),
        (r"(?<!epoch)(?<!epoch:)(?<!epoch )(?<!epoch: )(\[ *<n>/ *<n>\]) ?(\[ *<n>/ *<n>\])", r" epoch \1\2"),
        (rf"{_OPENING}\[(<n>), *(<n>)\](?= *[a-z])", r"\g<opening> epoch \2 batch \3 |"),
        (r"^(?!.*\b(?:epoch|step|iter))\s*\[(<n>)\]\s+(?=\S+( \S+)?: ?(?:<n>|nan))", r"step \1 | "),
        # Pairs, fractions with their result, conlleval's line for each class, and COCO's summary
        (r"\b(train\w*)/(val\w*|test|dev)[ _](\w+)[:= ]+(<n>)%? ?/ ?(<n>)", r"\1 \3: \4, \2 \3: \5"),
        (rf"\b(\w+) ?[(\[]?({_SPLIT}) ?[/,] ?({_SPLIT})[)\]]?{_PAIR}", r"\2 \1: \4, \3 \1: \5"),
        (rf"(?<![/\w])(?!{_SPLIT}/)({_SCORE}) ?[/,] ?({_SCORE}){_PAIR}", r"\1: \3, \2: \4"),
        (
            rf"\b({_SCORE})[: ]+({_SPLIT})[:= ]+(<n>%?)[,| ]+({_SPLIT})[:= ]+(?=<n>)",
            r"\2 \1: \3, \4 \1: ",
        ),
        (r"<n>/<n> ?= ?(<n>)", r"\1"),
        (
            r"([\w-]{1,40}): (precision: +<n>%;) (recall: +<n>%;) (FB<n>: +<n>)(?: +<n>)?$",
            r"\1_\2 \1_\3 \1_\4",
        ),
        (r"^.*\((A[PR])\) @\[ IoU=(<n>)(?::(<n>))? *\| area= *(\w+) \| maxDets= *(<n>) \]", r"\1_\2_\3_\4_\5"),
    )
)


def plainly(text: str) -> str:
    text = _NAMES_THEN_NUMBERS.sub(_paired, text)
    for spelling, plain in _SPELLINGS:
        text = spelling.sub(plain, text)
    return text


def _paired(found: re.Match[str]) -> str:
    """`print("loss,acc", loss, acc)` gives the names first."""
    names, numbers = re.split(", ?", found["names"]), re.split("[, ]+", found["numbers"])
    return " | ".join(map(": ".join, zip(names, numbers, strict=True))) if len(names) == len(numbers) else found[0]
