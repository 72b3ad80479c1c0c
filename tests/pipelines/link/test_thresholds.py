"""Each threshold of the linker, with logs just on either side of it. All are loaded at once."""

import json
import random

import pytest
from support import load, query

from runlake.pipelines.link import thresholds
from runlake.pipelines.link.compare.params import differing_params

NOON = 1_900_000_000
SIDES = {}


def threshold(joined, apart, runs=(1, 2)):
    """Register the logs that try the threshold of the function's name: `joined` gives one run, and `apart` two."""

    def register(logs):
        SIDES[logs.__name__.upper()] = logs, dict(zip((joined, apart), runs, strict=True))
        return logs

    return register


def table(header, *columns):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def json_lines(header, *columns):
    return "".join(
        json.dumps(dict(zip(header.split(","), row, strict=True))) + "\n" for row in zip(*columns, strict=True)
    )


def steps(first, last):
    return range(first, last + 1, 10)


def flat(rng, count, level=2.0, noise=1e-4):
    return [round(level * (1 + noise * rng.uniform(-1, 1)), 9) for _ in range(count)]


def losses(rng, first, last, **shape):
    return table("step,loss", steps(first, last), flat(rng, len(steps(first, last)), **shape))


def launches(first, second):
    return {"version_0/metrics.csv": first, "version_1/metrics.csv": second}


def far_apart(header, *columns):
    """Two scripts' logs, so that only the last column is compared."""
    return {
        "a/metrics.csv": table(header, *columns),
        "b/metrics.csv": table(f"{header},lr", *columns, [0.1] * len(columns[0])),
    }


@threshold(joined=0.0130, apart=0.0070)
def proof_digits(rng, change):
    # Three changes of 130 units in the last decimal have 6.3 digits, and three of 70 have 5.5.
    start = rng.randint(2, 90) + 0.1234
    return far_apart("step,loss", steps(10, 40), [round(start - at * change, 4) for at in range(4)])


@threshold(joined=300, apart=30)
def max_digits_a_point(rng, units):
    # The first change has 7 digits and counts for 4. The second adds 2.5 or 1.5.
    end = rng.randint(1, 9) * 1e-5 + 0.0123457
    return far_apart("step,loss", steps(10, 30), [round(value, 7) for value in (end + 1.1, end + units * 1e-7, end)])


@threshold(joined=5, apart=4)
def min_distinct_scores(rng, distinct):
    scores = [round(rng.random(), 6) for _ in range(distinct)]
    return far_apart("step,accuracy", steps(10, 100), (scores * 3)[:10])


@threshold(joined=0.2, apart=0.3)
def same_call_s(rng, delay):
    loss = [round(rng.uniform(1, 9), 3) + 0.0003]
    return {
        "a/metrics.csv": table("step,timestamp,loss", [1], [NOON], loss),
        "b/log.jsonl": json_lines("step,timestamp,loss", [1], [NOON + delay], loss),
    }


@threshold(joined=15, apart=25)
def rerun_gap_s(rng, gap):
    values = flat(rng, 10, noise=0.3)
    return {
        "a/metrics.csv": table("step,timestamp,loss", steps(10, 100), range(NOON, NOON + 10), values),
        "b/metrics.csv": table(
            "step,timestamp,loss,lr", steps(10, 100), range(NOON + gap, NOON + gap + 10), values, [0.1] * 10
        ),
    }


@threshold(joined=3, apart=2)
def min_shifted_match(rng, shared):
    values = [round(rng.randint(1, 90) + 0.01, 2)]
    values += [round(values[0] + 0.03 * at, 2) for at in range(1, 8)]
    return {
        "metrics.csv": table("step,loss", steps(10, 80), values),
        "log.jsonl": json_lines("loss", values[-shared:]),
    }


@threshold(joined=2, apart=4)
def min_placed_share(rng, rows_between):
    # The loss has 4 of 10 points, or 4 of 16. Only its rows have a step in the table.
    values, rows = [round(rng.randint(1, 90) + 0.01, 2)], []
    values += [round(values[0] + change, 2) for change in (0.02, 0.05, 0.03)]
    for at, value in enumerate(values):
        rows += [{"loss": value}, *({"reward": rng.random()} for _ in range(rows_between - 1 if at < 3 else 0))]
    return {
        "metrics.csv": table("step,loss", [1, 2, 4, 5], values),
        "log.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
    }


@threshold(joined=500, apart=700)
def part_lead_s(rng, lead):
    return {
        "train.csv": table("step,timestamp,loss", steps(10, 50), range(NOON, NOON + 5), flat(rng, 5)),
        "val.csv": table("step,timestamp,loss", steps(10, 50), range(NOON - lead - 4, NOON - lead + 1), flat(rng, 5)),
    }


@threshold(joined=900, apart=1200)
def part_reach(rng, last):
    return {"train.csv": losses(rng, 10, 500), "val.csv": losses(rng, 10, last)}


@threshold(joined=18, apart=13)
def late_intervals(rng, first):
    later = range(first, first + 100, 10)
    return launches(table("step,loss", [0, 10], flat(rng, 2)), table("step,loss", later, flat(rng, 10)))


@threshold(joined=80, apart=50)
def earliest_share(rng, first):
    return {"metrics.csv": losses(rng, 10, 1000) + losses(rng, first, 1200).partition("\n")[2]}


@threshold(joined=540, apart=550)
def missed_points(rng, first):
    return launches(losses(rng, 10, 500), losses(rng, first, 900))


@threshold(joined=4, apart=6)
def clock_skew_s(rng, overlap):
    clocks = range(NOON - 49, NOON + 1), range(NOON - overlap, NOON - overlap + 50)
    both = zip((steps(10, 500), steps(510, 1000)), clocks, strict=True)
    return launches(*(table("step,timestamp,loss", *each, flat(rng, 50)) for each in both))


@threshold(joined=1.13, apart=1.17)
def near_share(rng, factor):
    return launches(losses(rng, 10, 500), losses(rng, 510, 900, level=2 * factor))


@threshold(joined=3.6, apart=4.6)
def noise_widths(rng, level):
    # The earlier loss ends near 1.8 with a noise of 0.48, so four widths above it are 3.7.
    noisy = [round(rng.gauss(2 + 0.2 * (-1) ** at, 0.001), 6) for at in range(50)]
    return launches(table("step,loss", steps(10, 500), noisy), losses(rng, 510, 900, level=level))


@threshold(joined=0.0400, apart=0.0200)
def repeated_digits(rng, change):
    # Two repeated changes of 400 units in the last decimal have 5.2 digits, and two of 200 have 4.6.
    level = rng.randint(5, 90) + 0.1234
    earlier = [round(level + change * (at % 2), 4) for at in range(50)]
    later = [*earlier[-4:-2], *(round(value, 4) for value in flat(rng, 40, level=level + 0.1, noise=0.001))]
    return {
        "first/metrics.csv": table("step,loss", steps(10, 500), earlier),
        "second/metrics.csv": table("step,loss", steps(470, 880), later),
    }


@threshold(joined=280, apart=220)
def abandoned_share(rng, first):
    return launches(losses(rng, 10, 500), losses(rng, first, 900))


@threshold(joined=600, apart=650, runs=(1, 3))
def retry_share(rng, last):
    # The last launch does 490 steps from the checkpoint, and the one before it 90 or 140.
    whole = flat(rng, 51, noise=0.05)
    tries = (
        table("step,loss", steps(490, end), [*whole[-3:], *flat(rng, len(steps(520, end)))]) for end in (last, 1000)
    )
    return launches(table("step,loss", steps(10, 510), whole), next(tries)) | {"version_2/metrics.csv": next(tries)}


@pytest.fixture(scope="module")
def run_counts(tmp_path_factory):
    files = {
        f"{name}/side{side}/job/{path}": text
        for name, (logs, sides) in SIDES.items()
        for side, value in enumerate(sides)
        for path, text in logs(random.Random(f"{name} {value}"), value).items()
    }
    lake = load(tmp_path_factory.mktemp("thresholds"), files)
    counted = """
        select split_part(run, '/', 1), split_part(run, '/', 2), count(*)
        from runs where duplicate_of is null group by all
    """
    return {(name, side): count for name, side, count in query(lake, counted)}


@pytest.mark.parametrize("name", [name for name in vars(thresholds) if name.isupper()])
def test_the_verdict_changes_at_the_threshold(run_counts, name):
    assert [run_counts[name, side] for side in ("side0", "side1")] == list(SIDES[name][1].values())


@pytest.mark.parametrize(("end", "differing"), [(800, []), (600, ["schedule.end"])])
def test_a_resume_may_stretch_a_schedule_with_the_plan(end, differing):
    before, after = {"max_steps": 400, "schedule.end": 400}, {"max_steps": 800, "schedule.end": end}
    assert differing_params(before, after, resuming=True) == differing


@pytest.mark.parametrize(("other", "differing"), [("images/val", []), ("False", ["val"])])
def test_two_loggers_may_use_one_name_for_a_switch_and_a_path(other, differing):
    assert differing_params({"val": True}, {"val": other}, across_loggers=True) == differing
