"""Read `training_args.bin`, the Trainer's arguments as `torch.save` wrote them."""

import io
import zipfile
import zlib
from functools import lru_cache
from typing import Any

from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.formats.sidecar import pickled
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.model.training import Param

_OLD_MAGIC = 0x1950A86A20F9469CFC6C
"""Before version 1.6 torch wrote four pickles in a row: this number, a version, the system and the object."""
_INTERVALS = ("logging_steps", "eval_steps", "save_steps")


@lru_cache(maxsize=4)
def params(data: bytes) -> dict[str, Param]:
    """Return the params in the bytes of a `training_args.bin`.

    Every checkpoint of a run has the same bytes, so the result is cached and shared. Never modify it.
    """
    stream = io.BytesIO(_unzipped(data) if data.startswith(b"PK") else data)
    fields = pickled.load(stream)
    if fields == _OLD_MAGIC:
        *_, fields = (pickled.load(stream) for _ in range(3))
    if not isinstance(fields, dict) or "learning_rate" not in fields:
        raise Unreadable("its pickle holds no training arguments.")
    arguments = {key: value for key, value in fields.items() if not str(key).startswith("_")}
    state = arguments.pop("distributed_state", None)
    if isinstance(state, dict) and "num_processes" in state:
        arguments["world_size"] = state["num_processes"]
    elif fields.get("local_rank") == -1 and (fields.get("_n_gpu") or fields.get("__cached__setup_devices") == "cpu"):
        # Older versions kept no process count. They set `local_rank` to -1 for a single process, but also on a TPU.
        arguments["world_size"] = 1
    arguments["n_gpu"] = fields.get("_n_gpu")
    return flat_params({key: value for key, value in arguments.items() if not _is_superseded_by_state(key, arguments)})


def _is_superseded_by_state(key: str, arguments: dict[str, Any]) -> bool:
    """Return whether an argument is unset, overridden or a ratio, so only `trainer_state.json` has the value used."""
    if key == "num_train_epochs":
        return isinstance(steps := arguments.get("max_steps"), int) and steps > 0
    return key in ("max_steps", *_INTERVALS) and isinstance(arguments[key], int | float) and arguments[key] < 1


def _unzipped(data: bytes) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            member = next((each for each in archive.infolist() if each.filename.endswith("/data.pkl")), None)
            # Other compression methods unpack without a limit on size.
            if member is None or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Unreadable("it is a zip archive that torch did not write.")
            with archive.open(member) as stream:
                content = stream.read(pickled.MAX_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError):
        raise Unreadable("its zip archive is cut or damaged.") from None
    if len(content) > pickled.MAX_BYTES:
        raise Unreadable(f"its pickle is past the limit of {pickled.MAX_BYTES >> 20} MiB.")
    return content
