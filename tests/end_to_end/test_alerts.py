"""Who is told of what, and how often. test_schedule.py has the same under a real schedule."""

import json
import logging
import re
import time

import pytest
from receivers import DIVERGING, FALLING, SECRET, timed_log, webhook
from stored_rows import skip_catalog
from support import ROOT, state, write

import runlake
from runlake.pipelines.alerts import outbox, reporter
from runlake.pipelines.alerts.receivers import Receiver, receivers_of
from runlake.pipelines.settings import read_settings

NAN = "step,loss\n1,3.17\n2,nan\n3,nan\n"


@pytest.fixture
def hook(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    skip_catalog(monkeypatch)
    with webhook() as server:
        yield server


def titles(hook):
    return [text.partition("\n")[0].removeprefix("runlake: ") for text in hook.take()]


def live(path, losses, silent_s=0, plan=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(timed_log(losses, time.time() - silent_s, plan))


def test_an_event_is_sent_once_and_outlasts_an_outage_a_kill_and_a_load_without_the_receiver(
    hook, tmp_path, monkeypatch, caplog
):
    def ingest():
        return runlake.ingest("logs", notify=hook.url)

    caplog.set_level(logging.INFO)
    live(tmp_path / "logs" / "a.csv", DIVERGING)
    runlake.ingest("logs")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Receiver, "send", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        ingest()
    hook.is_down = True
    report = ingest()
    assert report.ok and "URL 1 of --notify (JSON): it answered with HTTP 503" in report.warnings[0]
    hook.is_down = False
    live(tmp_path / "logs" / "a.csv", [*DIVERGING, 30])
    assert not ingest().warnings and not ingest().warnings
    [text] = hook.take()
    assert text.startswith("runlake: a: diverged at step 31\n") and "rose from about 0.6" in text
    assert text.endswith(f"runlake show a -w {tmp_path / 'lake'}")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "lake").rglob("*") if path.is_file())
    assert SECRET not in repr(report) + caplog.text and SECRET.encode() not in stored


def test_a_run_stalls_with_no_change_and_only_for_a_load_that_looks_at_it(hook, tmp_path, monkeypatch):
    live(tmp_path / "logs" / "a.csv", FALLING)
    (tmp_path / "other").mkdir()
    runlake.ingest("logs", notify=hook.url)
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "survey", None)
        assert not runlake.ingest("logs", notify=hook.url).warnings
    monkeypatch.setattr(reporter, "time", type("Later", (), {"time": lambda: time.time() + 1000}))
    for path, expected in ("other", []), ("logs", ["a: stalled at step 30 of 100"]), ("other", []), ("logs", []):
        runlake.ingest(path, notify=hook.url)
        assert titles(hook) == expected


def test_a_watched_run_is_reported_however_long_the_loads_have_paused(hook, tmp_path):
    live(tmp_path / "logs" / "a.csv", FALLING, silent_s=3 * 86400)
    [run] = runlake.ingest("logs", notify=hook.url).runs
    assert not hook.messages
    record = tmp_path / "lake" / "alerts.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"watched": [run.run_id], "next_stall": 0}))
    runlake.ingest("logs", notify=hook.url)
    assert titles(hook) == ["a: stalled at step 30 of 100"]


def test_a_failing_load_is_reported_once_until_it_recovers(hook, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    runlake.ingest("logs", notify=hook.url)
    logs.rmdir()
    hook.is_down = True
    for _ in range(2):
        with pytest.raises(runlake.UsageError):
            runlake.ingest("logs", notify=hook.url)
    hook.is_down = False
    logs.mkdir()
    runlake.ingest("logs", notify=hook.url)
    [text] = hook.take()
    assert "logs: no such file or folder" in text and f"runlake ingest {logs} -w" in text
    for _ in range(2):
        assert not runlake.ingest("logs", notify=hook.url, export=write(tmp_path / "taken" / "file", "").parent).ok
    assert titles(hook) == ["The load failed"]


def test_events_are_chosen_and_routed_as_documented(hook, tmp_path, monkeypatch):
    write(
        tmp_path / "lake" / "runlake.toml",
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.S)[1],
    )
    write(tmp_path / "lake" / "checks" / "own.sql", "select run_id, 'Hm.' message, 'warning' severity from runs")
    for name, value in {"TEAM_SLACK": "/team", "NLP_EMAIL": "/nlp", "RUNLAKE_NOTIFY": "/team"}.items():
        monkeypatch.setenv(name, hook.url + value)
    for folder, loss in ("nlp", 1.0), ("vision", 2.0):
        write(tmp_path / "logs" / folder / "done" / "trainer_state.json", state([{"step": 1000, "loss": loss}]))
    write(tmp_path / "logs" / "vision" / "oom" / "metrics.csv", "step,loss\n1,7\n")
    write(tmp_path / "logs" / "vision" / "oom" / "job.out", "Killed\n")
    write(tmp_path / "logs" / "cut" / "trainer_state.json", "")
    runlake.ingest("logs")
    assert [to.rpartition("/")[2] for to, _ in hook.messages] == ["team", "nlp"]
    assert "vision/oom: failed at step 1\nThe last training loss is 7. Killed" in hook.messages[0][1]
    assert titles(hook) == ["2 alerts (1 failed, 1 quarantined)", "2 alerts (1 own, 1 finished)"]


def test_fail_on_judges_the_runs_under_the_paths_and_is_no_failure_of_the_load(hook, tmp_path):
    write(tmp_path / "logs" / "a.csv", NAN)
    (tmp_path / "other").mkdir()
    for _ in range(2):
        [error] = runlake.ingest("logs", notify=hook.url, fail_on="error").errors
        assert "a (non_finite)" in error
    assert runlake.ingest("other", fail_on="warning").ok and titles(hook) == ["a: non_finite at step 2"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"notify": f"slak://{SECRET}"}, "URL 1 of --notify is not"),
        ({"notify": ["json://127.0.0.1:1", SECRET]}, "URL 2 of --notify is not"),
        ({"notify": f"slack://{SECRET}"}, "URL 1 of --notify is not"),
        ({"notify": "json://127.0.0.1:1/${NOT_SET}"}, "variable NOT_SET"),
        ({"notify": "json://127.0.0.1:1", "paths": f"json://127.0.0.1:1/{SECRET}"}, "Put --notify before each"),
        ({"fail_on": "errors"}, "error or warning"),
    ],
)
def test_a_mistake_is_refused_at_the_start_without_showing_the_url(tmp_path, caplog, arguments, reason):
    with pytest.raises(runlake.UsageError, match=reason) as refusal:
        runlake.ingest(**{"paths": tmp_path, "warehouse": tmp_path / "lake"} | arguments)
    assert SECRET not in str(refusal.value) + caplog.text and not (tmp_path / "lake").exists()


def test_the_documented_kinds_of_url_are_understood(tmp_path):
    page = (ROOT / "docs/alerts.md").read_text()
    urls = [re.search(pattern, page)[0] for pattern in ("https://hooks[^']+", "mailtos://[^`]+", "jsons://[^`]+")]
    urls += [
        f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 68}",
        f"https://prod-1.westus.logic.azure.com:443/workflows/{'a' * 32}/triggers/manual/paths/invoke?sig=abc",
    ]
    assert len(receivers_of(urls, read_settings(tmp_path).notify)) == 5


def test_runs_that_only_went_quiet_alert_those_who_ask(hook, tmp_path):
    for trial in range(4):
        losses = [loss * (trial + 1.1) for loss in FALLING]
        live(tmp_path / "logs" / f"trial{trial}" / "metrics.csv", losses, 3600, plan=None if trial else 100)
    live(tmp_path / "logs" / "ancient" / "metrics.csv", FALLING, 3 * 86400, plan=None)
    runlake.ingest("logs", notify=hook.url)
    assert titles(hook) == ["trial0: stalled at step 30 of 100"]
    write(tmp_path / "lake" / "runlake.toml", '[notify]\non = ["stalled", "stopped"]')
    for expected in ["3 alerts (3 stopped)"], []:
        runlake.ingest("logs", notify=hook.url)
        assert titles(hook) == expected


def test_a_doubt_is_sent_once_to_those_who_chose_it(hook, tmp_path):
    write(tmp_path / "lake/runlake.toml", '[notify]\non = ["doubt"]\n')
    for rows in (6, 7):
        write(tmp_path / "logs/a.csv", "seen,loss\n" + "".join(f"{n}0,{1 / n}\n" for n in range(1, rows)))
        runlake.ingest("logs", notify=hook.url)
    [text] = hook.take()
    assert text.startswith("runlake: a: in doubt (guessed_step)\n") and "runlake review -w" in text
