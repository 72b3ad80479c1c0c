"""A project folder with no logs in it, loaded beside an earlier release.

    uv run benchmarks/other_files.py EARLIER_RUNLAKE [--files 100000]

EARLIER_RUNLAKE is that release's `runlake` command. Prints the ratios of wall and processor time, and exits with 1 if
the tree gives a run, a reject or a quarantined file, or loads more slowly than it did.
"""

import argparse
import json
import random
import resource
import sys
import tempfile
from pathlib import Path

import logs
from measure import REPEATS, RUNLAKE, ratio, require, seconds

import runlake

FILES_A_FOLDER = 100
WORDS = "the a of model step loss was good bad epoch train test we saw rain city 3 12 2019 0.5".split()  # noqa: SIM905


def sentence(chance: random.Random) -> str:
    return " ".join(chance.choices(WORDS, k=12))


def source_code(chance: random.Random) -> str:
    return "".join(f"def step_{n}(batch):\n    loss = model(batch) * {chance.random():.3f}\n\n" for n in range(30))


def boxes(chance: random.Random) -> str:
    return "".join(f"{chance.randrange(80)}{f' {chance.random():.6f}' * 4}\n" for _ in range(chance.randint(1, 9)))


def annotation(chance: random.Random) -> str:
    shapes = [{"label": "cat", "points": [chance.randrange(640) for _ in range(8)]} for _ in range(4)]
    return json.dumps({"image": "a.jpg", "width": 640, "shapes": shapes}, indent=2)


def review(chance: random.Random) -> str:
    return "".join(f"{sentence(chance)}.\n" for _ in range(15))


def readings(chance: random.Random) -> str:
    return "id,height,weight,label\n" + "".join(f"{n},{chance.random():.3f},{n % 7},{n % 2}\n" for n in range(100))


def examples(chance: random.Random) -> str:
    return "".join(json.dumps({"prompt": sentence(chance), "reward": chance.random()}) + "\n" for _ in range(30))


def tokens(chance: random.Random) -> str:
    return "".join(f"{word}\tO\n" for word in chance.choices(WORDS, k=300))


def predictions(chance: random.Random) -> str:
    return "".join(f"{n},{chance.random():.6f}\n" for n in range(100))


# How many of every 50 folders are of each kind, the files' path, and their content.
KINDS = [
    (10, "src/{folder}/module_{file}.py", source_code),
    (10, "env/lib/python3.11/site-packages/{folder}/module_{file}.py", source_code),
    (8, "data/images/{folder}/{file}.jpg", lambda _: "not text"),
    (8, "data/labels/{folder}/{file}.txt", boxes),
    (4, "data/annotations/{folder}/{file}.json", annotation),
    (4, "data/reviews/{folder}/{file}.txt", review),
    (1, "docs/{folder}/{file}.md", review),
    (1, "data/pages/{folder}/{file}", review),
    (1, "data/readings/{folder}/{file}.csv", readings),
    (1, "data/examples/{folder}/{file}.jsonl", examples),
    (1, "data/tokens/{folder}/{file}.txt", tokens),
    (1, "submissions/{folder}/{file}.csv", predictions),
]


def write_folder(root: Path, folder: int) -> None:
    chance = random.Random(folder)
    kinds = [(path, content) for share, path, content in KINDS for _ in range(share)]
    pattern, content = kinds[folder % len(kinds)]
    for file in range(FILES_A_FOLDER):
        path = root / pattern.format(folder=folder, file=file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content(chance))
    if pattern.startswith("env/"):
        (root / "env" / "pyvenv.cfg").write_text("home = /usr/bin\n")


def load(command: Path, tree: Path, lake: Path) -> tuple[float, float]:
    """Seconds of wall time and of processor time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall = seconds(command, "ingest", tree, "-w", lake)
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=REPEATS)
    options = parser.parse_args()
    tree = logs.written(f"other-{options.files}", options.files // FILES_A_FOLDER, write_folder)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for repeat in range(options.repeats):
            ours.append(load(RUNLAKE, tree, Path(scratch, f"ours-{repeat}")))
            theirs.append(load(options.earlier, tree, Path(scratch, f"theirs-{repeat}")))
        with runlake.connect(Path(scratch, "ours-0")) as connection:
            for found in ("runs", "rejects", "files where status = 'quarantined'"):
                require(not connection.execute(f"from {found}").fetchall(), f"the tree gave {found}")
    kinds = zip(("wall", "processor"), zip(*ours, strict=True), zip(*theirs, strict=True), strict=True)
    results = [ratio(f"{options.files:,} other files, {kind} time", new, old, 1) for kind, new, old in kinds]
    for each in results:
        print(each)
    return not all(each.holds for each in results)


if __name__ == "__main__":
    sys.exit(main())
