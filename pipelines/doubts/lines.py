"""Doubts about printed lines: those that look like measurements and did not load, and scores that name no split."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from runlake.pipelines.extract.file import File
from runlake.pipelines.model.doubts import Fix, Setting
from runlake.pipelines.model.templates import TemplateReport
from runlake.pipelines.model.training import Training
from runlake.pipelines.model.vocabulary import is_loss, is_outcome, is_score_name, role, snake
from runlake.pipelines.settings import as_tuple

LEAST_LINES = 3
_MOST_PATTERNS = 8
_FEW_POINTS = 2
_MANY_LINES = 20
_DECIMAL = re.compile(r"\d*\.\d+(?:[eE][-+]?\d+)?")
_GROUP = re.compile(r"(?<=\(\?P<)\w+(?=>)")
_PART_OF_A_LOSS = re.compile(r"(?i)(?<![a-z])(l[12]|entropy)$")
_LOOKS_BACK = re.compile(r"(?i)(?<![a-z])(best|improved|saving|saved)(?![a-z])")
# The reader's reasons are sentences for people. These words in them say how the lines relate to the loaded ones.
_REPEATS_OTHERS = re.compile("another rank|best")
_RUNNING = re.compile("running value")
_SHARES_A_STEP = re.compile("running value|several times|at that step|before any|printed once")


def doubt_unread_templates(file: File, own: Sequence[Training], in_folder: Sequence[Training]) -> None:
    unread = [report for report in file.templates if _is_lost(report, own, in_folder)]
    if not (own or unread) and any(map(_counts_epochs, file.templates)):
        # The file gave no run, so its words are not understood. Its numbers still move along with the epochs.
        moving = (report._replace(read=0) for report in file.templates if _repeats_a_measurement(report))
        unread = [report for report in moving if not all(_is_loaded(line, in_folder) for line in report.examples)]
    if not unread:
        return
    unread = sorted(unread, key=_unread_count, reverse=True)[:_MOST_PATTERNS]
    count, reasons = sum(map(_unread_count, unread)), sorted(unread[0].left_out, key=lambda each: -each[1])
    why = f": {reasons[0][0]}" if reasons else ""
    cell = "" if unread[0].cell is None else f" in the output of cell {unread[0].cell}"
    message = f"{count:,} lines{cell} have numbers that look like measurements, and did not load{why}."
    examples: list[tuple[int | None, str]] = [(report.line, report.examples[0]) for report in unread]
    if len(unread) == 1:
        examples += [(None, example) for example in unread[0].examples[1:]]
    file.doubt("unread", message, _reading_fix(file, unread, own), lines=examples, count=count)


def _counts_epochs(report: TemplateReport) -> bool:
    counters = (each for each in report.columns if each.behaviour.endswith("counter"))
    return report.lines >= LEAST_LINES and any(each.key == "epoch" for each in counters)


def _repeats_a_measurement(report: TemplateReport) -> bool:
    is_measured = any(each.behaviour == "measurement" for each in report.columns)
    return report.lines >= LEAST_LINES and is_measured and bool(report.pattern)


def _unread_count(report: TemplateReport) -> int:
    if _has_unread_loss(report):
        return report.lines
    left = sum(count for reason, count in report.left_out if not _REPEATS_OTHERS.search(reason))
    # Of a progress bar, the reader counts only the first and the last drawing as left.
    is_exact = report.left_out and not any(_RUNNING.search(reason) for reason, _ in report.left_out)
    return min(left, report.lines - report.read) if is_exact else report.lines - report.read


def _is_lost(report: TemplateReport, own: Sequence[Training], in_folder: Sequence[Training]) -> bool:
    if report.pattern and _has_unread_loss(report):
        return True
    scores = [each.key for each in report.columns if each.behaviour == "measurement" and _is_result(each.key)]
    if (
        _unread_count(report) < LEAST_LINES
        or not scores
        or not report.pattern
        or 4 * _unread_count(report) < report.read
    ):
        return False
    if _LOOKS_BACK.search(report.examples[0]) and _longest_curve(own):
        return False
    if report.left_out and all(_RUNNING.search(reason) for reason, _ in report.left_out):
        # A progress bar is meant to lose its running values, unless no curve is left of them.
        return _longest_curve(own) <= _FEW_POINTS and report.lines >= _MANY_LINES
    return bool(report.read) or not all(_is_loaded(example, in_folder) for example in report.examples)


def _has_unread_loss(report: TemplateReport) -> bool:
    """Return whether the template was read and mentions a loss, but gave none and has an unused measurement."""
    has_spare = any(each.is_unused_measurement for each in report.columns)
    gives_loss = any(each.use == "metric" and "loss" in each.key.lower() for each in report.columns)
    return report.read >= LEAST_LINES and has_spare and "loss" in report.examples[0].lower() and not gives_loss


def _is_result(key: str) -> bool:
    return is_score_name(key) or is_outcome(key)


def _longest_curve(trainings: Sequence[Training]) -> int:
    return max((len(curve) for training in trainings for curve in training.curves.values()), default=0)


def _is_loaded(line: str, trainings: Sequence[Training]) -> bool:
    """Return whether at least half of the line's decimals are among the loaded values, perhaps as percentages."""
    numbers = [text for text in _DECIMAL.findall(line)[:20] if len(text.strip("0.")) > 1]
    curves = [curve.value for training in trainings for curve in training.curves.values()][:200]
    values = np.abs(np.concatenate([np.empty(0), *(each[:2000] for each in curves)]))

    def is_among(text: str) -> bool:
        number, places = float(text), len(text.lower().partition("e")[0].partition(".")[2])
        tolerance = 0.51 * 10.0**-places if "e" not in text.lower() else number * 1e-3
        return any((np.abs(values * scale - number) <= tolerance).any() for scale in (1, 100, 0.01))

    with np.errstate(all="ignore"):
        return 2 * sum(map(is_among, numbers)) >= len(numbers)


def _reading_fix(file: File, unread: Sequence[TemplateReport], own: Sequence[Training]) -> Fix:
    taken = {snake(curve.origins[0].key) for training in own for curve in training.curves.values()}
    patterns = tuple(dict.fromkeys(_with_free_names(unread, taken)))
    fix: dict[str, Setting] = {"extra_pattern": (*as_tuple(file.settings.extra_pattern), *patterns)}
    if len(fix["extra_pattern"]) == 1:  # type: ignore[arg-type]
        fix["extra_pattern"] = patterns[0]
    if any(_SHARES_A_STEP.search(reason) for report in unread for reason, _ in report.left_out):
        fix["every"] = file.settings.every or 1
    return fix


def _with_free_names(reports: Sequence[TemplateReport], taken: set[str]) -> Iterator[str]:
    """Yield each report's pattern, with a numeric suffix on any group name that is already `taken` by a metric."""
    for report in reports:
        names = {}
        for name in _GROUP.findall(report.pattern):
            free, number = name, 1
            while free in taken and not report.read and not role(name).kind:
                free = f"{name}_{(number := number + 1)}"
            names[name] = free
        taken.update(names.values())
        yield _GROUP.sub(lambda name, names=names: names[name[0]], report.pattern)  # type: ignore[misc]


def doubt_splits(file: File, own: Sequence[Training]) -> None:
    """Raise a doubt about scores that were filed under `train` by default, and may be evaluations.

    It applies to lines that name no split and have no loss, in a log without any held-out score. `own` are the
    trainings that the file gave.
    """
    curves = [each for training in own for each in training.curves.items()]
    if file.settings.split or any(name.split in ("eval", "test") and not is_loss(name.metric) for name, _ in curves):
        return
    trained = {curve.origins[0].key for name, curve in curves if name.split == "train" and not is_outcome(name.metric)}
    reports = [
        report
        for report in file.templates
        if report.read >= LEAST_LINES
        and not trained.isdisjoint(report.guessed_split)
        and not any(is_loss(each.key) or _PART_OF_A_LOSS.search(each.key) for each in report.columns)
        # The same line as the training's own is no evaluation.
        and any(other.read and other is not report for other in file.templates)
    ]
    if keys := list(dict.fromkeys(key for report in reports for key in report.guessed_split if key in trained)):
        file.doubt(
            "guessed_split",
            f"No split is named for {', '.join(keys[:5])}. That counts as training, and may be an evaluation.",
            {"split": dict.fromkeys(keys, "eval")},
            lines=[(report.line, report.examples[0]) for report in reports],
            count=sum(report.read for report in reports),
        )
