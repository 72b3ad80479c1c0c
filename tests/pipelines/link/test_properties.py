"""What must hold of the linker for any trainings, tried on seeded simulations."""

import random
import shutil
from contextlib import suppress

import pytest
from simulated_launches import LAYOUTS, in_layout, mixed, relaunched, stretch, wrong_pairs
from simulated_trainings import as_csv
from support import load, query, write

import runlake
from runlake.pipelines.load.explanation import explain_links

CURVES = """
    select list((step, round(value, 6)) order by step) from metrics join runs using (run_id)
    where duplicate_of is null and metric = 'loss' group by run_id
"""
EVERY_POINT = "select step, value from metrics union select step, value from replaced_points"
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))]


def curves(lake):
    return sorted(points for (points,) in query(lake, CURVES))


def everything(lake, where="true"):
    tables = ("runs", "metrics", "replaced_points", "params", "findings", "doubts")
    return {table: query(lake, f"from {table} where {where} order by all") for table in tables}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_layout_gives_the_same_runs(tmp_path, seed):
    rng = random.Random(seed)
    for layout in LAYOUTS:
        made = in_layout([relaunched(rng, launches) for launches in (1, 2, 4)], layout, layout.__name__)
        lake = load(tmp_path / layout.__name__, made.files)
        assert curves(lake) == made.curves, layout.__name__


@pytest.mark.parametrize("purges", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_loading_and_purges_between_loads_change_no_run(tmp_path, seed, purges):
    rng, made = random.Random(seed), mixed(seed, 30)
    turn = {folder: rng.randrange(3) for folder in sorted({name.rpartition("/")[0] for name in made.files})}
    for now in range(3):
        lake = load(tmp_path, {name: text for name, text in made.files.items() if turn[name.rpartition("/")[0]] == now})
        if purges:
            shutil.rmtree(tmp_path / "logs")
    assert wrong_pairs(made, tmp_path / "logs", lake)[:2] == ([], [])
    assert curves(lake) == made.curves


@pytest.mark.parametrize("seed", SEEDS)
def test_unrelated_runs_change_no_existing_run(tmp_path, seed):
    made, others = mixed(seed, 20, "team/old_"), mixed(seed + 100, 100, "team/new_")
    lake = load(tmp_path, made.files)
    before = everything(lake)
    load(tmp_path, others.files)
    ids = ", ".join(f"'{row[0]}'" for row in before["runs"])
    assert everything(lake, f"run_id in ({ids})") == before
    assert curves(lake) == sorted(made.curves + others.curves)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_of_loads_merges_and_splits_loses_a_point_or_a_param(tmp_path, seed):
    rng, made = random.Random(seed), mixed(seed, 1)
    lake = load(tmp_path, made.files)
    points, params = set(), set()

    def stored_params():
        runs = [run_id for (run_id,) in query(lake, "select distinct run_id from params")]
        replaced = (each for run_id in runs for each in explain_links(run_id, lake).replaced_params)
        return {*query(lake, "select key, value from params"), *replaced}

    def some_runs(count):
        names = [name for (name,) in query(lake, "select run from runs order by run")]
        with_params = [name for (name,) in query(lake, "select distinct run from params order by run")]
        return list({rng.choice(with_params), *rng.sample(names, count)})

    def merge():
        runlake.merge(sorted(some_runs(2)), lake)

    def split():
        joined = query(
            lake, "select run from run_files where path not like '%.yaml' group by run having count(*) > 1 order by run"
        )
        for (name,) in rng.sample(joined, len(joined)):
            with suppress(runlake.UsageError):
                runlake.split(name, lake)
                break

    def overwrite():
        name = rng.choice([name for name in made.owners if name.endswith(".csv")])
        write(
            tmp_path / "logs" / name,
            "step,loss\n" + "".join(f"{step},{9 * rng.random()}\n" for step in range(10, 90, 10)),
        )
        load(tmp_path, {name.replace("metrics.csv", "args.yaml"): f"dataset: set{rng.randrange(10**6)}\n"})

    def purge():
        for folder in rng.sample(sorted((tmp_path / "logs/team").iterdir()), 2):
            shutil.rmtree(folder)
        load(tmp_path, {})

    actions = [merge, merge, split, split, overwrite, purge] * (2 if seed else 1)
    for action in rng.sample(actions, len(actions)):
        points |= set(query(lake, EVERY_POINT))
        params |= stored_params()
        action()
        assert points <= set(query(lake, EVERY_POINT)), action.__name__
    assert params <= stored_params()


def test_many_trainings_of_one_length_in_one_log_stay_apart(tmp_path):
    rng = random.Random(0)
    trainings = [list(stretch(rng, 10, 500, rng.uniform(1, 5)).items()) for _ in range(60)]
    lake = load(tmp_path, {"metrics.csv": as_csv([point for each in trainings for point in each])})
    assert curves(lake) == sorted(trainings)
