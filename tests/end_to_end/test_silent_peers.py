"""Each outside service against a peer on loopback that goes silent. The Hub's tests are beside its mock."""

import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from buckets import save
from receivers import webhook
from servers import curve
from support import load, query, write

import runlake
from runlake.errors import ExportError, TransientError
from runlake.pipelines.discover import mlflow_server
from runlake.pipelines.ingest import Observer, run_load
from runlake.pipelines.model.request import Request
from runlake.warehouse.export import export

pytestmark = pytest.mark.services


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        peer = self.server
        peer.connections += 1
        if peer.upstream:
            with socket.create_connection(peer.upstream) as upstream:
                self._forward(upstream)
        peer.stopped.wait()

    def _forward(self, upstream):
        others = {self.request: upstream, upstream: self.request}
        while True:
            for source in select.select(list(others), [], [])[0]:
                data = source.recv(1 << 16)
                if not data or (source is self.request and self.server.last_words in data):
                    return
                others[source].sendall(data)


@contextmanager
def silent_peer(upstream=None, last_words=b""):
    """Accept connections and answer nothing, or relay them to `upstream` until the client sends `last_words`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as peer:
        peer.upstream, peer.last_words, peer.connections, peer.stopped = upstream, last_words, 0, threading.Event()
        peer.address = f"127.0.0.1:{peer.server_address[1]}"
        threading.Thread(target=peer.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield peer
        finally:
            peer.stopped.set()
            peer.shutdown()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("runlake.common.remote.TIMEOUT_S", 2)
    monkeypatch.setattr("runlake.common.remote.FIRST_DELAY_S", 0)
    started = time.monotonic()
    yield
    assert time.monotonic() - started < 90


@pytest.fixture
def lake(tmp_path):
    return load(tmp_path, {"a/metrics.csv": curve(1)})


def test_a_web_server(tmp_path):
    pytest.importorskip("aiohttp")
    with silent_peer() as peer:
        assert "no answer for 2 s" in runlake.ingest(f"http://{peer.address}/log.csv", tmp_path).errors[0]


@pytest.mark.parametrize("route", ["list-type", "metrics.csv"])
def test_a_bucket_of_logs(bucket, proxy, tmp_path, route):
    save(bucket / "logs/a/metrics.csv", curve(1))
    silenced = []
    proxy.fault = lambda request: (silenced.append(request) or "hang") if route in request.path else None
    assert "no answer for 2 s" in runlake.ingest(bucket / "logs", tmp_path).errors[0] and len(silenced) == 2


def test_the_bucket_of_a_warehouse_or_of_an_export(bucket, proxy, lake, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", "impatient")  # Other settings make a new client.
    proxy.fault = lambda request: "hang"
    with pytest.raises(TransientError, match="Read timeout"):
        runlake.ingest(tmp_path / "logs", bucket / "lake")
    with pytest.raises(ExportError, match="Read timeout"):
        export(lake, str(bucket / "bi"))


def test_the_log_of_a_delta_table(bucket, proxy, lake):
    pytest.importorskip("deltalake")
    silenced = []
    proxy.fault = lambda request: (silenced.append(request) or "hang") if "_delta_log" in request.path else None
    with pytest.raises(ExportError, match=r"bi\.delta/runs could not be updated"):
        export(lake, str(bucket / "bi.delta"))
    assert max(map(silenced.count, silenced)) == 2


def test_keys_that_a_bucket_does_not_delete_are_reported_and_removed_later(bucket, proxy, tmp_path):
    logs, lake = write(tmp_path / "a/metrics.csv", curve(1)).parent, bucket / "lake"
    runlake.ingest(logs, lake)
    stray = save(lake / f"data/metrics/{'0' * 24}.parquet", "left by a killed load")
    proxy.fault = lambda request: "refuse keys: AccessDenied" if "?delete" in request.path else None
    notices = []
    write(logs / "b.csv", curve(2))
    run_load(Request([str(logs)], lake), observer=Observer(notices.append))
    assert len(notices) == 1 and f"could not be removed, such as {stray}" in notices[0]
    with webhook() as receiver:
        # The second load must not wait for the lease that the first could not delete.
        for _ in range(2):
            [warning] = runlake.ingest(logs, lake, notify=receiver.url).warnings
            assert "alerts.lease" in warning
    faults = ["refuse keys: InternalError"]
    proxy.fault = lambda request: faults.pop() if faults and "?delete" in request.path else None
    write(logs / "c.csv", curve(3))
    run_load(Request([str(logs)], lake), observer=Observer(notices.append))
    assert len(notices) == 1 and not faults and not stray.exists()


@pytest.mark.parametrize("url", ["json://{}/hook", "mailto://{}?from=a@example.org&to=b@example.org"])
def test_a_receiver(tmp_path, url):
    write(tmp_path / "logs/a/metrics.csv", "step,loss\n1,2.5\n2,nan\n3,nan\n")
    with silent_peer() as peer:
        report = runlake.ingest(tmp_path / "logs", tmp_path / "lake", notify=url.format(peer.address))
    assert report.runs_added == 1 and "could not be reached" in report.warnings[0] and peer.connections == 1


def test_prefects_api_for_events():
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from runlake.pipelines.runners.prefect.events import emit

    payload = dict.fromkeys(("event", "kind", "subject", "run_id", "step", "message", "warehouse", "text"), "x")
    with silent_peer() as peer, temporary_settings({PREFECT_API_URL: f"http://{peer.address}/api"}):
        assert emit([payload]) == "its API failed (ReadTimeout)"


def test_postgres_that_never_greets(lake):
    pytest.importorskip("adbc_driver_postgresql")
    with silent_peer() as peer:
        url = f"postgresql://me@{peer.address}/db?connect_timeout=2"
        with pytest.raises(ExportError, match="timeout expired"):
            export(lake, url)
        assert "timeout expired" in runlake.ingest(url, lake).errors[0]


@contextmanager
def frozen_at(database, last_words):
    server = urlsplit(database.url)
    with silent_peer((server.hostname, server.port), last_words) as peer:
        yield database.url.replace(f"{server.hostname}:{server.port}", peer.address) + "?answer_timeout=3"


@pytest.mark.parametrize("last_words", [b"pg_type", b"pg_try_advisory", b"COPY", b"commit\0"])
def test_postgres_that_freezes_during_an_export(lake, database, last_words):
    with frozen_at(database, last_words) as url, pytest.raises(ExportError, match="no answer for 3 s"):
        export(lake, url)
    export(lake, database.url)
    assert database.rows("select count(*) from runlake.metrics") == query(lake, "select count(*) from metrics")


def test_an_mlflow_database_that_freezes_or_is_locked(database):
    with frozen_at(database, b"pg_class") as url, pytest.raises(TransientError, match="no answer for 3 s"):
        mlflow_server.describe(url)
    database.execute("create table runs (x int); commit; begin; lock table runs")
    with pytest.raises(TransientError, match="lock timeout"), mlflow_server.reading(database.url) as read:
        read("select x from runs")
