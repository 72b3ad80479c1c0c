"""Find the model that a results file is about: its name, revision and subfolder, and the checkpoint they point to."""

import re
from typing import Any

from runlake.common.redaction import redact_model
from runlake.pipelines.model import saved
from runlake.pipelines.model.rows import Row

# An adapter is what was trained, and `pretrained` is then its base.
_ADAPTERS = ("peft", "delta", "lora_local_path")
_MODELS = ("pretrained", "model", "path")


def evaluated_model(config: dict[str, Any], name: Any) -> Row:
    """Return the columns of `benchmarks` that say what was evaluated. `name` is the results' own `model_name`."""
    arguments = _arguments(config.get("model_args"))
    adapter = _first_text(*map(arguments.get, _ADAPTERS))
    model = adapter or _first_text(*map(arguments.get, _MODELS), name)
    revision = _first_text(arguments.get("revision"), config.get("model_revision"))
    revision, subfolder = None if revision == "main" else revision, _first_text(arguments.get("subfolder"))
    # Beside an adapter, the subfolder and the revision may be those of the base.
    folder, checkpoint = (
        saved.locate_model(f"{model}/{subfolder}" if subfolder and not adapter else model) if model else (None, None)
    )
    step = saved.step_in_name(checkpoint or (None if adapter else revision))
    return {
        "model": model,
        "model_revision": revision,
        "subfolder": subfolder,
        "folder": folder,
        "checkpoint": checkpoint,
        "step": step,
    }


def _arguments(given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        return dict(re.findall(r"(?:^|,)\s*(\w+)=(.*?)(?=,\s*\w+=|,?$)", given[:10_000]))
    return given if isinstance(given, dict) else {}


def _first_text(*values: Any) -> str | None:
    # The harness reads `revision=3000` as a number.
    texts = (str(value).strip() for value in values if type(value) in (str, int))
    return next(map(redact_model, filter(None, texts)), None)
