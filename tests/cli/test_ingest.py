import json
import os
import shlex
import subprocess
import sys

import pytest
from receivers import SECRET, smtp, webhook
from support import COMMAND, EXAMPLES, load, run_command, write


def test_a_first_load_lists_its_runs_and_suggests_a_query_that_works(command, tmp_path):
    done = command("ingest", EXAMPLES, "-w", tmp_path / "my lake")
    assert (done.code, done.err) == (0, "")
    assert "4 runs and 2,321 points" in done.out
    suggested = shlex.split(done.out.partition("Try: runlake")[2])
    assert "wav2vec2-asr" in command(*suggested).out
    assert command("ingest", EXAMPLES, "-w", tmp_path / "my lake").out.startswith("Nothing changed")


def test_json_is_the_report(command, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNLAKE_WAREHOUSE", str(tmp_path / "lake"))
    write(tmp_path / "logs/a.csv", "step,loss\n1,nan\n")
    report = json.loads(command("ingest", tmp_path / "logs", "--json").out)
    assert (report["warehouse"], report["runs_added"], report["points_added"]) == (str(tmp_path / "lake"), 1, 1)
    assert report["runs"][0]["final_loss"] == "NaN"


@pytest.mark.parametrize(
    "fault", [{"bad/trainer_state.json": '{"log_history": [{'}, {"b.csv": "step,loss\n1,2\n2,x\n3,1\n"}]
)
def test_strict_fails_on_a_problem_even_when_nothing_changed(command, tmp_path, fault):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n"} | fault)
    lenient = command("ingest", tmp_path / "logs", "-w", lake)
    assert (lenient.code, next(iter(fault)) in lenient.err) == (0, True)
    assert command("ingest", tmp_path / "logs", "-w", lake, "--strict").code == 1
    assert command("ingest", tmp_path / "logs", "-w", lake, "--strict", "--exclude", "b*").code == 0


def test_a_named_file_that_is_no_log_fails(command, tmp_path):
    done = command("ingest", write(tmp_path / "a.csv", "id,label\n1,0\n"), "-w", tmp_path / "lake")
    assert (done.code, "was not loaded" in done.err) == (1, True)


def test_mistakes_get_a_message_and_touch_nothing(command, tmp_path):
    write(tmp_path / "photos" / "cat.jpg", "")
    mistakes = [
        (("ingest", tmp_path / "nowhere", "-w", tmp_path / "lake"), 2, "no such file or folder"),
        (("ingest", EXAMPLES, "-w", tmp_path / "photos"), 1, "not a runlake warehouse"),
        (("sql", "select 1", "-w", tmp_path / "lake"), 1, "runlake ingest"),
        (("forget", "a", "-w", tmp_path / "lake"), 1, "runlake ingest"),
    ]
    for arguments, code, message in mistakes:
        done = command(*arguments)
        assert (done.code, message in done.err, done.out) == (code, True, "")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["cat.jpg", "photos"]


def test_verify_names_a_damaged_file_and_repair_leads_back_to_a_whole_warehouse(command, tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2\n"})
    assert command("verify", "-w", lake).code == 0
    (damaged,) = (lake / "data" / "metrics").iterdir()
    damaged.write_bytes(b"damaged")
    done = command("verify", "-w", lake)
    assert (done.code, damaged.name in done.out) == (1, True)
    assert command("verify", "--repair", "-w", lake).code == 0
    load(tmp_path, {})
    assert json.loads(command("sql", "select value from metrics", "--format", "json", "-w", lake).out) == [{"value": 2}]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tmp_path):
    import pty
    import subprocess

    screen, terminal = pty.openpty()
    arguments = [COMMAND, "ingest", EXAMPLES, "-w", tmp_path]
    subprocess.run(
        arguments, stdout=subprocess.DEVNULL, stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"}
    )
    assert b"Run folders" in os.read(screen, 1 << 16)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"prefect", "pandera", "pyarrow", "duckdb", "numpy"}),
        (["sql", "select count(*) from metrics"], {"prefect", "pandera", "pyarrow"}),
        (["ingest", EXAMPLES], {"prefect", "pandera", "duckdb", "pandas"}),
    ],
)
def test_commands_import_only_what_they_use(examples, arguments, unwanted):
    done = run_command(
        *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "RUNLAKE_WAREHOUSE": str(examples)}
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported, imported & unwanted) == (0, True, set())


def test_the_process_ends_with_its_output_flushed_its_exit_handlers_run_and_its_status(tmp_path):
    write(tmp_path / "logs/trainer_state.json", "{")
    program = """
import atexit, runlake.cli as cli
def main(real=cli.main):
    atexit.register(print, "handled", end="")
    real()
cli.main = main
cli.run()"""
    arguments = [sys.executable, "-c", program, "ingest", "logs", "--strict"]
    done = subprocess.run(arguments, cwd=tmp_path, env=os.environ | {"PYTHONUNBUFFERED": ""}, capture_output=True)
    assert done.returncode == 1 and b"1 quarantined" in done.stdout and done.stdout.endswith(b"handled")


def test_runs_without_a_loss_get_another_hint_and_a_broken_view_is_one_warning(command, tmp_path):
    write(tmp_path / "logs/results.csv", "epoch,train/box_loss,metrics/mAP50(B)\n1,2.0,0.25\n2,1.0,0.75\n")
    write(tmp_path / "lake/views/bad.sql", "select nothing from runs")
    done = command("ingest", tmp_path / "logs", "-w", tmp_path / "lake")
    assert "0.75" in command(*shlex.split(done.out.partition("Try: runlake")[2])).out
    assert done.err.count("bad.sql") == 1
    (warning,) = json.loads(command("ingest", tmp_path / "logs", "-w", tmp_path / "lake", "--json").out)["warnings"]
    assert "bad.sql was left out" in warning


def test_new_findings_are_printed_and_can_fail_the_command(command, tmp_path):
    log = write(tmp_path / "a.csv", "step,loss\n1,3\n2,nan\n3,nan\n")
    done = command("ingest", log, "-w", tmp_path / "lake", "--fail-on", "error")
    assert done.code == 1 and "1 new finding:\nerror: a: non_finite. train/loss went from 3 to nan" in done.out
    assert "Error: --fail-on error: a (non_finite)" in done.err


def test_a_sample_alert_is_sent_on_request(command, tmp_path):
    with webhook() as hook, smtp() as mail:
        arguments = "notify", "-w", tmp_path, "--notify", hook.url, "--notify", mail.url
        listed = command(*arguments)
        assert "URL 2 of --notify (E-Mail)" in listed.out and not hook.messages
        hook.is_down = True
        done = command(*arguments, "--test")
    assert done.code == 1 and "HTTP 503" in done.err and "This is only a test" in mail.take()[0]
    assert SECRET not in repr([listed, done]) and command("notify", "-w", tmp_path, "--test").code == 2
