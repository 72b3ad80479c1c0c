"""Logs and small tools for the tests of the page."""

import json

import numpy as np
from support import query

import runlake
from runlake.cli.page import render
from runlake.warehouse.query.page import report_data

HOSTILE = "<img src=x onerror=alert(1)><a href='x'>$runs"
SCRIPT = "</script><script>alert(2)</script>{{data}}"
LONG = "a-project-with-a-very-long-name/and-a-long-experiment-in-it/"
NOTES = "a value that is far longer than the sixty characters to which one might cut it, and differs at its end: "
SKEWED = np.random.default_rng(0).exponential(0.9, 100_000).round(5)
SPIKE_AT = 43_217


def csv(**columns):
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


def trial(lr, seed, began):
    steps = range(1, 41)
    rows = [
        {
            "step": 10 * n,
            "epoch": n / 8,
            "timestamp": began + 30 * n,
            "num_tokens": 5000 * n,
            "loss": round(3 / n**0.5 + lr * 20 + seed / 7, 4),
        }
        | ({"eval_loss": round(4 / n**0.5 + lr * 30 + seed / 9, 4)} if n % 10 == 0 else {})
        for n in steps
    ]
    params = {"lr": lr, "seed": seed, "batch": 8, "comment": f"{NOTES}{lr}"} | ({"clip": 1} if lr == 0.015 else {})
    folder = f"{LONG}trial-{lr}-{seed}"
    return {
        f"{folder}/metrics.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        f"{folder}/config.json": json.dumps(params),
    }


def stored(lake, run, x="step", split="train"):
    chosen = f"run like '%{run}' and split = '{split}' and metric = 'loss'"
    sql = f"select {x}, value from metrics where {chosen} order by step"
    return list(map(list, zip(*query(lake, sql), strict=True)))


def reported(lake, name="report.html"):
    """The address of a report of this warehouse."""
    with runlake.connect(lake) as connection:
        (lake.parent / name).write_text(render.render_page(report_data(connection, None, render.VOCABULARY)), "utf-8")
    return (lake.parent / name).as_uri()
