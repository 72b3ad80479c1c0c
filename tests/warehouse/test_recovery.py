"""The advice of `verify` is real: a repair and an ingest bring back all that the logs still hold."""

import pytest
from buckets import copy
from stored_rows import skip_catalog
from support import FIXTURES, load, state, write

import runlake
from runlake.schemas.published import PUBLISHED
from runlake.schemas.stored import PURGED_FILES, STORED, TAGS
from runlake.warehouse.storage.manifest import read_snapshot
from runlake.warehouse.verify import verify

HISTORY = [{"step": step, "loss": 9 / step, "eval_loss": 10 / step} for step in (10, 20)]
LOGS = {
    "lr=0.1/checkpoint-10/trainer_state.json": state(HISTORY[:1]),
    "lr=0.1/checkpoint-20/trainer_state.json": state(HISTORY),
    "resumed.csv": "step,loss\n1,4\n2,3\n3,2.5\n2,2.9\n3,oops\n4,nan\n5,1\n",
    "results.json": '{"results": {"quiz": {"acc,none": 0.5}}, "config": {"model_args": "pretrained=lr=0.1"}}',
    "seed_0/log.csv": "step,loss\n1,6.1\n2,5.6\n3,5.2\n",
    "seed_1/log.csv": "step,loss\n4,4.9\n5,4.7\n",
    "tuned/metrics.csv": "step,loss,num_tokens\n1,0.4,100\n2,0.3,200\n",
    "tuned/args.json": '{"model_name_or_path": "lr=0.1/checkpoint-10"}',
    "demo.db": (FIXTURES / "provenance/trackio/demo.db").read_bytes(),
    "twin/a.csv": "step,loss\n1,2.3141\n2,1.7182\n3,1.4142\n4,1.1235\n",
    "twin/b.csv": "step,loss,lr\n1,2.3141,1\n2,1.7182,1\n3,1.4142,1\n",
}


def answers(lake):
    with runlake.connect(lake) as connection:
        names = [name for name in PUBLISHED if name != "ingests"]
        timeless = "select columns(lambda name: name <> 'first_seen_at')"
        return {
            name: connection.sql(f"select t::varchar from ({timeless} from {name}) t order by all").fetchall()
            for name in names
        }


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovery")
    write(folder / "lake" / "checks" / "any.sql", "select run_id, 'text' as message from runs")
    return folder, answers(load(folder, LOGS))


@pytest.mark.parametrize(
    "table", [table for table in STORED.values() if table not in (TAGS, PURGED_FILES)], ids=lambda table: table.name
)
@pytest.mark.slow
def test_any_table_comes_back(loaded, place, monkeypatch, table):
    skip_catalog(monkeypatch)
    folder, before = loaded
    lake = copy(folder / "lake", place / "lake")
    file = read_snapshot(lake).files(table)[-1]
    (lake / file.path).write_bytes(b"junk")
    assert [problem.path for problem in verify(lake, repair=True)] == [str(lake / file.path)]
    runlake.ingest(folder / "logs", warehouse=lake)
    assert verify(lake) == []
    assert answers(lake) == before


def test_damaged_tags_are_said_to_be_lost_and_take_nothing_with_them(loaded, place):
    folder, before = loaded
    lake = copy(folder / "lake", place / "lake")
    runlake.tag("resumed", lake, set="keep")
    (lake / read_snapshot(lake).files(TAGS)[0].path).write_bytes(b"junk")
    (problem,) = verify(lake, repair=True)
    assert "no log can restore" in problem.advice and answers(lake) == before
