"""Names each number in a line by the label beside it. Unknown words do not stop a line from being read."""

import re

from runlake.pipelines.extract.formats.console import words
from runlake.pipelines.extract.formats.console.meaning import LinePart
from runlake.pipelines.extract.formats.console.template import Number, Template, pattern
from runlake.pipelines.extract.formats.console.values import START, Value, measured, read_value
from runlake.pipelines.extract.parsers.literals import MAX_LIST_ITEMS
from runlake.pipelines.model.vocabulary import SPLITS, is_loss, snake, split_words

# A label reaches back to punctuation, a wide gap, a log level or a verb. It may hold a pair of brackets.
_BOUNDARY = pattern(
    r"[^\w\s()/@.%'+\-\ue000-\uefff]|\t|  |(?:^| )-+(?: |$)|--+|\.\.+|(?<!val)(?<!avg)(?<!acc)\.(?: |$)"
    r"|\b(?-i:INFO|DEBUG|WARNING)\b|\b(?:is|was|and|with|done|finished|completed?)\b"
)
_LINK = pattern(
    r"(?: so far)?(?: (?:is|was)\b)?(?P<mark>['\"]? *(?:[:=\uff1a]|->|=>|→)+)?[ \t#]*(?P<bracket>[\[(] *)?$"
)
_CONTINUES_NAME = pattern(r"\w|['@]|-[a-z]|-<n>|[:=] *<n>")
_ENDS_LABEL = pattern(r"[\w \-]{0,30}[:=] *<n>")
_LIST = pattern(r"<n>(?:,? +<n>|,<n>)*+ *\]")
_TRAINING_HEADING = pattern(r"\b(train(?:ing)?)(?: (?:set|results?|info|at|in|after|summary))?\W*$")
_ENDED = pattern(r"\b(?:end of|done|finished|completed?|summary|results?)\b")
_BEST_AT = pattern(r"\bbest\b[^|]{0,60}(?:@|\bat |\bin |\()\w+\W{0,3}$")
_FILLER = r"(?:of|on|for|in|over|the|all|network|model|set|data|dataset|images|samples|examples)"
# `the accuracy of the network on the 10000 test images`
_WORDY = pattern(rf"(?:the )?(.+?) (?:of|on|for|in|over) (?:{_FILLER} |<n> )*({split_words()})(?:[ -]{_FILLER})*")
_WORDS_AROUND_LABEL = pattern(r"^the |(?<=\w) (?:of|on|over) <n> (?:batches|samples|images|examples)$")
_LONGEST_GAP = 200


class Fields:
    """Parses the counters and labelled values of one line's text, and stores them in the given `LinePart`."""

    def __init__(self, text: str, template: Template, part: LinePart, step_label: str = "") -> None:
        self._text, self._template, self._part, self._step_label = text, template, part, step_label
        self._ranks: dict[str, tuple[int, str]] = {}
        self._heading = self._carried = ""
        self._is_carried_by_name = False
        self.loose: list[str] = []
        """The keys that are separated from their number by a space only, as in a sentence."""
        self._pairs: list[str] = []
        """Keys of a word or two before a bare decimal, which are `name value` rather than prose."""
        self.whole: list[str] = []
        """Keys whose number has no decimals in the example."""
        self.lead: Number | None = None
        """The last whole number before the first metric. It may be a counter with an unknown name."""
        self.first_score = len(text)
        self.first_counter = len(text)
        """The positions in the text of the first score's number and the first counter's, or the text's length."""
        self._read()

    def _read(self) -> None:
        text, begin, position = self._text, 0, 0
        while start := START.search(text, position):
            gap = text[max(begin, start.start() - _LONGEST_GAP) : start.start()]
            before, label, link = _cut_label(gap)
            value = read_value(text, start, self._template)
            position = start.end()
            if self._is_in_name(label, link, value, start):
                continue
            self._note_heading(before)
            begin = position = value.end
            if link["bracket"] and not words.counter_in(label) and (items := _LIST.match(text, start.start())):
                self._add_list(label, items[0])
                begin = position = items.end()
            elif (
                before.endswith("--")
                and not before.endswith("---")
                and gap[len(before) :][:1].isalpha()
                and before[-3:-2] in " "
            ):
                continue  # An option of a command.
            elif before.endswith("and") and words.is_score(before):
                continue  # In `loss and accuracy: 0.5 0.9` the label is not that of the next number.
            elif not self._add_counter(label, value, start.start()):
                if (
                    value.is_whole
                    and not value.has_unit
                    and self.first_score == len(text)
                    and not words.is_score(label)
                ):
                    self.lead = value.number
                self._add_value(label, link, value, start.start())
        self._finish(text[begin:])

    def _is_in_name(self, label: str, link: re.Match[str], value: Value, start: re.Match[str]) -> bool:
        """Return whether the number is part of a name, as the 5 is in `top5` and `accuracy on 5 images: 0.9`.

        `start` matches the number's start, `label` is the text before it, and `link` matches the separator between
        them.
        """
        if len(start[0]) > 1 or words.counter_in(label.rstrip("-_")):
            return False
        continues = _CONTINUES_NAME.match(self._text, start.end()) is not None
        if label and not link[0]:
            return value.is_whole or label[-1] in "_@" or not words.is_score(label)
        if link["mark"] or link["bracket"] or (value.has_unit and not value.suffix["clock"]):
            return False
        if not label:
            return value.is_whole and self._text[start.end() : start.end() + 1].isalpha()
        if words.is_joining(label.split()[-1]):
            return value.is_whole and _ENDS_LABEL.match(self._text, start.end()) is not None
        return continues and self._text[start.end()] in ":="

    def _note_heading(self, text: str) -> None:
        """Remember any split that `text` names, for the values after it, as in `Val

        loss 0.5 acc 0.9`.
        """
        if "|" in text:
            self._carried = ""
        if _ENDED.search(text) and not self._part.values:
            self._part.note(remark="ends")
        held_out = [word for word in words.split_words_in(text) if words.is_held_out(word)]
        if found := _TRAINING_HEADING.search(text):
            self._heading, self._carried = "" if held_out else found[1], ""
        elif held_out:
            # Of several words for one split, as in `validation loss on val data`, the first names it.
            alike = (word for word in held_out if SPLITS[word.lower()] == SPLITS[held_out[-1].lower()])
            self._heading, self._carried = next(alike), ""

    def _add_counter(self, label: str, value: Value, at: int) -> bool:
        axes = self._part.axes
        counter = words.counter_in(label.rstrip("-_"))
        if self._step_label and snake(label) == self._step_label and (not counter or counter[0] != "epoch"):
            counter = ("step", -1, "")
        is_count = not counter and value.total and value.is_whole and (not label or label.lower() in SPLITS)
        if (counter or is_count) and not self._ranks:
            # What comes before the first counter is mostly the logging prefix, as `(main.py 222)` is.
            values = self._part.values
            self._part.values = {key: values[key] for key in values if key not in self.whole or words.is_score(key)}
        if is_count and value.total:
            # After the metrics, or with a percentage, a count is one of samples.
            if value.suffix["share"] or self._part.values:
                if not axes.keys() & {"step", "batch", "count"} and self._part.values.keys() <= set(self._losses()):
                    axes["progress"] = value.number._replace(divisor=value.total.slots[0])
                return True
            counter = ("count", 0, label)
        if not counter or value.written.startswith("-") or not value.number.terms:
            return False
        axis, rank, before = counter
        # Lightning's bar prints every number as a float.
        is_whole = value.is_whole or snake(label) == "global_step" or label.lower() == axis == "epoch"
        if (value.has_unit and not value.suffix["clock"]) or not is_whole:
            return bool(value.suffix["scale"])
        if _BEST_AT.search(self._text, max(self.first_score, at - _LONGEST_GAP), at):
            return True  # In `acc 0.8 (best 0.9 at epoch 3)` the epoch is not this line's.
        self._note_heading(before)
        if axis in self._ranks:
            # Beside a global step, a plain one counts the batches of the epoch.
            if rank >= self._ranks[axis][0]:
                return axis != "step" or label.lower() == "step"
            axes.pop(f"{axis}_total", None)
            if self._ranks[axis][1].lower() != "step":
                self._part.values[self._ranks[axis][1]] = axes[axis]
        self._ranks[axis] = rank, label
        axes[axis], self.first_counter = value.number, min(self.first_counter, at)
        if value.total:
            axes[f"{axis}_total"] = value.total
        return True

    def _losses(self) -> list[str]:
        return [key for key in self._part.values if is_loss(key) and not words.is_held_out(key)]

    def _add_list(self, label: str, items: str) -> None:
        placeholders = START.findall(items)
        if label and len(placeholders) <= MAX_LIST_ITEMS and (words.is_score(label) or words.is_setting(label)):
            key = self._with_split(self._template.name(label))
            for index, placeholder in enumerate(placeholders):
                self._part.values[f"{key}.{index}" if len(placeholders) > 1 else key] = self._template.number(
                    placeholder
                )

    def _add_value(self, label: str, link: re.Match[str], value: Value, at: int) -> None:
        if not label and (value.suffix["rate"] or "").startswith(" ") and not value.total:
            label = value.suffix["rate"].strip()
        if (wordy := _WORDY.fullmatch(label)) and (
            words.is_score(wordy[1]) or (wordy[1].isupper() and not value.is_whole)
        ):
            label = f"{wordy[2]} {wordy[1]}"
        label = _WORDS_AROUND_LABEL.sub("", label)
        parts = label.split()
        if not parts or words.is_joining(parts[-1]) or (link["bracket"] and not link["mark"]):
            self._note_heading(label)
            return
        if len(parts) > (8 if link["mark"] or link[0].strip(" #") else 3):
            self._note_heading(" ".join(parts[:-3]))
            label = " ".join(parts[-3:])
        if not (found := measured(self._template.name(label), value, self._text, self._template)):
            return
        key = self._with_split(found[0])
        if key in self._part.values and self._heading:
            key = f"{self._heading} {key}"
        if key not in self._part.values:
            self._part.values[key] = found[1]
            self._part.means |= {key: value.mean} if value.mean else {}
            self.loose += [] if link["mark"] else [key]
            is_plain = not value.is_whole and not value.suffix[0] and len(parts) <= 2
            self._pairs += [key] if is_plain and not self._text[value.end : value.end + 1].strip(" \t,;|") else []
            self.whole += [key] if value.is_whole and not (value.suffix[0] and words.is_score(key)) else []
            self.first_score = min(self.first_score, at) if words.is_score(key) else self.first_score

    def _with_split(self, key: str) -> str:
        if key.lower() == "best" and self._part.values and not self._part.meaning.writer:
            return f"best {next(reversed(self._part.values))}"
        if own := words.split_word(key):
            self._carried = "" if "/" in key else own
            self._is_carried_by_name = own not in key.lower().replace(".", " ").split()
            if self._heading and SPLITS[self._heading.lower()] != SPLITS[own]:
                self._heading = ""
            return key
        # In `Val Loss: 0.5 Acc: 0.9` the accuracy is the validation's too. Beside a counter, a plain loss never is.
        carried = "" if (key.lower() == "loss" and self._ranks) or "/" in key else self._carried
        # The `val` of `val_loss` covers another key only if the line has given that key for the training already.
        is_repeated = not {key, f"train {key}"}.isdisjoint(self._part.values)
        if self._is_carried_by_name and words.is_held_out(carried) and self._part.values and not is_repeated:
            carried = ""
        return f"{split} {key}" if words.is_score(key) and (split := carried or self._heading) else key

    def _finish(self, rest: str) -> None:
        part = self._part
        if not part.values:
            self._note_heading(rest)
        elif not self._heading and (trailing := re.fullmatch(r"\W*[(\[](\w+)[)\]]\W*", rest)):
            self._note_heading(trailing[1])
            part.values = {self._with_split(key): number for key, number in part.values.items()}
        if re.search(r"(?i)\bbest\b", rest):
            part.note(remark="best")
        # Where the line has no loss, `train 0.5 val 0.6` are the losses.
        if not any(map(is_loss, part.values)) and self._ranks:
            bare = {key for key in part.values if key.lower() in SPLITS and key not in self.whole}
            part.values = {f"{key} loss" if key in bare else key: number for key, number in part.values.items()}
        if not any(words.is_score(key) or words.is_setting(key) for key in part.values):
            has_company = len(self._pairs) > 1 or len(part.values) > len(self.loose)
            prose = set(self.loose).difference(self._pairs if has_company else ())
            kept = {key: number for key, number in part.values.items() if key not in prose or words.is_outcome(key)}
            prefix = f"{self._heading} " if words.is_held_out(self._heading) else ""
            part.values = {key if words.split_word(key) else prefix + key: number for key, number in kept.items()}
        part.note(split=self._heading)


def _cut_label(gap: str) -> tuple[str, str, re.Match[str]]:
    """Split the text before a number into the earlier words, the number's label, and the separator after the label."""
    link = _LINK.search(gap, max(0, len(gap) - 30))
    assert link is not None
    text = gap[: link.start()]
    start = max((found.end() for found in _BOUNDARY.finditer(text)), default=0)
    depth = 0
    for at in range(len(text) - 1, start - 1, -1):
        depth += (text[at] == ")") - (text[at] == "(")
        if depth < 0:
            start = at + 1
            break
    if depth > 0:
        start = text.index(")", start) + 1
    label = text[start:].lstrip(" .-/'%+").rstrip()
    return text[:start], label if re.search(r"[^\W\d_]", label) else "", link
