"""Writes the `[[files]]` block that reproduces how a file is read now, as a starting point for the user's edits."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from runlake.pipelines.extract.file import File
from runlake.pipelines.model.doubts import Fix
from runlake.pipelines.model.settings_text import exact_glob, files_block
from runlake.pipelines.model.templates import TemplateReport
from runlake.pipelines.model.training import Training, fingerprint
from runlake.pipelines.settings import FileSettings

_MOST_PATTERNS = 8
_MOST_KEYS = 40


def complete_settings(
    file: File,
    templates: Sequence[TemplateReport],
    trainings: Sequence[Training],
    read_with: Callable[[FileSettings], list[Training]],
) -> str:
    """Return a commented `[[files]]` block that gives the file's present points, checked with `read_with`.

    `read_with` reads the file again with other settings. For a file that gave no points, return suggested patterns
    instead, or "" if there are none.
    """
    own = file.settings.chosen

    def block(comment: str, settings: Fix) -> str:
        return f"# {comment}\n{files_block([exact_glob(file.path)], settings)}"

    def gives_same(settings: Fix) -> bool:
        return _points(read_with(FileSettings("*", **settings))) == _points(trainings)  # type: ignore[arg-type]

    if not any(training.curves for training in trainings):
        unread = sorted(
            (each for each in templates if each.pattern), key=lambda each: (not each.is_unread, -each.lines)
        )
        patterns = tuple(dict.fromkeys(each.pattern for each in unread if each.lines > 1))[:_MOST_PATTERNS]
        comment = (
            "Suggested patterns. Name each group after the metric it captures, and delete the patterns you do not need."
        )
        return block(comment, own | {"pattern": patterns}) if patterns and file.status != "loaded" else ""
    same = "This gives the same points."
    patterns = tuple(dict.fromkeys(each.pattern for each in templates if each.pattern and _is_used(each)))
    if patterns and not file.settings.pattern:
        whole = {key: value for key, value in own.items() if key != "extra_pattern"} | {"pattern": patterns}
        if gives_same(whole):
            return block(f"{same} Rename a group to rename its metric, as in val_loss for eval/loss.", whole)
    if (splits := _splits(trainings)) and gives_same(own | {"split": splits}):
        own |= {"split": splits}
    text = block(f"{same} To rename a key, add it to [aliases].", own)
    if patterns and not file.settings.patterns:
        extra = files_block(["*"], {"extra_pattern": patterns}).splitlines()[2:]
        advice = (
            "To change how one kind of line is read, copy and edit its pattern below. Other lines are not affected."
        )
        text += "".join(f"\n# {line}" for line in (advice, *extra))
    return text


def _is_used(report: TemplateReport) -> bool:
    """Return whether the lines give points, or the counter for other lines."""
    return bool(report.read) or (not report.left_out and any(column.use == "axis" for column in report.columns))


def _points(trainings: Sequence[Training]) -> list[tuple[str, int]]:
    return [(training.step_unit, fingerprint(training.curves)) for training in trainings]


def _splits(trainings: Sequence[Training]) -> dict[str, str]:
    """Return the split of each key that has one."""
    found = defaultdict(set)
    for training in trainings:
        for name, curve in training.curves.items():
            found[curve.origins[0].key].add(name.split)
    single = [(key, min(splits)) for key, splits in found.items() if len(splits) == 1 and "summary" not in splits]
    return dict(single[:_MOST_KEYS])
