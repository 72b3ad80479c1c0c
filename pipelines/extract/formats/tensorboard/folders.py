"""Find the run that an event file belongs to. Its folder is the run, unless a writer spreads one run over several."""

import re
from posixpath import basename, dirname

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.vocabulary import SPLITS, split_in

_HPARAMS_FOLDER = re.compile(r"\d{9,}\.\d+")
"""`add_hparams` names its subfolder with the current Unix time."""
_ATTEMPT_FOLDER = re.compile(r"(.*)/runs/\w{3,5}\.?\d\d_\d\d-\d\d-\d\d_[^/]*")
_KERAS_TAG = re.compile(r"(epoch|batch)_.+|evaluation_.+_vs_iterations")


def place_in_run(log: Log, by_trainer: bool, has_hparams: bool) -> None:
    """Set the log's run folder, and keep its series apart from those of the run's other folders.

    `by_trainer` says that the Hugging Face Trainer wrote the file, and `has_hparams` that the file holds hparams.
    """
    folder = log.file.folder
    event_folders = {file.folder for file in log.file.neighbours if "tfevents" in file.name}
    if log.params and _HPARAMS_FOLDER.fullmatch(basename(folder)):
        folder = _place_hparams(log, event_folders)
    elif has_hparams and _is_results_beside_curves(log):
        _mark_results(log)
    elif basename(folder) == "test" and f"{dirname(folder)}/learn" in event_folders:
        # CatBoost's `eval_set`. It may be an earlier training's, so its values decide which run it joins.
        for column in log.numbers:
            column.split = "eval"
    elif not by_trainer:
        folder = _place_split(log, event_folders) or _place_series(log, event_folders) or folder
    # PyTorch's default folder is named in the same way, but there each folder is a separate training.
    if (attempt := _ATTEMPT_FOLDER.fullmatch(folder)) and (by_trainer or _holds_state(log, attempt[1])):
        folder = attempt[1]
    log.log_dir = folder


def _holds_state(log: Log, output_folder: str) -> bool:
    """Return whether the tags are named like the Trainer's, and `output_folder` or a checkpoint in it has its state."""
    states = (file.folder for file in log.file.neighbours if file.name == "trainer_state.json")
    named_alike = all(column.key.startswith(("train/", "eval/", "test/")) for column in log.numbers)
    return named_alike and any(output_folder in (folder, dirname(folder)) for folder in states)


def _place_hparams(log: Log, event_folders: set[str]) -> str:
    """Return the run folder for a file in a subfolder of `add_hparams`, and mark its values as that run's results."""
    parent = dirname(log.file.folder)
    calls = sum(
        dirname(folder) == parent and bool(_HPARAMS_FOLDER.fullmatch(basename(folder))) for folder in event_folders
    )
    if log.numbers and calls > 1:
        return log.file.folder  # A search that reports all its trials through one writer.
    _mark_results(log)
    return parent


def _is_results_beside_curves(log: Log) -> bool:
    """Return whether `add_hparams` wrote this file into the run's own folder: it has one value per tag, at step 0."""
    once = log.step is not None and not log.step.any() and all(len(column.rows) == 1 for column in log.numbers)
    others = (file for file in log.file.neighbours if file is not log.file and "tfevents" in file.name)
    return once and any(file.folder == log.file.folder for file in others)


def _mark_results(log: Log) -> None:
    """Give every series the summary split. `add_hparams` writes final results at step 0, often under a curve's tag."""
    for column in log.numbers:
        column.split = "summary"


def _place_split(log: Log, event_folders: set[str]) -> str | None:
    """If the log's folder is named for a split, give its series that split and return the parent folder.

    Keras, and loops that copy it, write `train/` beside `validation/`, with the same tags in both. Return None for any
    other folder. `event_folders` are the neighbouring folders with event files.
    """
    parent, name = dirname(log.file.folder), basename(log.file.folder)
    if name not in SPLITS:
        return None
    tags = [column.key for column in log.numbers]
    by_keras = name in ("train", "validation") and any(map(_KERAS_TAG.fullmatch, tags))
    by_keras = by_keras and not any(tag.startswith(("train/", "val/")) for tag in tags)
    beside = {basename(folder) for folder in event_folders if dirname(folder) == parent} & SPLITS.keys()
    paired = "train" in beside and len(beside) > 1 and not any(map(split_in, tags))
    if not by_keras and not paired:
        return None
    for column in log.numbers:
        column.split = SPLITS[name]
        if by_keras and column.key.startswith("epoch_"):
            column.name = column.key.removeprefix("epoch_")
    if by_keras and any(tag.startswith("epoch_") for tag in tags):
        log.step_unit = "epoch"
    return parent


def _place_series(log: Log, event_folders: set[str]) -> str | None:
    """If `add_scalars` made the log's folder, add the series' name to the tag and return the run's folder.

    `add_scalars("loss", {"val": x})` writes the tag `loss` to `loss_val/` (PyTorch) or to `loss/val/`. Return None for
    any other folder. `event_folders` are the neighbouring folders with event files.
    """
    if len(log.numbers) != 1:
        return None
    column, folder = log.numbers[0], log.file.folder
    for prefix in (f"/{column.key.replace('/', '_')}_", f"/{column.key}/"):
        for parent in event_folders:
            if folder.startswith(parent + prefix):
                column.key += "/" + folder.removeprefix(parent + prefix)
                return parent
    return None
