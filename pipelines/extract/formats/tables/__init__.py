"""Tables in binary files: Parquet, Excel workbooks and NumPy arrays. A file goes in, and its tables' logs come out.

Read `cells.py` first, which hands a table to the CSV reader. `parquet.py`, `workbook.py` and `array.py` are the
readers.
"""

from runlake.pipelines.model.formats import Format
from runlake.pipelines.model.vocabulary import LOG_FILE_NAME, PRINTED_SCORES, SCORES

PARQUET = Format(
    "parquet",
    version=1,
    reader=f"{__name__}.parquet",
    # Hugging Face names the shards of a dataset like `train-00000-of-00012.parquet`.
    paths=r"(?<!\d-of-\d{5})\.(parquet|pq)$",
    priority=1,
    magic=b"PAR1",
    is_table=True,
)
# `~$name.xlsx` is the lock of an open workbook. Excel stores 15 digits, so a CSV file of the same run is preferred.
XLSX = Format(
    "xlsx", version=1, reader=f"{__name__}.workbook", paths=r"/(?!~\$)[^/]*\.xls[xm]$", priority=2, is_table=True
)

_METRIC_WORDS = "|".join(sorted(SCORES | PRINTED_SCORES | {"lrs?", "learning.?rates?"}))
NPY = Format(
    "npy",
    version=1,
    reader=f"{__name__}.array",
    # A dataset can have an array for each example, so only those that are named like a curve are opened.
    paths=rf"/(?=[^/]*\.npy$)[^/]*?(?:{LOG_FILE_NAME.pattern}|(?<![a-z])(?:{_METRIC_WORDS})(?![a-z]))",
    priority=1,
    magic=b"\x93NUMPY",
    is_table=True,
)
