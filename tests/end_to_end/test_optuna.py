"""Studies that the real Optuna ran. `fixtures/make_optuna_fixtures.py` says what each did."""

import gzip
import json
import math
import shutil

import pytest
from support import FIXTURES, query, run_command

import runlake


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optuna")
    for packed in shutil.copytree(FIXTURES / "optuna", folder / "logs").rglob("*.db.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    assert runlake.ingest(folder / "logs", folder / "lake").ok
    return folder / "lake"


def trials(lake, study):
    """Return the name, state and formats of the run of each trial, by its number."""
    rows = query(
        lake,
        f"""
        select number::int, runs.run, state, list(distinct files.format order by files.format)
        from runs join params using (run_id) join run_files using (run_id) join files on files.path = run_files.path
        where key = 'optuna.trial' and runs.run like '{study}/%' group by all
        """,
    )
    return {number: tuple(rest) for number, *rest in rows}


def test_a_trial_has_its_params_and_results(lake):
    params = dict(query(lake, "select key, value from params where run = 'alone/study/tune/trial-1'"))
    assert params["activation"] in ("relu", "gelu") and params["optuna.user_attrs.host"] == "node1"
    sql = "select metric, goal, last_value from run_metrics where run = 'alone/study/tune/trial-1' order by metric"
    assert query(lake, sql) == [("latency", "min", math.inf), ("quality", "max", 0.75)]
    reported = query(lake, "select value::text from metrics where run = 'alone/study/a/b/trial-0' order by step")
    assert reported == [("1.5",), ("nan",), ("-inf",)]
    assert query(lake, "select count(*) from runs where run like 'alone/study/tune/%'") == [(3,)]


def test_each_trial_joins_its_own_log(lake):
    assert trials(lake, "best_only") == {n: (f"best_only/trial_{n}", "finished", ["csv", "optuna"]) for n in range(12)}
    assert trials(lake, "trainer") == {n: (f"trainer/out/run-{n}", "finished", ["optuna", "trainer"]) for n in (0, 1)}
    states = enumerate(["finished", "stopped", "failed", "finished"])
    printed = {n: (f"printed/study/tune/trial-{n}", state, ["console", "optuna"]) for n, state in states}
    assert trials(lake, "printed") == printed
    assert query(lake, "select count(*) from runs where run not like 'alone/%' and run not like 'by_%'") == [(18,)]


def test_a_drawn_param_alone_is_a_doubt(lake):
    assert {formats[0] for *_, formats in trials(lake, "by_params").values()} == {"optuna"}
    messages = [message for (message,) in query(lake, "select message from doubts where kind = 'same_run'")]
    for number, folder in enumerate(["wren", "lark", "kite"]):
        assert sum(f"trial-{number} and by_params/{folder} " in message for message in messages) == 1


def test_studies_with_opposite_directions_are_ranked_apart(lake):
    board = json.loads(run_command("runs", "--sort", "summary/objective", "--json", "-w", lake).stdout)
    ranked = [(run["goal"], run["value"]) for run in board if run["value"] is not None]
    lowest_first = sorted(each for each in ranked if each[0] == "min")
    assert len(lowest_first) == 15 and ranked == lowest_first + sorted({*ranked} - {*lowest_first}, reverse=True)
    swept = json.loads(run_command("sweep", "--metric", "summary/objective", "--json", "-w", lake).stdout)
    assert sum(group["runs"] for group in swept["groups"]) == 15
    assert swept["groups"][0]["best_run"] == "best_only/trial_4"
