"""What `checkpoints` lets go: for real writers, for simulated trainings, and for set-ups that are easy to misjudge."""

import json
import os
import time

import pytest
from simulated_checkpoints import WRITERS, simulate
from stored_rows import build, curve, run
from support import FIXTURES, load, query, state, write

import runlake
from runlake.pipelines.checks.goals import may_be_score
from runlake.pipelines.model.saved import series_of
from runlake.warehouse.query.checkpoints import on_disk

LONG_AGO = time.time() - 30 * 86400
REAL = json.loads((FIXTURES / "checkpoints.json").read_text())["trainings"]


def lay_out(folder, files):
    """Write files that are given as seconds since a start, and a text or a size."""
    for name, (seconds, content) in files.items():
        path = write(folder / name, "x" * content if isinstance(content, int) else content)
        os.utime(path, (LONG_AGO + seconds,) * 2)


def judged(lake):
    """Return the listed checkpoints by their paths below `logs`."""
    with runlake.connect(lake) as connection:
        return {each["path"].split("/logs/")[-1]: each for each in on_disk(connection, [], may_be_score, series_of)}


def values(lake):
    """Return the evaluation loss that each checkpoint with a certain step is credited with."""
    sql = """
        select path, value from checkpoints join metrics on metrics.run_id = checkpoints.run_id
        where metrics.step = logged_step and split = 'eval' and metric = 'loss'
    """
    return {path.split("/logs/")[-1]: value for path, value in query(lake, sql)}


def log(*losses, metric="eval_loss"):
    return f"step,{metric}\n" + "".join(f"{100 * at},{loss}\n" for at, loss in enumerate(losses, 1))


def history(step, *losses):
    return state([{"step": 100 * at, "eval_loss": loss} for at, loss in enumerate(losses, 1) if 100 * at <= step])


def benchmark(model_args, score, limit=None):
    results = {"results": {"quiz": {"acc,none": score}}, "higher_is_better": {"quiz": {"acc": True}}}
    return json.dumps(results | {"config": {"model_args": model_args, "limit": limit}})


def each_step(*names, steps=(100, 200, 300), size=1000):
    return {name.format(step): "x" * size for step in steps for name in names}


def lightning_log(losses, per_epoch, interval):
    rows = (f"{at // per_epoch},{interval * (at + 1) - 1},{loss}\n" for at, loss in enumerate(losses))
    return "epoch,step,val_loss\n" + "".join(rows)


def timed_log(*losses):
    rows = (f"{100 * at},{LONG_AGO + 600 * at},{loss}\n" for at, loss in enumerate(losses, 1))
    return "step,timestamp,eval_loss\n" + "".join(rows)


ZERO_3 = "checkpoint-{0}/global_step{0}/%szero_pp_rank_%d_mp_rank_00_%s_states.pt"
UNKNOWN = "step unknown: "
# For each set-up: its files, and the reasons to keep each checkpoint in the order of their names.
SET_UPS = {
    "counted-saves": (
        {"metrics.csv": log(0.9, 0.21, 0.5)} | each_step("checkpoints/checkpoint_{}/model.bin", steps=range(3)),
        [UNKNOWN + "its number may count saves or epochs"] * 3,
    ),
    "marked-incomplete": (
        {f"checkpoint-{step}/trainer_state.json": history(step, 0.3, 0.5, 0.6) for step in (100, 200, 300)}
        | each_step("checkpoint-{}/model.safetensors")
        | {"checkpoint-300/checkpoint-is-incomplete.txt": "In progress"},
        ["best loss", "latest complete", "incomplete"],
    ),
    "shards-without-index": (
        {"metrics.csv": log(0.31, 0.51, 0.61)}
        | each_step("checkpoint/step-{}/__0_0.distcp")
        | each_step("checkpoint/step-{}/.metadata", steps=(100, 200)),
        ["best loss", "latest complete", "incomplete"],
    ),
    "truncated-best": (
        {"metrics.csv": log(0.92, 0.52, 0.12)} | each_step("step_{}.pt") | {"step_300.pt": "x" * 900},
        [None, "best complete by loss, latest complete", "best loss, incomplete"],
    ),
    "mid-epoch": (
        {"metrics.csv": lightning_log((0.9, 0.8, 0.2, 0.5, 0.4, 0.3, 0.45, 0.44), 2, 50)}
        | each_step("checkpoints/epoch={}.ckpt", steps=("1-val_loss=0.20", "2-val_loss=0.40", "2-val_loss=0.30")),
        ["best loss", "latest", None],
    ),
    "two-optimizers": (
        {"metrics.csv": lightning_log((0.91, 0.22, 0.53, 0.64), 1, 100)}
        | each_step("checkpoints/epoch={}.ckpt", steps=[f"{n}-step={200 * n + 200}" for n in range(4)]),
        [None, "best loss", None, "latest"],
    ),
    "wrong-score": (
        {"metrics.csv": log(0.93, 0.54, 0.65)}
        | each_step("step_{}.pt", steps=("100-loss=0.11", "200-loss=0.54", "300-loss=0.65")),
        [UNKNOWN + "the score in its name is not in the log", "best loss", "latest"],
    ),
    "version-is-no-score": (
        {"metrics.csv": log(0.94, 0.55, 0.66)} | each_step("llama-3.1-step_{}.pt"),
        [None, "best loss", "latest"],
    ),
    "limited-benchmark": (
        {"metrics.csv": log(0.9, 0.8, 0.7)}
        | each_step("step_{}.pt")
        | {"smoke.json": benchmark("path=limited-benchmark/step_100.pt", 0.8, limit=10)}
        | {f"{n}.json": benchmark(f"path=limited-benchmark/step_{n}00.pt", 0.5 + (n == 2) / 9) for n in (1, 2, 3)},
        [None, "best benchmark", "best loss, latest"],
    ),
    "zero-3": (
        {f"checkpoint-{step}/trainer_state.json": history(step, 0.32, 0.5, 0.6) for step in (100, 200, 300)}
        | each_step(*(ZERO_3 % ("", rank, "model") for rank in (0, 1)), ZERO_3 % ("bf16_", 0, "optim"))
        | each_step(ZERO_3 % ("bf16_", 1, "optim"), steps=[200]),
        ["best loss, no weights", "best complete by loss, latest complete", "no weights"],
    ),
    "fsdp": (
        {f"checkpoint-{step}/trainer_state.json": history(step, 0.33, 0.5, 0.6) for step in (100, 200, 300)}
        | each_step("checkpoint-{}/optimizer_0/__0_0.distcp", "checkpoint-{}/optimizer_0/.metadata")
        | each_step(
            *(f"checkpoint-{{}}/pytorch_model_fsdp_0/{name}" for name in ("__0_0.distcp", ".metadata")), steps=[200]
        ),
        ["best loss, no weights", "best complete by loss, latest complete", "no weights"],
    ),
    "megatron": (
        {"metrics.csv": log(0.34, 0.57, 0.67)} | each_step("iter_0000{}/mp_rank_00/model_optim_rng.pt"),
        ["best loss", None, "latest"],
    ),
    "orbax-in-progress": (
        {"metrics.csv": log(0.35, 0.58, 0.68)}
        | each_step("ckpt/{}/_CHECKPOINT_METADATA", "ckpt/{}/a/d/0f", steps=(100, 200, "300.orbax-checkpoint-tmp")),
        ["best loss", "latest complete", "incomplete"],
    ),
    "old-saves-stripped": (
        {"metrics.csv": log(0.36, 0.59, 0.69)} | each_step("step_{}/model.pt") | {"step_300/optimizer.pt": "x"},
        ["best loss", None, "latest"],
    ),
    "entropy": (
        {"metrics.csv": "step,eval_loss,eval_entropy\n100,0.37,2\n200,0.5,9\n300,0.7,3\n"} | each_step("step_{}.pt"),
        ["best loss", None, "latest"],
    ),
    "two-series": (
        {"metrics.csv": log(0.48, 0.18, 0.78)}
        | each_step("critic_step_{}.pt")
        | each_step("policy_step_{}.pt", steps=(100, 300)),
        [None, "best loss", "latest", "best loss", "latest"],
    ),
    "several-files-a-save": (
        {"metrics.csv": log(0.19, 0.49, 0.79)} | each_step("step_{}_0.pt", "step_{}_1.pt"),
        ["best loss", "best loss", None, None, "latest", "latest"],
    ),
    "vit_model": ({"metrics.csv": log(0.14, 0.44)} | each_step("step_{}.pt", steps=[100]), ["best loss, latest"]),
    "cnn_model": ({"metrics.csv": log(0.74, 0.15)} | each_step("step_{}.pt", steps=[200]), ["best loss, latest"]),
    "diverged": (
        {"metrics.csv": log(0.41, "nan", "nan")} | each_step("step_{}.pt"),
        ["best loss", None, "latest"],
    ),
    "renamed-state": (
        {f"checkpoint-{step}/trainer_state.json": history(step, 0.9, 0.42, 0.6) for step in (200, 300)}
        | {"checkpoint-1/trainer_state.json": history(100, 0.9)}
        | each_step("checkpoint-{}/model.safetensors", steps=(1, 200, 300)),
        [UNKNOWN + "its name and its state disagree", "best loss", "latest"],
    ),
}
# These also give each file's time.
TIMED_SET_UPS = {
    "older-than-its-step": (
        {"metrics.csv": (2400, timed_log(0.9, 0.83, 0.23, 0.53))}
        | {f"step_{n}00.pt": (seconds, 9) for n, seconds in ((2, 5), (3, 1801), (4, 2401))},
        [UNKNOWN + "its time does not fit the log", "best loss", "latest"],
    ),
    "newer-than-its-step": (
        {"metrics.csv": (2400, timed_log(0.9, 0.84, 0.24, 0.54))}
        | {f"step_{n}00.pt": (seconds, 9) for n, seconds in ((1, 1700), (3, 1801), (4, 2401))},
        [UNKNOWN + "its time does not fit the log", "best loss", "latest"],
    ),
    "clock-in-another-zone": (
        {"metrics.csv": (1800 - 7200, timed_log(0.85, 0.25, 0.55))}
        | {f"step_{n}00.pt": (600 * n - 7199, 9) for n in (1, 2, 3)},
        [None, "best loss", "latest"],
    ),
    "left-by-another-training": (
        {"metrics.csv": (900, log(0.26, 0.86, 0.56))}
        | {f"step_{n}00.pt": (seconds, 9) for n, seconds in ((1, 700), (2, 5), (3, 901))},
        [UNKNOWN + "it was not written in the order of steps"] * 2 + ["best loss, latest"],
    ),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deletable")
    for name, (files, _) in SET_UPS.items():
        lay_out(folder / "logs" / name, {path: (0, content) for path, content in files.items()})
    for name, (files, _) in TIMED_SET_UPS.items():
        lay_out(folder / "logs" / name, files)
    for name, training in REAL.items():
        lay_out(folder / "logs/real" / name, training["files"])
    return load(folder, {})


@pytest.fixture(scope="module")
def listed(lake):
    return judged(lake)


@pytest.mark.parametrize("name", SET_UPS | TIMED_SET_UPS)
def test_each_checkpoint_is_kept_for_its_reason(listed, name):
    own = [each for path, each in sorted(listed.items()) if path.startswith(f"{name}/")]
    assert [each["keep"] for each in own] == (SET_UPS | TIMED_SET_UPS)[name][1]
    assert all(each["deletable"] == (each["keep"] is None) for each in own)


def test_the_best_checkpoint_is_complete_and_has_a_certain_step(lake):
    best = dict(query(lake, "select run, parse_filename(path) from best_checkpoints where metric = 'loss'"))
    assert [best[run] for run in ("counted-saves", "truncated-best", "mid-epoch", "two-optimizers", "zero-3")] == [
        None,
        "step_200.pt",
        "epoch=1-val_loss=0.20.ckpt",
        "epoch=1-step=400.ckpt",
        "checkpoint-200",
    ]


def test_real_writers_checkpoints_get_their_own_evaluations_or_none(lake, listed):
    credited, deletable = values(lake), {}
    for name, training in REAL.items():
        own = {path.rpartition("/")[2]: path for path in listed if path.startswith(f"real/{name}/")}
        truth = training["truth"]
        assert own.keys() == {part for path in training["files"] for part in path.split("/") if part in truth}, name
        assert all(listed[path]["complete"] for path in own.values()), name
        for checkpoint, path in own.items():
            if not listed[path]["doubt"]:
                assert credited[path] == pytest.approx(training["losses"][truth[checkpoint]]), path
        deletable[name] = sorted(truth[checkpoint] for checkpoint, path in own.items() if listed[path]["deletable"])
    # The third of six evaluations is the best.
    assert deletable == {name: [0, 1, 3, 4] for name in REAL} | {
        "lightning-best-three": [3],
        "lightning-mid-epoch": [3],
        "lightning-two-optimizers-by-step": [],
        "lightning-mid-epoch-by-epoch": [],
        "accelerate-counted": [],
    }


@pytest.mark.parametrize("seeds", [range(130), pytest.param(range(130, 2600), marks=pytest.mark.slow)], ids=len)
def test_the_true_best_and_the_last_complete_checkpoint_are_never_deletable(tmp_path, seeds):
    trainings = {seed: simulate(seed) for seed in seeds}
    for seed, training in trainings.items():
        lay_out(tmp_path / f"logs/run-{seed}", training.files)
    lake = load(tmp_path, {})
    listed, credited, helped = judged(lake), values(lake), set()
    for seed, training in trainings.items():
        saves = {f"run-{seed}/{save.name}": save for save in training.saves}
        spare = {save for path, save in saves.items() if path in listed and listed[path]["deletable"]}
        if complete := [save for save in training.saves if save.complete]:
            assert spare.isdisjoint([min(complete, key=lambda save: save.loss), complete[-1]]), (seed, training.writer)
        assert all(credited.get(path, save.loss) == save.loss for path, save in saves.items()), (seed, training.writer)
        helped |= {training.writer} if spare else set()
    assert helped == set(WRITERS) - {"accelerate", "lightning-step", "bare-epochs"}, "keeping all is no answer"


def test_what_an_earlier_release_judged_is_kept(tmp_path):
    saved = {"revision": 1, "on_disk": True, "has_weights": True}
    lake = build(
        tmp_path,
        runs=[run("a", 1, status="finished")],
        metrics=curve(1, [0.1, 0.5, 0.9], split="eval"),
        run_metrics=[{"revision": 1, "split": "eval", "metric": "loss", "goal": "min"}],
        checkpoints=[saved | {"path": f"step_{step}.pt", "step": step, "logged_step": step} for step in (10, 20, 30)],
    )
    assert [(each["keep"], each["deletable"]) for each in judged(lake).values()] == [
        ("not checked: ingest its folder", False)
    ] * 3


def test_checkpoints_follow_their_log_onto_the_axis_of_its_twin(tmp_path):
    losses = [round(3 / at + 0.0137 * (at % 3), 6) for at in range(1, 21)]
    rows = "".join(f"{at},{loss}\n" for at, loss in enumerate(losses, 1))
    files = {"a/trainer_state.json": history(2000, *losses), "b/metrics.csv": "step,eval_loss\n" + rows}
    lake = load(tmp_path, files | each_step("b/step_{}.pt", steps=(5, 20)))
    assert query(lake, "select count(*) from runs") == [(1,)]
    assert values(lake) == {"b/step_5.pt": losses[4], "b/step_20.pt": losses[19]}


def test_a_new_training_does_not_take_over_the_checkpoints_of_the_last(tmp_path):
    load(tmp_path, each_step("a/step_{}.pt", steps=(100, 200)) | {"a/metrics.csv": log(0.1, 0.5)})
    lake = load(tmp_path, {"a/metrics.csv": log(0.9, 0.8, 0.7)} | each_step("a/step_{}.pt", steps=[300]))
    assert {path: (each["run"], each["keep"]) for path, each in judged(lake).items()} == {
        "a/step_100.pt": ("a#1", "best loss"),
        "a/step_200.pt": ("a#1", "latest"),
        "a/step_300.pt": ("a", "best loss, latest"),
    }


def test_a_stored_claim_to_a_neighbours_checkpoint_is_dropped(tmp_path, monkeypatch):
    files = {"a_model/metrics.csv": log(0.9, 0.1), "b_model/metrics.csv": log(0.3, 0.7)}
    with monkeypatch.context() as earlier_rules:
        earlier_rules.setattr("runlake.pipelines.attach.checkpoints.lies_beside", lambda path, log: True)
        earlier_rules.setattr("runlake.pipelines.discover.checkpoints._RULES", 0)
        lake = load(tmp_path, files | {"a_model/step_100.pt": "x", "b_model/step_200.pt": "x"})
    claims = "select run, step from checkpoints order by all"
    assert len(query(lake, claims)) == 4
    assert query(load(tmp_path, {}), claims) == [("a_model", 100), ("b_model", 200)]
