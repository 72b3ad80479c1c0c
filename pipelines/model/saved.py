"""Interpret the paths of checkpoints: which files form one, and what its name says. No file is opened."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from runlake.pipelines.model import layout
from runlake.pipelines.model.layout import basename, parent
from runlake.pipelines.model.listing import Listed

_CHECKPOINTS_FOLDER = re.compile(
    r"(?:.*[_-])?(?:checkpoints?|ckpts?|weights|models?|snapshots?|saves?|saved)", re.IGNORECASE
)
_LOG_FOLDERS = ("log", "logs", "logging", "tb", "tb_logs", "tensorboard", "train", "validation")
_NO_WEIGHTS = re.compile(
    r"(?<![a-z])(?:optim|sched|rng|random_state|scaler|training_args|replay|pred(?:s|ictions?)?(?![a-z])|logits"
    r"|embeddings|features|sample[sr]|outputs|dataset|dataloader|tokenizer|cache)",
    re.IGNORECASE,
)
_STEP = re.compile(
    r"(?<![a-z])(?:step|iter|iteration|it)s?[-_=]?(\d{1,18})(?![\dk])|(?<![\d.])(\d{1,18})_steps", re.IGNORECASE
)
_EPOCH = re.compile(r"(?<![a-z])(?:epoch|ep)[-_=]?(\d{1,9})(?!\d)|^(?:weights|model)\.(\d{1,9})[-.]", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?:tmp-)?(?:checkpoint|ckpt|model|snapshot)[-_]?(\d{1,18})(?:\.\D.*)?|(\d{1,18})(?:\.orbax-.*)?", re.IGNORECASE
)
_ROLE = re.compile(r"(?<![a-z])(best|last|latest|final)(?![a-z])", re.IGNORECASE)
# Lightning adds this to a name that is taken.
_VERSION = re.compile(r"-v\d+(?=\.ckpt$)")
_ANY_NUMBER = re.compile(r"(?:(?<==)-)?\d+(?:\.\d+)?|(?<=[-_=])(?:nan|inf)(?![a-z])")
_FINAL = re.compile(r"(?:final|merged|hf)(?:[_-](?:model|checkpoint))?")


class CheckpointLabel(NamedTuple):
    """What a checkpoint's name says about when it was saved."""

    step: int | None
    epoch: int | None
    number: int | None
    """A number that may count steps, epochs or saves."""
    role: str | None
    """`best`, `last`, `latest` or `final`."""

    @property
    def ordinal(self) -> int | None:
        """Return the number that orders the checkpoints of a series: the step, epoch or bare number, or else None."""
        return next((each for each in (self.step, self.epoch, self.number) if each is not None), None)


def label_of(checkpoint: str) -> CheckpointLabel:
    return _label_in(basename(checkpoint))


@lru_cache(maxsize=4096)
def _label_in(name: str) -> CheckpointLabel:
    matches = _STEP.search(name), _EPOCH.search(name), _NUMBER.fullmatch(name)
    step, epoch, number = (int(match[match.lastindex or 0]) if match else None for match in matches)
    role = _ROLE.search(name)
    return CheckpointLabel(step, epoch, number, role[1].lower() if role else None)


def series_of(checkpoint: str) -> str:
    """Return a checkpoint's name with `#` for its numbers. Successive saves of one model share it, and form a series.

    `generator_step_100.pt` and `critic_step_100.pt` belong to two series, so neither can stand in for the other.
    """
    return _without_numbers(basename(checkpoint))


@lru_cache(maxsize=4096)
def _without_numbers(name: str) -> str:
    name = _VERSION.sub("", name).removeprefix("tmp-").partition(layout.ORBAX_UNFINISHED)[0]
    # Numbers that tell apart the files of one save, such as a rank or a fold, stay in the name.
    return _ANY_NUMBER.sub(lambda match: match[0] if _names_a_part(name[: match.start()]) else "#", name)


def _names_a_part(before: str) -> bool:
    """Return whether the text `before` a number makes it the number of a rank, fold or similar part of one save."""
    return before.lower().rstrip("-_=").endswith(("rank", "fold", "seed", "shard", "part", "agent"))


def is_repeated_name(checkpoint: str) -> bool:
    """Return whether the name ends in a version, as in `last-v1.ckpt`, which Lightning adds if a name is taken."""
    return _VERSION.search(checkpoint) is not None


def checkpoint_of(path: str) -> str | None:
    """Return the path of the checkpoint that a file is or belongs to, or None if its path shows none."""
    if folder := layout.checkpoint_folder(parent(path)):
        return folder
    is_labelled = is_weights(basename(path)) and any(each is not None for each in label_of(path))
    return path if is_labelled else None


def files_by_checkpoint(files: Collection[Listed]) -> dict[str, list[Listed]]:
    """Group files by the path of their checkpoint, and leave out the files that belong to none.

    Orbax names a folder by a bare number, so its checkpoints are recognized by the marker file in them.
    """
    orbax_folders = {parent(file.path) for file in files if basename(file.path) == layout.ORBAX_MARK}
    grouped: defaultdict[str, list[Listed]] = defaultdict(list)
    for file in files:
        folder = parent(file.path) if orbax_folders else ""
        while folder and folder not in orbax_folders:
            folder = parent(folder)
        if checkpoint := (layout.checkpoint_folder(folder) or folder) if folder else checkpoint_of(file.path):
            grouped[checkpoint].append(file)
    return dict(grouped)


@lru_cache(maxsize=256)
def saved_in(checkpoint: str) -> str:
    """Return the output folder of the run that saved a checkpoint: `exp/checkpoints/last.ckpt` gives `exp`."""
    folder = parent(checkpoint)
    return parent(folder) if _CHECKPOINTS_FOLDER.fullmatch(basename(folder)) else folder


def output_folders(folder: str) -> set[str]:
    """Return the possible output folders of a run whose log lies in `folder`.

    One is `folder` itself. If that is named like `logs` or `checkpoints`, its parent is another.
    """
    folder = layout.output_folder(folder)
    if basename(parent(folder)) == "runs" and re.match(r"[A-Z][a-z]{2}\d\d_\d\d-", basename(folder)):
        return {folder, parent(parent(folder))}  # The Trainer's TensorBoard folder for one attempt.
    is_subfolder = basename(folder) in _LOG_FOLDERS or _CHECKPOINTS_FOLDER.fullmatch(basename(folder))
    return {folder, parent(folder)} if is_subfolder else {folder}


def lies_beside(checkpoint: str, log: str) -> bool:
    """Return whether a checkpoint lies where the run that wrote `log` saves its checkpoints.

    The siblings `vit_model/` and `resnet_model/` are both named like folders of checkpoints, but a log in one does not
    own the checkpoints in the other.
    """
    checkpoint_parent, folder = parent(checkpoint), layout.output_folder(parent(log))
    are_siblings = (
        checkpoint_parent != folder
        and parent(checkpoint_parent) == parent(folder)
        and _CHECKPOINTS_FOLDER.fullmatch(basename(folder))
    )
    return not are_siblings and saved_in(checkpoint) in output_folders(folder)


@lru_cache(maxsize=1024)
def is_weights(name: str) -> bool:
    """Return whether a file holds a model's weights. `name` is its name, or its path within a checkpoint's folder."""
    if basename(name) == "model_optim_rng.pt":
        return True  # Megatron saves the model, the optimizer and the random state in one file.
    # Megatron's `common.pt` holds what is not sharded, such as the arguments.
    return name.endswith((*layout.WEIGHTS, ".distcp")) and name != "common.pt" and not _NO_WEIGHTS.search(name)


def locate_model(model: str) -> tuple[str, str | None]:
    """Split a model's path into the run's output folder and the checkpoint's name, which is None if it names none.

    For example, `exp/checkpoint-500` gives `("exp", "checkpoint-500")`, and `exp/final` gives `("exp", None)`.
    """
    path = model if "://" in model else posixpath.normpath(model.replace("\\", "/"))
    path = re.sub(r"^(?:\.\./|~/)+", "", path).rstrip("/")
    if checkpoint := layout.checkpoint_folder(f"/{path}") or checkpoint_of(f"/{path}"):
        return saved_in(checkpoint)[1:], basename(checkpoint)
    return parent(path) if "/" in path and _FINAL.fullmatch(basename(path)) else path, None


def step_in_name(name: str | None) -> int | None:
    """Return the step in a checkpoint's name, or None.

    A bare number may count saves, so it is taken as a step only in the Trainer's `checkpoint-N`.
    """
    if name is None:
        return None
    step = label_of(name).step
    return layout.checkpoint_step(name) if step is None else step
