"""Read NumPy's `.npy` files: one curve whose metric is in the file's name, or a structured array with named columns."""

import math
import re
from collections.abc import Iterable
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from runlake.pipelines.extract.detection import detect
from runlake.pipelines.extract.errors import NotALog, Unreadable
from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.formats.tables import NPY, cells
from runlake.pipelines.extract.log import Log
from runlake.pipelines.model import layout
from runlake.pipelines.model import vocabulary as words

_NUMBERS = "biuf"
_PER_ITEM = re.compile(r"(^|_)(class(es|wise)?|samples?|examples?|images?|pixels?|matrix|masks?|weights?)(_|$)")
_LEAST_JUDGED = 50
"""With fewer values, a noisy curve cannot be told from values in no order."""
_LEAST_SIGMAS = 3.5


def claims(file: File) -> bool:
    return file.head.startswith(NPY.magic)


def read(file: File) -> Iterable[Log]:
    with file.open() as stream:
        try:
            shape, dtype = _header(stream)
            _check_header(file, shape, dtype)
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        except (ValueError, TokenError) as error:
            raise Unreadable(
                f"its array is cut short or damaged ({str(error)[:100]}). "
                "If it is still being saved, the next ingest will read it."
            ) from None
    if dtype.names:
        return cells.read_table(file, pa.table({name: _column(array[name]) for name in dtype.names}))
    array = array.reshape(-1, 1) if _is_vector(shape) else array
    if not file.settings.columns:
        _check_is_curve(array)
    columns = [_column(column) for column in array.T]
    if file.settings.columns:
        return cells.read_table(file, pa.table(columns, names=[""] * len(columns)), has_header=False)
    metric = _metric(file) or "value"
    # Passing the names as the `columns` setting bypasses detection, which would not know `val_error`.
    with file.with_settings(columns=("step", metric)[-len(columns) :]):
        return cells.read_table(file, pa.table(columns, names=[""] * len(columns)), has_header=False)


def _header(stream: BinaryIO) -> tuple[tuple[int, ...], np.dtype[Any]]:
    is_first_version = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)
    return shape, dtype


def _check_header(file: File, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        is_history = _metric(file) or "history" in file.name.lower()
        raise (Unreadable if is_history else NotALog)(
            "it holds pickled Python objects, which runlake never opens. Save the history as CSV or JSON."
        )
    if dtype.names:
        if len(shape) != 1 or any(dtype[name].kind not in _NUMBERS + "U" for name in dtype.names):
            raise NotALog("its records hold arrays or binary values, as a dataset's do.")
    elif dtype.kind not in _NUMBERS or not shape or not (_is_vector(shape) or len(shape) == 2):
        raise NotALog(f"it is an array of {dtype} with the shape {shape}, which is no curve and no table.")
    elif not file.settings.columns:
        if not _metric(file) or _PER_ITEM.search(words.snake(layout.stem(file.path))):
            raise NotALog("its name gives no metric of a training. If it is a log, set `columns`.")
        if math.prod(shape) < 2:
            raise NotALog("it holds one number" if math.prod(shape) else "it is empty.")
        if not _is_vector(shape) and shape[1] != 2:
            raise NotALog(_unnamed_columns_reason(shape[1]))
    # A long text counts for several cells, so that this bounds the bytes too.
    cells.check_size(math.prod(shape) * max(len(dtype.names or "1"), dtype.itemsize // 8))


def _is_vector(shape: tuple[int, ...]) -> bool:
    return sum(length != 1 for length in shape) <= 1


def _unnamed_columns_reason(columns: int) -> str:
    return f"it has {columns} columns with no names. If it is a log, name them with `columns` in runlake.toml."


def _metric(file: File) -> str | None:
    """Return the metric in the file's name, or None. `error`, `score` and the like count only beside a saved loss."""
    stem = words.singular(layout.stem(file.path))
    is_score = not words.PRINTED_SCORES.isdisjoint(words.snake(stem).split("_"))
    losses = (other for other in file.neighbours if other.folder == file.folder and other.name.endswith(".npy"))
    if detect.metric_named_by(file) or (is_score and any(words.is_loss(layout.stem(other.path)) for other in losses)):
        return stem
    return None


def _check_is_curve(array: NDArray[Any]) -> None:
    """Raise `NotALog` if the first of two columns is not a step, or if a single column's values are in random order."""
    if array.shape[1] == 2:
        steps = array[:, 0].astype(np.float64)
        if not (np.isfinite(steps).all() and (steps == np.round(steps)).all() and (np.diff(steps) > 0).all()):
            raise NotALog(_unnamed_columns_reason(2))
    elif not _has_order(array[:, 0].astype(np.float64)):
        raise NotALog("its values follow no trend, so they may be one per example. If it is a log, set `columns`.")


def _has_order(values: NDArray[np.float64]) -> bool:
    """Return whether values depend on their position, or on the previous value, more than by chance."""
    values = values[np.isfinite(values)]
    if len(values) < _LEAST_JUDGED or values.min() == values.max():
        return True
    ranks = np.searchsorted(np.sort(values), values).astype(np.float64)
    ranks -= ranks.mean()
    trend = np.corrcoef(np.arange(len(ranks)), ranks)[0, 1]
    persistence = ranks[1:] @ ranks[:-1] / (ranks @ ranks)
    return bool(max(abs(trend), persistence) * math.sqrt(len(values)) > _LEAST_SIGMAS)


def _column(values: NDArray[Any]) -> pa.Array:
    # Arrow takes neither another byte order nor long doubles.
    return pa.array(values.tolist() if values.dtype.kind == "U" else values.astype(np.float64))
