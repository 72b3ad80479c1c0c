"""The words that training logs use for their columns. Readers import this, so it imports nothing of runlake."""

import re
import unicodedata
from functools import lru_cache


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Compared without separators, and best first: of several counters, the earliest listed is the axis.
STEPS = _words(
    "globalstep globalsteps currentsteps currentstep step steps trainstep trainsteps trainingstep optimizerstep "
    "optimstep optstep stepnum stepnumber stepno stepid stepidx stepcount numsteps numstep trainingiteration "
    "globaliter globaliteration iteration iter iterations iters itr iternum iterationnum iterationnumber iterno "
    "iteridx numiter niter totaltimesteps timestepstotal timesteps timestep numtimesteps totalenvsteps envsteps envstep "
    "numupdates nupdates update updates updatestep gradientstep gradstep 步数 步 迭代 ステップ schritt paso шаг итерация"
)
EPOCHS = _words(
    "epoch epochs currentepoch epochnum epochnumber epochno epochid epochidx epochindex numepoch nepoch ep "
    "epoche época epoca époque epoque эпоха 轮次 轮数 エポック 에폭"
)
BATCHES = _words("batchidx batch batchindex batchid batchnum batchnumber batchno minibatch")

_METRIC_WORDS = frozenset(
    _words(
        "loss losses logloss acc accuracy acc1 acc5 top1 top5 lr ppl perplexity wer cer bleu rouge rouge1 rouge2 rougel "
        "f1 auc auroc mae mse rmse mape miou iou dice psnr ssim nll elbo reward map50 损失 准确率"
    )
)
_METRIC_NAMES = frozenset(_words("learningrate gradnorm gradientnorm eprewmean trainloss valloss testloss"))
_COUNTER_PREFIXES = _words("train trainer training time")


@lru_cache(maxsize=1 << 16)
def snake(key: str) -> str:
    """Lower snake case, in any script."""
    text = unicodedata.normalize("NFKC", key)
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", text).lower()
    kept = (letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in text)
    return "_".join("".join(kept).split())


def is_axis(key: str) -> bool:
    """Whether `key` names a step or epoch column."""
    words = snake(key.partition("/max_")[0]).split("_")
    bare = "".join(words[1:] if words[0] in _COUNTER_PREFIXES else words)
    return bare in STEPS or bare in EPOCHS


def is_metric(key: str) -> bool:
    """Whether `key` is named like a training metric."""
    words = snake(key).split("_")
    return not _METRIC_WORDS.isdisjoint(words) or "".join(words) in _METRIC_NAMES or "".join(words[1:]) in _METRIC_NAMES
