"""Whether lower or higher is better, judged by the words in a metric's name."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from runlake.pipelines.model.training import Name
from runlake.pipelines.model.vocabulary import LOSSES

Goal = Literal["min", "max"]

_EITHER_SIGN = frozenset({"elbo"})
"""People log it both as it is and negated, so it has no goal."""

# `loss_scale`, `reward_std` and `rewards_rejected` name a measure, but do not say how well the model does.
_NEUTRAL = """
    std stddev stdev stderr var variance scale scaler weight weights coef coeff lambda threshold thresh count num
    support time runtime second seconds sec step steps epoch epochs lr grad norm length len size rejected best hist
"""
# These describe the training or the machine. Neither end of them makes a better model.
_DIAGNOSTICS = """
    mem memory tokens entropy logits logps clip clipped clipfrac throughput speed fps flops tflops mfu gpu cpu
    utilization temperature epsilon
"""
_LOWER = """
    error errors err mse rmse mae mape smape msle rmsle mase wape rmspe nmse nrmse mpjpe epe ade fde crps brier ece
    wer cer ter der eer fpr fnr perplexity ppl bpc bpb bpd fid kid fvd fad lpips hausdorff hd regret cost
"""
_HIGHER = """
    accuracy accuracies acc f1 fb1 fscore fbeta fmeasure precision prec recall sensitivity specificity auc auroc auprc
    aucpr ap map ar iou miou jaccard dice pq bleu sacrebleu rouge rougel rougelsum meteor cider chrf bertscore em
    psnr ssim snr sdr pesq stoi r2 pearson pearsonr spearman spearmanr correlation corr mcc matthews kappa qwk ndcg
    mrr hits reward rewards rew return returns success winrate fitness top1 top5 macc aacc mdice hellaswag mmlu
"""
_PHRASES: dict[str, Goal] = {
    "cross_entropy": "min",
    "edit_distance": "min",
    "bits_per": "min",
    "exact_match": "max",
    "win_rate": "max",
    "hit_rate": "max",
    "pass_at": "max",
    "log_likelihood": "max",
    "inception_score": "max",
}
_NEGATIONS = frozenset({"neg", "negative"})


def goal_of(name: Name, overrides: Mapping[str, str]) -> Goal | None:
    match overrides and (overrides.get(f"{name.split}/{name.metric}") or overrides.get(name.metric)):
        case "min":
            return "min"
        case "max":
            return "max"
        case "none":
            return None
    return _common_goal(name.metric)


@lru_cache(maxsize=1 << 16)
def words_of(metric: str) -> frozenset[str]:
    """Return the words of a metric's name, each also without its trailing digits: `map50` gives `map50` and `map`."""
    words = metric.split("_")
    return frozenset(words) | {re.sub(r"\d+$", "", word) for word in words}


def may_be_score(metric: str) -> bool:
    """Tell whether a metric without a goal could still measure quality, unlike a time, a count or an entropy."""
    return words_of(_without_interval(metric)).isdisjoint([*_NEUTRAL.split(), *_DIAGNOSTICS.split()])


@lru_cache(maxsize=1 << 16)
def _common_goal(metric: str) -> Goal | None:
    words = words_of(_without_interval(metric))
    if not words.isdisjoint(_NEUTRAL.split()):
        return None
    # Lower wins over higher: `dice_loss` is a loss, and `top1_error` an error.
    if not words.isdisjoint([*LOSSES - _EITHER_SIGN, *_LOWER.split()]):
        return None if words & _NEGATIONS else "min"
    phrased = next((goal for phrase, goal in _PHRASES.items() if phrase in metric), None)
    goal = phrased or (None if words.isdisjoint(_HIGHER.split()) else "max")
    return None if words & _NEGATIONS else goal


def _without_interval(metric: str) -> str:
    """Strip `step` or `epoch` from either end of a name. Lightning adds them to a metric that is logged both ways."""
    return metric.removesuffix("_step").removesuffix("_epoch").removeprefix("epoch_").removeprefix("step_")
