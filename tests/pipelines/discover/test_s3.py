import base64
import functools
import http.server
import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from servers import contents, curve, free_port
from support import EXAMPLES, FIXTURES, query, write

import runlake

pytestmark = pytest.mark.services

POINTS = "select run, split, metric, step, value::text from metrics order by all"


@contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


class Store:
    """moto's S3, behind a gate that counts requests and fails those that a test picks."""

    def __init__(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends
        from moto.server import create_backend_app

        self.app, self.backend = create_backend_app("s3"), s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self.backend.reset()
        self.backend.create_bucket("bucket", "us-east-1")
        self.lists, self.fetches, self.sent = 0, Counter(), Counter()
        self.fault = lambda key: None

    def put(self, key, content):
        self.backend.put_object("bucket", key, content if isinstance(content, bytes) else content.encode())

    def __call__(self, environ, respond):
        key = environ["PATH_INFO"].removeprefix("/bucket").lstrip("/")
        if environ["REQUEST_METHOD"] == "GET":
            self.lists += not key
            self.fetches.update([key] if key else [])
        if fault := self.fault(key):
            respond(f"{fault[0]} Failed", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{fault[1]}</Code><Message>{fault[1]}</Message></Error>".encode()]
        body = b"".join(self.app(environ, respond))
        self.sent[key] += len(body)
        return [body]


@pytest.fixture
def s3(monkeypatch, tmp_path):
    s3fs = pytest.importorskip("s3fs")
    from werkzeug.serving import make_server

    gate = Store()
    monkeypatch.setattr("runlake.common.remote.ATTEMPTS", 3)
    monkeypatch.setattr("runlake.common.remote.FIRST_DELAY_S", 0)
    with serving(make_server("127.0.0.1", 0, gate, threaded=True)) as address:
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL_S3": f"http://{address}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "no-config"),
            "AWS_MAX_ATTEMPTS": "1",
        }.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        s3fs.S3FileSystem.clear_instance_cache()
        yield gate


def test_many_keys_are_listed_once_and_each_log_is_fetched_once(s3, tmp_path):
    for number in range(400):
        s3.put(f"runs/{number}/metrics.csv", curve(number))
        s3.put(f"runs/{number}/model.safetensors", "weights")
        s3.put(f"runs/{number}/optimizer.pt", "weights")
    s3.put("runs/folder-marker/", "")
    s3.put("runs/.cache/metrics.csv", curve(1))
    s3.put("runs-beside/metrics.csv", curve(1))
    report = runlake.ingest("s3://bucket/runs", tmp_path, workers=2)
    assert (report.total_runs, report.total_points, report.errors) == (400, 1200, [])
    assert s3.lists == 2 and s3.fetches == {f"runs/{number}/metrics.csv": 1 for number in range(400)}

    s3.fetches.clear()
    s3.put("runs/8/metrics.csv", curve(8))
    s3.put("runs/7/metrics.csv", curve(7).replace("7.5", "7.6"))
    report = runlake.ingest("s3a://bucket/runs/", tmp_path)
    assert s3.fetches == {"runs/7/metrics.csv": 1} and "7" in [run.run for run in report.runs]
    assert query(tmp_path, "select value from metrics where run = '7' and step = 2") == [(7.6,)]


@pytest.mark.parametrize("folder", [EXAMPLES, FIXTURES / "loggers"], ids=["text", "trackers"])
def test_every_format_loads_as_it_does_from_disk(s3, tmp_path, folder):
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            s3.put(str(path.relative_to(folder.parent)), path.read_bytes())
    runlake.ingest(f"s3://bucket/{folder.name}", tmp_path / "remote")
    runlake.ingest(folder, tmp_path / "local")
    assert query(tmp_path / "remote", POINTS) == query(tmp_path / "local", POINTS) != []


def test_a_key_is_no_glob_chain_or_query(s3, tmp_path):
    s3.put("runs/a::b [1]*#?x=%20+é.csv", curve(1))
    assert [run.run for run in runlake.ingest("s3://bucket/runs", tmp_path).runs] == ["a::b [1]*#?x=%20+é"]


def test_only_the_head_of_a_big_dataset_is_fetched_and_a_big_log_once(s3, tmp_path):
    datasets = {
        "runs/data.jsonl": '{"text": "a sentence to train on", "label": "yes"}\n' * 200_000,
        "runs/data.json": "[" + '{"text": "a sentence to train on", "label": "yes"},\n' * 200_000 + "{}]",
        "runs/data.csv": "text,label\n" + "a rather long sentence to train a model on,yes\n" * 200_000,
        "runs/corpus.txt": "It is a rather long sentence to train a model on.\n" * 200_000,
    }
    log = curve(1, steps=400_000)
    for key, content in (datasets | {"runs/big/metrics.csv": log}).items():
        s3.put(key, content)
    report = runlake.ingest("s3://bucket/runs", tmp_path, workers=1)
    assert (report.total_points, report.files_skipped) == (400_000, 4)
    assert s3.sent["runs/big/metrics.csv"] == len(log) > 9 << 20
    assert {key: s3.sent[key] for key in datasets} == dict.fromkeys(datasets, 1280 << 10)


def test_a_big_log_that_is_replaced_midway_waits_for_the_next_load(s3, tmp_path):
    log = curve(1, steps=400_000)
    s3.put("runs/a.csv", log)
    s3.fault = lambda key: s3.fetches[key] == 2 and s3.put(key, log.replace(",1.", ",2."))
    (problem,) = runlake.ingest("s3://bucket/runs", tmp_path).problems
    assert "replaced while it was being fetched" in problem.reason
    s3.fault = lambda key: None
    assert runlake.ingest("s3://bucket/runs", tmp_path).total_points == 400_000
    assert query(tmp_path, "select min(value) >= 2 from metrics") == [(True,)]


def test_failing_requests_are_retried_and_refused_ones_are_not(s3, tmp_path):
    for number, name in enumerate(("a", "b", "secret")):
        s3.put(f"runs/{name}.csv", curve(number))

    def fault(key):
        if key == "runs/secret.csv":
            return 403, "AccessDenied"
        return (500, "InternalError") if (s3.fetches[key] if key else s3.lists) < 3 else None

    s3.fault = fault
    report = runlake.ingest("s3://bucket/runs", tmp_path)
    assert (report.total_runs, report.files_quarantined) == (2, 1)
    assert s3.fetches == {"runs/a.csv": 3, "runs/b.csv": 3, "runs/secret.csv": 1}
    s3.fault = lambda key: None
    assert runlake.ingest("s3://bucket/runs", tmp_path).total_runs == 3


def test_a_store_that_stays_down_is_an_error_and_costs_no_points(s3, tmp_path, monkeypatch):
    s3.put("runs/a.csv", curve(1))
    runlake.ingest("s3://bucket/runs", tmp_path)
    s3.put("runs/a.csv", curve(1, steps=5))
    s3.put("runs/b.csv", curve(2))
    s3.fault = lambda key: key.endswith("a.csv") and (503, "ServiceUnavailable")
    report = runlake.ingest("s3://bucket/runs", tmp_path)
    assert report.errors[0].startswith("s3://bucket/runs/a.csv: ServiceUnavailable") and report.files_quarantined == 1
    assert query(tmp_path, "select run, points from runs order by run") == [("a", 3), ("b", 3)]
    before = contents(tmp_path)
    for fault in ((503, "ServiceUnavailable"), (403, "AccessDenied")):
        s3.fault = lambda key, fault=fault: fault
        (error,) = runlake.ingest("s3://bucket/runs", tmp_path).errors
        assert error.startswith(f"s3://bucket/runs: it could not be listed ({fault[1]})")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_port()}")
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()
    (error,) = runlake.ingest("s3://bucket/runs", tmp_path).errors
    assert "Could not connect" in error and contents(tmp_path) == before


def test_a_wrong_url_is_told_from_an_emptied_prefix(s3, tmp_path):
    s3.put("runs/a.csv", curve(1))
    assert runlake.ingest("s3://bucket/runs/a.csv", tmp_path).total_runs == 1
    assert not runlake.ingest("s3://bucket", tmp_path).runs_added
    for url, message in (("s3://typo/runs", "no such bucket"), ("s3://bucket/run", "no such file or folder")):
        with pytest.raises(runlake.UsageError, match=message):
            runlake.ingest(url, tmp_path)
    s3.backend.delete_object("bucket", "runs/a.csv")
    report = runlake.ingest("s3://bucket/runs", tmp_path)
    assert report.ok and (report.files_missing, report.total_points) == (1, 3)
    assert report.warnings[0].startswith("s3://bucket/runs held logs and is now empty")


def test_the_login_in_a_url_is_used_and_not_stored(tmp_path):
    pytest.importorskip("aiohttp")

    class Guarded(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode():
                return super().send_head()
            return self.send_error(401)

    lake, folder = tmp_path / "lake", write(tmp_path / "logs" / "a.csv", curve(1)).parent
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Guarded, directory=folder))
    with serving(server) as address:
        assert runlake.ingest(f"http://me:hunter2@{address}/a.csv?token=hunter3", lake).total_points == 3
        (error,) = runlake.ingest(f"http://me:hunter4@{address}/a.csv", lake).errors
    assert "status 401" in error and query(lake, "select path from files") == [(f"http://{address}/a.csv",)]
    assert "hunter" not in repr([contents(lake), query(lake, "from ingests"), error])
