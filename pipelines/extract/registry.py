"""The formats that runlake reads."""

from __future__ import annotations

import importlib
from functools import cache
from typing import TYPE_CHECKING, cast

from runlake.pipelines.extract.formats import (
    archive,
    console,
    csv,
    jsonl,
    lighteval,
    lm_eval,
    mlflow,
    notebook,
    optuna,
    sidecar,
    tables,
    tensorboard,
    trackio,
    trainer,
    wandb,
)
from runlake.pipelines.model.formats import Format, Registry, plugin_format
from runlake.pipelines.model.plugins import installed

if TYPE_CHECKING:
    from runlake.pipelines.extract.reader import Reader
    from runlake.pipelines.model.rows import RunRow

_BUILT_IN = (
    tensorboard.FORMAT,
    wandb.FORMAT,
    mlflow.FORMAT,
    trackio.FORMAT,
    optuna.FORMAT,
    tables.PARQUET,
    tables.XLSX,
    tables.NPY,
    archive.FORMAT,
    notebook.FORMAT,
    trainer.FORMAT,
    lighteval.FORMAT,
    lm_eval.FORMAT,
    sidecar.FORMAT,
    jsonl.FORMAT,
    console.FORMAT,
    csv.FORMAT,
)
READER_PLUGINS = installed("reader", tuple(format.name for format in _BUILT_IN))
_USABLE = {plugin.name: plugin for plugin in READER_PLUGINS if not plugin.problem}

# The first format that claims a file reads it.
FORMATS = Registry(
    *(plugin_format(name, plugin.version, plugin.target.globs) for name, plugin in _USABLE.items()),
    *_BUILT_IN,
    # Raise this when shared code gives other points or doubts: every file is then read again.
    shared_version=9,
)


def logs_of(row: RunRow) -> list[str]:
    """Return a segment's files without its sidecars, in stored order. The first is its main log."""
    main, *others = row.files
    return [main, *(path for path in others if FORMATS.sidecar_for(path) is None)]


def reader_of(format: Format) -> Reader:
    if format.is_plugin:
        from runlake.pipelines.extract.plugins import Guarded

        return Guarded(_USABLE[format.name])
    return cast("Reader", _import(format.reader))


_import = cache(importlib.import_module)
