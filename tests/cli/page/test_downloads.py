"""Tables and charts as CSV. The PNG is judged by its pixels, in test_truth.py."""

import json

import pytest
from browser import IN_BOTH
from page_logs import LONG, NOTES, SKEWED, csv, reported, stored
from support import load, query

pytestmark = pytest.mark.services


@IN_BOTH
def test_the_table_downloads_as_it_is_on_the_screen(visit, either, lake):
    tab = visit(either, "#view=table&q=trial&sort=best_eval_loss&reverse=true&columns=param:clip&rows=3")
    headings, *rows = tab.csv("#csv-runs")
    assert headings == tab.texts("#list th > button:first-child, #list th:not(:has(button))")
    worst = query(lake, "select run, best_eval_loss from runs where run like '%trial%' order by best_eval_loss desc")
    assert [(row[0], float(row[headings.index("Best eval loss")])) for row in rows] == worst[:3]
    assert [row[headings.index("clip")] for row in rows] == ["1", "", ""]
    assert [row[0] for row in tab.csv("#csv-all")[1:]] == [run for run, _ in worst]


def test_every_other_table_downloads_too(visit, report):
    tab = visit(report, "#view=compare&q=seed=1 lr>=0.01&sort=run")
    assert tab.csv("[aria-label='Download params that differ as CSV']") == [
        ["param", f"{LONG}trial-0.01-1", f"{LONG}trial-0.015-1"],
        ["comment", f"{NOTES}0.01", f"{NOTES}0.015"],
        ["lr", "0.01", "0.015"],
        ["clip", "", "1"],
    ]
    for link in "#tab-compare", "#list a[title$='0.01-1']", "#tab-problems":
        tab.do("click", link)
        titles = tab.texts(".card:has(table) h2")
        for title in titles:
            headings, *rows = tab.csv(f"[aria-label='{title}'] [id^=csv]")
            assert [len(row) for row in rows] == [len(headings) for _ in tab.rows(f"[aria-label='{title}']")]
        assert titles


def test_text_is_safe_in_a_spreadsheet(visit, tmp_path):
    params = {"a": "=1+1", "b": " @SUM(A1)", "c": -0.5, "d": 'x,"y"\nz', "e": "-e 1", "f": "1;=2", "g": "名前", "+h": 1}
    files = {"=run/log.csv": csv(step=[1, 2], loss=[-2.5, -3.5]), "=run/config.json": json.dumps(params)}
    tab = visit(reported(load(tmp_path, files)))
    assert tab.csv("#csv-runs") == [["Run", "train/loss"], ["'=run", "-3.5"]]
    assert tab.csv("#csv-loss")[1] == ["'=run", "train", "1", "-2.5"]
    tab.do("click", "#list a")
    guarded = {"a": "'=1+1", "b": "' @SUM(A1)", "c": "-0.5", "e": "'-e 1", "'+h": "1"}
    assert dict(tab.csv("#csv-params")[1:]) == {key: params[key] for key in "dfg"} | guarded


@IN_BOTH
def test_a_chart_downloads_the_points_in_view(visit, either, lake):
    tab = visit(either, "#q=trial-0.01-2&zoom=100&zoom=200")
    headings, *rows = tab.csv("#csv-loss")
    assert headings == ["run", "split", "step", "loss"]
    for split in "train", "eval":
        points = zip(*stored(lake, "0.01-2", split=split), strict=True)
        wanted = [[f"{LONG}trial-0.01-2", split, str(step), str(value)] for step, value in points if 100 <= step <= 200]
        assert [row for row in rows if row[1] == split] == wanted

    tab.do("fill", "#q", "skewed")
    headings, *rows = tab.csv("#csv-loss")
    columns = {name: [float(row[at]) for row in rows] for at, name in enumerate(headings) if at > 1}
    assert (sum(columns["points"]), max(columns["highest"])) == (len(SKEWED), SKEWED.max())
