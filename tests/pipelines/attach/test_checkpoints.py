"""Any history, saved as any set of checkpoints and copied from a page in any way, loads as exactly its points."""

import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EXAMPLES, load, query, state

import runlake

DECORATIONS = [
    lambda lines: "\n".join(lines),
    lambda lines: "\r\n".join(f"| {line.strip()} | |" for line in lines),
    lambda lines: "40 lines\n2 KiB\n" + "".join(f"|\n{line.strip()}\n|\n||\n" for line in lines),
    lambda lines: "owner/model\n" + "".join(f"{n}{line}" for n, line in enumerate(lines, 1)),
    lambda lines: "\n".join(f"{n:>4}\t{line}" for n, line in enumerate(lines, 1)),
    lambda lines: "The state:\n```json\n" + "\n".join(lines) + "\n```\n",
]
ENTRIES = st.dictionaries(st.sampled_from(["loss", "grad_norm", "eval_loss", "rewards/x"]), st.floats(), min_size=1)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(ENTRIES, min_size=1, max_size=6), st.data())
def test_checkpoints_load_as_exactly_the_points_of_their_history(entries, data):
    history = [entry | {"step": 5 * n} for n, entry in enumerate(entries, 1)]
    saved = data.draw(st.permutations(sorted(data.draw(st.sets(st.integers(1, len(history)))) | {len(history)})))
    files = {
        f"exp/checkpoint-{5 * count}/trainer_state.json": data.draw(st.sampled_from(DECORATIONS))(
            state(history[:count]).splitlines()
        )
        for count in saved
    }
    with tempfile.TemporaryDirectory() as folder:
        rows = query(load(Path(folder), files), "select run, key, step, value from metrics")
    logged = [("exp", key, entry["step"], value) for entry in history for key, value in entry.items() if key != "step"]
    assert sorted(map(repr, rows)) == sorted(map(repr, logged))


def test_the_examples_load_with_their_known_values(tmp_path):
    report = runlake.ingest(EXAMPLES, tmp_path)
    assert (report.total_runs, report.total_points, report.problems) == (4, 2321, [])
    assert query(tmp_path, "select run, points, last_step, status, tokens from runs order by run") == [
        ("gaudi-lora", 1200, 2000, "incomplete", None),
        ("loss-csv", 372, 12400, "unknown", None),
        ("sft-scratch", 607, 500, "incomplete", 1123551),
        ("wav2vec2-asr", 142, 15630, "finished", None),
    ]
    ((total,),) = query(tmp_path, "select sum(value) from metrics where key = 'loss'")
    assert math.isclose(total, 210.1044 + 12.763180240988731 + 744.9594 + 17.6368)
