"""The files beside a log that hold a run's settings or its final results."""

import re
from collections.abc import Iterator
from typing import Any

from runlake.pipelines.extract import text
from runlake.pipelines.extract.detection import json_shape
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.sidecar import LAUNCH_FILES, TEXT_SETTINGS
from runlake.pipelines.extract.jobs import launch
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import json_text
from runlake.pipelines.extract.parsers.params import MAX_PARAMS, flat_params
from runlake.pipelines.extract.parsers.printed_settings import printed_settings
from runlake.pipelines.extract.parsers.records import Records
from runlake.pipelines.extract.reader import RawLog

MAX_BYTES = 4 << 20

_SETTINGS = re.compile(
    r"""(?: (?:(?:adapter|train|training|run|model|exp|experiment|trainer|sft|hydra)[_-])?
            (?:config|configuration|cfg|args|arguments|opts?|options|hyp|hparams|hyper_?param(?:eter)?s|params
              |parameters|flags|variant)
          | (?:args|hparams|opt|hyp)[_.-].+
        )\.(?:json|ya?ml)""",
    re.IGNORECASE | re.VERBOSE,
)
_LOSS = re.compile(
    r"""loss(es)?["']\s*:\s*[-\d\[{]|loss(es)?[_ ](history|hist|list|curve|values|(per_|by_)?epochs?)["']\s*:\s*\[""",
    re.IGNORECASE,
)
_PRINTED_LOSS = re.compile(r"(?i)(?:epoch|step|iter)\W{0,3}\d+[^\n]{0,80}loss\W{0,3}\d+\.\d{3}")
_RESULTS = re.compile(r".+_results\.json", re.IGNORECASE)


def claims(file: File) -> bool:
    if _is_pickled(file) or file.path.endswith(LAUNCH_FILES):
        return True
    if _is_text(file):
        return not _PRINTED_LOSS.search(text.head(file))
    if not (_SETTINGS.fullmatch(file.name) or _RESULTS.fullmatch(file.name)):
        return False
    return not (_is_json(file) and _is_log(text.head(file)))


def read(file: File) -> Iterator[Log | RawLog]:
    try:
        if file.path.endswith(LAUNCH_FILES):
            file.provenance = (launch.of_wandb_metadata if _is_json(file) else launch.of_hydra)(_load(file))
            file.reject(launch.REST_OF_LAUNCH, fault=False)
            yield Log(file)
        elif _RESULTS.fullmatch(file.name):
            yield _results(file, _load(file))
        elif params := _settings(file):
            yield RawLog(params=params)
        else:
            raise NotALog("it holds no settings or results")
    except Unreadable as error:
        file.doubt("unread", f"The run lacks these settings or results, which cannot be read: {error}", {})
        raise NotALog(f"settings or results that cannot be read: {error}") from None


def _settings(file: File) -> dict[str, Any]:
    if _is_text(file):
        return dict(printed_settings([line.rstrip() for line in _content(file).decode().splitlines()]))
    return _arguments(file) if _is_pickled(file) else _params(file, _load(file))


def _is_text(file: File) -> bool:
    return re.fullmatch(TEXT_SETTINGS, file.name, re.IGNORECASE) is not None


def _is_log(head: str) -> bool:
    if json_shape.is_lines(head):
        return json_shape.are_entries(head)
    return _LOSS.search(head) is not None and json_shape.holds_series(head)


def _is_json(file: File) -> bool:
    return file.name.lower().endswith(".json")


def _is_pickled(file: File) -> bool:
    return file.name.lower() == "training_args.bin"


def _arguments(file: File) -> dict[str, Any]:
    from runlake.pipelines.extract.formats.sidecar import pickled, training_args

    with file.open() as stream:
        data = stream.read(pickled.MAX_BYTES + 1)
    if len(data) > pickled.MAX_BYTES:
        raise Unreadable(f"it is past the limit of {pickled.MAX_BYTES >> 20} MiB for such a file.")
    return dict(training_args.params(data))


def _content(file: File) -> bytes:
    if file.listed.size > MAX_BYTES or len(data := text.document(file)) > MAX_BYTES:
        raise Unreadable(f"it is past the limit of {MAX_BYTES >> 20} MiB for such a file.")
    return data


def _load(file: File) -> dict[Any, Any]:
    data = _content(file)
    if _is_json(file):
        settings = json_text.load(file, data)
        json_text.check_nesting(settings)
    else:
        from runlake.pipelines.extract.parsers import yaml_text

        settings = yaml_text.parse(data)
    if not isinstance(settings, dict):
        raise NotALog("it holds no settings or results")
    return settings


def _params(file: File, settings: dict[Any, Any]) -> dict[str, Any]:
    if "wandb_version" in settings or "_wandb" in settings:
        # W&B writes each setting as `{value: ...}`, beside entries of its own.
        settings = {
            key: entry.get("value") for key, entry in settings.items() if isinstance(entry, dict) and key != "_wandb"
        }
    params = flat_params(settings)
    if len(params) == MAX_PARAMS:
        file.reject(f"only the first {MAX_PARAMS:,} params of a file are kept", fault=False)
    return params


def _results(file: File, results: dict[Any, Any]) -> Log:
    records = Records(file)
    records.add([results])
    log = records.log()
    if not log.numbers:
        raise NotALog("it holds no settings or results")
    if len(log.numbers) > MAX_PARAMS:
        raise NotALog("it holds results for each example, not for the run")
    log.texts = {}
    for column in log.numbers:
        column.split = "summary"
    return log
