"""The words that training logs use for their columns. Every stage and format takes them from here."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

Kind = Literal["step", "epoch", "batch", "cycle", "clock", "planned_steps", "planned_epochs", "config", "group", ""]

SPLITS = {
    **dict.fromkeys(("train", "training", "trn", "learn", "训练", "训练集"), "train"),
    **dict.fromkeys(
        ("eval", "evaluation", "val", "vali", "valid", "validation", "validate", "dev", "验证", "验证集"), "eval"
    ),
    **dict.fromkeys(("holdout", "heldout"), "eval"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}
SHORT_SPLITS = {"tr": "train", "va": "val", "vl": "val", "v": "val", "te": "test", "tst": "test"}
"""These mean a split only before `loss` or `acc`: `tr_bleu` is Turkish."""


def split_words(*splits: str) -> str:
    """A pattern for any word for these splits, or for any split."""
    words = (word for word, split in SPLITS.items() if split in splits or not splits)
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


_SPLIT_IN_TEXT = re.compile(rf"(?<![a-z])(?<!std.){split_words()}(?![a-z])", re.IGNORECASE)
# `valloss`, and Chinese names, which have no separators: `整体测试集上的损失` is the loss on the whole test set.
_GLUED_SPLIT = re.compile(
    rf"^(?:整体|在)?((?>{split_words()}))(?:上的|上|的)?(?=(?:loss|acc|accuracy)$|[\u4e00-\u9fff])"
)

# Spelled without separators, and best first: of several columns of one kind, the earliest listed is used.
_SPELLINGS: dict[Kind, str] = {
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
"""These count in a log, but do not make a table one: `it` is also a country and a language."""
COUNTER_COLUMNS: dict[tuple[str, ...], tuple[str, ...]] = {("E", "#"): ("epoch", "step")}
"""Names that count only together, at the start of a header. These are spaCy's."""
CONFIG_PREFIX = re.compile(r"^(ray/tune/|run\.)?(config|hparams|hyperparameters|args)[./]", re.IGNORECASE)
_COUNTER_PREFIX = re.compile(
    r"^(ray_tune|train|trainer|training|time|progress|misc)_"
    rf"|^{split_words('eval', 'test')}_(?=(global_)?step$|epoch$)"
)
# Among params, these counters' names state the plan. In RL, `max_steps` and `total_steps` may be one episode's.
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
"""Seconds since training began."""
ROW_TIMES = ("epoch_time", "epoch_duration", "time_per_epoch", "time_epoch", "epoch", "duration")
"""Seconds that one row took."""
TIMES = ("time", "time_taken", "seconds", "secs", "sec", "runtime", "run_time")
"""Either of the two: the values tell."""
TIME_WORDS = frozenset(("time", "elapsed", "remaining", "eta", "duration", "runtime"))

# Ray Tune writes these into every result. They change on a resume, and tell no runs apart.
PROCESS_KEYS = frozenset(("pid", "hostname", "node_ip", "experiment_id", "experiment_tag"))
STOP_FLAGS = {"done": "training_iteration"}
"""A flag that ends training, and the key by which its writer is known."""

NAME_KEYS = frozenset(("metric", "tag", "key", "variable", "measure", "name"))
VALUE_KEYS = frozenset(("value", "metric_value"))
"""The two columns of a long table, which has a row for each metric and step. A name may have a prefix."""
PHASE_KEYS = frozenset(("phase", "split", "mode", "stage", "set", "subset", "event", "event_type", "type", "kind"))

NO_VALUE = frozenset({"", "none", "null", "true", "false"})
"""What a param holds when it names nothing."""

SCORES = frozenset(
    """acc accuracy acc1 acc5 top1 top5 f1 auc auroc precision recall mae mse rmse mape miou iou dice psnr ssim map
    map50 wer cer bleu rouge rouge1 rouge2 rougel pearson spearmanr matthews ppl perplexity 准确率""".split()  # noqa: SIM905
)
RANKING_SCORES = frozenset(("ndcg", "mrr"))
PRINTED_SCORES = RANKING_SCORES | frozenset(
    """score error err entropy prec nmi bpb fid lpips kappa mcc auprc aupr jaccard dsc eer fscore bpc sensitivity
    specificity r2 hella""".split()  # noqa: SIM905
)
"""These are scores where a training prints them, but do not make a table a log."""
LOSSES = frozenset(("loss", "losses", "logloss", "nll", "xent", "crossentropy", "elbo", "损失"))
OUTCOMES = frozenset("score scores return returns fitness win wins success epsilon".split())  # noqa: SIM905
"""These name a metric only beside an episode, round or generation."""
_PARTS = frozenset(
    """generator discriminator gen disc g d actor critic policy value encoder decoder teacher student total recon
    reconstruction kl kld ce reg content style cls box obj aux adv mean avg std min max""".split()  # noqa: SIM905
)
# These also name columns of data sets.
_COMMON_WORDS = frozenset(("map", "precision", "recall", "pearson", "matthews"))
_METRIC_WORDS = (SCORES | LOSSES | {"lr", "reward", "rewards"}) - _COMMON_WORDS
_METRIC_NAME = re.compile(
    rf"(^|_)(learning_?rate|grad(ient)?_?norm|ep_rew_mean|loss\d+|{split_words()}(loss|acc))($|_)"
)
# An accelerometer's axes, and losses that no model has.
_LOOKALIKE = re.compile(
    r"(^|_)acc_(mean_|std_)?[xyz]$|^(stop|packet|pkt|profit|profit_and|gain|win|hair|blood|path|hearing)_loss|loss_mask"
)
_LOSS = re.compile(
    rf"(?:(?:^|_)(?:{'|'.join(sorted(LOSSES))}|cross_entropy)|[a-z]loss)\d*(?![^_])"
    rf"|^(?:(?:{split_words()}|avg|average|mean)_)*cost(?:_epoch)?$"
)
_ABOUT_A_LOSS = frozenset(
    """std stddev stdev stderr var variance scale scaler weight weights coef coeff lambda threshold thresh count num
    time grad norm length len size hist""".split()  # noqa: SIM905
)
_SCHEDULE = re.compile(r"(^|_)(lrs?|learning_?rates?|momentum|weight_decay)($|_(?!0_))")
_SETTING = re.compile(r"(^|_)(weights?|coef\w*|scale|lambda|range|clip|thresh\w*)($|_)")
_PROGRESS = TIME_WORDS | {"progress", "percent", "percentage", "pct", "passed", "seconds", "ms", "timestamp", "date"}
_COLLECTION = re.compile(r"[_ .](history|hist|log|list|curve|values|per_epoch)$", re.IGNORECASE)
_PLURAL = re.compile(r"(?<![a-z])(?:(loss)es|(acc|lr|learning_rate|f1|auc|iou|dice)s|accuracies)$", re.IGNORECASE)

# Columns that say what a row describes, when it is not a step. They match names in snake case.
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
"""An application's log has one of each."""
LOG_FILE_NAME = re.compile(
    r"(?<!cata)(?<!dia)log(?!it|o)|loss|metric|progress|history|curve|reward|(?<![a-z])acc|accuracy", re.IGNORECASE
)


class Role(NamedTuple):
    kind: Kind
    rank: int = 0


_ROLES = {word: Role(kind, rank) for kind, words in _SPELLINGS.items() for rank, word in enumerate(words.split())}


@lru_cache(maxsize=1 << 16)
def snake(key: str) -> str:
    """Lower snake case, in any script."""
    # Two small letters must come first, so that `mAP` and `IoU` stay whole, as `rougeL` does.
    text = re.sub(r"(?<=[a-z]{2})(?<![Rr]ouge)(?=[A-Z])", "_", unicodedata.normalize("NFKC", key)).lower()
    kept = (letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in text)
    return "_".join("".join(kept).split())


def snake_with_split(key: str) -> str:
    """Return the key in snake case, with a word for a split set apart where it is glued to a metric's name."""
    return _GLUED_SPLIT.sub(r"\1_", snake(key))


@lru_cache(maxsize=1 << 16)
def role(key: str) -> Role:
    """What a column of this name is for. The kind is empty for an ordinary metric."""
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
    """Whether `key` names a step or epoch column."""
    return role(key).kind in ("step", "epoch") and snake(key) not in SHORT_AXES


def is_metric(key: str) -> bool:
    """Whether `key` is named like a training metric."""
    name = snake(key)
    named = not _METRIC_WORDS.isdisjoint(name.split("_")) or _METRIC_NAME.search(name) is not None
    return named and not _LOOKALIKE.search(name)


@lru_cache(maxsize=1 << 16)
def is_measurement(key: str) -> bool:
    """Whether `key` names something measured, and not a schedule or a setting such as `loss_weights`."""
    return is_metric(key) and (is_loss(key) or not is_schedule(key)) and not _SETTING.search(snake(key))


@lru_cache(maxsize=1 << 16)
def is_loss(key: str) -> bool:
    """Tell whether `key` names a loss or a part of one. `loss_scale` and `loss_std` only describe a loss."""
    name = snake(key)
    found = _LOSS.search(name)
    if found is None or _LOOKALIKE.search(name):
        return False
    return _ABOUT_A_LOSS.isdisjoint(name[found.end() :].split("_")) and "best" not in name.split("_")


def singular(key: str) -> str:
    """A list is often named for what it collects: `val_losses`, `loss_history`."""
    name = _COLLECTION.sub("", key)
    return _PLURAL.sub(lambda plural: plural[1] or plural[2] or "accuracy", name) if name else key


def is_schedule(key: str) -> bool:
    return _SCHEDULE.search(snake(key)) is not None


def is_progress(key: str) -> bool:
    """Whether `key` says how far a job has got, or which job it is: a counter, a plan, a time or a process."""
    return bool(role(key).kind) or key in PROCESS_KEYS or not _PROGRESS.isdisjoint(snake(key).split("_"))


@lru_cache(maxsize=1 << 16)
def is_schedule_or_progress(key: str) -> bool:
    """Whether `key` says nothing of the model, so that many trainings have the same values of it."""
    return not is_measurement(key) and (is_schedule(key) or is_progress(key))


def is_example(key: str) -> bool:
    """Whether `key` names a part of a dataset's example, or a prediction for one."""
    return _EXAMPLE.fullmatch(snake(key)) is not None


@lru_cache(maxsize=1 << 16)
def split_in(text: str) -> str | None:
    """The split of the first word in `text` that names one. The `dev` of `std_dev` does not."""
    return SPLITS[found[0].lower()] if (found := _SPLIT_IN_TEXT.search(text)) else None


def names_a_part(name: str) -> bool:
    """Whether `name` is that of a split, or of a part of one model or loss, rather than of a whole training."""
    return split_in(name) is not None or not _PARTS.isdisjoint(snake(name).split("_"))


def planned_unit(param: str) -> str | None:
    """`step` or `epoch`, if a param of this name says how many of them are planned."""
    if (name := snake(param)) in _PLANS_AS_PARAMS:
        return _PLANS_AS_PARAMS[name]
    kind = role(re.sub("^(trainer|solver)_", "", name)).kind
    return {"planned_steps": "step", "planned_epochs": "epoch"}.get(kind)


def comparison_rank(metric: str) -> tuple[bool, bool, bool, bool, bool]:
    """Rank first the metrics that best show the state of the model. For an agent that is its reward, not its loss."""
    is_reward = re.search(r"(^|_)(rew|reward|return)(_mean)?$", snake(metric)) is not None
    return (
        is_schedule_or_progress(metric),
        not is_reward,
        metric != "loss",
        not is_loss(metric),
        not is_measurement(metric),
    )


def is_outcome(key: str) -> bool:
    """Tell whether `key` names what an agent or a search achieves, such as a reward or a fitness."""
    return not (OUTCOMES | {"reward", "rewards", "rew"}).isdisjoint(snake(key).split("_"))


@lru_cache(maxsize=1 << 12)
def is_score_name(key: str) -> bool:
    """Tell whether `key` names a loss or any score, including those too common to make a table a log."""
    words = {word.rstrip("0123456789") or word for word in snake(key).split("_")} | {*snake(key).split("_")}
    is_named_so = is_measurement(key) or is_loss(key) or not (SCORES | PRINTED_SCORES | {"top"}).isdisjoint(words)
    return is_named_so and "thr" not in words and not _SETTING.search(snake(key))
