import json
import time

import numpy as np
import pytest
from browser import Tab, chromium, serving
from firefox import firefox
from page_logs import HOSTILE, LONG, SCRIPT, SKEWED, SPIKE_AT, csv, trial
from support import EXAMPLES, load, run_command

import runlake


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    files = {
        "skewed.csv": csv(step=range(100_000), noise=SKEWED, loss=SKEWED),
        "calm.csv": csv(step=range(0, 100_000, 1000), loss=[1 + n % 2 / 1000 for n in range(100)]),
        "odd/nan.csv": csv(step=[1, 2, 3], loss=["nan"] * 3),
        "odd/signed.csv": csv(step=[1, 2, 3, 4], loss=[100, 10, -1, 1], reward=[1, 1e40, 1e300, 3]),
        "crashed/metrics.csv": csv(step=[1, 2], loss=[7.3, 6.1]),
        "crashed/train.err": 'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\nKeyError: 1\n',
        f"{HOSTILE}/metrics.csv": csv(step=[1, 2], loss=[0.002, 0.001]),
        f"{HOSTILE}/args.json": json.dumps({"seed": SCRIPT, HOSTILE: 1}),
        "cut/trainer_state.json": '{"global_step": 3, "log_history": [{"lo',
        f"{LONG}trial-0.01-1/checkpoint-400/model.safetensors": "weights",
    }
    for at, (lr, seed) in enumerate([(0.01, 1), (0.01, 2), (0.015, 1), (0.0001, 1)]):
        files |= trial(lr, seed, 1.7e9 + 5000 * at)
    files |= trial(0.0001, 2, int(time.time()) - 1200)
    scores = {
        "results": {"arc": {"acc,none": 0.25}},
        "config": {"model_args": f"pretrained={folder}/logs/{LONG}trial-0.01-1/checkpoint-400"},
        "n-shot": {"arc": 0},
    }
    lake = load(folder, files | {"results_2026-01-01T00-00-00.json": json.dumps(scores)})
    runlake.ingest(EXAMPLES / "wav2vec2-asr.txt", lake)
    runlake.tag([f"{LONG}trial-0.01-2"], lake, set={"owner": HOSTILE})
    return lake


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """Runs whose names differ only in the middle, and one that is not theirs."""
    files = {"other.csv": csv(step=[1, 2], loss=[3.1, 2.2])}
    for seed in range(8):
        steps, folder = np.arange(1, 1501), f"{LONG}seed_{seed}_with_a_long_tail_that_all_of_them_share"
        loss = (2 + seed / 10 + 1 / steps) * np.where((steps > 1000) & (seed == 7), 1e15, 1)
        columns = {"step": steps, "loss": loss, "eval_loss": np.where(steps % 500, "", "2.5"), "Layers/0/Q.norm": steps}
        params = {"lr": seed / 8, "dropout": seed % 2 / 10, "depth": 6, "label": f"try-{seed}"}
        files |= {f"{folder}/metrics.csv": csv(**columns), f"{folder}/config.json": json.dumps(params)}
    return load(tmp_path_factory.mktemp("sweep"), files)


@pytest.fixture(scope="module")
def long_curves(tmp_path_factory):
    """A server with two seeds of 100,000 steps, of which one has a spike, and a noisy run."""
    folder, random, steps = tmp_path_factory.mktemp("long"), np.random.default_rng(0), range(100_000)
    files = {"noisy.csv": csv(step=steps, loss=random.normal(5, 1, 100_000).round(4))}
    for seed in 0, 1:
        loss = random.normal(1, 0.02, 100_000).round(4)
        loss[SPIKE_AT] = 1 if seed else 9
        files[f"seed-{seed}/log.csv"] = csv(step=steps, loss=loss)
        files[f"seed-{seed}/config.json"] = json.dumps({"seed": seed, "lr": 0.1})
    with serving(folder, "-w", load(folder, files)) as url:
        yield url


@pytest.fixture(scope="module")
def in_chromium():
    # Playwright holds this thread's event loop, which the tests of other modules need.
    with chromium() as started:
        yield started


@pytest.fixture(scope="session")
def in_firefox():
    with firefox() as started:
        yield started


@pytest.fixture
def browser(request):
    return request.getfixturevalue(f"in_{getattr(request, 'param', 'chromium')}")


@pytest.fixture(scope="session")
def report(lake):
    assert run_command("report", "-w", lake, "-o", lake.parent / "report.html").returncode == 0
    return (lake.parent / "report.html").as_uri()


@pytest.fixture(scope="session")
def server(lake):
    with serving(lake.parent, "-w", lake) as url:
        yield url


@pytest.fixture(params=["report", "server"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def visit(browser):
    """Opens tabs. None may have an error, or ask anything of another address."""
    tabs = []

    def open_tab(url, view="", **options):
        tabs.append((url.partition("#")[0], Tab(browser, url + view, **options)))
        return tabs[-1][1]

    yield open_tab
    for url, tab in tabs:
        tab.close()
        assert (tab.faults, [each for each in tab.requests if not each.startswith(url)]) == ([], [])
