"""Turn keys as logged into the split and metric names that make runs comparable."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from runlake.pipelines.extract.log import Series
from runlake.pipelines.model.training import Name
from runlake.pipelines.model.vocabulary import (
    PRINTED_SCORES,
    SCORES,
    SHORT_SPLITS,
    SPLITS,
    is_loss,
    is_metric,
    snake,
    snake_with_split,
)

_SYNONYMS = {"acc": "accuracy", "lr": "learning_rate", "learningrate": "learning_rate", "gradient_norm": "grad_norm"}
# Ray's folder, Chainer's, and an object that only holds the numbers, as in `{"val_metrics": {"loss": 1}}`.
_WRAPPER = re.compile(r"^ray/tune/|(^|(?<=/))main/|(^|(?<=[_.]))(metrics|logs|scalars)\.")
# Ultralytics keeps its validation scores under `metrics/`; COCO's evaluators write `bbox/AP` and `coco/bbox_mAP`.
_SCORE_FOLDER = re.compile(r"^metrics/", re.IGNORECASE)
_EVALUATION_ONLY = re.compile(
    r"(bbox|segm|keypoints)_a[pr]|coco_|(wer|cer|meteor|chrf|gen_len)$|(sacre_?)?bleu(_?\d)?$|rouge"
)
# Names that are too common to be evidence that a table is a log. Within a log, they are measured on a split.
_MEASURES = re.compile(rf"error_rate|cost|precision|recall|map|accur\w+|({'|'.join(sorted(PRINTED_SCORES))})(_\d+)?")
_QUALIFIER = re.compile(r"^((avg|average|averaged|mean|std|best|final|global|total|overall|current|epoch)_)+")
# A ranking is cut off at `@10` only in an evaluation. `Acc@1` and `Prec@1` are tracked in training too.
_RANKING = re.compile(r"(?i)(?<![a-z])(ndcg|mrr|(hr|hits?|recall|map) ?@)")
_ALWAYS_TRAINING = re.compile(r"(learning_rate|lr|grad_norm)($|_)")

# What stands in for a plain metric that a run lacks, best first. `{}` is the metric.
# Lightning adds `_step` and `_epoch`, and counts an evaluation's `_step` in batches. Keras adds `epoch_` and `batch_`.
_STAND_INS = ("{}_step", "epoch_{}", "{}_epoch", "batch_{}", "step_{}")
_OTHER_STAND_INS = {
    "loss": (
        "total_loss",
        "loss_total",
        "lm_loss",
        "avg_loss",
        "average_loss",
        "mean_loss",
        "running_loss",
        "reduced_loss",
    ),
    "learning_rate": ("lr_adam", "lr_adam_w", "lr_sgd", "current_lr"),
}


class ParsedKey(NamedTuple):
    """What a key says without the context of its log."""

    split: str | None
    """The split that the key states, if any."""
    metric: str
    usual_split: str | None
    """The split that such a metric is in when nothing says otherwise."""


@lru_cache(maxsize=1 << 16)
def read_key(key: str) -> ParsedKey:
    """Parse a key into a split and a normalized metric name: `val_acc` gives `eval` and `accuracy`."""
    key = _WRAPPER.sub("", key.strip())
    key, scored = _SCORE_FOLDER.subn("", key)
    split, words = _take_split(key)
    metric = "_".join(words) or ("loss" if split else "unnamed")
    metric = _SYNONYMS.get(metric, metric)
    if scored or _EVALUATION_ONLY.match(metric) or (_RANKING.search(key) and not is_loss(key)):
        return ParsedKey(split, metric, "eval")
    trains = is_loss(metric) or _ALWAYS_TRAINING.match(metric)
    return ParsedKey(split, metric, "train" if trains else None)


def _take_split(key: str) -> tuple[str | None, list[str]]:
    """Return the split that a key states, or None, and the key's remaining words."""
    words = snake_with_split(key).split("_")
    if key.startswith("train/") and len(words) > 2 and words[1] in SPLITS:
        # A logger that files everything under `train/` does so with `val_loss` too.
        words = words[1:]
    if words[0] in SHORT_SPLITS and words[1:] in (["loss"], ["acc"], ["accuracy"]):
        words[0] = SHORT_SPLITS[words[0]]
    # In `timing/testing` the word says what was timed.
    folders = set() if words[0] in ("timing", "timer", "timers") else {snake(folder) for folder in key.split("/")}
    for index, word in enumerate(words):
        rest = words[:index] + words[index + 1 :]
        # Further in, the word may mean something else, as in `q_val` or `num_test_files`.
        if word in SPLITS and (index == 0 or word in folders or _is_measured(rest)):
            return SPLITS[word], rest
    return None, [word for word in words if word]


def _is_measured(words: list[str]) -> bool:
    """Return whether the words form the name of a metric that is measured on a split."""
    name = "_".join(words)
    return is_metric(name) or _MEASURES.fullmatch(_QUALIFIER.sub("", name)) is not None


def summary_name(key: str) -> str:
    """Return the Trainer's own name for a key, without the `train/` that a logger may have put before it."""
    return key.removeprefix("train/")


def name_series(series: Sequence[Series]) -> tuple[Name, ...]:
    """Return a unique name for each series of one training, in the same order."""
    return _name_keys(tuple((item.key, item.label, item.split or "train") for item in series))


@lru_cache(maxsize=64)
def _name_keys(keys: tuple[tuple[str, str, str], ...]) -> tuple[Name, ...]:
    """Return a unique name for each (key, label, split)."""
    folded = [
        Name(split, snake(summary_name(name)) or "unnamed" if split == "summary" else read_key(name).metric)
        for _, name, split in keys
    ]
    bare = [snake(name) in SPLITS for _, name, _ in keys]
    if any(name.metric == "loss" and not is_bare for name, is_bare in zip(folded, bare, strict=True)):
        # Beside a plain loss, a column `val` may hold anything.
        folded = [
            name._replace(metric="value") if is_bare else name for name, is_bare in zip(folded, bare, strict=True)
        ]
    wanted = list(folded)
    for plain, index in _stand_ins(wanted).items():
        wanted[index] = plain

    def precedence(index: int) -> tuple[int, bool, str]:
        return snake(keys[index][1]).count("_"), keys[index][1] != wanted[index].metric, keys[index][0]

    # Where two keys give one name, the plainer key keeps it: `loss` stays `loss`, and `train_loss` stays `train_loss`.
    order = sorted(range(len(keys)), key=precedence)
    taken_by: dict[Name, int] = {}
    for index in order:
        taken_by.setdefault(wanted[index], index)
    numbers: dict[Name, itertools.count[int]] = {}
    for index in order:
        if taken_by[wanted[index]] != index:
            name = own = Name(wanted[index].split, snake(keys[index][0]) or "unnamed")
            while name in taken_by:
                name = Name(own.split, f"{own.metric}_{next(numbers.setdefault(own, itertools.count(2)))}")
            taken_by[name], wanted[index] = index, name
    return tuple(wanted)


def _stand_ins(names: Sequence[Name]) -> dict[Name, int]:
    """Map each common metric that `names` lacks to the index of its best substitute, as `total_loss` is for `loss`."""
    present, choices = set(names), _stand_in_choices()
    found: dict[Name, tuple[int, int]] = {}
    for index, (split, metric) in enumerate(names):
        if metric not in choices or split == "summary":
            continue
        plain, rank = choices[metric]
        counts_batches = split != "train" and metric.endswith("_step")
        if Name(split, plain) not in present and not counts_batches:
            found[Name(split, plain)] = min(found.get(Name(split, plain), (rank, index)), (rank, index))
    return {name: index for name, (_, index) in found.items()}


@lru_cache(maxsize=1)
def _stand_in_choices() -> dict[str, tuple[str, int]]:
    """Map each possible substitute to the metric that it can stand in for, and to its rank, of which 0 is best."""
    choices: dict[str, tuple[str, int]] = {}
    for metric in (*SCORES, "loss", "lr", "learning_rate"):
        forms = [*(form.format(metric) for form in _STAND_INS), *_OTHER_STAND_INS.get(metric, ())]
        choices |= {form: (_SYNONYMS.get(metric, metric), rank) for rank, form in enumerate(forms)}
    return choices
