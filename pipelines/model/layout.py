"""What a path alone says about a log: trainers' conventions for naming files and folders."""

import re
from functools import lru_cache
from typing import NamedTuple

HYDRA = ".hydra"
"""The folder in which Hydra keeps the settings of the job that wrote to the folder above."""
WANDB_METADATA = "wandb-metadata.json"
"""W&B's description of a launch. It lies in the folder `files/` beside the run's `.wandb` file."""

WEIGHTS = (
    ".safetensors",
    ".bin",
    ".pt",
    ".pth",
    ".pth.tar",
    ".ckpt",
    ".h5",
    ".hdf5",
    ".keras",
    ".msgpack",
    "_steps.zip",
)

ARCHIVES = (".zip", ".tar.gz", ".tgz", ".tar")

SHARDS_INDEX = ".metadata"
"""The file that torch.distributed.checkpoint writes last into a folder of shards."""
ORBAX_MARK, ORBAX_COMMIT, ORBAX_UNFINISHED = "_CHECKPOINT_METADATA", "commit_success.txt", ".orbax-checkpoint-tmp"
"""The file in each of Orbax's checkpoints, the file that can end its save, and the suffix of a save in progress."""

_CHECKPOINT = re.compile(r"(?:tmp-)?checkpoint-(\d{1,18})|last-checkpoint")
_IN_CHECKPOINT = re.compile(
    r"/(?:(?:tmp-)?checkpoint[-_]\d{1,18}|last-checkpoint|(?:global_step_?|(?:step|iter|epoch|ckpt)[-_])\d{1,18}"
    r"|(?:epoch=|last)[^/]*\.ckpt)(?=(?:/[^/]*){0,2}$)"
)
_DEFAULT_NAME = re.compile(
    r"(trainer_state|trainer_log|logging|metrics|results?|progress|monitor|summary|history|scalars|log)\.\w+|output\.log",
    re.IGNORECASE,
)
# What compression and log rotation add to a name. Paddle's `workerlog.1` is a rank's.
_ROTATION_SUFFIX = re.compile(r"(?<=[a-z])((?<!workerlog)\.\d{1,3})?(\.gz)?$", re.IGNORECASE)
_WITHOUT_EXTENSION = re.compile(r"[^.]*log[^.]*\.(\d[^.]*|train|valid|val|eval|test|rank[-_]?\d+)", re.IGNORECASE)
_LAUNCH = re.compile(r"(.*/(?:version_|slurm-))(\d+(?:_\d+)?)(?:[./].*)?")
_WANDB_ATTEMPT = re.compile(r"/(?:offline-)?run-\d{8}_\d{6}-([^/]+)/")
_JOB_OUTPUT = re.compile(r"/slurm[-_](\d+(?:_\d+)?)\.(?:out|err|log)$|\.[oe](\d{3,})$")


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVES)


def is_checkpoint(folder_name: str) -> bool:
    """Return whether a folder is named like a checkpoint of the Hugging Face Trainer."""
    return _CHECKPOINT.fullmatch(folder_name) is not None


def checkpoint_step(folder: str) -> int | None:
    """Return the N of a folder named `checkpoint-N`, or None. `folder` may be a Windows path from a log."""
    match = _CHECKPOINT.fullmatch(basename(folder.replace("\\", "/").rstrip("/")))
    return int(match[1]) if match and match[1] else None


@lru_cache(maxsize=256)
def checkpoint_folder(folder: str) -> str | None:
    """Return the checkpoint folder of any trainer that is `folder` or at most two levels above it, or None."""
    return folder[: match.end()] if (match := _IN_CHECKPOINT.search(folder)) else None


def output_folder(folder: str) -> str:
    """Return the parent of `folder` if that is a Trainer checkpoint or `.hydra`, and otherwise `folder` itself."""
    return parent(folder) if is_checkpoint(name := basename(folder)) or name == HYDRA else folder


class _FileName(NamedTuple):
    rotation: str
    stem: str
    is_default: bool


@lru_cache(maxsize=1 << 12)
def _parse_name(full_name: str) -> _FileName:
    """Parse a file name: `train.log.2.gz` has the rotation suffix `.2.gz` and the stem `train`.

    The result is cached by name, since many folders have files of the same name.
    """
    name = _ROTATION_SUFFIX.sub("", full_name, count=1)
    stem = name if _WITHOUT_EXTENSION.fullmatch(name) else name.rpartition(".")[0] or name
    return _FileName(full_name[len(name) :], stem, _DEFAULT_NAME.fullmatch(name) is not None)


def without_rotation(path: str) -> str:
    """Strip the suffixes of log rotation and compression: `train.log.2.gz` gives `train.log`."""
    return path.removesuffix(_parse_name(basename(path)).rotation)


def stem(path: str) -> str:
    """Return a log's file name without its extension, and without the suffixes of rotation and compression."""
    return _parse_name(basename(path)).stem


def has_default_name(path: str) -> bool:
    """Return whether the file has a logger's default name, such as `metrics.csv`, which does not identify the run."""
    return _parse_name(basename(path)).is_default


def are_separate_launches(first: str, second: str) -> bool:
    """Return whether two paths belong to different launches in one folder, as `version_0` and `version_1` do.

    The launch numbers of Lightning and the job numbers of Slurm are recognized.
    """
    a, b = _LAUNCH.fullmatch(first), _LAUNCH.fullmatch(second)
    return bool(a and b and a[1] == b[1] and a[2] != b[2])


def job_id(path: str) -> str | None:
    """Return the number in the name that Slurm, PBS or Grid Engine gives a job's output, or None for another name."""
    return match[1] or match[2] if (match := _JOB_OUTPUT.search(without_rotation(path))) else None


def wandb_id(path: str) -> str | None:
    """Return the id of the W&B run in whose folder a file lies, or None if the file is in no such folder."""
    return match[1] if (match := _WANDB_ATTEMPT.search(path)) else None


def is_captured_output(path: str) -> bool:
    """Return whether `path` is the file in which Sacred or W&B saves a run's console output."""
    return path.endswith(("/cout.txt", "/files/output.log"))


def log_tags(path: str) -> set[str]:
    """Return the tags by which a sidecar's name can refer to this log: `summary_X.csv` has `summary_X` and `X`."""
    return {stem(path), re.split(r"[_-]", stem(path), maxsplit=1)[-1]}
