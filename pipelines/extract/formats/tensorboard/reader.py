"""TensorBoard event files, as TensorFlow, Keras, PyTorch, tensorboardX and the Trainer write them."""

import re
from collections.abc import Iterator

import numpy as np

from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.tensorboard.events import Events
from runlake.pipelines.extract.formats.tensorboard.folders import place_in_run
from runlake.pipelines.extract.formats.tensorboard.frames import payload_length
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import json_text, trackers
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.parsers.scalars import Points, entry_of_each, log_of_points, number_stepless
from runlake.pipelines.model.arrays import Mask, change_mask
from runlake.pipelines.model.training import Param

_NAME = re.compile(r"\.tfevents\.(?!(.*\.)?(csv|tsv|json|jsonl|txt|log|md|py|png|zip|lock|metadata)(\.gz)?$)")
_TABLE_ROW = re.compile(r"^\|([^|\n]+)\|(.*)\|$", re.MULTILINE)
_SAME_CALL_S = 0.25
"""After a longer pause a scalar begins an entry of its own, and so keeps its own wall time."""

_TRAINER_TOKENS = "train/num_input_tokens_seen"
_TRAINER_SPEED = "train/train_samples_per_second"


def claims(file: File) -> bool:
    return payload_length(file.head) is not None or _NAME.search(file.name) is not None


def read(file: File) -> Iterator[Log]:
    events = Events(file)
    if file.rejected and not events.records:
        raise Unreadable("no record in it has a valid checksum. Copy it again from its source, as a binary file.")
    params = events.hparams | _params_in_texts(events)
    events.other.reject_all(file)

    # Lightning writes this placeholder so that TensorBoard shows the hparams.
    kept = ~(_tagged(events.tags, events.points, "hp_metric") & (events.points.value == -1))
    points = events.points if kept.all() else events.points.select(kept)
    restarted = np.zeros(len(points.key), dtype=bool)
    restarts = [(int(kept[:before].sum()), step) for before, step in events.restarts]
    restarted[[before for before, _ in restarts if before < len(restarted)]] = True
    if not len(points.key) and not params:
        raise NotALog("it holds no scalars")

    by_trainer = trackers.are_trainer_arguments(params) or _named_by_trainer(events.tags, points)
    points = points if by_trainer else number_stepless(points)
    opens = _after_epoch(events.tags, points) if by_trainer else _after_pause(points)
    entry = entry_of_each(points, opens | restarted)
    log = log_of_points(file, events.tags, points, entry)
    log.purges = [(int(entry[before]) if before < len(entry) else log.entries, step) for before, step in restarts]
    log.params, log.metadata = params, trackers.planned_metadata(params)
    if by_trainer:
        trackers.restore_trainer_names(log)
    place_in_run(log, by_trainer, has_hparams=bool(events.hparams))
    yield log


def _params_in_texts(events: Events) -> dict[str, Param]:
    params: dict[str, Param] = {}
    for tag, text in events.texts.items():
        try:
            settings = json_text.parse(text.encode())
        except Unreadable:
            # CleanRL and its descendants write a Markdown table: a header, a rule, then a row for each setting.
            settings = {key.strip(): value.strip() for key, value in _TABLE_ROW.findall(text)[2:]}
        if isinstance(settings, dict) and settings:
            params |= flat_params({tag: settings} if tag == "model_config" else settings)
        else:
            events.other[tag] += 1
    return params


def _tagged(tags: list[str], points: Points, tag: str) -> Mask:
    return np.asarray(points.key == (tags.index(tag) if tag in tags else -1))


def _after_pause(points: Points) -> Mask:
    """Return a mask of the points that were written more than `_SAME_CALL_S` after the previous point."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.abs(np.diff(points.wall_time, prepend=np.nan)) > _SAME_CALL_S


def _named_by_trainer(tags: list[str], points: Points) -> bool:
    """Return whether the tags are named as the Trainer names them.

    The file of a later `evaluate()` lacks its arguments.
    """
    if not all(tag.startswith(("train/", "eval/", "test/")) for tag in tags):
        return False
    if any(tag.endswith("runtime") and tag.removesuffix("runtime") + "samples_per_second" in tags for tag in tags):
        return True
    last_of_step = np.roll(change_mask(points.step), -1)
    closed = _tagged(tags, points, trackers.TRAINER_EPOCH)[last_of_step]
    return "train/learning_rate" in tags and bool(closed.any() and closed[:-1].all())


def _after_epoch(tags: list[str], points: Points) -> Mask:
    """Return a mask of the points that begin one of the Trainer's entries.

    An entry ends with `epoch`, or with the tags that the Trainer adds after `epoch`, such as tokens and memory.
    """
    positions = np.arange(len(points.key))
    is_epoch = _tagged(tags, points, trackers.TRAINER_EPOCH)
    step_number = np.cumsum(change_mask(points.step))
    last_epoch = np.maximum.accumulate(np.where(is_epoch, positions, 0))
    closes_step = np.zeros(len(positions), dtype=bool)
    closes_step[:-1] = change_mask(points.step)[1:]
    # Trailing tags are those after the last `epoch` of a finished step. The file's last step may be truncated.
    step_ends = np.append(np.flatnonzero(closes_step), 0)
    end = step_ends[step_number - 1]
    behind = (positions <= end) & (last_epoch == last_epoch[end]) & (step_number[last_epoch] == step_number)
    trailing_keys = points.key[behind & is_epoch[last_epoch] & ~is_epoch]
    trails = np.isin(points.key, trailing_keys) | _tagged(tags, points, _TRAINER_TOKENS)
    # `train_runtime` trails ordinary entries when tokens are counted, and also begins the end-of-training entry.
    trails[:-1] &= ~_tagged(tags, points, _TRAINER_SPEED)[1:]
    last_main = np.maximum.accumulate(np.where(trails, 0, positions))
    opens = np.zeros(len(positions), dtype=bool)
    opens[1:] = ~trails[1:] & is_epoch[last_main[:-1]]
    return opens
