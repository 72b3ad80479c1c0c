"""What a path says about which part of a run a file holds: a split, a metric, a rank, a stream or a rotation.

Seeds, folds and plain numbers are not parts: they stay in the name, and so tell runs apart.
"""

import re
from typing import NamedTuple

from runlake.pipelines.model import layout
from runlake.pipelines.model.vocabulary import LOSSES, SCORES, SPLITS, split_words

_METRICS = "|".join(sorted(SCORES | LOSSES | {"accs", "accuracies", "lr", "reward", "rewards"}, key=len, reverse=True))
_RANK = r"(?:(?:global|local)[_-]?)?(?:rank|worker|workerlog\.|proc)[_-]?(?P<rank>\d{1,5})"
# `lr_0.1` is a setting, while `lr.csv` holds a metric.
_PART = rf"{_RANK}|(?P<split>{split_words()})|(?P<metric>{_METRICS}|learning[_-]rate)(?![_=-]?\d)"
_PART_FOLDER = re.compile(_PART, re.IGNORECASE)
# TensorBoard and W&B name an exported chart by its tag and by the time.
_CHART = r"(?P<chart>tag[_-].+|wandb_export_.+)"
_EXPORTED = re.compile(r"run[-_].*[-_,]tag[-_]|wandb_export_")
_FILLER = r"logs?|metrics?|history|results?|stats|curves?|progress"
_STREAM = r"(?P<stream>stdout|stderr)"
# Gym's wrapper logs the episodes beside the algorithm's own log. Baselines puts a rank and an environment in front.
_EPISODES = r"(?P<episodes>^(?:0\.)*monitor$)"
_WORD = re.compile(rf"[\W_]?(?<![^\W_])(?:{_CHART}|{_PART}|{_STREAM}|{_EPISODES}|{_FILLER})(?![^\W_])", re.IGNORECASE)
_SEPARATORS = "-_., "
_NUMBERED = re.compile(r"^\d{1,4}\.(?=[^\W\d])|(?<=[^\W\d])\.\d{1,3}(?=\.[^\W\d]\w*$)")


class PartName(NamedTuple):
    """What a file's path says about the part of a run that the file holds, when a run is logged to several files.

    A part is one split, metric, process rank or output stream: `exp/val_loss.csv` holds one metric of one split.
    """

    whole: str
    """The path without the words that name a part: `exp/train_loss.csv` gives `exp`. A run's parts all share it."""
    split: str | None
    metric: str | None
    rank: int | None
    is_part: bool
    """Whether any word of the path names a part."""
    is_stream: bool
    """Whether the file is named as a job's stdout or stderr."""


def read_part_name(path: str, key: str = "") -> PartName:
    """Parse the words of `path` that name a split, a metric, a rank or an output stream.

    If the file has only one metric, pass its logged name as `key`.
    """
    stem, folder = layout.stem(path), layout.parent(path)
    above = above_part_folders(folder)
    words = [match for name in folder[len(above) :].split("/") if (match := _PART_FOLDER.fullmatch(name))]
    words += _WORD.finditer(stem)
    rest = _without_key(_WORD.sub(lambda word: "" if word["chart"] else word[0], stem), key)
    found = {kind: text for word in words for kind, text in word.groupdict().items() if text}
    is_stream = "stream" in found or layout.without_rotation(path).endswith((".err", ".stderr"))
    return PartName(
        f"{above}/{_WORD.sub('', rest).strip(_SEPARATORS)}".removesuffix("/"),
        SPLITS.get(found.get("split", "").lower()),
        "_".join(word["metric"] for word in words if word["metric"]) or None,
        int(found["rank"]) if "rank" in found else None,
        bool(found) or rest != stem or is_stream,
        is_stream,
    )


def _without_key(stem: str, key: str) -> str:
    spelled = r"[\W_]+".join(re.findall(r"[^\W_]+", key))
    return re.sub(rf"(?i)[\W_]?(?<![^\W_]){spelled}(?![^\W_])", "", stem) if spelled else stem


def is_chart(path: str) -> bool:
    """Return whether the file is named like a chart that was exported from TensorBoard or W&B."""
    return _EXPORTED.match(layout.basename(path)) is not None


def is_part_folder(name: str) -> bool:
    """Return whether a folder is named after a split, a metric or a rank, as `val` and `rank0` are."""
    return _PART_FOLDER.fullmatch(name) is not None


def above_part_folders(folder: str) -> str:
    """Strip the trailing folders that name a split, a metric or a rank: `exp/val/rank0` gives `exp`."""
    while is_part_folder(layout.basename(folder)):
        folder = layout.parent(folder)
    return folder


def unnumbered(path: str) -> str:
    """Strip the number of a rotation or an environment, as in `train.log.1`, `train.1.log` or `0.monitor.csv`."""
    return f"{layout.parent(path)}/{_NUMBERED.sub('', layout.basename(layout.without_rotation(path)))}"


def shared_stem(path: str) -> str:
    """Return the file's stem without its rotation number and the words for a split, a metric, a rank or a stream.

    The files that each hold a part of one run share this stem: `exp_train.csv` and `exp_val.csv` both give `exp`.
    """
    return _WORD.sub("", layout.stem(unnumbered(path))).strip(_SEPARATORS)
