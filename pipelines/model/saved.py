"""What paths say about checkpoints: which files form one, and what its name tells. Their content is never read."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from runlake.pipelines.model import layout
from runlake.pipelines.model.layout import last, parent
from runlake.pipelines.model.listing import Listed

_STORES = re.compile(r"(?:.*[_-])?(?:checkpoints?|ckpts?|weights|models?|snapshots?|saves?|saved)", re.IGNORECASE)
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
_FIGURE = re.compile(r"(?:(?<==)-)?\d+(?:\.\d+)?|(?<=[-_=])(?:nan|inf)(?![a-z])")
_FINAL = re.compile(r"(?:final|merged|hf)(?:[_-](?:model|checkpoint))?")


class Label(NamedTuple):
    """What a checkpoint's name says of when it was saved."""

    step: int | None
    epoch: int | None
    number: int | None
    """A number that may count steps, epochs or saves."""
    role: str | None
    """`best`, `last`, `latest` or `final`."""

    @property
    def ordinal(self) -> int | None:
        """The number by which the checkpoints of one series are ordered."""
        return next((each for each in (self.step, self.epoch, self.number) if each is not None), None)


@lru_cache(maxsize=4096)
def label_of(checkpoint: str) -> Label:
    name = last(checkpoint)
    matches = _STEP.search(name), _EPOCH.search(name), _NUMBER.fullmatch(name)
    step, epoch, number = (int(match[match.lastindex or 0]) if match else None for match in matches)
    role = _ROLE.search(name)
    return Label(step, epoch, number, role[1].lower() if role else None)


def series_of(checkpoint: str) -> str:
    """Return the name without its numbers, which the checkpoints share that one piece of code saved in turn.

    `generator_step_100.pt` and `critic_step_100.pt` are of two series, so neither can stand in for the other.
    """
    name = _VERSION.sub("", last(checkpoint)).removeprefix("tmp-").partition(layout.ORBAX_UNFINISHED)[0]
    # Numbers that tell apart the files of one save, such as a rank or a fold, stay in the name.
    return _FIGURE.sub(lambda match: match[0] if _names_a_part(name[: match.start()]) else "#", name)


def _names_a_part(before: str) -> bool:
    return before.lower().rstrip("-_=").endswith(("rank", "fold", "seed", "shard", "part", "agent"))


def is_repeated_name(checkpoint: str) -> bool:
    """Tell whether Lightning found the checkpoint's name taken by another, and added a version to it."""
    return _VERSION.search(checkpoint) is not None


def checkpoint_of(path: str) -> str | None:
    """Return the checkpoint that a file is, or is part of, as far as its path alone tells."""
    if folder := layout.checkpoint_folder(parent(path)):
        return folder
    is_labelled = is_weights(last(path)) and any(each is not None for each in label_of(path))
    return path if is_labelled else None


def files_by_checkpoint(files: Collection[Listed]) -> dict[str, list[Listed]]:
    """Group files by their checkpoint. Orbax's folders are known by a file in them, since a number is any name."""
    marked = {parent(file.path) for file in files if last(file.path) == layout.ORBAX_MARK}
    parts: defaultdict[str, list[Listed]] = defaultdict(list)
    for file in files:
        folder = parent(file.path) if marked else ""
        while folder and folder not in marked:
            folder = parent(folder)
        if checkpoint := (layout.checkpoint_folder(folder) or folder) if folder else checkpoint_of(file.path):
            parts[checkpoint].append(file)
    return dict(parts)


@lru_cache(maxsize=256)
def saved_in(checkpoint: str) -> str:
    """The output folder of the run that saved it."""
    folder = parent(checkpoint)
    return parent(folder) if _STORES.fullmatch(last(folder)) else folder


def output_folders(folder: str) -> set[str]:
    """Where a run whose log lies in `folder` saves its checkpoints: there, or beside a folder that is for logs."""
    folder = layout.output_folder(folder)
    if last(parent(folder)) == "runs" and re.match(r"[A-Z][a-z]{2}\d\d_\d\d-", last(folder)):
        return {folder, parent(parent(folder))}  # The Trainer's TensorBoard folder for one attempt.
    above = last(folder) in _LOG_FOLDERS or _STORES.fullmatch(last(folder))
    return {folder, parent(folder)} if above else {folder}


def lies_beside(checkpoint: str, log: str) -> bool:
    """Tell whether a checkpoint lies where the run of this log saves its own.

    `vit_model/` and `resnet_model/` are named like folders of checkpoints, but a log in one is no claim to the other.
    """
    home, folder = parent(checkpoint), layout.output_folder(parent(log))
    are_neighbours = home != folder and parent(home) == parent(folder) and _STORES.fullmatch(last(folder))
    return not are_neighbours and saved_in(checkpoint) in output_folders(folder)


@lru_cache(maxsize=1024)
def is_weights(name: str) -> bool:
    """Tell whether a file holds a model's weights, by its name or by its path within a checkpoint's folder."""
    if last(name) == "model_optim_rng.pt":
        return True  # Megatron saves the model, the optimizer and the random state in one file.
    # Megatron's `common.pt` holds what is not sharded, such as the arguments.
    return name.endswith((*layout.WEIGHTS, ".distcp")) and name != "common.pt" and not _NO_WEIGHTS.search(name)


def locate(model: str) -> tuple[str, str | None]:
    """Return the output folder that a model's path lies in, and the name of the checkpoint that the path is within."""
    path = model if "://" in model else posixpath.normpath(model.replace("\\", "/"))
    path = re.sub(r"^(?:\.\./|~/)+", "", path).rstrip("/")
    if checkpoint := layout.checkpoint_folder(f"/{path}") or checkpoint_of(f"/{path}"):
        return saved_in(checkpoint)[1:], last(checkpoint)
    return parent(path) if "/" in path and _FINAL.fullmatch(last(path)) else path, None


def step_named(name: str | None) -> int | None:
    """Return the step that a name states. A bare number may count saves, except in the Trainer's `checkpoint-N`."""
    if name is None:
        return None
    step = label_of(name).step
    return layout.checkpoint_step(name) if step is None else step
