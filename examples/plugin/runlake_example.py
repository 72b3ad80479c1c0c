"""A reader for the logs of an imagined trainer, and a check that accuracy is a fraction."""

import pandera.pyarrow as pandera
import pyarrow as pa

from runlake.plugins import RawLog, check


class Ticker:
    """The first line is `TICKER key=value...`, and each other one `step|key|value`."""

    name, version, globs = "ticker", 1, ("*.tick",)

    def claims(self, file):
        return file.head.startswith(b"TICKER")

    def read(self, file):
        with file.open() as stream:
            # A last line without its line end is still being written.
            header, *lines, _ = stream.read().decode().split("\n")
        entries = []
        for number, line in enumerate(lines, 2):
            try:
                step, key, value = line.split("|")
                entries.append({"step": int(step), key: float(value)})
            except ValueError:
                file.reject("the line is not step|key|value", line=number, raw=line)
        if entries:
            params = dict(pair.split("=", 1) for pair in header.split()[1:])
            yield RawLog(pa.Table.from_struct_array(pa.array(entries)), params)


schema = pandera.DataFrameSchema({"accuracy": pandera.Column(float, pandera.Check.in_range(0, 1), required=False)})
accuracy_range = check("accuracy_range", version=1)(schema)
