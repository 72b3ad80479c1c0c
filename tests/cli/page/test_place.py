"""The page keeps the user's place."""

import json

import pytest
from browser import IN_BOTH, serving
from page_logs import csv, reported
from support import load

import runlake

pytestmark = pytest.mark.services


def box(tab, selector):
    return tab.page.evaluate("selector => document.querySelector(selector).getBoundingClientRect().toJSON()", selector)


@IN_BOTH
def test_back_returns_to_each_search(visit, report):
    tab = visit(report)
    tab.do("keyboard.type", "/calm")
    tab.do("fill", "#q", "trial")
    tab.do("keyboard.press", "Enter")
    tab.do("keyboard.type", " lr=0.015")
    for earlier in "trial", "calm", "":
        tab.do("go_back")
        assert tab.page.evaluate("() => q.value") == earlier


@IN_BOTH
def test_the_zoom_outlasts_a_tick_and_ends_with_the_data(visit, report):
    tab = visit(report, "#q=trial&zoom=300&zoom=400")
    tab.do("click", "[aria-label$='0.0001-2']")
    assert "0.0001-2" not in tab.colours() and round(tab.line("loss", "0.01-1")[0][0]) == 290
    tab.page.focus(".plot")
    for zoom in ["200", "400"], []:
        tab.do("keyboard.press", "-")
        assert tab.state("zoom") == zoom


def test_a_finding_leaves_no_filter_behind(visit, report):
    tab = visit(report, "#metrics=loss")
    tab.do("click", "#list a[title=wav2vec2-asr]")
    tab.do("click", "#finding-0")
    tab.page.wait_for_selector("#tooltip .badge:text-is('best_mismatch')")
    assert tab.page.evaluate("document.activeElement.ariaLabel").startswith("Chart of wer")
    tab.do("click", "#tab-charts")
    tab.do("click", "#list a[title=calm]")
    assert tab.texts("metric-chart h3") == ["loss"]


def test_compare_lets_go_of_runs(visit, report):
    tab = visit(report, "#view=compare&q=trial")
    tab.do("click", "[aria-label=Results] [aria-label^=Remove][aria-label$='0.015-1']")
    tab.do("fill", "#q", "lr=0.01")
    assert tab.texts("#above > .note") == ["Chosen, but not listed: 2 runs. Remove"]
    tab.do("click", "#remove-strays")
    assert tab.texts("[aria-label=Results] th a") == ["1", "2"] and not tab.texts("#above > .note")


def test_a_new_finding_moves_neither_charts_nor_focus(visit, tmp_path):
    columns = {"step": range(40), "loss": [2 - step / 50 for step in range(40)], "aaa": range(40)}
    lake = load(tmp_path, {"a.csv": csv(**columns, val_loss=[1.5] * 40, grad_norm=[1.5] * 40, accuracy=[0.5] * 40)})
    with serving(tmp_path, "-w", lake) as url:
        tab = visit(url)
        order = tab.texts("metric-chart h3")
        tab.chart("grad_norm").locator(".plot").focus()
        with (tmp_path / "logs/a.csv").open("a") as log:
            log.writelines(f"{step},1.2,{step},1.5,nan,0.5\n" for step in range(40, 80))
        runlake.ingest(tmp_path / "logs", lake)
        tab.do("wait_for_selector", "#list .badge:text-is('non_finite')")
        assert tab.texts("metric-chart h3") == order != visit(url).texts("metric-chart h3")
        assert tab.page.evaluate("document.activeElement.ariaLabel").startswith("Chart of grad_norm")


def test_the_focus_stays_clear_of_the_toolbar_and_params_have_a_button(visit, tmp_path):
    columns = {f"metric_{number}": [number, number + 1] for number in range(40)}
    files = {"a/log.csv": csv(step=[1, 2], loss=[2.5, 1.5], **columns), "a/config.json": json.dumps({"lr": 1})}
    tab = visit(reported(load(tmp_path, files)))
    tab.page.focus("#log-metric_30")
    tab.page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 340)")
    for _ in range(3):
        tab.do("keyboard.press", "Shift+Tab")
        assert box(tab, ":focus")["top"] >= box(tab, "#toolbar")["bottom"]
    tab.do("click", "#list a")
    tab.do("click", "#to-Params")
    assert 46 < box(tab, "[aria-label=Params]")["top"] < 1100


@IN_BOTH
def test_a_narrow_window_shows_whole_names_and_the_sorted_column(visit, sweep, tmp_path):
    names = [f"{'a_long_start_' * 2 * bool(n)}{n}_in_the_middle_{n}_{'and_a_long_end' * (n + 1)}" for n in range(3)]
    files = {f"{name}.csv": csv(step=[1, 2], loss=[at + 2.5, at + 0.5]) for at, name in enumerate(names)}
    tab = visit(reported(load(tmp_path, files)), "#smooth=0.6", width=400)
    tab.point_at("loss", 2)
    assert {name for name, *_ in tab.rows("#tooltip")} == set(tab.colours())
    is_cut = "() => [...tooltip.querySelectorAll('td, td *')].some((each) => each.scrollWidth > each.clientWidth + 1)"
    assert not tab.page.evaluate(is_cut) and box(tab, "#tooltip table")["right"] <= 400

    tab = visit(reported(sweep), "#view=table", width=400)
    for column in "param:dropout", "last_step":
        tab.do("select_option", "#sort", column)
        assert (
            box(tab, "#list th")["right"] - 1
            <= box(tab, "[aria-sort]")["left"]
            < box(tab, "[aria-sort]")["right"]
            <= 400
        )


def test_a_narrow_comparison_has_two_whole_names_and_shared_results_first(visit, tmp_path):
    files = {
        "resnet_with_dropout_and_warmup.csv": csv(step=[1, 2], loss=[2.5, 1.5], val_acc=[0.1, 0.2]),
        "transformer_with_rotary_positions.csv": csv(step=[1, 2], loss=[3.5, 0.5]),
    }
    tab = visit(reported(load(tmp_path, files)), "#view=compare", width=400)
    assert [row[0] for row in tab.rows("[aria-label=Results]")] == ["Last train/loss", "Best eval/accuracy"]
    is_cut = "each => each.scrollWidth > each.clientWidth + 1"
    assert not any(tab.each("[aria-label=Results] :is(.scroll, .name, .name *)", is_cut))
