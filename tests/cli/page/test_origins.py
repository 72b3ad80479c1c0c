"""Provenance, doubts, the main metric and the last load."""

import time

import pytest
from browser import serving
from page_logs import csv, reported
from support import FIXTURES, load, query

import runlake
from runlake.warehouse.storage.last_loads import record_load
from runlake.warehouse.storage.location import resolve

pytestmark = pytest.mark.services


def test_a_run_has_its_provenance_family_and_machine(visit, tmp_path):
    runlake.ingest(FIXTURES / "provenance" / "wandb", lake := tmp_path / "lake")
    with serving(tmp_path, "-w", lake) as server:
        for url in server, reported(lake):
            tab = visit(url)
            tab.do("click", "#list a[title$=fork]")
            assert tab.rows("[aria-label='Parent and children']") == [["parent", "wandb/base", "2"]]
            tab.do("click", "[aria-label='Parent and children'] a")
            assert tab.rows("[aria-label='Parent and children']") == [["child", "wandb/fork", "2"]]
            assert {"host": "host", "job id": "4242"}.items() <= dict(tab.rows("[aria-label=Provenance]")).items()
            assert ["memory_percent", "6.5323", "6.714"] in tab.rows("[aria-label=Machine]")
    for title in "Parent and children", "Machine":
        (sql,) = tab.sql(f"[aria-label='{title}'] [id^=sql]")
        assert len(query(lake, sql)) == len(tab.rows(f"[aria-label='{title}']"))


def test_a_copied_fix_settles_like_doubts(visit, tmp_path):
    def log(seed):
        return "".join(f"step {n} loss: {3 / n + seed:.4f}\naccuracy: {n / 10 + seed / 50:.4f}\n" for n in range(1, 8))

    lake = load(tmp_path, {f"seed{seed}/train.log": log(seed) for seed in (1, 2)})
    with serving(tmp_path, "-w", lake) as url:
        tab = visit(url, permissions=["clipboard-read", "clipboard-write"])
        tab.do("click", "#list a[title^=seed1]")
        assert tab.texts(".doubt .badge") == ["guessed_split"] and "seed2" not in tab.texts(".doubt pre")[0]
        tab.do("click", "#tab-problems")
        assert tab.texts("#tab-problems .badge") == ["2"] and len(tab.csv("#csv-doubts")) == 3
        tab.do("click", "#copy-fix-0")
        (lake / "runlake.toml").write_text(tab.page.evaluate("navigator.clipboard.readText()"))
        runlake.ingest(tmp_path / "logs", lake)
        tab.page.wait_for_selector(".doubt", state="detached")
    assert query(lake, "select count(*) from run_metrics where split = 'eval'") == [(2,)]


def test_runs_are_ranked_by_their_main_metric(visit, tmp_path):
    files = {
        f"{name}.csv": csv(step=[1, 2], loss=[9, loss], eval_accuracy=[0.1, accuracy])
        for name, loss, accuracy in [("fair", 1.5, 0.6), ("best", 3.5, 0.9), ("poor", 0.5, 0.3)]
    }
    tab = visit(reported(load(tmp_path, files | {"other.csv": csv(step=[1, 2], loss=[0.7, 0.65])})))
    ranked = [["best", "0.9", "eval/accuracy"], ["fair", "0.6", "eval/accuracy"], ["poor", "0.3", "eval/accuracy"]]
    assert tab.csv("#csv-runs") == [["Run", "Main metric", "Ranked by"], *ranked, ["other", "0.65", "train/loss"]]
    tab.do("fill", "#q", "accuracy>0")
    tab.do("click", "#sort-main")
    assert tab.texts("#list tbody a") == ["poor", "fair", "best"] and tab.texts("#sort-main") == ["eval/accuracy"]


def test_the_header_warns_of_an_old_or_failed_load(visit, tmp_path):
    lake, logs = load(tmp_path, {"a.csv": csv(step=[1, 2], loss=[2.5, 1.5])}), str(tmp_path / "logs")
    with serving(tmp_path, "-w", lake) as url:
        tab = visit(url)
        assert tab.texts("#status") == ["Last load just now"] and not tab.texts("#status .warning")
        record_load(resolve(lake), {logs: None}, then := time.time() - 3.5 * 86400, then)
        record_load(resolve(lake), {logs: "The disk is gone."}, time.time(), time.time())
        tab.page.wait_for_selector("#status .badge.warning:text-is('Last load 3 days ago')")
        tab.page.wait_for_selector("#failures:has-text('The disk is gone.')")
    assert visit(reported(lake)).texts("#status .warning") == ["last load 3 days before"]
