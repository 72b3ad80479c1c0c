"""The Hugging Face Trainer's `trainer_state.json`, under any name, and its `log_history` saved alone."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, cast

import msgspec

from runlake.common.redaction import redact_model
from runlake.pipelines.extract import text
from runlake.pipelines.extract.errors import Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers import cells, flat_records, json_text
from runlake.pipelines.extract.parsers.params import flat_params
from runlake.pipelines.extract.parsers.records import Records
from runlake.pipelines.model.layout import is_checkpoint
from runlake.pipelines.model.training import RunMetadata

_SETTINGS = ("eval_steps", "logging_steps", "max_steps", "num_train_epochs", "save_steps", "train_batch_size")
_ENTRY_KINDS = ({"step", "epoch", "loss", "learning_rate"}, {"step", "eval_runtime"}, {"step", "total_flos"})
_ENDLESS = 1 << 62
"""The Trainer plans 2^63 - 1 epochs for a dataset without a length."""
_BATCH_BYTES = 2 << 20

_HISTORY_KEY = re.compile(r"""["'“”]\s*log[_ -]?history\s*["'“”]\s*:\s*\[""", re.IGNORECASE)
_HISTORY = re.compile(rb'(\r?\n[ \t]*)?"log_history": ?\[')
_BETWEEN_ENTRIES = re.compile(rb"\}\s*,\s*\{")
_FIRST_KEY = re.compile(r"""\{[\s|\d]*+(?:(?://|#|/\*).*+\s*+)*+["'“”]""")
_BARE_LIST = re.compile(r"[^{\[]*\[[\s|\d]*\{")
_TWO_LINES_OF_JSON = re.compile(r"^\{.*\}[ \t\r]*\n\s*\{", re.MULTILINE)
_PAGE_HEADER_CHARACTERS = 8 << 10


def claims(file: File) -> bool:
    if _has_usual_name(file):
        return True
    if b"{" not in file.head:
        return False
    head = text.head(file)
    if not _FIRST_KEY.match(head, start := head.find("{")) or start > _PAGE_HEADER_CHARACTERS:
        return False
    if _BARE_LIST.match(head):
        keys = set(json_text.KEY.findall(head, start, head.find("}")))
        return any(kind <= keys for kind in _ENTRY_KINDS)
    # A search for the word is much quicker than the pattern.
    has_history = b"history" in head.encode().lower() and _HISTORY_KEY.search(head) is not None
    # ms-swift's lines of JSON end with one that holds the history.
    return has_history and not _TWO_LINES_OF_JSON.search(head)


def read(file: File) -> Iterator[Log]:
    data = text.document(file)
    state, log = _read_as_written(file, data) or _read_any(file, data)
    log.declared = log.cumulative = True
    if log.repeats:
        # The longer state gives the points. This one only adds its checkpoint.
        log.metadata = RunMetadata(last_step=_count(state.get("global_step")))
    else:
        log.metadata, log.params = _metadata(state), flat_params(_settings(state))
    if output_folder := _output_folder(file):
        log.log_dir, log.checkpoint = output_folder, file.folder
    yield log


def _has_usual_name(file: File) -> bool:
    return file.name.lower() in ("trainer_state.json", "trainer_state.json.gz")


def _output_folder(file: File) -> str | None:
    """Return the parent of the file's folder if that folder is a checkpoint, or else None."""
    above, _, name = file.folder.rpartition("/")
    return above if is_checkpoint(name) else None


def _read_as_written(file: File, data: bytes) -> tuple[dict[str, Any], Log] | None:
    """Read a state as `json.dumps` lays it out, and skip parsing its history if a longer state already has it.

    Return the other fields and the log, or None if the general parser is needed. The history's end is a guess, which is
    right if both the history and the rest are valid JSON.
    """
    key = data.find(b'"log_history"')
    if key < 0 or not (found := _HISTORY.search(data, max(key - 20, 0), key + 20)):
        return None
    start = found.end() - 1
    end = data.rfind(found[1] + b"]" if found[1] else b"}]", start) + len(found[1] or b"}")
    if end <= start or data[end : end + 1] != b"]":
        return None
    history = memoryview(data)[start : end - len(found[1] or b"")]
    try:
        state = json_text.parse(b'%b"\\u0000"%b' % (data[:start], data[end + 1 :]))
        if not isinstance(state, dict) or state.get("log_history") != "\0":
            return None
        json_text.check_nesting(state)
        if longer := _longer_state(file, history):
            return state, Log(file, repeats=longer)
        return state, _read_history(file, b"".join((history, b"]")))
    except (json_text.Malformed, msgspec.DecodeError, RecursionError):
        return None


def _longer_state(file: File, history: memoryview) -> Log | None:
    """Return the log of an already parsed state of this run whose history begins with `history`, or None.

    `history` is the list's JSON text without its closing bracket.
    """
    if history[-1] != ord("}") or not (log_dir := _log_dir(file)):
        return None
    for neighbour in file.neighbours:
        parsed, log = neighbour.cache.get("state", (b"", None))
        # Each checkpoint repeats the whole history, so one training's states are prefixes of each other.
        if parsed.startswith(history) and _log_dir(neighbour) == log_dir:
            return cast(Log, log)
    return None


def _log_dir(file: File) -> str | None:
    return _output_folder(file) or (file.folder if _has_usual_name(file) else None)


def _read_history(file: File, history: bytes) -> Log:
    records = Records(file)
    for batch in _batches(history):
        _add_entries(records, json_text.quote_non_finite(batch), batch)
    log = records.log()
    file.cache["state"] = history, log
    return log


def _batches(history: bytes) -> Iterator[bytes]:
    """Split a JSON list into shorter JSON lists, so that its entries are never all in memory as objects."""
    start, length = 1, _BATCH_BYTES
    while between := _BETWEEN_ENTRIES.search(history, start + length):
        batch = b"[%b]" % history[start : between.start() + 1]
        try:
            msgspec.json.decode(json_text.quote_non_finite(batch), type=msgspec.Raw)
        except msgspec.DecodeError:
            length *= 2  # The cut lay within an entry.
        else:
            yield batch
            start, length = between.end() - 1, _BATCH_BYTES
    yield history if start == 1 else b"[" + history[start:]


def _add_entries(records: Records, quoted: bytes, written: bytes) -> None:
    if table := flat_records.decode(quoted):
        records.add_flat(table)
    else:
        entries = json_text.parse(written)
        flat_records.learn(quoted, entries)
        records.add(entries)


def _read_any(file: File, data: bytes) -> tuple[dict[str, Any], Log]:
    document = json_text.load(file, data)
    state = _find_state(document)
    history = state.pop("log_history", None)
    if not isinstance(history, list):
        raise Unreadable("it has no `log_history` list, so it is not a Trainer state. Copy it again from its source.")
    json_text.check_nesting(state)
    records = Records(file)
    records.add(history)
    log = records.log()
    file.cache["state"] = json.dumps(history).encode(), log
    return state, log


def _find_state(document: Any) -> dict[str, Any]:
    """Return the Trainer state that the document is, or has in a list or under a key.

    Otherwise take it as the history.
    """
    inner = document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    states = []
    for candidate in (document, *inner):
        if isinstance(candidate, dict):
            fields = {json_text.plain_key(key): value for key, value in candidate.items()}
            if "log_history" in fields:
                states.append(fields)
    if len(states) > 1:
        raise Unreadable(f"it holds {len(states)} Trainer states. Save each in a file of its own.")
    return states[0] if states else {"log_history": document}


def _metadata(state: dict[str, Any]) -> RunMetadata:
    best = state.get("best_model_checkpoint")
    return RunMetadata(
        status="finished" if _was_told_to_stop(state) else None,
        last_step=_count(state.get("global_step")),
        last_epoch=_finite(state.get("epoch")),
        # The Trainer leaves 0 in the fields that it did not measure.
        max_steps=_count(state.get("max_steps")) or None,
        save_steps=_count(state.get("save_steps")) or None,
        tokens=_count(state.get("num_input_tokens_seen")) or None,
        total_flos=_finite(state.get("total_flos")) or None,
        train_batch_size=_count(state.get("train_batch_size")) or None,
        best_metric=_finite(state.get("best_metric")),
        best_checkpoint=redact_model(json_text.valid_unicode(best)) or None if isinstance(best, str) else None,
        best_step=_count(state.get("best_global_step")),
    )


def _was_told_to_stop(state: dict[str, Any]) -> bool:
    value: Any = state
    for key in ("stateful_callbacks", "TrainerControl", "args", "should_training_stop"):
        value = value.get(key) if isinstance(value, dict) else None
    return str(value).lower() == "true"


def _settings(state: dict[str, Any]) -> dict[str, Any]:
    settings = {key: _count(state.get(key)) or _fraction(state.get(key)) for key in _SETTINGS}
    settings["trial_name"] = state.get("trial_name")
    trial = state.get("trial_params")
    return settings | trial if isinstance(trial, dict) else settings


def _finite(value: Any) -> float | None:
    number = (
        value if isinstance(value, float) else cells.parse_number(str(value)) if type(value) in (int, str) else None
    )
    return number if number is not None and math.isfinite(number) else None


def _fraction(value: Any) -> float | None:
    number = _finite(value)
    return number if number and number < _ENDLESS else None


def _count(value: Any) -> int | None:
    number = value if type(value) is int else _finite(value)
    return int(number) if number is not None and 0 <= number < _ENDLESS and number == int(number) else None
