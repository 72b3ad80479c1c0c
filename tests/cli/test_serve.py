import asyncio
import json
import os
import socket
import subprocess
import sys

import httpx
import pytest
from browser import serving
from servers import eventually
from support import load, run_command

from runlake.cli.page.loader import BackgroundLoader
from runlake.cli.page.serve import token_for
from runlake.cli.page.server import application
from runlake.errors import UsageError
from runlake.warehouse.query.newest import LatestConnection

TOKEN = "a-token-for-the-tests"


def client_of(lake, token=None):
    app, cookies = application(LatestConnection(str(lake)), BackgroundLoader(), "127.0.0.1", token), httpx.Cookies()

    async def send(path, method="GET", headers=None, **question):
        options = {"base_url": "http://127.0.0.1:6116", "cookies": cookies.jar, "follow_redirects": True}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), **options) as client:
            params = {"q": json.dumps(question)} if question else None
            return await client.request(method, path, headers=headers, params=params)

    return lambda *arguments, **options: asyncio.run(send(*arguments, **options))


def test_the_server_only_reads_and_takes_no_sql(examples):
    ask = client_of(examples)
    ids = [run["run_id"] for run in ask("/api/index").json()["runs"]]
    assert len(ask("/api/curves", runs=ids, metric="loss").json()) == 6
    assert ask("/api/curves", runs=ids, metric="loss' or '1'='1").json() == []
    assert ask("/api/files", runs=["') or ('1'='1", "$runs"]).json() == []
    for wrong in {"axis": "step+1"}, {"low": "0"}, {"buckets": 10**9}, {"sql": "select 1"}, {"runs": None}:
        assert ask("/api/curves", **{"runs": ids, "metric": "loss"} | wrong).status_code == 400
    assert [ask(path).status_code for path in ("/api/metrics", "/api/index?q={", "/runlake.duckdb")] == [400, 400, 404]
    assert ask("/api/ranked", measure="eval/loss' or '1'='1").json() == []
    assert [ask("/api/sweep", **wrong).status_code for wrong in ({"by": "x'; --"}, {"listed": "?"})] == [400, 400]
    assert ask("/api/index", "POST").status_code == 405
    hosts = "localhost:9000", "127.0.0.1", "other.example", "localhost.other.example"
    assert [ask("/api/version", headers={"Host": host}).status_code for host in hosts] == [200, 200, 400, 400]


def test_any_address_but_loopback_needs_a_token(examples, monkeypatch):
    monkeypatch.delenv("RUNLAKE_TOKEN", raising=False)
    assert (token_for("127.0.0.1"), token_for("::1")) == (None, None)
    assert len({token_for("0.0.0.0"), token_for("0.0.0.0"), token_for("192.0.2.1"), None}) == 4
    monkeypatch.setenv("RUNLAKE_TOKEN", TOKEN)
    ask = client_of(examples, token_for("127.0.0.1"))
    assert [ask(path).status_code for path in ("/", "/api/version", "/?token=", "/?token=é")] == [401] * 4
    opened = ask(f"/?token={TOKEN}")
    assert (opened.status_code, str(opened.url)) == (200, "http://127.0.0.1:6116/")
    assert ask("/api/version").status_code == 200
    monkeypatch.setenv("RUNLAKE_TOKEN", "short")
    with pytest.raises(UsageError, match="16 or more"):
        token_for("127.0.0.1")


def test_the_server_follows_commits(tmp_path):
    ask = client_of(tmp_path / "lake")
    assert "no warehouse" in ask("/api/version").text
    versions = []
    for count, name in enumerate("ab", 1):
        load(tmp_path, {f"{name}.csv": f"step,loss\n1,{count}.5\n2,nan\n"})
        versions += [ask("/api/version").json()["version"] for _ in range(2)]
        assert [run["final_loss"] for run in ask("/api/index").json()["runs"]] == ["NaN"] * count
    assert versions[0] == versions[1] != versions[2] == versions[3]


@pytest.mark.slow
def test_mistakes_are_refused_before_serving(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, code, message in (
            (["--port", taken.getsockname()[1]], 2, "Give another --port"),
            (["--port", 0], 1, "There is no warehouse"),
            (["--path-prefix", "https://portal.example/node"], 2, "not a plain path"),
            (["--path-prefix", "/node/../a"], 2, "not a plain path"),
            (["missing"], 2, "missing"),
            ([".", "--every", "soon"], 2, "--every soon"),
        ):
            done = run_command("serve", *arguments, cwd=tmp_path)
            assert done.returncode == code and message in done.stderr
    assert os.listdir(tmp_path) == []


@pytest.mark.slow
def test_a_failing_load_is_shown_and_tried_again(tmp_path):
    lake = load(tmp_path, {"a.csv": "step,loss\n1,2.5\n2,1.5\n"})
    (lake / "runlake.toml").write_text("no_such_setting = 1")
    with serving(tmp_path, tmp_path / "logs", "-w", lake, "--every", "1s") as url:

        def problem():
            return httpx.get(f"{url}api/version", trust_env=False, timeout=60).json()["problem"]

        assert "no_such_setting" in eventually(problem)
        (lake / "runlake.toml").unlink()
        eventually(lambda: not problem())


@pytest.mark.slow
def test_other_commands_import_no_web_framework(examples, tmp_path):
    program = """
import sys
from runlake.cli import app
for arguments in ["runs"], ["report"], ["ingest", "."]:
    app([*arguments, "-w", sys.argv[1] if len(arguments) == 1 else "lake"], standalone_mode=False)
sys.exit(", ".join({"starlette", "uvicorn"} & set(sys.modules)) or None)"""
    subprocess.run([sys.executable, "-c", program, examples], cwd=tmp_path, check=True)
