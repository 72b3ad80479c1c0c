"""A million TensorBoard scalars: a whole `runlake ingest` process beside tbparse reading the same file.

    uv run --with tbparse==0.0.9 --with tensorboardX==2.6.5 benchmarks/tensorboard_scalars.py

Prints the median times and their ratio. Exits with 1 if the values differ or runlake is under 5 times faster.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

import runlake

COMMAND = shutil.which("runlake", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
TARGET = 5
TAGS = ["train/loss", "train/learning_rate", "train/grad_norm", *(f"layer{index}/norm" for index in range(7))]

# It times itself, so that tbparse is charged for its import and its read, and not for saving the values.
TBPARSE = """
import sys, time
start = time.perf_counter()
from tbparse import SummaryReader
scalars = SummaryReader(sys.argv[1]).scalars
print(time.perf_counter() - start)
import numpy
scalars = scalars.sort_values(["tag", "step"])
numpy.savez(sys.argv[2], key=scalars.tag.to_numpy(str), step=scalars.step, value=scalars.value)
"""


def write_events(folder: Path, scalars: int) -> None:
    values = np.random.default_rng(0).random((scalars // len(TAGS), len(TAGS)))
    with SummaryWriter(str(folder), max_queue=10_000) as writer:
        for step, row in enumerate(values.tolist(), start=1):
            for tag, value in zip(TAGS, row, strict=True):
                writer.add_scalar(tag, value, step, walltime=1_700_000_000 + step)


def time_runlake(logs: Path, lake: Path) -> float:
    start = time.perf_counter()
    subprocess.run([COMMAND, "ingest", logs, "-w", lake], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def time_tbparse(logs: Path, saved: Path) -> float:
    result = subprocess.run([sys.executable, "-c", TBPARSE, logs, saved], check=True, stdout=subprocess.PIPE)
    return float(result.stdout)


def values_are_equal(lake: Path, saved: Path) -> bool:
    with runlake.connect(lake) as connection:
        loaded = connection.execute("select key, step, value from metrics order by key, step").fetchnumpy()
    with np.load(saved) as read:
        return all(np.array_equal(loaded[column], read[column]) for column in ("key", "step", "value"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scalars", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        logs, saved = Path(folder, "logs"), Path(folder, "tbparse.npz")
        write_events(logs / "run", options.scalars)
        ours, theirs = [], []
        for repeat in range(options.repeats):
            lake = Path(folder, f"lake-{repeat}")
            ours.append(time_runlake(logs, lake))
            theirs.append(time_tbparse(logs, saved))
        equal = values_are_equal(lake, saved)
    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"{options.scalars:,} scalars, median of {options.repeats}")
    print(f"runlake ingest  {statistics.median(ours):7.2f} s")
    print(f"tbparse         {statistics.median(theirs):7.2f} s")
    print(f"ratio           {ratio:7.1f}   (target: at least {TARGET})")
    print(f"values          {'equal' if equal else 'DIFFERENT'}")
    return 0 if equal and ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
