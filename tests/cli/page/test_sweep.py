"""The Sweep view."""

import json

import numpy as np
import pytest
from browser import DENSITIES, IN_BOTH, coverage, serving
from page_logs import csv, reported
from servers import eventually
from support import load, query, run_command

pytestmark = pytest.mark.services

BEST, WORST = "#2f6fde", "#e5681c"
RATES = [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """A grid of five rates and two seeds, and a random search in which one run diverged and one was not scored."""
    random, trials = np.random.default_rng(0), {}
    for at, rate in enumerate(RATES):
        trials |= {f"grid-{at}-{seed}": ({"lr": rate, "seed": seed}, 1 + at + seed / 50) for seed in (0, 1)}
    for at in range(24):
        params = {"lr": 10 ** random.uniform(-5, -1), "dropout": at / 50, "head": ["mlp", "linear"][at % 2]}
        trials[f"random-{at}"] = params, "nan" if at == 5 else round(7 + np.log10(params["lr"]), 4)
    files = {"random-unscored.csv": csv(step=[1, 2], loss=[0.7, 0.6])}
    for name, (params, score) in trials.items():
        files[f"{name}/log.csv"] = csv(step=[1, 2], loss=random.random(2).round(4), val_loss=["", score])
        files[f"{name}/config.json"] = json.dumps(params)
    return load(tmp_path_factory.mktemp("trials"), files)


@pytest.fixture(scope="module")
def served(trials):
    with serving(trials.parent, "-w", trials) as url:
        yield url


def brush(tab, axis, low, high):
    """Drag along an axis, between two shares of its length."""
    (box,) = tab.each(f"[id='brush-{axis}']", "each => each.getBoundingClientRect().toJSON()")
    places = [(box["left"] + 18, box["bottom"] - 10 - share * (box["height"] - 20)) for share in (low, high)]
    tab.page.mouse.move(*places[0])
    tab.page.mouse.down()
    tab.page.mouse.move(*places[1])
    tab.do("mouse.up")


def chosen(tab):
    return tab.each("#list input:checked", "each => each.ariaLabel.slice(6)")


def dot(tab, colour):
    """The middle of the dots in a colour, in CSS pixels."""
    rows, columns = np.nonzero(coverage(tab.pixels("#dots"), colour) > 0.8)
    assert len(rows) > 30 * tab.density**2
    return columns.mean() / tab.density, rows.mean() / tab.density


@IN_BOTH
@DENSITIES
def test_rates_lie_evenly_on_a_log_axis_and_a_brush_greys_the_rest(visit, served, density):
    tab = visit(served, "#view=sweep&q=grid", density=density)
    (left, bottom), middle, (right, top) = (dot(tab, colour) for colour in (BEST, "#18a56f", WORST))
    assert left < right and top < bottom and middle == pytest.approx(((left + right) / 2, (top + bottom) / 2), abs=2)
    tab.do("click", "#log-x")
    assert dot(tab, "#18a56f")[0] == pytest.approx(left + (right - left) / 100, abs=2)
    tab.do("go_back")

    def lines(colour):
        return (coverage(tab.pixels("#lines"), colour) > 0.4).sum()

    assert min(lines(BEST), lines(WORST)) > 300 * density
    brush(tab, "learning_rate", -0.02, 0.3)
    assert chosen(tab) == ["grid-0-0", "grid-0-1", "grid-1-0", "grid-1-1"]
    assert lines(BEST) > 300 * density and lines(WORST) == 0 == (coverage(tab.pixels("#dots"), WORST) > 0.5).sum()


def test_brushes_choose_the_runs_that_sql_finds(visit, served, trials):
    tab = visit(served, "#view=sweep&q=random")
    assert "Left out, without this metric: 1 run." in tab.texts("#brushed")[0]
    brush(tab, "param:head", 0.6, 0.9)
    brush(tab, "param:dropout", 0.5, 1.02)
    wanted = query(
        trials,
        """select run from runs where run in (select run from params where value = 'mlp')
        and run in (select run from params where key = 'dropout' and number > 0.23) order by best_eval_loss""",
    )
    assert chosen(tab) == [run for (run,) in wanted] == chosen(visit(tab.page.url)) and len(wanted) == 6
    headings, *rows = tab.csv("#csv-settings")
    assert headings == ["run", "Learning rate", "dropout", "head", "eval/loss", "in the brushes"]
    assert [row[0] for row in rows if row[-1] == "true"] == chosen(tab) and rows[-1][::4] == ["random-5", "NaN"]
    tab.do("select_option", "#across", "param:dropout")
    scores = dict(query(trials, f"select run, value from ({tab.sql('#sql-scatter')[0]}) join runs using (run_id)"))
    assert tab.csv("#csv-scatter")[1][:3] == [rows[0][0], rows[0][2], str(scores[rows[0][0]])]
    assert coverage(tab.decoded(tab.download("#png-scatter")[1]), BEST).max() > 0.95
    tab.do("click", "#tab-charts")
    assert len(tab.colours()) == 6

    tab.do("go_back")
    tab.do("click", "#unbrush")
    tab.page.focus("#brush-metric")
    for key, count in ("ArrowUp", 3), ("Shift+ArrowUp", 6), ("Escape", 8):
        tab.do("keyboard.press", key)
        assert chosen(tab) == [row[0] for row in rows[:count]]


def test_a_dot_names_its_run_and_opens_it(visit, served):
    tab = visit(served, "#view=sweep&q=grid seed=0")
    corner, (x, y) = tab.page.locator("#dots").bounding_box(), dot(tab, WORST)
    tab.do("mouse.move", corner["x"] + x, corner["y"] + y)
    assert tab.texts("#tooltip .name") == ["grid-4-0"]
    assert tab.rows("#tooltip") == [["Learning rate", "0.1"], ["eval/loss", "5"]]
    tab.do("mouse.click", corner["x"] + x, corner["y"] + y)
    assert tab.page.title() == "grid-4-0 · runlake"


def test_intervals_and_importances_are_the_commands(visit, served, trials):
    def printed(*arguments):
        return json.loads(run_command("sweep", *arguments, "-w", trials, "--json").stdout)

    def shares(tab):
        return [[name, float(share)] for name, share, *_ in tab.csv("[id='csv-params that mattered']")[1:]]

    tab, result = visit(served, "#view=sweep&q=grid"), printed("grid")
    headings, *rows = tab.csv("[id='csv-which settings won']")
    assert headings == ["learning_rate", "runs", "mean", "95% from", "95% to", "best run"]
    assert [[*map(float, row[2:5])] for row in rows] == [
        pytest.approx([group[name] for name in ("mean", "ci_low", "ci_high")]) for group in result["groups"]
    ]
    assert tab.texts(".verdict") == [
        f"The best group is ahead of the next by more than chance (p = {result['p_value']:.2g})."
    ]
    tab.do("fill", "#q", "random")
    assert shares(tab) == [[each["name"], each["share"]] for each in printed("random")["importances"]] != []
    tab.do("select_option", "#group", "param:head")
    assert [row[:2] for row in tab.rows("[aria-label='Which settings won']")] == [
        [group["settings"]["head"], "12"] for group in printed("random", "--by", "head")["groups"]
    ]

    tab = visit(reported(trials), "#view=sweep&q=grid")
    assert shares(tab) == [[each["name"], each["share"]] for each in printed()["importances"]]
    assert "These are of all the report's 35 runs" in tab.texts("#verdict .note")[0]
    tab.do("fill", "#q", "grid-0-0")
    assert tab.texts("#unswept") == ["Fewer than two of the listed runs have this metric."]


@IN_BOTH
def test_a_narrow_window_shows_the_metric_and_the_means(visit, tmp_path):
    files, keys = {}, ["activation", "attention_kind", "normalisation", "positions", "tokenizer"]
    for at in range(3):
        folder = f"a_long_start_that_all_share_{at}"
        params = {key: f"{key}_{at}" for key in keys if (key, at) != ("activation", 0)}
        files[f"{folder}/log.csv"] = csv(step=[1, 2], val_loss=[5.5, 1.25 + at])
        files[f"{folder}/config.json"] = json.dumps(params)
    tab = visit(reported(load(tmp_path, files)), "#view=sweep", width=400)
    eventually(lambda: tab.texts("#verdict td"), 60, 0.05)
    edges = tab.each("#brush-metric, #verdict .mean", "each => each.getBoundingClientRect().right")
    assert len(edges) == 5 and all(100 < edge < 400 for edge in edges)
    assert tab.texts("#verdict a") == ["0", "1", "2"] and tab.rows("#verdict")[0][0] == "not set"
    assert tab.texts("#verdict p.note") == ["By each run's eval/loss."]
    best = tab.csv("[id='csv-which settings won']")[1]
    assert [best[0], *best[-2:]] == ["", "1.25", "a_long_start_that_all_share_0"]
