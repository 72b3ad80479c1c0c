import json
import math

from support import FIXTURES, load, query, state

(WRITTEN,) = (FIXTURES / "lighteval").rglob("results_*.json")


def test_the_scores_that_lighteval_wrote_find_their_run(tmp_path):
    run = {"nlp/exp/checkpoint-20/trainer_state.json": state([{"step": 20, "loss": 1.5}])}
    lake = load(tmp_path, run | {f"evals/{WRITTEN.name}": WRITTEN.read_text()})
    assert query(lake, "select task, metric, value, stderr, shots, goal from benchmarks order by all") == [
        ("all", "acc", 0.5, None, None, "max"),
        ("all", "ppl", math.exp(2), None, None, "min"),
        ("quiz:_average", "acc", 0.5, None, 5, "max"),
        ("quiz:easy", "acc", 0.75, 0.25, 5, "max"),
        ("quiz:hard", "acc", 0.25, 0.25, 5, "max"),
        ("spelling", "ppl", math.exp(2), None, 5, "min"),
    ]
    named = "select distinct run, step, partial, strftime(evaluated_at, 'results_%Y-%m-%dT%H-%M-%S') from benchmarks"
    assert query(lake, named) == [("nlp/exp", 20, False, WRITTEN.name[:27])]


def test_earlier_versions_and_odd_files(tmp_path):
    general = {"lighteval_sha": "?", "max_samples": 8, "model_name": "acme/x"}
    group = {"metric_name": ["em", "ter"], "higher_is_better": {"em": True, "ter": False}}
    results = {"custom|quiz|0": {"em": 1, "ter": 0.5, "note": "x"}, "empty": None}
    old = {"config_general": general, "results": results, "config_tasks": {"custom|quiz": {"metric": [group, "em"]}}}
    lake = load(tmp_path, {"a.json": json.dumps(old), "b.json": json.dumps({"config_general": general, "results": []})})
    assert query(lake, "select task, metric, shots, goal, partial from benchmarks order by all") == [
        ("custom|quiz", "em", 0, "max", True),
        ("custom|quiz", "ter", 0, "min", True),
    ]
    assert query(lake, "select reason from files where status = 'skipped'") == [("it holds no scores.",)]
