"""Parses one example of a shape of line: which parts it has, and what each part says."""

import re

from runlake.pipelines.extract.formats.console import notation, tables, unwrap, words, writers
from runlake.pipelines.extract.formats.console.fields import Fields
from runlake.pipelines.extract.formats.console.meaning import INCIDENTAL_REASON, UNLABELLED, LinePart
from runlake.pipelines.extract.formats.console.prefix import take_prefix
from runlake.pipelines.extract.formats.console.tables import Header
from runlake.pipelines.extract.formats.console.template import Template, pattern
from runlake.pipelines.extract.formats.console.values import START, read_value
from runlake.pipelines.model.vocabulary import LOSSES, SCORES, split_words

MAX_PARTS = 8
_METRIC_WORD = "|".join(sorted(filter(str.isascii, (SCORES | LOSSES) - {"map"})))
POSSIBLE = rf"(?i)0|nan|inf|loss|acc|best|iou|gpu_mem|{split_words()}|^ *\||/ +\||^  \n"
"""A regex for the shapes that may hold a metric, a counter or a heading."""
LIKELY = (
    rf"(?i)(?:(?:^|[^a-z])(?:{_METRIC_WORD}|lr|epoch|step|iter[a-z]*|episode|reward)|loss)"
    r"(?:[_@/][\w/]*)?\W{0,6}(?:0|nan)"
    rf"|0/0 (?:\[|-|━)|━ +0/0|^\W*(?:epoch|step|class) .*(?:loss|map)"
    rf"|^\W*{split_words()}\w*\W*$|^[\W0]*$|^ *all +0"
)
"""A stricter regex, for the rare shapes that are worth parsing even in a text with very many shapes."""

_COUNT = r"(?P<done><n>)/(?P<total><n>)"
_BAR = pattern(
    # tqdm, with or without a total
    rf"(?:<n>%(?:\|[^|]{{0,300}}\||[^\w|]{{0,300}}?) ?(?:{_COUNT}|\S{{1,20}})"
    r"|\| *(?P<done2><n>)/(?P<total2><n>)|<n>[a-z]+)"
    r" \[<n>:<n>[^,\]]*(?:,[^,=\]]*+(?!=))?(?P<after>(?:[^\[\]]|\[[^\[\]]*\])*+)\]?"
    # Rich, and bars that are drawn like it
    r"|(?:<n>% )?[━─╸╺]{5,} +(?P<done3><n>)/(?P<total3><n>)(?P<after3>.*)"
    # An arrow, with the count at the end of the line
    r"|\[[=>.]{10,}\](?P<after4>.{0,300}) (?P<done4><n>)/(?P<total4><n>)$"
)
_KERAS_BAR = pattern(
    r"(?:(?P<done><n>)/(?P<total><n>|Unknown) (?:\[[=>.]+\] - |━+ |- )?|^ *(?:- )?)"
    r"(?:(?P<eta>ETA: [^ ]+)|(?P<seconds><n>)s(?: (?:- )?<n>\w?s/\w+)?)(?= - |$)"
)
_BOX = pattern(r"\s*[|│] *(?P<label>[^\W\d][^|│]*?) *[|│] *(?P<value>[^|│]*?) *[|│]\s*")
_SECTION = pattern(r"\s*IoU metric: (\w+)\s*")
_DICT_ITEM = pattern(
    r"""(?P<key>['"][^'"]{1,200}['"]): *(?:(?P<open>\{)|(?P<value><n>|-?(?:nan|inf(?:inity)?)\b))?|\}"""
)
_DICT = pattern(r"""(?<!["'])\{['"]""")
_NAMED_DICT = pattern(rf"""(?<![\w'"]){split_words()}(?: \w+)?[:= ]+\{{['"]""")
_SAVING_OR_SETTINGS = pattern(
    r"(?<![\w/.])(?:best|sav(?:e|ed|ing)|resum\w+|load(?:ing)?|loaded(?!: <n>)|restor\w+|stop\w*|checkpoint|\w*warning:"
    r"|(?-i:ERROR|[A-Z]\w+Error)|config\w*|args|arguments|namespace|(?:Train|Prediction)Output|\w*parameters)(?![a-z/]|\.\w)|保存|最佳"
)
_NEWS = pattern(r"\b(?:sav(?:ed|ing)|improve\w*|reached|stopping|best model|new best)\b")
_LOOKS_BACK = pattern(r"resum|load|restor|stop|config|warning|not improve|no improve|n't improve|\bwas\b|previous")
_RECALLS = pattern(r"\b(?:resum|load(?:ing|ed)?\b|restor|previous)")
_PLAIN_NAME = pattern(r"(?:[a-z][\w@.-]* ){0,3}(?:[a-z]+/)?[a-z][\w@-]*")
_LOSSES_FOLLOW = pattern(r"\bloss(?:es)?[:= ]*$")
_RESTORES = pattern(r"(?:load|restor|using)[a-z ]{0,30}best")
_MENTIONS = pattern(rf"(?:(?<![a-z])(?:{_METRIC_WORD}|reward)|loss)(?![a-z]).{{0,60}}<n>")
_SOURCE_CODE = pattern(
    r"\s*(?:(?:if|elif|for|while|def|with) .*:\s*(?:#.*)?$|(?:assert|return|import) |[\w.]+\(f?['\"]|[\w.]+ [-+*/]= )",
    re.NOFLAG,
)
_ASSIGNMENT = pattern(r"\s*[\w.]+(?: ?: ?\w+)? = <n>\s*(?:#.*)?$")
_LONGEST_HEADING = 6


class Shape:
    """The parts of a line. A row of a table has none until it is given its header."""

    def __init__(self, template: Template, step_label: str, header: Header | None, prefix: frozenset[str]) -> None:
        self.template, self._step_label, self._under, self._prefix = template, step_label, header, prefix
        self.example = template.filled(template.text).strip()
        self.headers: list[Header] = []
        """If the line is a table's header: its column names, for each way of splitting it into cells."""
        self.width = 0
        """How many cells it has, if it is a row of a table."""
        self.parts = [part for part in self._cut(template.text.rstrip())[-MAX_PARTS:] if _says_something(part)]
        self.in_names = sorted(template.in_names) if any(part.values for part in self.parts) else []
        numbers = (number for part in self.parts for number in (*part.axes.values(), *part.values.values()))
        self.slots = sorted({slot for number in numbers for slot in number.slots})

    def _cut(self, text: str) -> list[LinePart]:
        """Split a line into its progress bars and the text beside them, and parse each."""
        # `Epoch 1/3 - 5s - loss: 0.5` only looks like the bar of Keras.
        if (bars := list(_KERAS_BAR.finditer(text))) and not words.counter_in(
            text[: bars[-1].start()][-40:].strip(" :[")
        ):
            return [self._keras_bar(bars[-1], text)]
        parts, position = [], 0
        for bar in _BAR.finditer(text):
            before = text[position : bar.start()]
            if before.rstrip().endswith("}"):
                parts.append(self._parse(before))
                before = ""
            parts.append(self._bar(bar, before))
            position = bar.end()
        if text[position:].strip() and (parts or self.template.whole):
            parts.append(self._parse(text[position:]))
        return parts

    def _bar(self, bar: re.Match[str], before: str) -> LinePart:
        after = bar["after"] or bar["after3"] or bar["after4"] or ""
        part = self._parse(f"{before} | {after}" if re.search(r"(?i)[a-z](?: ?[:=]| - )", after) else before)
        part.values = {key: number for key, number in part.values.items() if key != "v_num" and "/" not in key[-3:]}
        for suffix in ("", "2", "3", "4"):
            if bar[f"done{suffix}"]:
                self._count(part, bar[f"done{suffix}"], bar[f"total{suffix}"])
        return part.note(form="bar", unread_reason="")

    def _keras_bar(self, bar: re.Match[str], text: str) -> LinePart:
        part = LinePart()
        for label, start in re.findall(rf" - ([^\s:][^:]{{0,80}}?): ({START.pattern})", text[bar.end() :]):
            if found := START.match(start):
                part.values[self.template.name(label)] = read_value(start, found, self.template).number
        if bar["total"] == "Unknown" or not part.values:
            return LinePart()
        if bar["done"]:
            self._count(part, bar["done"], bar["total"])
        # Keras 3 shows the seconds to go where the others show an ETA.
        if bar["seconds"] and "━" in text:
            part.axes["to_go"] = self.template.number(bar["seconds"])
        return part.note(form="result", writer="Keras", remark="" if bar["eta"] else "ends")

    def _count(self, part: LinePart, done: str, total: str) -> None:
        part.axes |= {"done": self.template.number(done), "done_total": self.template.number(total)}

    def _parse(self, text: str) -> LinePart:
        part, template = LinePart(), self.template
        text = unwrap.without_fields(take_prefix(text, template, part.axes), template, self._prefix)
        if _SOURCE_CODE.match(text):
            return part
        part.note(writer=writers.writer_of(text[:2000]))
        if tables.is_row(text):
            self.width = len(tables.cells_of(text))
            if self._under:
                tables.read_row(text, self._under, template, part)
            return part.note(form="row")
        if headers := tables.headers_in(text, template):
            self.headers = headers
            return LinePart()
        if box := _BOX.fullmatch(text):
            return self._box(box, part)
        if section := _SECTION.fullmatch(text):
            return part.note(section=f"{section[1]}/")
        part.note(
            remark="unlabelled" if notation.BARE_LOSS.match(text) else "assignment" if _ASSIGNMENT.match(text) else ""
        )
        text = notation.plainly(writers.with_labels(text, part.meaning.writer))
        if len(_NAMED_DICT.findall(text)) > 1:
            # A dict for each split is a sentence with a heading for each.
            self._sentence(re.sub("['\"]", "", text), part)
        elif opening := _DICT.search(text):
            self._dict(text, opening.start(), part)
        else:
            self._sentence(text, part)
        if _RESTORES.search(text) and not part.values:
            return LinePart().note(remark="restores")
        if not part.values and not part.meaning.unread_reason and _MENTIONS.search(text):
            part.note(unread_reason=UNLABELLED)
        return part

    def _box(self, box: re.Match[str], part: LinePart) -> LinePart:
        if box["label"].endswith("/"):
            part.note(section=box["label"])
        elif (start := START.match(box["value"])) and start.end() == len(box["value"].rstrip("%")):
            part.values[self.template.name(box["label"])] = read_value(box["value"], start, self.template).number
        return part.note(form="box")

    def _dict(self, text: str, start: int, part: LinePart) -> None:
        """Parse a printed dict or JSON object that begins at `start` into `part`. Nested keys are joined with dots."""
        path: list[str] = []
        pairs, closed = [], False
        for item in _DICT_ITEM.finditer(text, start):
            if closed := not item["key"] and not path:
                break
            if not item["key"]:
                path.pop()
            elif item["open"]:
                path.append(item["key"][1:-1])
            elif item["value"]:
                pairs.append((".".join((*path, item["key"][1:-1])), item["value"].lower().removesuffix("inity")))
        # `pprint` goes on in the next line.
        goes_on = text.endswith(",") and (len(pairs) == 1 or any(words.is_score(key) for key, _ in pairs[:1]))
        if not (closed or goes_on) or _SAVING_OR_SETTINGS.search(text, 0, start):
            part.note(
                unread_reason="the line is cut, or is about settings or a saved model" if _MENTIONS.search(text) else ""
            )
            return
        Fields(text[:start], self.template, part, self._step_label)
        part.values = {key: number for key, number in part.values.items() if words.is_score(key)}
        split = part.meaning.split if words.is_held_out(part.meaning.split) else ""
        owner = "loss " if _LOSSES_FOLLOW.search(text, 0, start) else ""
        for label, written in pairs:
            key, found = self.template.name(label), START.match(written)
            assert found is not None
            value, counter = read_value(written, found, self.template), words.counter_in(key)
            if counter and counter[0] not in part.axes and (value.is_whole or counter[0] == "epoch"):
                part.axes[counter[0]] = value.number
            else:
                key = key if words.is_score(key) or words.is_setting(key) else owner + key
                part.values[
                    f"{split} {key}" if split and words.is_score(key) and not words.split_word(key) else key
                ] = value.number
        part.note(form="dict")

    def _sentence(self, text: str, part: LinePart) -> None:
        fields = Fields(text, self.template, part, self._step_label)
        scored, counted = any(map(words.is_score, part.values)), bool(part.full_meaning().counters)
        if _SAVING_OR_SETTINGS.search(text, 0, min(fields.first_counter, fields.first_score)) or _NEWS.search(
            text, 0, fields.first_score
        ):
            _mark_incidental(text, part, fields)
        elif not counted and part.values:
            # Without a counter, a whole number of an unknown name is a size or a setting.
            sizes = {key for key in fields.whole if key in fields.loose or not words.is_score(key)}
            part.values = {key: number for key, number in part.values.items() if key not in sizes}
            part.note(split=part.meaning.split if part.values else "")
            part.axes |= {"lead": fields.lead} if fields.lead and scored else {}
        elif not counted and len(text.rpartition(" - ")[2].split()) > _LONGEST_HEADING:
            part.note(split="")
        # Beside `data`, a batch's `time` is that of one iteration, which the name `data_time` tells later stages.
        if "count" in part.axes and {"time", "data"} <= set(map(str.lower, part.values)):
            part.values = {"data_time" if key.lower() == "data" else key: value for key, value in part.values.items()}
        meaning = part.full_meaning()
        # The last batch of a validation says little, but its meter has the mean of them all.
        if meaning.is_held_out and {"count", "batch"} & set(meaning.axes):
            part.values |= {key: mean for key, mean in part.means.items() if key in part.values}
        # nanoGPT and its relatives are loaded in the unit that they print.
        names = writers.WRITERS[meaning.writer].names if meaning.writer else {}
        part.values = {
            key: number.times(1000) if names.get(key) == "time_ms" else number for key, number in part.values.items()
        }


def _mark_incidental(text: str, part: LinePart, fields: Fields) -> None:
    """Mark a line about settings or a saved model as incidental, or clear it if it gives no usable score."""
    # A checkpoint's path may hold a score too.
    scores = [key for key in part.values if _is_result(key) and _PLAIN_NAME.fullmatch(key)]
    fresh = [key for key in scores if key not in fields.whole and (_NEWS.search(text) or words.is_test(key))]
    if scores and (part.full_meaning().counters or not _RECALLS.search(text)):
        part.meaning = part.meaning._replace(
            remark="incidental", fresh=() if _LOOKS_BACK.search(text) else tuple(fresh)
        )
        return
    part.note(unread_reason=INCIDENTAL_REASON if any(map(words.is_score, part.values)) else "", split="")
    part.note(remark="best follows" if "best" in text.lower() and text.endswith(":") else "")
    part.values, part.axes = {}, {}


def _is_result(key: str) -> bool:
    return words.is_score(key) or words.is_outcome(key)


def _says_something(part: LinePart) -> bool:
    meaning = part.full_meaning()
    if meaning.form in ("box", "bar"):
        return True
    marks = meaning.remark in ("restores", "best follows")
    return bool(meaning.keys or meaning.counters or meaning.split or meaning.section or meaning.unread_reason or marks)
