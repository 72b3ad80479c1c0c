"""What a path alone says about a log: trainers' conventions for naming files and folders."""

import re
from functools import lru_cache

HYDRA = ".hydra"
"""The folder in which Hydra keeps the settings of the job that wrote to the folder above."""
WANDB_METADATA = "wandb-metadata.json"
"""It lies in `files/`, below the `.wandb` file that it describes."""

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
"""What torch.distributed.checkpoint writes last into a folder of shards."""
ORBAX_MARK, ORBAX_COMMIT, ORBAX_UNFINISHED = "_CHECKPOINT_METADATA", "commit_success.txt", ".orbax-checkpoint-tmp"
"""The file in each of Orbax's checkpoints, the file that can end its save, and the suffix of a save in progress."""

_CHECKPOINT = re.compile(r"(?:tmp-)?checkpoint-(\d{1,18})|last-checkpoint")
_IN_CHECKPOINT = re.compile(
    r"/(?:(?:tmp-)?checkpoint[-_]\d{1,18}|last-checkpoint|(?:global_step_?|(?:step|iter|epoch|ckpt)[-_])\d{1,18}"
    r"|(?:epoch=|last)[^/]*\.ckpt)(?=(?:/[^/]*){0,2}$)"
)
_CONVENTIONAL = re.compile(
    r"(trainer_state|trainer_log|logging|metrics|results?|progress|monitor|summary|history|scalars|log)\.\w+|output\.log",
    re.IGNORECASE,
)
# What compression and log rotation add to a name. Paddle's `workerlog.1` is a rank's.
_ARCHIVED = re.compile(r"(?<=[a-z])((?<!workerlog)\.\d{1,3})?(\.gz)?$", re.IGNORECASE)
_WITHOUT_EXTENSION = re.compile(r"[^.]*log[^.]*\.(\d[^.]*|train|valid|val|eval|test|rank[-_]?\d+)", re.IGNORECASE)
_LAUNCH = re.compile(r"(.*/(?:version_|slurm-))(\d+(?:_\d+)?)(?:[./].*)?")
_WANDB_ATTEMPT = re.compile(r"/(?:offline-)?run-\d{8}_\d{6}-([^/]+)/")
_JOB_OUTPUT = re.compile(r"/slurm[-_](\d+(?:_\d+)?)\.(?:out|err|log)$|\.[oe](\d{3,})$")


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def last(path: str) -> str:
    return path.rpartition("/")[2]


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVES)


def is_checkpoint(folder_name: str) -> bool:
    return _CHECKPOINT.fullmatch(folder_name) is not None


def checkpoint_step(folder: str) -> int | None:
    """`folder` may be a path that a trainer recorded, also on Windows."""
    match = _CHECKPOINT.fullmatch(last(folder.replace("\\", "/").rstrip("/")))
    return int(match[1]) if match and match[1] else None


@lru_cache(maxsize=256)
def checkpoint_folder(folder: str) -> str | None:
    """The checkpoint of any trainer that `folder` is, or lies a level or two within."""
    return folder[: match.end()] if (match := _IN_CHECKPOINT.search(folder)) else None


def output_folder(folder: str) -> str:
    """The folder itself, or for a checkpoint or Hydra's settings the one that they were saved in."""
    return parent(folder) if is_checkpoint(name := last(folder)) or name == HYDRA else folder


@lru_cache(maxsize=256)
def unarchived(path: str) -> str:
    """The path that a rotated or compressed log had while it was written."""
    return _ARCHIVED.sub("", path, count=1)


@lru_cache(maxsize=256)
def stem(path: str) -> str:
    name = last(unarchived(path))
    return name if _WITHOUT_EXTENSION.fullmatch(name) else name.rpartition(".")[0] or name


def is_conventional(path: str) -> bool:
    """Whether the file's name is a logger's default, which says nothing about the run."""
    return _CONVENTIONAL.fullmatch(last(unarchived(path))) is not None


def are_separate_launches(first: str, second: str) -> bool:
    """Whether the paths differ in the number that Lightning or Slurm gives each launch in one place."""
    a, b = _LAUNCH.fullmatch(first), _LAUNCH.fullmatch(second)
    return bool(a and b and a[1] == b[1] and a[2] != b[2])


def job_id(path: str) -> str | None:
    """Return the number in the name that Slurm, PBS or Grid Engine gives a job's output."""
    return match[1] or match[2] if (match := _JOB_OUTPUT.search(unarchived(path))) else None


def wandb_id(path: str) -> str | None:
    """Return the id of the W&B run in whose folder a file lies."""
    return match[1] if (match := _WANDB_ATTEMPT.search(path)) else None


def is_captured_output(path: str) -> bool:
    """Whether this is where Sacred or W&B keeps what one of its runs printed."""
    return path.endswith(("/cout.txt", "/files/output.log"))


def log_tags(path: str) -> set[str]:
    """The tags by which a sidecar can name this log: `summary_X.csv` has `summary_X` and `X`."""
    return {stem(path), re.split(r"[_-]", stem(path), maxsplit=1)[-1]}
