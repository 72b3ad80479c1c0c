"""Tools for testing one reader by itself."""

from support import as_file, write

from runlake.pipelines.extract.reader import RawLog, as_log


def read_one(reader, path, content):
    file = as_file(write(path, content))
    assert reader.claims(file)
    (log,) = reader.read(file)
    return as_log(file, log) if isinstance(log, RawLog) else log


def points(log):
    """For each key, the value at each entry that has one."""
    return {column.key: dict(zip(column.rows.tolist(), column.values.tolist(), strict=True)) for column in log.numbers}


def values(log):
    return {column.key: column.values.tolist() for column in log.numbers}
