"""Search all the files of a warehouse or an export for text that must not be there."""

import pyarrow as pa
import pyarrow.parquet as pq


def text_of(path):
    content = path.read_bytes()
    return str(pq.read_table(pa.BufferReader(content)).to_pylist()) if content[:4] == b"PAR1" else str(content)


def files_with(text, folder):
    """List the files that hold the text, whether they are live, retired or spare."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(folder)) for path in paths if text in text_of(path))
