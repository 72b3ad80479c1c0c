"""How often the linker is wrong, pair by pair, and how its cost grows."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Result, ingest, require

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from simulated_launches import as_printed, mixed, stretch, wrong_pairs
from simulated_trainings import as_csv
from support import query, write

TRAININGS = 5_000
RESTARTS = 400
_LISTED = 20


def joins_and_cost(scratch: Path) -> Iterator[Result]:
    yield from _wrong_joins(scratch)
    few, many = (_seconds_for_restarts(scratch / f"restarts{count}", count) for count in (RESTARTS, 4 * RESTARTS))
    work = f"Two loggers, {4 * RESTARTS:,} restarts / {RESTARTS}"
    yield Result(work, f"{many:.1f} s / {few:.1f} s", many / few, 4.5)


def _wrong_joins(scratch: Path) -> Iterator[Result]:
    made = mixed(seed=2030, trainings=TRAININGS)
    for name, content in made.files.items():
        write(scratch / "logs" / name, content)
    ingest(scratch / "logs", scratch / "lake")
    false, missed, together = wrong_pairs(made, scratch / "logs", scratch / "lake")
    for kind, pairs in (("false", false), ("missed", missed)):
        for first, second in pairs[:_LISTED]:
            print(f"  {kind}: {first} and {second}")
    among = f"{len(made.trainings):,} trainings in {len(made.owners):,} logs"
    yield Result("False joins", among, len(false), 0)
    yield Result("Missed joins, in percent", f"{len(missed)} of {together:,} pairs", 100 * len(missed) / together, 1)


def _seconds_for_restarts(folder: Path, count: int) -> float:
    """Time one folder in which a table and a printed log each hold the same `count` trainings."""
    rng = random.Random(count)
    points = [point for _ in range(count) for point in stretch(rng, 10, 500, rng.uniform(1, 5)).items()]
    write(folder / "logs/metrics.csv", as_csv(points))
    write(folder / "logs/train.log", as_printed(points))
    taken = ingest(folder / "logs", folder / "lake")
    require(query(folder / "lake", "select count(*) from runs") == [(count,)], "the loggers were not paired")
    return taken
