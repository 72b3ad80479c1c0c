"""What the label beside a printed number says about it."""

import re
from functools import lru_cache

from runlake.pipelines.model.vocabulary import (
    OUTCOMES,
    PRINTED_SCORES,
    SCORES,
    SHORT_SPLITS,
    SPLITS,
    TIME_WORDS,
    is_loss,
    is_measurement,
    is_metric,
    role,
    snake,
    snake_with_split,
)

GROUPS = ("fold", "seed", "trial", "client")
"""Counters that tell trainings apart."""

_SETTING = re.compile(r"(^|_)(lr|learning_rate|norm)($|_)")
_SCORE_WORDS = SCORES | PRINTED_SCORES
_SCORE_NAME = re.compile(
    r"(^|_)ap(_?\d|$)|(^|_)(hr|hits?|prec|top|fb)_?\d+($|_)|(^|_)accur"
    r"|(^|_)(episodic|episode|average)_return|(?<!lambda_)(?<!reg_)(?<![^_])l[12]$|损失|准确率|正确率"
)
_SPLIT_WORDS = SPLITS | {"validating": "eval", "evaluating": "eval", "evaluate": "eval"}
# Not in a path or a module's name.
_WORD = re.compile(r"(?<![\w/\\.])[^\W\d_]++(?![\w/\\]|\.\w)")
_SINGULAR = frozenset(("epoch", "step", "iter", "iteration", "batch", "episode", "round", *GROUPS))
_JOINING = frozenset("of on in at to from for by the a an than after over every until into".split())  # noqa: SIM905
_NOT_COUNTING = frozenset(
    "per max maximum min total num of best warmup start last next each every this one an first bad time loss".split()  # noqa: SIM905
)


@lru_cache(maxsize=1 << 12)
def split_word(key: str) -> str | None:
    """Return the word in a key that names a split, such as `val` in `val_loss`, or None."""
    words = snake_with_split(key).split("_")
    if words[0] in SHORT_SPLITS and words[1:] in (["loss"], ["acc"], ["accuracy"]):
        return SHORT_SPLITS[words[0]]
    return next((word for word in words if word in SPLITS), None)


def split_words_in(text: str) -> list[str]:
    """Return the words of free text that name a split, in a form that can prefix a key: `val` for `validating`."""
    words = (word for word in _WORD.findall(text) if word.lower() in _SPLIT_WORDS)
    return [word if word.lower() in SPLITS else "val" for word in words]


def is_held_out(key: str) -> bool:
    return SPLITS.get(split_word(key) or "train") != "train"


def is_test(key: str) -> bool:
    return SPLITS.get(split_word(key) or "") == "test"


@lru_cache(maxsize=1 << 12)
def is_setting(key: str) -> bool:
    return is_metric(key) and _SETTING.search(snake(key)) is not None


@lru_cache(maxsize=1 << 12)
def is_score(key: str) -> bool:
    """Return whether `key` is measured on a split, as a loss or an accuracy is."""
    # `Map` is the title of a progress bar.
    name = snake(key)
    named = (
        is_metric(key)
        or is_loss(key)
        or not _SCORE_WORDS.isdisjoint(name.split("_"))
        or _SCORE_NAME.search(name) is not None
    )
    is_weight = is_metric(key) and not is_measurement(key)
    return named and not is_weight and not is_setting(key) and "packet" not in name and key != "Map"


def is_sure_score(key: str) -> bool:
    """Return whether only a training would print a score of this name. A solver has an `error` and an `L2` too."""
    is_vague = re.search(r"(?i)err|score|(?<![a-z])l[12]$", key) or PRINTED_SCORES.intersection(snake(key).split("_"))
    return is_score(key) and (not is_vague or (split_word(key) is not None and not is_test(key)))


def is_quality(key: str) -> bool:
    """Return whether `key` names a score of predictions, as opposed to an agent's outcome or a term of a loss."""
    is_term = re.search(r"(?i)err|entropy|ppl|perplexity|mse|mae|(?<![a-z])l[12]$|reward|return", key)
    return is_score(key) and not is_term and not is_loss(key)


def is_joining(word: str) -> bool:
    return word.lower() in _JOINING


def is_outcome(key: str) -> bool:
    return key == "R" or not OUTCOMES.isdisjoint(snake(key).split("_"))


def is_time(key: str) -> bool:
    return not TIME_WORDS.isdisjoint(snake(key).split("_"))


@lru_cache(maxsize=1 << 12)
def counter_in(label: str) -> tuple[str, int, str] | None:
    """Parse a label that ends in a counter's name, such as `Train Epoch`, or return None if it does not.

    Return the axis, the name's priority among those of that axis (lower wins), and the text before the name.
    """
    words = label.split()
    for size in range(min(len(words), 3), 0, -1):
        before, name = words[:-size], snake(" ".join(words[-size:]))
        first, _, rest = name.partition("_")
        if first in SPLITS and rest:
            before, name = [*before, words[-size][: len(first)]], rest
        kind, rank = role(name)
        if (kind not in ("step", "epoch", "batch", "cycle") and name not in GROUPS) or name == "epochs":
            continue
        said = " ".join(before)
        if size == 1 and before and snake(before[-1]) not in SPLITS:
            ends_epoch = said.lower().endswith("end of")
            if name not in _SINGULAR or (snake(before[-1]) in _NOT_COUNTING and not ends_epoch):
                return None
        return name if kind == "group" else kind, rank, said
    return None
