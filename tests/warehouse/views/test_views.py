import math

import pytest
from stored_rows import build, curve, run

from runlake import connect
from runlake.schemas.published import LAST_LOADS, MACROS, PUBLISHED
from runlake.warehouse.query.definitions import BUILT_IN

A, B, EPOCHS, FORGOTTEN, DEAD = 1, 2, 3, 4, 5


def everyones(**fields):
    return [{"revision": revision} | fields for revision in (A, FORGOTTEN, DEAD)]


def summary(revision, metric, goal, best_value=None, best_step=None, split="eval"):
    return locals() | {"last_step": 99}


def saved(step, on_disk=True, abandoned=False):
    return {"revision": A, "step": step, "path": f"checkpoint-{step}", "on_disk": on_disk, "abandoned": abandoned}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    lake = build(
        tmp_path_factory.mktemp("views"),
        runs=[
            run(
                "a",
                A,
                last_step=55,
                tokens=400,
                config_id="c",
                seed=1,
                runtime_s=110,
                devices=36,
                host="node1",
                tracker_tags=["note=overruled", "draft", "data=a=b", "baseline"],
                files=["/a/state", "/a/events"],
            ),
            run("b", B, last_step=20, tokens=600, config_id="c", seed=2),
            run("epochs", EPOCHS, step_unit="epoch", last_step=99, tokens=900),
            run("forgotten", FORGOTTEN, last_step=99, files=["/gone"], forgotten=True),
        ],
        metrics=[
            *curve(A, [4, 3, math.nan, 1]),
            *curve(A, [100, 200, 100, 200], "num_tokens"),
            *curve(A, [0, 0, 0, 0], "num_input_tokens_seen"),
            *curve(A, [0.1], "learning_rate"),
            *curve(A, [0.1, 0.2, 0.5, 0.5, math.nan], split="eval"),
            *curve(A, [0.9, 0.9, 0.6, 0.7, math.nan], "accuracy", "eval"),
            *curve(B, [8, 7]),
            *curve(B, [300, 600], "tokens_seen"),
            *curve(B, [30, 20], "num_tokens"),
            *curve(EPOCHS, [9]),
            *curve(EPOCHS, [1, 900], "num_tokens"),
            *curve(FORGOTTEN, [0]),
            *curve(FORGOTTEN, [0], split="eval"),
            *curve(DEAD, [0]),
        ],
        run_metrics=[
            summary(A, "loss", "min", 0.1, 10),
            summary(A, "accuracy", "max", 0.9, 10) | {"main_reason": "score", "rank_value": 0.9},
            summary(A, "runtime", None),
            summary(A, "loss", "min", 1, 40, split="train"),
            summary(B, "loss", "min", 5, 20),
            summary(FORGOTTEN, "loss", "min") | {"main_reason": "loss"},
        ],
        token_counters=[
            {"revision": revision, "metric": metric, "first_step": first, "last_step": last, "tokens_before": before}
            for revision, metric, first, last, before in [
                (A, "num_tokens", 10, 20, 0),
                (A, "num_tokens", 30, 40, 200),
                (B, "tokens_seen", 10, 20, 0),
                (EPOCHS, "num_tokens", 10, 20, 0),
                (FORGOTTEN, "num_tokens", 10, 10, 0),
            ]
        ],
        checkpoints=[saved(10, on_disk=False), saved(20, abandoned=True), saved(30), saved(40), saved(50), saved(55)],
        replaced_points=everyones(value=6),
        params=everyones(key="lr", value="1e-3", number=0.001),
        findings=everyones(kind="resumed"),
        files=[{"path": "/a/state", "revision": 8, "format": "lm_eval"}],
        tags=[
            *({"tag_id": name, "run_id": f"id-{name}", "key": "note"} for name in ("a", "forgotten")),
            {"tag_id": "draft", "run_id": "id-a", "key": "draft", "removed": True},
        ],
        parents=[
            {"run_id": "id-b", "parent_run_id": "id-a", "parent_step": 30},
            {"run_id": "id-epochs", "parent_run_id": "id-b"},
        ],
        system_metrics=everyones(metric="cpu_percent", node="", device=-1, value=50),
        doubts=[{"doubt_id": "d", "kind": "same_run", "run_id": "id-a"}],
        benchmarks=[{"revision": 8, "task": "quiz"}, {"revision": 7, "task": "old"}],
        rejects=[{"revision": 8, "line": 3}, {"revision": 7, "line": 4}],
        ingests=[{"runs_added": 3}],
    )
    with connect(lake) as connection:
        yield lambda sql: connection.sql(sql).fetchall()


ANSWERS = {
    "select run_id, run from runs": [("id-a", "a"), ("id-b", "b"), ("id-epochs", "epochs")],
    "select run, count(*) from metrics group by run": [("a", 23), ("b", 6), ("epochs", 3)],
    "select run, value from replaced_points": [("a", 6)],
    "select run, key, value, number from params": [("a", "lr", "1e-3", 0.001)],
    "select run, step, on_disk, abandoned from checkpoints where step < 30": [
        ("a", 10, False, False),
        ("a", 20, True, True),
    ],
    "select run, split from run_metrics where metric = 'loss'": [("a", "eval"), ("a", "train"), ("b", "eval")],
    "select run, metric, best_step, checkpoint_step, checkpoint_value, path from best_checkpoints": [
        ("a", "accuracy", 10, 40, 0.7, "checkpoint-40"),
        ("a", "loss", 10, 30, 0.5, "checkpoint-30"),
        ("b", "loss", 20, None, None, None),
    ],
    "select run, metric, value, reason from main_metrics": [("a", "accuracy", 0.9, "score")],
    "select rank_value from run_metrics where run = 'b'": [(5,)],
    "select run, kind from findings": [("a", "resumed")],
    "select run, step_unit, loss, learning_rate from train_log where step = 10": [
        ("a", "step", 4, 0.1),
        ("b", "step", 8, None),
        ("epochs", "epoch", 9, None),
    ],
    "select run, loss, accuracy, wer from eval_log where step = 10": [("a", 0.1, 0.9, None)],
    "select path, status from files": [("/a/state", "loaded")],
    "select run, path from run_files": [("a", "/a/events"), ("a", "/a/state")],
    "select path, line from rejects": [("/a/state", 3)],
    "select runs_added from ingests": [(3,)],
    "select run, device_hours from runs where device_hours > 0": [("a", 1.1)],
    "select run, seed from hyperparameters": [("a", 1), ("b", 2), ("epochs", None)],
    "select step, mean, runs from mean_curve('b', 'train', 'loss')": [(10, 6, 2), (20, 5, 2), (40, 1, 1)],
    "select max(spread) from mean_curve('c', 'train', 'loss')": [(8**0.5,)],
    "from mean_curve('epochs', 'train', 'loss')": [(10, 9, None, 1)],
    "from at_time(50)": [],
    "select run, task from benchmarks": [(None, "quiz")],
    "select run, key, value from tags": [("a", "baseline", None), ("a", "data", "a=b"), ("a", "note", None)],
    "select run, host, parent_run, parent_step from provenance": [
        ("a", "node1", None, None),
        ("b", None, "a", 30),
        ("epochs", None, "b", None),
    ],
    "select run, generation from lineage('b')": [("a", -1), ("b", 0), ("epochs", 1)],
    "select run, generation from lineage('id-epochs')": [("a", -2), ("b", -1), ("epochs", 0)],
    "select run, node, device, value from system_metrics": [("a", None, None, 50)],
    "select run, kind from doubts": [("a", "same_run")],
    "select run, first_step, tokens_before from token_counters where run <> 'epochs'": [
        ("a", 10, 0),
        ("a", 30, 200),
        ("b", 10, 0),
    ],
    "from at_step(5)": [],
    "from at_step(20)": [("a", 20, 3), ("b", 20, 7)],
    "select run, step, isnan(loss) from at_step(39)": [("a", 30, True)],
    "from at_step(55)": [("a", 40, 1)],
    "from at_step(56)": [],
    "from at_tokens(99)": [],
    "from at_tokens(299)": [("a", 20, 3)],
    "from at_tokens(400)": [("a", 40, 1), ("b", 10, 8)],
    "from at_tokens(6e2)": [("b", 20, 7)],
    "select step, smoothed from curve('a', 'train', 'loss')": [(10, 4), (20, 3.5), (30, 3.5), (40, 8 / 3)],
    "select step, smoothed from curve('a', 'train', 'loss', width := 2)": [(10, 4), (20, 3.5), (30, 3), (40, 1)],
    "from curve('forgotten', 'train', 'loss')": [],
}


@pytest.mark.parametrize("sql", ANSWERS)
def test_answer(ask, sql):
    assert ask(f"{sql} order by all") == ANSWERS[sql]


def test_every_file_is_declared_states_its_grain_and_has_an_answer():
    assert {path.stem for path in BUILT_IN.glob("[!_]*")} == {*PUBLISHED, *MACROS, LAST_LOADS.name}
    for name, table in PUBLISHED.items():
        assert (BUILT_IN / f"{name}.sql").read_text().startswith(f"-- One row per {table.grain}.\n")
    assert [name for name in (*PUBLISHED, *MACROS) if not any(f"from {name}" in sql for sql in ANSWERS)] == []


def test_declared_keys_are_unique(ask):
    for name, table in PUBLISHED.items():
        if table.key:
            assert ask(f"select 1 from {name} group by {', '.join(table.key)} having count(*) > 1") == []
