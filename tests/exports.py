"""A warehouse with rows in every table, and a way to compare it with its copies."""

import math
from collections import Counter
from datetime import datetime

from support import FIXTURES, load, state

import runlake
from runlake.schemas.published import PUBLISHED


def trainer_log(steps, scale=1.0):
    history = []
    for step in range(1, steps + 1):
        history.append({"step": step, "epoch": step / 4, "loss": scale / step, "num_input_tokens_seen": 100 * step})
        history.append({"step": step, "epoch": step / 4, "eval_loss": scale / step + 0.1})
    return state(history, max_steps=10)


LOGS = {
    "good/trainer_state.json": trainer_log(4),
    "good/checkpoint-2/trainer_state.json": trainer_log(2),
    "good/config.json": '{"model_type": "bert", "architectures": ["BertModel"], "hidden_size": 768}',
    'it\'s "odd" {é,\\}/metrics.csv': "step,loss,timestamp\n1,1,1700000000.25\n2,nan,1700000001\n3,3,1700000002\n",
    "resumed.csv": "step,loss,grad_norm\n1,5,inf\n2,4,-inf\n3,3,1e-310\n4,2,1\n3,2.5,2\n4,oops,2\n5,0.1,2\n",
    "good/results.json": '{"results": {"quiz": {"acc,none": 0.5}}, "config": {"model_args": "pretrained=good"}}',
    "seed_0/log.csv": "step,loss\n1,6.1\n2,5.6\n3,5.2\n",
    "seed_1/log.csv": "step,loss\n4,4.9\n5,4.7\n",
    "cut/trainer_state.json": "",
    "tracked/run-base.wandb": next((FIXTURES / "provenance").rglob("run-base.wandb")).read_bytes(),
}


def sample_lake(folder):
    lake = load(folder, LOGS)
    runlake.tag("good", lake, set={"note": "it's {é}", "keep": None})
    return lake


def rows_of(table):
    """An Arrow table's rows, in a form in which NaN equals NaN and order does not matter."""

    def comparable(value):
        if isinstance(value, float) and math.isnan(value):
            return ("NaN",)
        return value.timestamp() if isinstance(value, datetime) else value

    return Counter(tuple((name, comparable(value)) for name, value in row.items()) for row in table.to_pylist())


def contents(read):
    """Every published table, given a function from its name to an Arrow table."""
    return {name: rows_of(read(name)) for name in PUBLISHED}


def warehouse_contents(lake):
    with runlake.connect(lake) as connection:
        return contents(lambda name: connection.sql(f"from {name}").to_arrow_table())


def damage_points(lake):
    """Leave the footers sound, so that the fault shows only once rows are being read."""
    for path in (lake / "data" / "metrics").glob("*.parquet"):
        content = path.read_bytes()
        footer = int.from_bytes(content[-8:-4], "little") + 8
        path.write_bytes(content[:4] + b"\xff" * (len(content) - footer - 4) + content[-footer:])
