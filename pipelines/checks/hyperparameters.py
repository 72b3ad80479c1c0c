"""The settings that every framework has under some name, and a hash of all that define an experiment."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import xxhash

from runlake.common.redaction import REDACTED
from runlake.pipelines.checks.parallelism import devices_per_replica
from runlake.pipelines.checks.params import param_row
from runlake.pipelines.model.param_roles import is_incidental, is_seed, names_input
from runlake.pipelines.model.vocabulary import NO_VALUE, snake

if TYPE_CHECKING:
    # The page's server uses this module, and starts sooner without Arrow and NumPy.
    from runlake.pipelines.model.rows import Row
    from runlake.pipelines.model.training import Param

# Each setting's names, by preference.
_NAMES = {
    "learning_rate": "learning_rate lr lr0 base_lr init_lr initial_lr base_learning_rate peak_lr max_lr",
    "seed": "seed random_seed manual_seed rng_seed seed_everything random_state",
    "optimizer": """optim optimizer opt optimizer_name optimizer_type optim_name optimizer_class optimizer_class_path
        optimizer_class_name optimizer_target""",
    "weight_decay": "weight_decay wd",
    "total_batch": """effective_batch_size total_train_batch_size global_batch_size global_train_batch_size""",
    "device_batch": """per_device_train_batch_size per_device_batch_size per_gpu_train_batch_size batch_size_per_gpu
        batch_size_per_device train_micro_batch_size_per_gpu micro_batch_size""",
    "batch": "batch_size train_batch_size batch bs",
    "accumulation": """gradient_accumulation_steps accumulate_grad_batches grad_accum_steps grad_accumulation_steps
        accumulation_steps gradient_accumulation grad_accum accum_steps accum_iter update_freq
        gradient_accumulate_every accumulative_counts iter_size""",
    "processes": "world_size num_processes",
    "gpus": "n_gpu num_gpus n_gpus ngpus num_devices gpus",
    "devices": "devices",
    "device": "device",
    "nodes": "num_nodes nnodes",
    "strategy": "strategy",
    "nominal_batch": "nbs",
    "split_batches": "split_batches accelerator_split_batches",
    "found_batch": "auto_find_batch_size",
}
_SETTINGS = {name: (setting, rank) for setting, names in _NAMES.items() for rank, name in enumerate(names.split())}
# `optimizer.lr` is the run's learning rate, and `discriminator.lr` or `scheduler.max_lr` is not.
_SECTIONS = """
    args arguments init_args config cfg hparams params hyperparameters kwargs train training trainer training_args
    fit run experiment general common model module optimizer optim opt optimization optim_wrapper solver data
    datamodule dataloader train_dataloader distributed parallelism_config accelerator_config
"""
_SOURCES = {
    "effective_batch_size": ("total_batch", "device_batch", "batch", "accumulation"),
    "devices": ("processes", "gpus", "devices", "device", "nodes"),
}
_ABOUT_ACCUMULATION = re.compile(r"(?i)acc?umul|accum|grad[a-z]*[._-]?acc")
_ABOUT_RESUMING = re.compile(r"(?i)(?:^|[._/-])resume(?:[._/-]|$)")
_PATH_OR_TIME = re.compile(r"^(?:\.{0,2}/|~/|[A-Za-z]:[\\/])|(?:19|20)\d\d-?\d\d-?\d\d[T_ /-]\d\d[:-]?\d\d")
_UNKNOWN = dict.fromkeys(
    ("learning_rate", "effective_batch_size", "seed", "optimizer", "weight_decay", "devices", "config_id")
)


def hyperparameters(params: Mapping[str, Param]) -> Row:
    """Derive the columns of `hyperparameters` from a run's params, with None for each that they do not give."""
    return _hyperparameters(tuple(params.items())) if params else _UNKNOWN


def defines_experiment(key: str, value: str) -> bool:
    """Tell whether a param is part of an experiment's configuration, unlike a seed, an output path, a name or a time.

    A param that names the model or the data always counts, even if its value is a path.
    """
    if value == REDACTED or is_seed(key) or _ABOUT_RESUMING.search(key):
        return False
    return names_input(key) or not (is_incidental(key, value) or _PATH_OR_TIME.search(value))


def column_from(key: str) -> str | None:
    """Return the column of `hyperparameters` that the param `key` feeds, such as `learning_rate` for `lr`, or None."""
    setting = (_setting(key) or ("",))[0]
    derived = (column for column, sources in _SOURCES.items() if setting in sources)
    return setting if setting in _UNKNOWN else next(derived, None)


@lru_cache(maxsize=256)
def _hyperparameters(params: tuple[tuple[str, Param], ...]) -> Row:
    named = ({"accumulation": "1"} if _has_lightnings_default(params) else {}) | _named(params)
    numbers = {setting: number for setting, text in named.items() if (number := param_row(text)[1]) is not None}
    devices, seed = _devices(named), named.get("seed", "")
    settings = sorted(filter(None, (_canonical(key, str(value)) for key, value in params)))
    return {
        "learning_rate": numbers.get("learning_rate") if named.get("optimizer") != "auto" else None,
        "effective_batch_size": _effective_batch(named, devices, devices_per_replica(params)),
        # A seed can have more digits than a float keeps.
        "seed": int(seed) if re.fullmatch(r"[0-9]{1,18}", seed) else _count(seed, least=0),
        "optimizer": _optimizer(named.get("optimizer", "")),
        "weight_decay": numbers.get("weight_decay"),
        "devices": devices,
        "config_id": xxhash.xxh3_64_hexdigest("\n".join(settings).encode(errors="replace")) if settings else None,
    }


def _has_lightnings_default(params: tuple[tuple[str, Param], ...]) -> bool:
    """Tell whether gradient accumulation must be Lightning's default of 1: its `Trainer` was logged without any."""
    keys = [key for key, _ in params]
    is_lightning = any(key.endswith(("trainer.devices", "trainer/devices")) for key in keys)
    return is_lightning and not any(map(_ABOUT_ACCUMULATION.search, keys))


def _named(params: tuple[tuple[str, Param], ...]) -> dict[str, str]:
    """Map each known setting to its value under the most preferred key, or to "" if equally preferred keys disagree."""
    best: dict[str, tuple[tuple[int, int], str]] = {}
    for key, value in params:
        if found := _setting(key):
            setting, rank = found
            text = str(value).lower()
            if text in ("", "none", "null") or (setting in best and best[setting][0] < rank):
                continue
            is_tied = setting in best and best[setting][0] == rank
            best[setting] = rank, "" if is_tied and _comparable(best[setting][1]) != _comparable(text) else text
    return {setting: text for setting, (_, text) in best.items()}


@lru_cache(maxsize=1 << 14)
def _setting(key: str) -> tuple[str, tuple[int, int]] | None:
    names = [snake(name) for name in re.split(r"[./]", key)]
    for length in (2, 1):
        sections, name = names[:-length], "_".join(names[-length:])
        if name in _SETTINGS and set(sections) <= set(_SECTIONS.split()):
            setting, rank = _SETTINGS[name]
            return setting, (len(sections), rank)
    return None


def _devices(named: Mapping[str, str]) -> int | None:
    if processes := _count(named.get("processes")):
        # Without a launcher, one process of the Trainer drives every GPU that it sees.
        return processes if processes > 1 else _count(named.get("gpus")) or 1
    device = named.get("device", "")
    # One GPU's name may be one rank's among many, and Ultralytics lists them all.
    listed = _listed(device) if "," in device or "nominal_batch" in named else None
    listed = listed or (1 if device in ("cpu", "mps") or (device.isdecimal() and "nominal_batch" in named) else None)
    if "device_batch" in named and "found_batch" in named:
        return None  # The Trainer's `n_gpu` counts the GPUs of one process.
    stated = named.get("devices") or named.get("gpus") or ""
    per_node = (_listed(stated) or _count(stated)) if stated else listed
    nodes = _count(named.get("nodes", "1"))
    return per_node * nodes if per_node and nodes else None


def _effective_batch(named: Mapping[str, str], devices: int | None, per_replica: int | None) -> int | None:
    """Count the examples in one update of the weights, or return None if the settings in `named` do not tell.

    Of the run's `devices`, `per_replica` work on the same examples.
    """
    if total := _count(named.get("total_batch")):
        return total
    batch, accumulation = _count(named.get("batch")), _count(named.get("accumulation"))
    if batch and (nominal := _count(named.get("nominal_batch"))):
        # Ultralytics shares a batch among the devices, and accumulates up to about `nbs`.
        return batch * max(round(nominal / batch), 1)
    if named.get("found_batch") == "true" or per_replica is None:
        return None
    if per_replica > 1 and (not devices or devices % per_replica):
        return None
    if "device_batch" in named:
        batch = _count(named["device_batch"])
    elif devices != 1 and "devices" not in named:
        # A plain `batch_size` is one device's in Lightning. Elsewhere it may be that of all together.
        return None
    sharing = (
        1
        if named.get("split_batches") == "true" or named.get("strategy") == "dp"
        else devices and devices // per_replica
    )
    return _count(str(batch * accumulation * sharing)) if batch and accumulation and sharing else None


def _optimizer(text: str) -> str | None:
    """Normalize an optimizer's name: `torch.optim.AdamW` and `adamw_torch_fused` both give `adamw`.

    Return None for a value that names no optimizer, such as `auto`.
    """
    name = re.match(r"[a-z][\w-]*", text.split("(")[0].strip("<>'\" ").rpartition(".")[2])
    if not name or name[0] in NO_VALUE or name[0] == "auto":
        return None
    return re.sub(r"_(?:torch|hf|apex|npu|xla|fused)(?![a-z])", "", name[0])


def _count(text: str | None, least: int = 1) -> int | None:
    number = param_row(text)[1] if text and text not in NO_VALUE else None
    return int(number) if number is not None and number.is_integer() and least <= number < 2**53 else None


def _listed(text: str) -> int | None:
    """Count the devices in a list such as `[0, 1]` or `0,1`. Return None if the text is not such a list."""
    return len(re.findall(r"\d+", text)) if re.fullmatch(r"\[[\d, \"']+\]|\d+(?:, ?\d*)+", text) else None


@lru_cache(maxsize=1 << 16)
def _canonical(key: str, text: str) -> str | None:
    if not defines_experiment(key, text):
        return None
    # A model's folder lies elsewhere on each host.
    name = "/".join(text.rstrip("/").split("/")[-2:]) if text.startswith("/") else text
    return json.dumps([key, _comparable(name)])


def _comparable(text: str) -> str | float:
    """Normalize a param's text for comparison, so that `1e-3` equals `0.001` and `True` equals `true`."""
    text, number = param_row(text)
    return text if number is None else number
