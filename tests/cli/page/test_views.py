"""The page's views, as a report and from the server."""

import json

import numpy as np
import pytest
from browser import IN_BOTH, serving
from page_logs import HOSTILE, LONG, NOTES, SCRIPT, SKEWED, csv, reported, stored
from support import load, query

import runlake
from runlake.warehouse.query import page as queries

pytestmark = pytest.mark.services


def near(pair):
    return tuple(pytest.approx(each, rel=1e-9, abs=1e-6) for each in pair)


def smoothed(values, weight):
    total, norm, result = 0, 0, []
    for value in values:
        total, norm = total * weight + value, norm * weight + 1
        result.append(total / norm)
    return result


@IN_BOTH
def test_each_axis_draws_the_warehouses_values(visit, either, lake):
    tab = visit(either, "#q=trial")
    axes = {
        "step": "step",
        "epoch": "epoch",
        "tokens": "step * 500",
        "elapsed": "(step - 10) * 3",
        "clock": "epoch(wall_time)",
    }
    for axis, x in axes.items():
        tab.do("select_option", "#x", axis)
        assert tab.line("loss", "0.01-2") == near(stored(lake, "0.01-2", x))
        assert tab.line("loss", "0.015-1", dashed=True) == near(stored(lake, "0.015-1", x, "eval"))
        (sql,) = tab.sql("#sql-loss")
        chosen = "run like '%0.01-2' and split = 'train'"
        rows = f"select at_{axis}, value from ({sql}) join runs using (run_id) where {chosen} order by step"
        assert tab.line("loss", "0.01-2") == near(map(list, zip(*query(lake, rows), strict=True)))

    tab.do("select_option", "#x", "step")
    tab.do("fill", "#smooth", "4")
    steps, values = stored(lake, "0.01-2")
    assert tab.line("loss", "0.01-2") == near((steps, smoothed(values, 0.9)))
    tab.point_at("loss", 202)
    assert len(tab.rows("#tooltip")) == 10
    assert ["0.01-2", "train", "200", str(values[19]), f"{smoothed(values, 0.9)[19]:.6g}"] in tab.rows("#tooltip")


def test_a_long_skewed_curve_is_drawn_at_its_mean(visit, either, lake):
    tab = visit(either, "#metrics=loss&smooth=0.999")
    tab.do("click", "#none")
    for name in "skewed", "calm":
        tab.do("check", f"[aria-label='Chart {name}']")
    steps, drawn = tab.line("loss", "skewed")
    exact = np.array(smoothed(SKEWED, 0.999))[np.rint(steps).astype(int)]
    assert len(steps) < 3000 and drawn[100:] == pytest.approx(exact[100:], abs=0.005)
    assert max(drawn[100:]) < min(tab.line("loss", "calm")[1])
    _, band = tab.line("loss", "skewed", how="fill")
    assert (min(band), max(band)) == near((SKEWED.min(), SKEWED.max()))
    assert any(note.startswith("Means and ranges of up to 50 points") for note in tab.notes("loss"))
    tab.point_at("loss", 51_234)
    (row,) = [row for row in tab.rows("#tooltip") if row[0] == "skewed"]
    assert float(row[2]) == SKEWED[int(row[1].replace(",", ""))]


@IN_BOTH
def test_zooming_fetches_every_point_in_all_charts(visit, server):
    tab = visit(server, "#q=skewed")
    tab.drag("loss", 40_000, 55_000)
    for metric in "loss", "noise":
        _, *rows = tab.csv(f"#csv-{metric}")
        steps, values = [int(row[2]) for row in rows], [float(row[3]) for row in rows]
        first, last = steps[0], steps[-1]
        assert abs(first - 40_000) < 300 and abs(last - 55_000) < 300
        assert (steps, values) == near((list(range(first, last + 1)), list(SKEWED[first : last + 1])))
        assert tab.notes(metric) == ["The mean and range of each pixel's points."]


def test_what_is_left_out_is_said(visit, either):
    tab = visit(either, "#q=odd/")
    assert tab.notes("loss") == ["Every train value is NaN or infinite (\u00d7) in odd/nan"]
    assert tab.painted("loss")["crosses"] == 3
    assert tab.notes("reward") == ["Not logged by odd/nan"]
    assert len(tab.chart("reward").evaluate("chart => chart.querySelector('canvas').paths[0].path")) == 4
    tab.do("click", "#log-loss")
    assert "A log scale leaves out the values of 0 and below in odd/signed" in tab.notes("loss")
    assert tab.line("loss", "odd/signed") == near(([1, 2, 4], [100, 10, 1]))
    tab.do("select_option", "#x", "tokens")
    assert any(note.startswith("No tokens") and "odd/signed" in note for note in tab.notes("loss"))
    tab.do("click", "#tab-problems")
    row = tab.rows("[aria-label='Files that did not load']")[0]
    assert tab.texts("#tab-problems .badge") == ["1"]
    assert row[0] == "quarantined" and row[1].endswith("cut/trainer_state.json") and row[2]


def test_names_keep_what_tells_them_apart(visit, sweep):
    tab = visit(reported(sweep), "#q=seed")
    assert set(tab.colours()) == {f"{seed}…" for seed in range(8)}
    tab.do("fill", "#q", "")
    tab.do("click", "#all")
    names = {"other", *(f"a…/seed_{seed}…" for seed in range(8))}
    assert set(tab.colours()) == set(tab.texts("#list tbody a")) == names
    tab.do("select_option", "#group", "param:dropout")
    tab.do("select_option", "#x", "tokens")
    assert set(tab.chart("loss").locator(".note .name").all_text_contents()) == names


def test_a_short_curve_leaves_its_share_of_points_to_the_long(visit, sweep):
    with serving(sweep.parent, "-w", sweep) as url:
        tab = visit(url, "#q=seed")
        assert len(tab.csv("#csv-loss")) == 1 + 8 * 1503 and tab.notes("loss") == []


def test_trimming_shows_the_rest_beside_a_diverged_run(visit, sweep):
    tab = visit(reported(sweep), "#q=seed")
    assert [text for text, *_ in tab.painted("loss")["labels"]][:3] == ["0", "5e14", "1e15"]
    tab.do("click", "#trim-loss")
    assert all(1.5 < value < 4 for _, value, _ in tab.painted("loss")["labels"])
    assert tab.notes("loss") == ["Trimming cuts off the outliers of 7…"]
    assert tab.line("loss", "3…") == near(stored(sweep, "seed_3%"))


def test_a_metric_is_found_by_its_logged_name(visit, sweep):
    tab = visit(reported(sweep), "#metrics=Layers/0/Q.norm")
    assert tab.texts("metric-chart h3") == ["layers_0_q_norm"]


def test_the_table_has_the_params_that_were_swept(visit, sweep):
    tab = visit(reported(sweep), "#view=table")
    headings = set(tab.texts("#list th button"))
    assert {"Learning rate", "dropout", "label"} <= headings and not {"lr", "depth"} & headings


def test_a_curve_that_a_report_cuts_is_not_called_unlogged(visit, lake, monkeypatch):
    monkeypatch.setattr(queries, "_REPORT_CURVES", 1)
    monkeypatch.setattr(queries, "_CURVES_OF_A_RUN", 1)
    tab = visit(reported(lake, "cut.html"), "#q=skewed")
    assert tab.notes("noise") == ["To stay small, this report leaves out the curves that runlake serve has for skewed"]


def test_the_url_is_the_whole_state(visit, report):
    tab = visit(report, "#q=trial")

    def seen(tab):
        controls = [tab.page.input_value(f"#{name}") for name in ("q", "x", "smooth", "sort", "metrics")]
        return controls, tab.colours(), tab.texts("#legend [aria-pressed=false]"), tab.painted("loss")["paths"]

    history = [seen(tab)]
    for action in (
        ("click", "#legend button:has-text('0.015-1')"),
        ("uncheck", "[aria-label$='0.0001-2']"),
        ("select_option", "#x", "epoch"),
        ("fill", "#smooth", "3"),
        ("click", "#log-loss"),
    ):
        tab.do(*action)
        history.append(seen(tab))
    # Dropping a run neither hides another nor changes a colour.
    assert history[2][2] == ["0.015-1"] and history[2][1].items() < history[0][1].items()
    tab.drag("loss", 2, 3)
    zoomed = seen(tab)
    assert zoomed != history[-1] and seen(visit(tab.page.url)) == zoomed
    tab.do("reload")
    assert seen(tab) == zoomed
    for earlier in reversed(history):
        tab.do("go_back")
        assert seen(tab) == earlier

    tab.drag("loss", 200, 300)
    tab.do("fill", "#q", "crashed")
    assert tab.line("loss", "crashed") == near(([1, 2], [7.3, 6.1]))
    tab.do("fill", "#q", "")
    tab.do("click", "#all")
    assert len(set(tab.colours().values())) == 12


def test_search_sort_and_the_table(visit, either, lake):
    tab = visit(either, "#view=table&sort=")

    def names():
        titles = tab.page.locator("#list tbody a").evaluate_all("links => links.map((link) => link.title)")
        return [title.removeprefix(f"{LONG}trial-") for title in titles]

    errors = {"crashed", "odd/nan", "wav2vec2-asr"}
    assert set(names()[:3]) == errors and names()[3] == "0.0001-2"
    for text, expected in {
        "lr=0.01": {"0.01-1", "0.01-2"},
        "LR < 1e-3": {"0.0001-1", "0.0001-2"},
        "seed=2 lr>=0.01": {"0.01-2"},
        "lr!=0.01 trial": {"0.015-1", "0.0001-1", "0.0001-2"},
        "state=failed": {"crashed"},
        "error": errors,
        "015 experiment": {"0.015-1"},
        "tag=owner": {"0.01-2"},
        "eval/wer<0.2": {"wav2vec2-asr"},
        "nothing=1": set(),
    }.items():
        tab.do("fill", "#q", text)
        assert set(names()) == expected, text

    tab.do("fill", "#q", "trial")
    tab.do("click", "#sort-best_eval_loss")
    best = query(lake, "select run from runs where run like '%trial%' order by best_eval_loss")
    assert [f"{LONG}trial-{name}" for name in names()] == [run for (run,) in best]
    tab.do("select_option", "#column", "param:clip")
    rows = {
        row[0]: dict(zip(tab.texts("#list th button:first-child"), [*row[:2], *row[4:]], strict=True))
        for row in tab.rows("#list")
    }
    assert {"clip": "1", "Learning rate": "0.015", "Seed": "1", "State": "stopped"}.items() <= rows["0.015-1"].items()
    assert tab.texts("#list .tag") == [f"owner={HOSTILE}"]
    assert len(query(lake, tab.sql("#sql-runs")[0])) == 5
    tab.do("fill", "#q", "")
    for _ in range(2):
        tab.do("click", "#sort-final_loss")
        assert names()[-1] == "odd/nan"


@IN_BOTH
def test_groups_are_a_mean_with_a_band(visit, report, lake):
    tab = visit(report, "#q=trial&sort=run")
    (steps, first), (_, second) = stored(lake, "0.01-1"), stored(lake, "0.01-2")
    means = [mean for (mean,) in query(lake, f"select mean from mean_curve('{LONG}trial-0.01-1', 'train', 'loss')")]
    for group in "config_id", "param:lr":
        tab.do("select_option", "#group", group)
        assert set(tab.colours()) == {"lr=0.01 (2)", "lr=0.015 (1)", "lr=0.0001 (2)"}
        assert tab.line("loss", "lr=0.01 (2)") == near((steps, means))
        bands = [each["y"] for each in tab.painted("loss")["paths"] if each["how"] == "fill"]
        assert pytest.approx(second + first[::-1]) in bands


def test_groups_share_the_places_and_say_whom_they_lack(visit, tmp_path):
    files = {}
    for number in range(630):
        files[f"{number}/metrics.csv"] = csv(step=[1, 2], loss=[number + 0.7, number + 0.2])
        files[f"{number}/config.json"] = json.dumps({"size": number // 300})
    lake = load(tmp_path, files)
    with serving(tmp_path, "-w", lake) as url:
        tab = visit(url, "#group=param:size")
        assert set(tab.colours()) == {"size=0 (235 of 300)", "size=1 (235 of 300)", "size=2 (30)"}
        assert tab.line("loss", "size=2 (30)") == near(([1, 2], [615.2, 614.7]))


@IN_BOTH
def test_the_comparison_has_just_what_differs(visit, either, lake):
    tab = visit(either, "#view=compare&q=seed=1 lr>=0.01&sort=run")
    assert tab.rows("[aria-label='Params that differ']") == [
        ["comment", f"{NOTES}0.01", f"{NOTES}0.015"],
        ["lr", "0.01", "0.015"],
        ["clip", "—", "1"],
    ]
    (sql,) = tab.sql("[aria-label='SQL of params that differ']")
    assert [key for key, *_ in query(lake, sql)] == ["clip", "comment", "comment", "lr", "lr"]


@IN_BOTH
def test_the_page_of_a_run(visit, either, lake):
    tab = visit(either)
    tab.do("click", "#list a[title$='0.01-1']")
    assert ["lr", "0.01"] in tab.rows("[aria-label=Params]")
    assert tab.rows("[aria-label=Checkpoints]")[0][0] == "400"
    assert tab.rows("[aria-label=Benchmarks]")[0][:4] == ["400", "arc", "acc", "0.25"]
    for title in "Metrics", "Params", "Checkpoints", "Benchmarks", "Files":
        (sql,) = tab.sql(f"[aria-label={title}] [id^=sql]")
        assert len(query(lake, sql)) == len(tab.rows(f"[aria-label={title}]")) > 0


def test_back_returns_to_the_place_and_a_sort_to_the_top(visit, report):
    tab = visit(report, width=400)
    tab.page.focus("#list a[title=calm]")
    link = tab.page.evaluate("document.activeElement.id")
    tab.page.evaluate("scrollTo(0, 150)")
    for action, place in (("keyboard.press", "Enter"), [0, "MAIN"]), (("go_back",), [150, link]):
        tab.do(*action)
        assert tab.page.evaluate("[scrollY, document.activeElement.id || document.activeElement.tagName]") == place
    assert tab.page.evaluate("list.scrollTop") > 0
    tab.do("select_option", "#sort", "final_loss")
    assert tab.page.evaluate("list.scrollTop") == 0


@IN_BOTH
def test_users_text_stays_text(visit, either):
    tab = visit(either, "#q=onerror")
    tab.point_at("loss", 2)
    assert HOSTILE in tab.colours() and HOSTILE in [row[0] for row in tab.rows("#tooltip")]
    for link in "#tab-table", "#tab-sweep", "#tab-compare", "#list a[title^='<img']":
        tab.do("click", link)
        assert not tab.texts("img, a[href=x]")
    assert {HOSTILE: "1", "seed": SCRIPT}.items() <= dict(tab.rows("[aria-label=Params]")).items()


def test_narrow_dark_and_by_keyboard(visit, report):
    tab = visit(report, width=400, color_scheme="dark")
    assert tab.page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 26)"
    for view in "table", "sweep", "compare", "problems", "charts":
        tab.page.focus(f"#tab-{view}")
        tab.do("keyboard.press", "Enter")
        assert tab.page.evaluate("[document.body.dataset.view, document.documentElement.scrollWidth]") == [view, 400]
        if view == "problems":
            reason = tab.page.locator("[data-heading=reason]").first.bounding_box()
            assert reason["x"] + reason["width"] < 400
    tab.do("keyboard.type", "/lr=0.01")
    assert set(tab.colours()) == {"1", "2"}
    assert tab.chart("loss").locator(".u-over").bounding_box()["width"] > 280
    tab.page.focus("[aria-label$='0.01-1']")
    for count in 1, 2:
        tab.do("keyboard.press", "Space")
        assert len(tab.colours()) == count
    tab.chart("loss").locator(".plot").focus()
    for key in "Home", "ArrowRight", "+":
        tab.do("keyboard.press", key)
    assert tab.texts("#tooltip th")[0] == "step 20" and round(tab.line("loss", "1")[0][-1]) == 220
    tab.do("keyboard.press", "0")
    assert len(tab.line("loss", "1")[0]) == 40


def test_a_request_that_failed_is_made_again(visit, server):
    tab = visit(server, "#q=crashed")
    tab.page.route("**/api/problems*", lambda route: route.fulfill(status=503, body="Slow down."), times=1)
    tab.do("click", "#tab-problems")
    assert tab.texts("#alert") == ["Slow down."]
    for view in "charts", "problems":
        tab.do("click", f"#tab-{view}")
    assert tab.texts("#alert") == [""] and tab.rows("[aria-label='Files that did not load']")


def test_a_commit_leaves_tables_scrolled_and_notes_open(visit, tmp_path):
    files = {f"run-{n}/metrics.csv": csv(step=[1, 2], loss=[n + 0.5, n + 0.1]) for n in range(4)}
    files |= {f"run-{n}/config.json": json.dumps({"comment": f"{NOTES}{n}"}) for n in range(4)}
    lake = load(tmp_path, files)
    with serving(tmp_path, "-w", lake) as url:
        table, chart = visit(url, "#view=compare", width=400), visit(url, "#x=tokens")
        scrolled = table.page.locator("[aria-label='Params that differ'] .scroll")
        scrolled.evaluate("box => box.scrollTo(90, 0)")
        chart.do("click", "summary")
        runlake.tag(["run-0"], lake, set={"owner": "me"})
        for tab in table, chart:
            tab.do("wait_for_selector", ".badge.tag")
        assert scrolled.evaluate("box => box.scrollLeft") == 90
        assert chart.page.locator("details[open]").count() == 1


def test_the_page_follows_growing_logs_and_keeps_its_view(visit, tmp_path, place):
    (tmp_path / "logs").mkdir()
    with serving(tmp_path, tmp_path / "logs", "-w", f"{place}/lake", "--every", "1s") as url:
        tab = visit(url)
        (tmp_path / "logs" / "a.csv").write_text(csv(step=[1, 2, 3], loss=[9.1, 8.2, 7.3]))
        tab.do("wait_for_selector", "canvas")
        tab.do("fill", "#smooth", "2")
        tab.do("click", "#log-loss")
        tab.page.focus("#metrics")
        colour = tab.colours()["a"]
        with (tmp_path / "logs" / "a.csv").open("a") as log:
            log.write("4,6.4\n")
        (tmp_path / "logs" / "0.csv").write_text(csv(step=[1, 2], loss=[5.5, 4.4]))
        tab.do("wait_for_selector", "#list td:text-is('6.4')")
        tab.do("wait_for_selector", "#list td:text-is('4.4')")
        assert tab.line("loss", "a") == near(([1, 2, 3, 4], smoothed([9.1, 8.2, 7.3, 6.4], 0.6)))
        assert tab.colours()["a"] == colour != tab.colours()["0"]
        assert tab.page.evaluate("document.activeElement.id") == "metrics"
        assert tab.page.get_attribute("#log-loss", "aria-pressed") == "true"
    tab.page.wait_for_selector("#alert:has-text('does not answer')")
