import gzip
import json
from base64 import b64decode

import pytest
from support import load

from runlake.warehouse.query import page as queries


@pytest.fixture
def embedded(command, tmp_path):
    def write(lake, *runs):
        assert command("report", *runs, "-w", lake, "-o", tmp_path / "r.html").code == 0
        text = (tmp_path / "r.html").read_text("utf-8")
        data = json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])
        return data | {"curves": json.loads(gzip.decompress(b64decode(data["curves"])))}

    return write


def in_order(curve, column):
    return [value for _, value in sorted(zip(curve["step"], curve[column], strict=True))]


def test_buckets_keep_means_spikes_gaps_and_ends(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "_REPORT_BUCKETS", 100)
    special = {701: 90, 702: -90, 1503: "nan"}
    values = [special.get(step, 1 + step % 7 / 10) for step in range(3000)]
    timed = "step,loss,num_tokens,elapsed_s\n1,4,100,10\n2,3,200,20\n3,2,100,10\n4,1,200,20\n"
    files = {"a.csv": "step,loss\n" + "".join(f"{step},{value}\n" for step, value in enumerate(values)), "b.csv": timed}
    rows = [each for each in embedded(load(tmp_path, files))["curves"] if each["metric"] == "loss"]
    ends, resumed, long = sorted(rows, key=lambda each: len(each["step"]))
    assert (in_order(ends, "step"), in_order(ends, "value"), ends["mean"]) == ([0, 2999], [values[0], values[-1]], None)
    steps = in_order(long, "step")
    assert steps == [*range(50, 3000, 50), 2998]
    assert (sum(long["points"]), sum(long["finite"]), min(long["low"]), max(long["high"])) == (2998, 2997, -90, 90)
    total = sum(mean * count for mean, count in zip(long["mean"], long["finite"], strict=True))
    assert total == pytest.approx(sum(value for value in values[1:-1] if value != "nan"))
    assert in_order(long, "value") == [values[step] for step in steps]
    # Counters carry on over a resume.
    assert (in_order(resumed, "at_tokens"), in_order(resumed, "at_elapsed")) == ([100, 200, 300, 400], [10, 20, 30, 40])


def test_a_report_holds_the_named_runs_and_is_small(embedded, examples, tmp_path):
    data = embedded(examples, "loss-csv")
    assert ([run["run"] for run in data["runs"]], data["total"]) == (["loss-csv"], 4)
    assert "gaudi" not in json.dumps(data)
    assert sum(len(curve["step"]) for curve in embedded(examples)["curves"]) == 2321 - 5  # Five are final results.
    assert (tmp_path / "r.html").stat().st_size < 300_000
