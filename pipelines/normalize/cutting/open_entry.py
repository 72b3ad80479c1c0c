"""Keep an unterminated last line from being taken for a restart, since its step may be cut short."""

import numpy as np

from runlake.pipelines.extract.log import Log
from runlake.pipelines.model.arrays import mask_of
from runlake.pipelines.normalize.log_table import LogTable

_REASON = "the last line has no line end, and its step goes back. It is loaded once the line is ended"


def without_open_entry(table: LogTable, log: Log) -> LogTable:
    """Reject and drop the last entry if its line is unterminated and its step goes back: `20` may be part of `200`."""
    file = log.entry_files[0][log.entry_files[1][-1]] if log.entry_files else log.file
    if file.ends_lines is not False or table.entry[-1] != log.entries - 1:
        return table
    rows = table.main_series().rows
    steps = table.step[rows]
    if len(rows) < 3 or rows[-1] != len(table) - 1 or not steps[-3] <= steps[-2] > steps[-1]:
        return table
    # Where no step repeats, the rows are only out of order.
    if len(np.unique(steps)) == len(steps):
        return table
    log.reject(table.entry[-1:], _REASON)
    return table.parts(-mask_of(rows[-1:], len(table)).astype(np.int64))[0]
