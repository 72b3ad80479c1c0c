"""Invented secrets, planted wherever text can get in, and looked for wherever it can get out."""

import hashlib
import json
import shutil

import pytest
from leaks import files_with, text_of
from receivers import webhook
from support import FIXTURES, load, query, run_command, state, write

import runlake
from runlake.common.redaction import redact_name
from runlake.pipelines.discover.sources import exists
from runlake.warehouse.export import export
from runlake.warehouse.verify import verify

# Every secret begins so, and one search finds any of them.
MARK = "9c4e7a"
COMMIT = "3f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b"

ERRORS = """subprocess.CalledProcessError: Command '['wandb', 'login', 'KEY']' returned non-zero exit status 1.
subprocess.CalledProcessError: Command 'wandb login --relogin KEY' returned non-zero exit status 1.
subprocess.CalledProcessError: Command 'curl -u bob:WEAK https://x.invalid' returned non-zero exit status 1.
subprocess.CalledProcessError: Command 'docker login -u bob -p WEAK' returned non-zero exit status 1.
requests.exceptions.HTTPError: 404 Client Error: Not Found for url: https://discord.com/api/webhooks/123456789/KEY
requests.exceptions.ConnectionError: HTTPSConnectionPool(host='x.invalid', port=443): with url: /services/T0/B0/KEY
requests.exceptions.HTTPError: 400 Client Error for url: https://api.telegram.org/bot123456789:KEY/sendMessage
OSError: https://storage.invalid/x?X-Goog-Signature=WEAK
OSError: cannot reach redis://:WEAK@cache.invalid:6379/0
RuntimeError: token=b'WEAK'
ValueError: Invalid API key KEY
KeyError: 'KEY'
FileNotFoundError: [Errno 2] No such file or directory: '/out/hub_token=WEAK/last.pt'
RuntimeError: {'headers': {'X-Vendor': 'KEY'}, 'env': [{'name': 'DB_PASS', 'value': 'WEAK'}]}"""

CONFIG = f"""git_commit: {COMMIT}
env:
  - name: WANDB_API_KEY
    value: KEY
  - {{name: DB_PASS, value: WEAK}}
notify_url: https://discord.com/api/webhooks/123/KEY
auth: [bob, WEAK]
pairs: [[password, WEAK]]
mixed: [[api_key, WEAK], {{lr: 1}}]
argv: [train.py, --hub_token, WEAK]
exports: [HF_TOKEN=WEAK]
setup: vendor-cli configure KEY
data: https://bob:WEAK@data.invalid/d.tar?sig=WEAK
model_name_or_path: https://bob:WEAK@models.invalid/tiny
output_dir: /out/hub_token=KEY/run
mixture: {{"https://bob:WEAK@data.invalid/a": 0.5}}
"""


def plant(text):
    """Put a different secret in the place of each KEY and WEAK."""
    for number in range(text.count("KEY") + text.count("WEAK")):
        random = hashlib.sha1(f"{number} {text}".encode()).hexdigest()
        text = text.replace("_KEY", "_\0").replace("KEY", MARK + random[:34], 1).replace("_\0", "_KEY")
        text = text.replace("WEAK", MARK + random[:3], 1)
    return text


def table(seed, steps=8):
    return "step,loss\n" + "".join(f"{step},{(seed + 3) / step + seed:.4f}\n" for step in range(1, steps + 1))


def planted_logs():
    logs = {}
    for number, error in enumerate(ERRORS.split("\n")):
        printed = "".join(f"step {step} loss {(number + 30) / step + number:.4f}\n" for step in range(1, 9))
        logs[f"e{number}/train.log"] = f'{printed}Traceback (most recent call last):\n  File "t.py", line 1\n{error}\n'
    history = [{"step": step, "loss": 9.7 / step, "eval_loss": 9.9 / step} for step in (10, 20)]
    scores = {"results": {"arc": {"acc,none": 0.5}}, "config": {"model_args": "pretrained=/m/token=KEY,token=WEAK"}}
    group = plant("hf_token=KEY")
    logs |= {
        "p/metrics.csv": table(1),
        "p/config.yaml": CONFIG,
        "lr=0.1,hub_token=KEY/metrics.csv": table(2),
        "files/password=WEAK.csv": table(3),
        "hf_" + MARK + "Ab1" * 10 + "/metrics.csv": table(4),
        "wandb-key-KEY/broken/trainer_state.json": '{"log_history": [{"step": 1, "KEY',
        "api_key=KEY/checkpoint-20/trainer_state.json": state(history, best_model_checkpoint="/o/api_key=KEY/best"),
        "rows/log.jsonl": '{"step": 1, "loss": 2.5}\nlogin with KEY\n{"step": 2, "loss": 1.5}\n{"KEY": oops}\n',
        "cells/metrics.csv": table(5) + "9,KEY\n10,0.5,https://bob:WEAK@x.invalid\n11,0.4\n",
        "keys/log.jsonl": '{"step": 1, "loss": 2.2, "eval/hub_token=KEY/acc": 0.5}\n{"step": 2, "loss": 1.1}\n',
        "groups/sweep.csv": "run,step,loss\n" + "".join(f"{group},{n},{7 / n}\nb,{n},{8 / n}\n" for n in (1, 2, 3)),
        "evals/results_1.json": json.dumps(scores),
    }
    return {plant(name): plant(text) for name, text in logs.items()}


def test_no_planted_secret_reaches_the_warehouse_an_export_the_report_or_an_alert(tmp_path):
    logs, lake, out = planted_logs(), tmp_path / "lake", tmp_path / "out"
    assert str(logs).count(MARK) >= 45
    for name, text in logs.items():
        write(tmp_path / "logs" / name, text)
    write(lake / "runlake.toml", '[notify]\non = ["failed", "quarantined"]\n')
    with webhook() as hook:
        hook.is_down = True
        report = runlake.ingest(tmp_path / "logs", lake, workers=1, notify=hook.url)
        # A digest quotes only some of the events, and the record of what is owed has them all.
        assert text_of(lake / "alerts.json").count("redacted") >= len(ERRORS.split("\n"))
        assert files_with(MARK, lake) == []
        hook.is_down = False
        assert not runlake.ingest(tmp_path / "logs", lake, workers=1, notify=hook.url).changed
        (message,) = hook.take()
    assert "redacted" in message and MARK not in message and MARK not in repr(report)
    runlake.tag("p", lake, set={"hub_token": plant("WEAK"), "commit": COMMIT})
    export(str(lake), str(out / "parquet"))
    assert run_command("report", "-w", lake, "-o", out / "page.html").returncode == 0
    assert files_with(MARK, lake) == files_with(MARK, out) == []
    assert query(lake, "select count(error) from runs") == [(len(ERRORS.split("\n")),)]
    assert query(lake, f"select key from params where value = '{COMMIT}'") == [("git_commit",)]
    assert query(lake, "select key from tags where value <> '[redacted]'") == [("commit",)]


def test_folders_that_differ_only_in_a_secret_stay_apart_and_are_recognised_again(tmp_path):
    first, second = plant("lr=0.1,hub_token=KEY"), plant("lr=0.1,hub_token=WEAK")
    lake = load(tmp_path, {f"{first}/metrics.csv": table(1), f"{second}/metrics.csv": table(2)})
    runs = dict(query(lake, "select run, run_id from runs"))
    assert runs.keys() == {redact_name(first), redact_name(second)}
    assert query(lake, "select distinct key, value from params order by 1") == [
        ("hub_token", "[redacted]"),
        ("lr", "0.1"),
    ]
    load(tmp_path, {f"{first}/metrics.csv": table(1, 12)})
    assert query(lake, "select run_id from runs where points = 12") == [(runs[redact_name(first)],)]
    paths = [path for (path,) in query(lake, "select path from files")]
    assert list(map(exists, paths)) == [True, True]
    (tmp_path / "logs" / first).rename(tmp_path / "logs" / "renamed")
    assert sum(map(exists, paths)) == 1
    load(tmp_path, {})
    assert query(lake, "select run_id from runs where run = 'renamed'") == [(runs[redact_name(first)],)]
    runlake.ingest(tmp_path / "logs", tmp_path / "other", exclude=f"*{second.partition(',')[2]}")
    assert query(tmp_path / "other", "select run from runs") == [("renamed",)]


def test_a_secret_in_a_remote_path_is_an_alias_too(tmp_path):
    fsspec = pytest.importorskip("fsspec")
    url = plant(f"memory://{tmp_path.name}/token=KEY")
    fsspec.filesystem("memory").pipe(plant(f"{url}/api_key=KEY/metrics.csv"), table(1).encode())
    assert runlake.ingest(url, tmp_path, workers=1).points_added == 8
    assert runlake.ingest(url, tmp_path, workers=1).runs_added == 0
    assert files_with(MARK, tmp_path) == []


def test_the_upgrade_redacts_what_format_2_stored_and_removes_the_old_files_at_once(tmp_path):
    """Format 2's code wrote the fixture from `planted_logs`. Never write it anew."""
    lake = shutil.copytree(FIXTURES / "format-2-secrets", tmp_path / "lake")
    history = "select run_id, count(*), round(sum(value), 6) from metrics group by all order by all"
    before, holders = query(lake, history), {path.split("/")[1] for path in files_with(MARK, lake) if "/" in path}
    assert holders >= {"runs", "params", "files", "rejects", "checkpoints", "ingests", "tags"}
    load(tmp_path, {})
    assert files_with(MARK, lake) == [] and verify(lake) == [] and query(lake, history) == before
    # The stored paths are those that a listing now gives, so the same logs would be recognised.
    stored = {path.partition("/logs/")[2] for (path,) in query(lake, "select path from files")}
    assert stored >= {redact_name(name) for name in planted_logs() if not name.startswith("keys/")}


def test_an_alert_that_an_earlier_release_still_owed_is_redacted_before_it_is_sent(tmp_path):
    lake = load(tmp_path, {"a/train.log": planted_logs()["e10/train.log"]})
    with webhook() as hook:
        hook.is_down = True
        runlake.ingest(tmp_path / "logs", lake, notify=hook.url)
        write(lake / "alerts.json", plant((lake / "alerts.json").read_text().replace("[redacted]", "KEY")))
        assert files_with(MARK, lake) == ["alerts.json"]
        hook.is_down = False
        runlake.ingest(tmp_path / "logs", lake, notify=hook.url)
        (message,) = hook.take()
    assert "Invalid API key" in message and MARK not in message
