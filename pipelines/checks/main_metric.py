"""Each run's main metric: the one curve that best says how good the run is."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from runlake.pipelines.checks.goals import Goal
from runlake.pipelines.checks.losses import has_moving_target
from runlake.pipelines.model.rows import Row
from runlake.pipelines.model.training import EVAL_LOSS, LOSS, Name, Training
from runlake.pipelines.model.vocabulary import is_loss, snake
from runlake.pipelines.normalize.naming.names import read_key
from runlake.pipelines.settings import Settings
from runlake.schemas.stored import FINAL_EVALUATION, SPLITS

# The headline score of each field, before the general ones that the same runs also log.
_SCORES = re.compile(
    r"""(?:(?:overall|macro|micro|weighted|mean|avg|coco|bbox|segm)_)*
    (?: (m_?ap_?50_95) | (m_?ap|ap) | (m_?ap_?50) | (m_?iou|iou) | (m?dice) | (wer) | (cer) | ((?:sacre_?)?bleu(?:_?4)?)
      | (rouge_?l) | (ndcg(?:_at)?(?:_?\d+)?) | (mrr) | (fid) | (psnr) | (matthews_correlation|mcc) | (spearmanr?)
      | (f1) | (accuracy|acc_?1|(?:acc(?:uracy)?_)?top_?1(?:_acc(?:uracy)?)?|prec_?1) | (exact_match)
      | ((?:roc_?)?auc|auroc) | (success_rate|win_rate) | (rmse) | (mae) | (r2) )
    (?:_(?:score|macro|micro|weighted|b|m|epoch))*""",
    re.VERBOSE,
)
_REWARD_WORDS = frozenset({"reward", "rewards", "rew", "return", "returns"})
# A run that logs the margin between chosen and rejected answers learns preferences, and has an ordinary loss.
_MARGINS = frozenset({"margin", "rewards_margins"})
_PARTIAL_WORDS = frozenset({"min", "max", "chosen", "margin", "margins", "accuracies", "frac"})
# The params by which the Trainer, Lightning and Keras, timm, MMEngine and fairseq choose their best checkpoint.
_MONITORS = re.compile(r"(?:^|[./])(?:metric_for_best_model|monitor|eval_metric|save_best|best_checkpoint_metric)$")
_SPLIT_ORDER = ("eval", "test", "train", "summary")


class MainMetric(NamedTuple):
    name: Name
    reason: str
    goal: Goal | None
    replaces_loss: bool
    """Whether the run is ranked by it even though the run may have a loss."""


def main_metric(training: Training, rows: Mapping[Name, Row], settings: Settings) -> MainMetric | None:
    """Choose the metric that best measures the run, or None if no metric has a goal.

    The `main_metric` setting comes first, then what the trainer monitors, then a well-known score, a reward or a loss.
    `rows` has each curve's row of `run_metrics`.
    """
    for key in settings.main_metrics:
        if name := _named(key, training):
            return MainMetric(name, "setting", rows[name]["goal"], True)
    for key in training.metadata.objectives or ():
        if (name := Name(*key.split("/", 1))) in rows:
            return MainMetric(name, "trainer", rows[name]["goal"], True)
    learns_preferences = any(name.metric in _MARGINS for name in rows)
    misleads = has_moving_target(training) and not learns_preferences
    for name, stated in _monitored(training, rows):
        if (goal := rows[name]["goal"] or stated) and not (misleads and is_loss(name.metric)):
            return MainMetric(name, "trainer", goal, misleads)
    if not (candidates := [name for name, row in rows.items() if row["goal"]]):
        return None
    (_, _, reason, _), name = min((_preference(name, learns_preferences), name) for name in candidates)
    return MainMetric(name, reason, rows[name]["goal"], misleads and reason != "loss")


def _named(key: str, training: Training) -> Name | None:
    """Find the curve that `key` means, as a logged key, a `split/metric` or a bare metric.

    Return None if there is none.
    """
    split, _, metric = key.partition("/")
    parsed = read_key(key)
    splits = [parsed.split] if parsed.split else _SPLIT_ORDER
    names = [Name(split, snake(metric))] if split in SPLITS and metric else []
    names += [Name(each, metric) for each in splits for metric in (parsed.metric, snake(key))]
    # An alias may have renamed the curve.
    logged = (name for name, curve in training.curves.items() if curve.origins[0].key == key)
    return next((name for name in names if name in training.curves), None) or next(logged, None)


def _monitored(training: Training, rows: Mapping[Name, Row]) -> Iterator[tuple[Name, Goal | None]]:
    """Yield the curves by which the trainer chooses its best checkpoint, with the direction that it states.

    The direction is None if unknown. `rows` has each curve's row of `run_metrics`.
    """
    params = training.params
    for key in sorted(filter(_is_monitor, params), key=lambda key: ("checkpoint" not in key.lower(), key)):
        if isinstance(value := params[key], str) and (name := _named(value, training)):
            section = key[: key.rfind(".") + 1]
            stated = str(params.get(f"{section}greater_is_better", params.get(f"{section}mode"))).lower()
            yield name, "max" if stated in ("true", "max") else "min" if stated in ("false", "min") else None
    # The Trainer's state names no metric, so that is found by its best value.
    if (best := training.metadata.best_metric) is not None:
        for name, row in rows.items():
            if name.split == "eval" and best in (row["min_value"], row["max_value"]):
                is_flat = row["min_value"] == row["max_value"]
                yield name, None if is_flat else "max" if best == row["max_value"] else "min"


@lru_cache(maxsize=1 << 14)
def _is_monitor(key: str) -> bool:
    return _MONITORS.search(key) is not None


@lru_cache(maxsize=1 << 16)
def _preference(name: Name, learns_preferences: bool) -> tuple[int, int, str, int]:
    """Return a key that sorts the best candidate for the main metric first. Its third item is the reason to choose it.

    `learns_preferences` marks a run such as DPO, whose rewards do not count as its result.
    """
    is_final = name.split == "summary" and re.match(FINAL_EVALUATION, name.metric) is not None
    metric = re.sub(FINAL_EVALUATION, "", name.metric) if is_final else name.metric
    split, words = _SPLIT_ORDER.index("eval" if is_final else name.split), set(metric.split("_"))
    is_held_out, score, length = split < 2, _SCORES.fullmatch(metric), len(name.metric)
    if score and is_held_out:
        return 0, 100 * split + (score.lastindex or 0), "score", length
    if words & _REWARD_WORDS and not (learns_preferences or words & _PARTIAL_WORDS or is_loss(metric)):
        return 1, split, "reward", length
    if Name(_SPLIT_ORDER[split], metric) in (EVAL_LOSS, LOSS):
        return 2, split, "loss", length
    if is_loss(metric):
        return 4, split, "loss", length
    return 3 if is_held_out else 5, 100 * split + (score.lastindex or 0 if score else 99), "score", length
