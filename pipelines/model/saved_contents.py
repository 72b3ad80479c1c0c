"""Judge whether a checkpoint has weights and was saved completely, by the names and sizes of its files."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from statistics import median_low
from typing import NamedTuple

from runlake.pipelines.model import layout
from runlake.pipelines.model.layout import basename, parent
from runlake.pipelines.model.listing import Listed
from runlake.pipelines.model.saved import files_by_checkpoint, is_weights, label_of, series_of

_SHARD = re.compile(r"-\d+-of-(\d{1,9})\.")
_ZERO_3 = re.compile(r"(zero_pp_rank_\d+_mp_rank_\d+)_(model|optim)_states\.pt$")
_DEEPSPEED_TAG = re.compile(r"global_step\d+")
_TRAINER_STATE = "trainer_state.json"
_TRAINER_UNFINISHED = "checkpoint-is-incomplete.txt"
_ESSENTIAL_SUFFIXES = (*layout.WEIGHTS, ".distcp", ".pkl", _TRAINER_STATE, layout.ORBAX_COMMIT)
"""The files that every save of a series writes. Others, such as samples or scores, are often added to only some."""
_NEIGHBOURS_COMPARED = 8
"""With how many earlier saves, and how many later ones, a checkpoint is compared."""
_SIZE_NOISE = 0.01, 4096
"""A fraction and a number of bytes. A file may shrink by the smaller of them, since counters and padding vary."""

Sizes = Mapping[str, int]
"""The sizes of a checkpoint's files, by their paths within it. A checkpoint that is one file has the path ``""``."""


class SavedCheckpoint(NamedTuple):
    """A checkpoint as a listing shows it: a file, or a folder with all that it holds."""

    path: str
    bytes: int
    has_weights: bool
    complete: bool
    has_state: bool
    """Whether it holds the Trainer's `trainer_state.json`, which gives its step."""
    modified: float
    """When its first weights were written. Files that are added later, such as converted weights, do not count."""


def find_saved(files: Collection[Listed]) -> dict[str, SavedCheckpoint]:
    """Describe the checkpoints that `files` form, by path."""
    grouped = files_by_checkpoint(files)
    sizes = {path: {_relative_path(path, file): file.size for file in own} for path, own in grouped.items()}
    cut_short = set(_truncated_checkpoints(sizes))
    found = {}
    for path, own in grouped.items():
        has_weights = _has_weights(sizes[path])
        complete = has_weights and path not in cut_short and not _is_marked_unfinished(path, sizes[path])
        weights = [file for file in own if is_weights(_relative_path(path, file))]
        modified = min(file.modified for file in weights) if weights else max(file.modified for file in own)
        size = sum(file.size for file in own)
        found[path] = SavedCheckpoint(path, size, has_weights, complete, _TRAINER_STATE in sizes[path], modified)
    return found


def _relative_path(checkpoint: str, file: Listed) -> str:
    """Return a file's path within its checkpoint, without the step in the name of DeepSpeed's subfolder."""
    return _DEEPSPEED_TAG.sub("global_step", file.path[len(checkpoint) + 1 :])


def _has_weights(sizes: Sizes) -> bool:
    names = [name for name, size in sizes.items() if size]
    if names == [""]:
        return True
    if any(basename(name) == layout.ORBAX_MARK for name in sizes):
        # Orbax keeps arrays in `d/` under OCDBT, and otherwise in a Zarr folder each.
        return any(re.search(r"(?:^|/)(?:d/[^/]+|c/[\d/]+|\d[\d.]*)$", name) for name in names)
    # Under ZeRO-3 each rank's `model_states` holds only shapes, and its `optim_states` its share of the weights.
    ranks: defaultdict[str, set[str]] = defaultdict(set)
    for part in filter(None, map(_ZERO_3.search, names)):
        ranks[part[2]].add(part[1])
    if ranks["model"] and ranks["model"] == ranks["optim"]:
        return True
    weights = [name for name in names if is_weights(name) and not _ZERO_3.search(name)]
    shards = [int(match[1]) for name in weights if (match := _SHARD.search(name))]
    return len(weights) > len(shards) or len(shards) >= min(shards, default=1)


def _is_marked_unfinished(path: str, sizes: Sizes) -> bool:
    """Return whether the writer's marker of a save in progress is present, or its marker of completion is missing."""
    if basename(path).startswith("tmp-") or _TRAINER_UNFINISHED in sizes:
        return True
    if any(layout.ORBAX_UNFINISHED in name for name in (basename(path), *sizes)):
        return True
    # Orbax cannot rename a folder in Google's buckets, so it marks the end with a file.
    if path.startswith(("gs://", "gcs://")) and layout.ORBAX_MARK in sizes and layout.ORBAX_COMMIT not in sizes:
        return True
    # torch.distributed.checkpoint writes `.metadata` beside the shards once all ranks have finished.
    finished = {parent(name) for name, size in sizes.items() if size and name.endswith(layout.SHARDS_INDEX)}
    return any(name.endswith(".distcp") and parent(name) not in finished for name in sizes)


def _truncated_checkpoints(sizes: Mapping[str, Sizes]) -> Iterator[str]:
    """Yield the checkpoints that seem cut short: a file is missing or too small, compared with neighbouring saves."""

    def series(path: str) -> tuple[str, str]:
        return parent(path), series_of(path)

    for _, group in groupby(sorted(sizes, key=lambda path: (series(path), label_of(path).ordinal or 0, path)), series):
        paths = list(group)
        essential = [_essential_sizes(sizes[path]) for path in paths]
        if all(each == essential[0] for each in essential):
            continue
        for index, path in enumerate(paths):
            earlier, later = (
                essential[max(index - _NEIGHBOURS_COMPARED, 0) : index],
                essential[index + 1 : index + 1 + _NEIGHBOURS_COMPARED],
            )
            if _lacks_a_file(essential[index], earlier, later) or _has_a_short_file(essential[index], earlier, later):
                yield path


def _essential_sizes(sizes: Sizes) -> Sizes:
    """Return the sizes of the files that every save writes. Text of any length gets the size 0."""
    return {
        name: 0 if name.endswith((_TRAINER_STATE, layout.ORBAX_COMMIT)) else size
        for name, size in sizes.items()
        if not name or name.endswith(_ESSENTIAL_SUFFIXES)
    }


def _lacks_a_file(own: Sizes, earlier: Sequence[Sizes], later: Sequence[Sizes]) -> bool:
    """Return whether the save `own` lacks a file that it should have.

    That is a file which most neighbouring saves have, including an earlier one: people strip old saves on purpose. The
    newest save must also have every file of the save before it. `earlier` and `later` are the neighbouring saves.
    """
    counts = Counter(name for other in (*earlier, *later) for name in other.keys() - own.keys())
    usual = (name for name, count in counts.items() if 2 * count > len(earlier) + len(later))
    before = {name for other in earlier for name in other}
    return any(name in before for name in usual) or bool(earlier and not later and earlier[-1].keys() - own.keys())


def _has_a_short_file(own: Sizes, earlier: Sequence[Sizes], later: Sequence[Sizes]) -> bool:
    """Return whether a file of `own` has shrunk since earlier saves, or is under half of its size in later ones."""
    fraction, max_bytes = _SIZE_NOISE
    for name, size in own.items():
        before, after = ([other[name] for other in others if name in other] for others in (earlier, later))
        if before and size < (usual := median_low(before)) - min(fraction * usual, max_bytes):
            return True
        if after and 2 * size < median_low(after):
            return True
    return False
