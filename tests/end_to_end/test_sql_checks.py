"""A team's own checks, and when findings were first seen."""

import json
import re
import shutil

import pyarrow.parquet as pq
import pytest
from support import ROOT, load, query, write

import runlake
from runlake.pipelines.extract import content
from runlake.warehouse.storage.manifest import read_snapshot

LOGS = {"a/metrics.csv": "step,loss\n1,9\n2,7\n", "a/args.json": json.dumps({"lr": 0.5}), "b.csv": "step,loss\n1,3\n"}
HIGH = "select *, 'high' as message, 'train/loss' as metric, last_step as step from runs where final_loss > {};"


def found(report):
    return [(each.run, each.kind, each.severity, each.split, each.metric, each.step) for each in report.findings]


@pytest.mark.slow
def test_rows_are_findings_until_the_query_no_longer_returns_them(tmp_path, monkeypatch):
    logs, lake, copy = tmp_path / "logs", tmp_path / "lake", tmp_path / "copy"
    documented = re.search(r"```sql\n(-- checks/.*?)```", (ROOT / "docs/findings.md").read_text(), re.DOTALL)[1]
    write(lake / "checks" / "lr.sql", documented)
    assert query(load(tmp_path, LOGS), "select run, kind, severity from findings") == [("a", "lr", "warning")]
    first_seen = query(lake, "select epoch(first_seen_at) from findings")
    monkeypatch.setattr(content, "open_listed", None)
    write(lake / "checks" / "high.sql", HIGH.format(5) + " -- That is all.")
    assert found(runlake.ingest(logs, lake, export=copy)) == [("a", "high", "error", "train", "loss", 2)]
    assert pq.read_table(copy / "findings")["kind"].to_pylist() == ["high", "lr"]
    before = read_snapshot(lake).number
    assert not runlake.ingest(logs, lake).findings and read_snapshot(lake).number == before
    write(lake / "checks" / "high.sql", "select run_id, 'seen' as message from findings")
    write(lake / "checks" / "lr.sql", documented.replace("Ours", "Theirs"))
    assert not runlake.ingest(logs, lake).findings
    assert query(lake, "select epoch(first_seen_at) from findings where message like '%Theirs%'") == first_seen
    assert query(lake, "select kind from findings") == [("lr",)]
    shutil.rmtree(lake / "checks")
    runlake.ingest(logs, lake)
    assert query(lake, "from findings") == []


def test_a_broken_check_is_reported_keeps_its_findings_writes_nothing_and_blocks_nothing(tmp_path):
    lake, target = tmp_path / "a [lake]", tmp_path / "a [lake]" / "data" / "stray.csv"
    write(tmp_path / "logs" / "a.csv", LOGS["b.csv"])
    write(lake / "checks" / "typo.sql", HIGH.format(1))
    runlake.ingest(tmp_path / "logs", lake)
    row = "run_id, 'text' as message"
    broken = {
        "typo": ("selct 1", "syntax error"),
        "empty": ("-- Later.", "one query"),
        "two": (f"create table t as select 1; select {row} from runs", "one query"),
        "copy": (f"copy (select 1) to '{target}'", "one query"),
        "nested": (f"with c as (copy (select 1) to '{target}') select {row} from runs", "Error"),
        "outside": (f"select {row} from runs, read_csv('{tmp_path}/logs/a.csv')", "Permission"),
        "columns": ("select run from runs", "run_id and message"),
        "name": ("select run as run_id, 'text' as message from runs", "'a' is not the run_id"),
        "severity": (f"select {row}, 'fatal' as severity from runs", "severity is not one of"),
        "step": (f"select {row}, 'last' as step from runs", "Conversion"),
        "many": (f"select {row} from runs, range(100001)", "more than 100,000 rows"),
        "bytes": (b"\xff\xfe", "decode"),
    }
    for name, (sql, _) in broken.items():
        write(lake / "checks" / f"{name}.sql", sql)
    write(lake / "views" / "ours.sql", "from at_step(1) join runs using (run)")
    write(lake / "checks" / "zzz.sql", f"select {row} from ours")
    report = runlake.ingest(tmp_path / "logs", lake)
    said = dict(re.match(r".*/(\w+)\.sql is broken: (.*)", warning).groups() for warning in report.warnings)
    assert {name: said[name] for name, (_, reason) in broken.items() if reason not in said[name]} == {}
    assert report.ok and len(said) == len(broken) and not target.exists()
    assert query(lake, "select kind from findings order by kind") == [("typo",), ("zzz",)]


def test_an_endless_check_is_stopped(tmp_path):
    endless = "with recursive n as (select 1 as i union all select i + 1 from n) from n"
    write(tmp_path / "lake" / "runlake.toml", "[checks]\ntimeout_s = 0.1\n")
    write(tmp_path / "lake" / "checks" / "a.sql", f"select 'x' as run_id, max(i) as message from ({endless})")
    report = runlake.ingest(write(tmp_path / "a.csv", LOGS["b.csv"]), tmp_path / "lake")
    assert report.runs_added == 1 and "longer than `checks.timeout_s`" in report.warnings[0]


def test_a_finding_is_new_once_however_its_run_grows_or_moves(tmp_path):
    logs, lake, text = tmp_path / "logs", tmp_path / "lake", "step,loss\n1,3.17\n2,2.93\n3,nan\n4,nan\n"
    write(logs / "a" / "metrics.csv", text)
    assert found(runlake.ingest(logs, lake)) == [("a", "non_finite", "error", "train", "loss", 3)]
    times = "select epoch(first_seen_at), (select min(epoch(started_at)) from ingests) from findings"
    [(first_seen, started)] = query(lake, times)
    write(logs / "a" / "metrics.csv", text + "5,nan\n")
    (logs / "a").rename(logs / "b")
    report = runlake.ingest(logs, lake)
    assert report.runs_updated == 1 and not report.findings
    assert query(lake, times) == [(first_seen, started)] and first_seen == started
