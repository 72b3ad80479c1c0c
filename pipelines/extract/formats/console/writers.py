"""The few facts about known writers that their lines do not show. None of them has a parser of its own."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from runlake.pipelines.extract.formats.console.template import pattern


class KnownWriter(NamedTuple):
    """A known program that prints training logs, and how to interpret its lines."""

    lines: re.Pattern[str]
    """Matches the lines that only this writer prints. A named group gives a label to a number that has none."""
    names: Mapping[str, str] = {}
    """The standard name for each of its keys. A key that maps to "" is not a metric."""
    placeholders: Mapping[str, float] = {}
    """For each key, the dummy value that is printed until there is a measurement."""
    alone: bool = False
    """Whether its lines are the whole log, so that other lines with metrics only repeat them."""


TRAINER = "Hugging Face Trainer"
CATBOOST = "CatBoost"

WRITERS = {
    TRAINER: KnownWriter(
        pattern(
            r"""^[^{]*\{(?:['"](?:loss|eval_\w+)['"]: .*['"](?:epoch|step)['"]: |.*_samples_per_second['"]: """
            r"""|(?=.*['"]learning_rate['"]: )(?:.*, )?['"]loss['"]: ['"]?(?:<n>|nan|inf|tensor))""",
            re.NOFLAG,
        ),
        alone=True,
    ),
    "Megatron": KnownWriter(
        pattern(
            r"iteration +<n>/ *<n> \| (?:consumed samples|elapsed time per iteration)|validation loss at .*\| lm loss"
        ),
        names={
            "validation lm loss value": "val_loss",
            "validation lm loss PPL": "val_perplexity",
            "test lm loss value": "test_loss",
            "test lm loss PPL": "test_perplexity",
            "max_steps": "total_steps",
        },
        alone=True,
    ),
    "nanoGPT": KnownWriter(
        pattern(r"iter <n>: loss \S+, time <n>ms|step <n>: train loss \S+, val loss \S+$"),
        names={"time": "time_ms"},
        placeholders={"mfu": -100},
    ),
    "llm.c": KnownWriter(
        pattern(r"step +<n>(?:/<n>)? \| (?:train )?loss:? .{1,40}\| norm|step +<n>/<n>: train loss <n> \("),
        names={"norm": "grad_norm", "dt": "time_ms", "max_steps": "total_steps"},
    ),
    "llm.c's log file": KnownWriter(
        pattern(r"^(?:s:)?(?P<step><n>) (?=(?:trl|tel|eval):|(?:train|val|hella) (?:<n>|nan)$)"),
        names={"trl": "loss", "tel": "val_loss", "norm": "grad_norm", "train loss": "loss", "val loss": "val_loss"}
        | {"eval loss": "eval_hellaswag", "hella": "eval_hellaswag"},
    ),
    "modded-nanogpt": KnownWriter(
        pattern(r"step:<n>/<n> (?:train|val)_loss:\S+ train_time:"),
        names={"train_time": "", "step_avg": "", "max_steps": "total_steps"},
    ),
    "OpenNMT": KnownWriter(pattern(r"; ppl: +\S+; xent: "), names={"xent": "loss"}),
    "Keras": KnownWriter(pattern(r"\[[=>.]+\] - <n>s .* - loss: ")),
    "Ultralytics": KnownWriter(
        pattern(r"^ *(?:<n>/<n> +<n>G|all)(?: +<n>){4}"),
        names={"val Box(P": "metrics/precision(B)", "val P": "metrics/precision", "val R": "metrics/recall"}
        | {"val mAP@.5": "metrics/mAP_0.5", "val mAP@.5:.95": "metrics/mAP_0.5:0.95"}
        | dict.fromkeys(("val Images", "val Instances", "val Labels", "val Targets"), "")
        | dict.fromkeys(("Instances", "Size", "labels", "targets", "img_size"), ""),
    ),
    CATBOOST: KnownWriter(
        pattern(r"^(?P<step><n>):\s+(?=learn: )"), names={"total": "elapsed", "remaining": "", "best": ""}
    ),
    "Darknet": KnownWriter(
        pattern(
            r"^ *(?P<step><n>): (?P<loss><n>|-?nan), (?P<avg_loss><n>|-?nan) avg(?: loss)?, (?P<lr><n>) rate, "
            r"(?P<time><n>) seconds.*"
        )
    ),
    "Flower": KnownWriter(
        pattern(r"fit progress: \((?P<round><n>), (?P<val_loss><n>), "), names={"accuracy": "val_accuracy"}
    ),
    "PyTorch's text generation tutorials": KnownWriter(
        pattern(r"<n>m <n>s (?:\(- <n>m <n>s\) )?\((?P<step><n>) <n>%\) (?:(?P<loss><n>)$|(?=[a-z ]{0,20}loss))")
    ),
    "PyTorch's name classifier tutorial": KnownWriter(pattern(r"^(?P<step><n>) <n>% \(<n>m <n>s\) (?P<loss><n>) .*")),
    "torchtune": KnownWriter(pattern(r"^(?P<epoch><n>)\|(?P<global_step><n>)\|(?=Loss: )")),
}


def writer_of(text: str) -> str:
    return next((name for name, writer in WRITERS.items() if writer.lines.search(text)), "")


def with_labels(text: str, writer: str) -> str:
    """Return the line with a label inserted before each number that the known `writer` prints without one."""
    found = WRITERS[writer].lines.search(text) if writer else None
    if not found or not found.lastgroup:
        return text
    labels = "".join(f"{name}: {number} | " for name, number in found.groupdict().items() if number)
    return text[: found.start()] + labels + text[found.end() :]
