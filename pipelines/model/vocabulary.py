"""The words that training logs use for their columns. Every stage and format takes them from here."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

ColumnKind = Literal[
    "step", "epoch", "batch", "cycle", "clock", "planned_steps", "planned_epochs", "config", "group", ""
]

SPLITS = {
    **dict.fromkeys(("train", "training", "trn", "learn", "训练", "训练集"), "train"),
    **dict.fromkeys(
        ("eval", "evaluation", "val", "vali", "valid", "validation", "validate", "dev", "验证", "验证集"), "eval"
    ),
    **dict.fromkeys(("holdout", "heldout"), "eval"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}
SHORT_SPLITS = {"tr": "train", "va": "val", "vl": "val", "v": "val", "te": "test", "tst": "test"}
"""Abbreviations that name a split only before `loss` or `acc`. In `tr_bleu`, for example, `tr` means Turkish."""


def split_words(*splits: str) -> str:
    """Return a regular expression that matches any word for one of `splits`, or for any split if none is given."""
    words = (word for word, split in SPLITS.items() if split in splits or not splits)
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


_SPLIT_IN_TEXT = re.compile(rf"(?<![a-z])(?<!std.){split_words()}(?![a-z])", re.IGNORECASE)
# `valloss`, and Chinese names, which have no separators: `整体测试集上的损失` is the loss on the whole test set.
_GLUED_SPLIT = re.compile(
    rf"^(?:整体|在)?((?>{split_words()}))(?:上的|上|的)?(?=(?:loss|acc|accuracy)$|[\u4e00-\u9fff])"
)

# Spelled without separators, and best first: of several columns of one kind, the earliest listed is used.
_SPELLINGS: dict[ColumnKind, str] = {
    "step": """globalstep globalsteps globalstepmaxsteps currentsteps currentstep step steps
        optimizerstep optimstep optstep stepnum stepnumber stepno stepid stepidx stepcount
        trainingiteration totaltimesteps timestepstotal globaliter globaliteration iteration iter iterations iters itr
        iternum iterationnum iterationnumber iterno iteridx timesteps timestep numtimesteps totalenvsteps envsteps
        envstep numupdates update updates updatestep gradientstep gradstep numsteps numstep nsteps numiter niter
        numiters nupdates it
        步数 步 训练次数 迭代 迭代次数 ステップ schritt paso étape шаг итерация""",
    "epoch": """epoch currentepoch epochnum epochnumber epochno epochid epochidx epochindex epochs numepoch nepoch ep
        epoche época epoca époque epoque эпоха 轮次 轮数 エポック 에폭""",
    "batch": "batchidx batch batchindex batchid batchnum batchnumber batchno minibatch",
    "cycle": """episode episodes episodenum episodenumber episodeno episodeid episodeidx round roundnum roundnumber
        roundno roundid roundidx globalround commround communicationround generation cycle checkpoint""",
    "clock": """walltime timestamp timestamputc unixtime datetime ts createdat loggedat logtime currenttime wallclock
        date time timestampms datum fecha 时间 日期""",
    "planned_steps": """maxsteps totalsteps maxiter maxiters maxiterations totaliters totaliterations numtrainingsteps
        maxtrainsteps numtrainsteps""",
    "planned_epochs": "maxepochs maxepoch totalepochs numepochs nepochs numtrainepochs",
    "group": """run runid runname experiment exp expname trial trialid model modelname method algorithm algo variant
        optimizer dataset fold kfold foldid foldidx cvfold seed randomseed repeat rank localrank worker
        client clientid agent agentid stage phase""",
}
SHORT_AXES = frozenset(("it", "ep"))
"""Names that are axes in a log, but are no evidence that a table is a log: `it` is also a country and a language."""
COUNTER_COLUMNS: dict[tuple[str, ...], tuple[str, ...]] = {("E", "#"): ("epoch", "step")}
"""Pairs of names that are counters only as the first two columns of a header. spaCy writes `E` and `#`."""
CONFIG_PREFIX = re.compile(r"^(ray/tune/|run\.)?(config|hparams|hyperparameters|args)[./]", re.IGNORECASE)
_COUNTER_PREFIX = re.compile(
    r"^(ray_tune|train|trainer|training|time|progress|misc)_"
    rf"|^{split_words('eval', 'test')}_(?=(global_)?step$|epoch$)"
)
# Params whose meaning differs from that of a column with the same name, with the unit whose total they state.
# In reinforcement learning, `max_steps` and `total_steps` may be the length of one episode.
_PLANS_AS_PARAMS = {
    "epochs": "epoch",
    "total_timesteps": "step",
    "trainer_max_steps": "step",
    "max_steps": None,
    "total_steps": None,
}

# Each of these may end in a word for seconds.
ELAPSED_TIMES = (
    *("time_total", "time_time_elapsed", "misc_time_elapsed", "time_elapsed", "elapsed_time", "elapsed"),
    *("total_time", "cumulative_time", "relative_time", "wall_time", "walltime"),
)
"""Names for the seconds since training began."""
ROW_TIMES = ("epoch_time", "epoch_duration", "time_per_epoch", "time_epoch", "epoch", "duration")
"""Names for the seconds that one row, such as an epoch, took."""
TIMES = ("time", "time_taken", "seconds", "secs", "sec", "runtime", "run_time")
"""Names that can mean the elapsed time or one row's time, so that the values must decide."""
TIME_WORDS = frozenset(("time", "elapsed", "remaining", "eta", "duration", "runtime"))

# Ray Tune writes these into every result. They change on a resume, and tell no runs apart.
PROCESS_KEYS = frozenset(("pid", "hostname", "node_ip", "experiment_id", "experiment_tag"))
STOP_FLAGS = {"done": "training_iteration"}
"""Maps a flag that marks the end of training to another key of the same logger, which must be present too."""

NAME_KEYS = frozenset(("metric", "tag", "key", "variable", "measure", "name"))
VALUE_KEYS = frozenset(("value", "metric_value"))
"""The name and value columns of a long table, which has a row for each metric and step.

The name column may have a prefix, as in `metric_name`.
"""
PHASE_KEYS = frozenset(("phase", "split", "mode", "stage", "set", "subset", "event", "event_type", "type", "kind"))

NO_VALUE = frozenset({"", "none", "null", "true", "false"})
"""The texts of a param that do not name anything, such as a model or an optimizer."""

SCORES = frozenset(
    """acc accuracy acc1 acc5 top1 top5 f1 auc auroc precision recall mae mse rmse mape miou iou dice psnr ssim map
    map50 wer cer bleu rouge rouge1 rouge2 rougel pearson spearmanr matthews ppl perplexity 准确率""".split()  # noqa: SIM905
)
RANKING_SCORES = frozenset(("ndcg", "mrr"))
PRINTED_SCORES = RANKING_SCORES | frozenset(
    """score error err entropy prec nmi bpb fid lpips kappa mcc auprc aupr jaccard dsc eer fscore bpc sensitivity
    specificity r2 hella""".split()  # noqa: SIM905
)
"""Names that are scores in console output, but are too common to be evidence that a table is a log."""
LOSSES = frozenset(("loss", "losses", "logloss", "nll", "xent", "crossentropy", "elbo", "损失"))
OUTCOMES = frozenset("score scores return returns fitness win wins success epsilon".split())  # noqa: SIM905
"""Words that name a metric only in a log that counts episodes, rounds or generations."""
_COMPONENT_WORDS = frozenset(
    """generator discriminator gen disc g d actor critic policy value encoder decoder teacher student total recon
    reconstruction kl kld ce reg content style cls box obj aux adv mean avg std min max""".split()  # noqa: SIM905
)
# Scores whose names are also common as columns of data sets.
_COMMON_WORDS = frozenset(("map", "precision", "recall", "pearson", "matthews"))
_METRIC_WORDS = (SCORES | LOSSES | {"lr", "reward", "rewards"}) - _COMMON_WORDS
_METRIC_NAME = re.compile(
    rf"(^|_)(learning_?rate|grad(ient)?_?norm|ep_rew_mean|loss\d+|{split_words()}(loss|acc))($|_)"
)
# Names that only look like metrics: an accelerometer's axes, and losses such as `packet_loss`.
_LOOKALIKE = re.compile(
    r"(^|_)acc_(mean_|std_)?[xyz]$|^(stop|packet|pkt|profit|profit_and|gain|win|hair|blood|path|hearing)_loss|loss_mask"
)
_LOSS = re.compile(
    rf"(?:(?:^|_)(?:{'|'.join(sorted(LOSSES))}|cross_entropy)|[a-z]loss)\d*(?![^_])"
    rf"|^(?:(?:{split_words()}|avg|average|mean)_)*cost(?:_epoch)?$"
)
_LOSS_ATTRIBUTES = frozenset(
    """std stddev stdev stderr var variance scale scaler weight weights coef coeff lambda threshold thresh count num
    time grad norm length len size hist""".split()  # noqa: SIM905
)
_SCHEDULE = re.compile(r"(^|_)(lrs?|learning_?rates?|momentum|weight_decay)($|_(?!0_))")
_SETTING = re.compile(r"(^|_)(weights?|coef\w*|scale|lambda|range|clip|thresh\w*)($|_)")
_PROGRESS = TIME_WORDS | {"progress", "percent", "percentage", "pct", "passed", "seconds", "ms", "timestamp", "date"}
_COLLECTION = re.compile(r"[_ .](history|hist|log|list|curve|values|per_epoch)$", re.IGNORECASE)
_PLURAL = re.compile(r"(?<![a-z])(?:(loss)es|(acc|lr|learning_rate|f1|auc|iou|dice)s|accuracies)$", re.IGNORECASE)

# Columns which show that a table's rows are examples, subjects or runs rather than steps. They match snake case.
_EXAMPLE = re.compile(
    r"(image|img|sample|example|user|customer|patient|item|row)_?(id|name|path)|image|file_?(name|path)|text|sentence"
    r"|prompt|question|answer|caption|instruction|input(_ids)?|output|response|completion|chosen|rejected|messages"
    r"|conversations|labels?|target|class|gold|reference|y_true|ground_truth|is_fraud"
    r"|pred|predictions?|predicted(_label|_class)?|y_pred"
)
SUBJECT = re.compile(
    r"(case|subject|patient|img|file|path|video|class(es)?|categor(y|ies)|task|dataset|symbol|title)(_?(id|name))?"
    r"|thresh(old)?"
)
RUN_NAME = re.compile(
    r"name|(model|run|experiment|exp|trial|method|config|arch|architecture|algorithm|variant|backbone)(_?(name|id))?"
)
REPEAT = re.compile(r"seed|fold|trial|run|run_id")
HYPERPARAMETER = re.compile(
    r"params?_.+|batch_?size|dropout(_rate)?|hidden_?(size|dim|units)|(num|n)_(layers|estimators|epochs)|max_depth"
    r"|optimizer"
)
MESSAGE_KEYS = frozenset(("msg", "message"))
SEVERITY_KEYS = frozenset(("level", "levelname", "severity"))
"""A file with both a message key and a severity key is an application's log."""
LOG_FILE_NAME = re.compile(
    r"(?<!cata)(?<!dia)log(?!it|o)|loss|metric|progress|history|curve|reward|(?<![a-z])acc|accuracy", re.IGNORECASE
)


class Role(NamedTuple):
    """What a column is used for, judging by its name."""

    kind: ColumnKind
    rank: int = 0
    """The preference among columns of one kind. The lowest is used."""


_ROLES = {word: Role(kind, rank) for kind, words in _SPELLINGS.items() for rank, word in enumerate(words.split())}


@lru_cache(maxsize=1 << 16)
def snake(key: str) -> str:
    """Convert a key in any writing system to lower snake case: `trainLoss/Total` gives `train_loss_total`."""
    # A capital starts a word only after two lower-case letters, so that `mAP`, `IoU` and `rougeL` stay whole.
    text = re.sub(r"(?<=[a-z]{2})(?<![Rr]ouge)(?=[A-Z])", "_", unicodedata.normalize("NFKC", key)).lower()
    kept = (letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in text)
    return "_".join("".join(kept).split())


def snake_with_split(key: str) -> str:
    """Convert a key to snake case, and separate a leading split from the metric: `valloss` gives `val_loss`."""
    return _GLUED_SPLIT.sub(r"\1_", snake(key))


@lru_cache(maxsize=1 << 16)
def role(key: str) -> Role:
    """Return what a column with this name is used for. The kind is empty for an ordinary metric."""
    if CONFIG_PREFIX.match(key):
        return Role("config")
    name = snake(key)
    if found := _ROLES.get(name.replace("_", "")):
        # W&B's `_step` counts log calls, so any other counter is better.
        return Role("step", len(_ROLES)) if key == "_step" else found
    found = _ROLES.get(_COUNTER_PREFIX.sub("", name).replace("_", ""))
    return found if found and found.kind in ("step", "epoch") else Role("")


@lru_cache(maxsize=1 << 16)
def is_axis(key: str) -> bool:
    """Return whether `key` names a step or epoch column."""
    return role(key).kind in ("step", "epoch") and snake(key) not in SHORT_AXES


def is_metric(key: str) -> bool:
    """Return whether `key` is named like a training metric."""
    name = snake(key)
    named = not _METRIC_WORDS.isdisjoint(name.split("_")) or _METRIC_NAME.search(name) is not None
    return named and not _LOOKALIKE.search(name)


@lru_cache(maxsize=1 << 16)
def is_measurement(key: str) -> bool:
    """Return whether `key` names a measured metric, and not a schedule or a setting such as `loss_weights`."""
    return is_metric(key) and (is_loss(key) or not is_schedule(key)) and not _SETTING.search(snake(key))


@lru_cache(maxsize=1 << 16)
def is_loss(key: str) -> bool:
    """Return whether `key` names a loss or a term of one. `loss_scale` and `loss_std` only describe a loss."""
    name = snake(key)
    found = _LOSS.search(name)
    if found is None or _LOOKALIKE.search(name):
        return False
    return _LOSS_ATTRIBUTES.isdisjoint(name[found.end() :].split("_")) and "best" not in name.split("_")


def singular(key: str) -> str:
    """Turn the name of a list into the name of its metric: `val_losses` and `val_loss_history` give `val_loss`."""
    name = _COLLECTION.sub("", key)
    return _PLURAL.sub(lambda plural: plural[1] or plural[2] or "accuracy", name) if name else key


def is_schedule(key: str) -> bool:
    """Return whether `key` names a learning rate, a momentum or a weight decay."""
    return _SCHEDULE.search(snake(key)) is not None


def is_progress(key: str) -> bool:
    """Return whether `key` only tracks or identifies the job: a counter, a planned total, a time or a process."""
    return bool(role(key).kind) or key in PROCESS_KEYS or not _PROGRESS.isdisjoint(snake(key).split("_"))


@lru_cache(maxsize=1 << 16)
def is_schedule_or_progress(key: str) -> bool:
    """Return whether `key` is independent of the model, so that unrelated trainings can have the same values."""
    return not is_measurement(key) and (is_schedule(key) or is_progress(key))


def is_example(key: str) -> bool:
    """Return whether `key` names a field of a dataset's example, or a prediction for one."""
    return _EXAMPLE.fullmatch(snake(key)) is not None


@lru_cache(maxsize=1 << 16)
def split_in(text: str) -> str | None:
    """Return the split of the first word in `text` that names one, or None. The `dev` of `std_dev` does not count."""
    return SPLITS[found[0].lower()] if (found := _SPLIT_IN_TEXT.search(text)) else None


def names_a_part(name: str) -> bool:
    """Return whether `name` refers to a split or to a component, such as `critic`, rather than to a whole training."""
    return split_in(name) is not None or not _COMPONENT_WORDS.isdisjoint(snake(name).split("_"))


def planned_unit(param: str) -> str | None:
    """Return `step` or `epoch` if a param with this name states how many of them are planned, and otherwise None."""
    if (name := snake(param)) in _PLANS_AS_PARAMS:
        return _PLANS_AS_PARAMS[name]
    kind = role(re.sub("^(trainer|solver)_", "", name)).kind
    return {"planned_steps": "step", "planned_epochs": "epoch"}.get(kind)


def comparison_rank(metric: str) -> tuple[bool, bool, bool, bool, bool]:
    """Return a sort key that puts first the metrics that best show a model's state: rewards, then losses."""
    is_reward = re.search(r"(^|_)(rew|reward|return)(_mean)?$", snake(metric)) is not None
    return (
        is_schedule_or_progress(metric),
        not is_reward,
        metric != "loss",
        not is_loss(metric),
        not is_measurement(metric),
    )


def is_outcome(key: str) -> bool:
    """Return whether `key` names what an agent or a search achieves, such as a reward or a fitness."""
    return not (OUTCOMES | {"reward", "rewards", "rew"}).isdisjoint(snake(key).split("_"))


@lru_cache(maxsize=1 << 12)
def is_score_name(key: str) -> bool:
    """Return whether `key` names a loss or a score, including the scores in `PRINTED_SCORES`."""
    words = {word.rstrip("0123456789") or word for word in snake(key).split("_")} | {*snake(key).split("_")}
    is_named_like_score = (
        is_measurement(key) or is_loss(key) or not (SCORES | PRINTED_SCORES | {"top"}).isdisjoint(words)
    )
    return is_named_like_score and "thr" not in words and not _SETTING.search(snake(key))
