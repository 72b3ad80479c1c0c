"""Find sibling files that may each hold a part of one run: a split, a metric, a rank or an output stream.

Their names must differ only in the words for that part. The linker then decides by their curves.
"""

from collections.abc import Collection

from runlake.pipelines.extract.log import Log, Series
from runlake.pipelines.model import layout
from runlake.pipelines.model.part_names import PartName, read_part_name
from runlake.pipelines.model.vocabulary import VALUE_KEYS, is_progress, snake
from runlake.pipelines.normalize.naming.names import read_key


def find_families(logs: list[Log], configured: Collection[str] = ()) -> dict[Log, str]:
    """Map each log that may be a part of a run to the path that it shares with the other parts, its family.

    A part is a split, a metric, a rank or an output stream. The logs' columns also get the split or the metric name
    that only their path states.

    `configured` are the folders with a file of params. If a log in such a folder has a logger's default name, the
    folder holds one run, and all its logs are a family whatever their names.
    """
    if len(logs) < 2:
        return {}
    families: dict[tuple[str, str, str], dict[Log, PartName]] = {}
    for log in sorted(logs, key=lambda log: log.file.path):
        columns = _metric_columns(log)
        name = read_part_name(log.file.path, columns[0].key if len(columns) == 1 else "")
        families.setdefault((name.whole, log.format.name, log.part), {})[log] = name
    found: dict[Log, str] = {}
    for (whole, _, _), family in families.items():
        if sum(not name.is_part for name in family.values()) > 1:
            family = {log: name for log, name in family.items() if name.is_part}
        if len(family) > 1:
            _name_by_paths(family)
            found |= dict.fromkeys(family, whole)
    single_run_folders = {
        log.file.folder for log in logs if log.file.folder in configured and layout.has_default_name(log.file.path)
    }
    return {log: log.file.folder for log in logs if log.file.folder in single_run_folders} | found


def _metric_columns(log: Log) -> list[Series]:
    return [column for column in log.numbers if not is_progress(column.key)]


def _name_by_paths(family: dict[Log, PartName]) -> None:
    """Give the logs' columns the metric or the split that only their path states, as in `val/loss.csv`."""
    # People also name a trial run `test`, so that is a split only beside a `train`.
    has_training = any(name.split == "train" for name in family.values())
    for log, name in family.items():
        columns = _metric_columns(log)
        if name.metric and len(columns) == 1 and snake(columns[0].label) in VALUE_KEYS:
            columns[0].name = name.metric
        is_bare = not any(column.split or read_key(column.label).split for column in columns)
        if is_bare and (name.split == "eval" or (name.split == "test" and has_training)):
            for column in log.numbers:
                column.split = name.split
