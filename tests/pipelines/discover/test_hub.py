"""`hf://` sources, through the real library and a mock of the Hub on loopback."""

import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from servers import contents, curve
from support import FIXTURES, query, state, write

import runlake
from runlake.pipelines.discover import fetch

pytestmark = pytest.mark.services

MARCH, APRIL = "2024-03-01T10:00:00.000Z", "2024-04-01T10:00:00.000Z"
API = re.compile(r"/api/(?:models/|(datasets/))([^/]+/[^/]+)/(tree|paths-info)/([^/]+)/?(.*)")
RESOLVE = re.compile(r"/(.+?)/resolve/([^/]+)/(.*)")


class Hub(ThreadingHTTPServer):
    def reset(self):
        self.repositories, self.refused, self.requests = {}, {}, []
        self.fault = lambda path: None

    def commit(self, repository, files, date=MARCH):
        own = self.repositories.setdefault(repository, {})
        own |= {name: (text if isinstance(text, bytes) else text.encode(), date) for name, text in files.items()}

    def downloads(self):
        found, self.requests = sorted(path for path in self.requests if "/resolve/" in path), []
        return found


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        hub.requests.append(url.path)
        if (fault := hub.fault(self.path)) == "silence":
            return self.rfile.read()  # Until the client gives up.
        if fault:
            return self.answer(429, headers=fault)
        form = parse_qs(url.query + self.rfile.read(int(self.headers.get("content-length", 0))).decode())
        if url.path == "/api/models":
            owned = [name for name in hub.repositories if re.fullmatch(f"{form['author'][0]}/[^/@]+", name, re.I)]
            return self.page([{"id": name} for name in owned], form)
        if match := API.fullmatch(url.path):
            name, route, revision, path = (match[1] or "") + match[2], *match.groups()[2:]
        elif match := RESOLVE.fullmatch(url.path):
            (name, revision, path), route = match.groups(), "resolve"
        else:
            return self.answer(404)
        name, path = name if revision == "main" else f"{name}@{unquote(revision)}", unquote(path)
        if self.headers["authorization"] != "Bearer made-up" and name in hub.refused:
            return self.answer(hub.refused[name])
        if (files := hub.repositories.get(name)) is None or (route == "resolve" and path not in files):
            return self.answer(404)
        if route == "resolve":
            start, end = map(int, re.findall(r"\d+", self.headers.get("range", f"0-{1 << 40}")))
            return self.answer(206, files[path][0][start : end + 1])
        entries = self.entries(files, form["expand"][0].lower() == "true")
        if route == "paths-info":
            return self.answer(200, json.dumps([each for each in entries if each["path"] in form["paths"]]).encode())
        return self.page([each for each in entries if not path or each["path"].startswith(f"{path}/")], form)

    do_POST = do_GET

    def entries(self, files, expand):
        folders = {name[: slash.start()] for name in files for slash in re.finditer("/", name)}
        return [{"type": "directory", "path": name, "oid": "0"} for name in sorted(folders)] + [
            {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            | ({"lastCommit": {"id": "0", "title": "Upload", "date": date}} if expand else {})
            for name, (content, date) in files.items()
        ]

    def page(self, entries, form):
        start = int(form.get("cursor", [0])[-1])
        link = f'<{self.server.url}{self.path}&cursor={start + 2}>; rel="next"' if entries[start + 2 :] else ""
        self.answer(200, json.dumps(entries[start : start + 2]).encode(), link)

    def answer(self, status, body=b"{}", link="", headers=()):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Link", link)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Hub(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        server.url = f"http://127.0.0.1:{server.server_port}"
        home = tmp_path_factory.mktemp("hub")
        for name, value in {"HF_ENDPOINT": server.url, "HF_HOME": home, "HF_HUB_DISABLE_TELEMETRY": 1}.items():
            patch.setenv(name, str(value))
        patch.delenv("HF_TOKEN", raising=False)
        patch.setattr("runlake.common.remote.FIRST_DELAY_S", 0)
        # The library reads its endpoint when it is imported.
        assert pytest.importorskip("huggingface_hub").HfApi().endpoint == server.url
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(running):
    running.reset()
    return running


def trained(steps, loss=2.0):
    return state([{"step": step, "loss": loss / step} for step in range(1, steps + 1)])


def test_a_model_is_named_with_its_owner_timed_by_its_commit_and_fetched_once(hub, tmp_path):
    folder = FIXTURES / "team/logs/nlp/fast-1"
    hub.commit("acme/tiny", {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")})
    assert runlake.ingest("hf://acme/tiny", tmp_path / "lake").ok
    runs = "select run, modified_at::date::text, learning_rate from runs join hyperparameters using (run)"
    assert query(tmp_path / "lake", runs) == [("acme/tiny", "2024-03-01", 0.01)]
    downloads = hub.downloads()
    assert len(downloads) == len(set(downloads)) == 7 and not any("safetensors" in path for path in downloads)
    runlake.ingest(folder, tmp_path / "local")
    for sql in ("select split, metric, step, value from metrics", "select step, bytes, has_weights from checkpoints"):
        assert query(tmp_path / "lake", f"{sql} order by all") == query(tmp_path / "local", f"{sql} order by all") != []
    hub.commit("acme/tiny", {".gitattributes": "*.bin filter=lfs"}, APRIL)
    assert not runlake.ingest("hf://acme/tiny", tmp_path / "lake").changed and hub.downloads() == []


def test_an_owners_models_are_loaded_and_only_what_changed_is_fetched(hub, tmp_path):
    for at, name in enumerate(("acme/a", "acme/b", "acme/c", "acme/skipped", "other/a"), 1):
        hub.commit(name, {"trainer_state.json": trained(3, at)})
    write(tmp_path / "runlake.toml", 'path_pattern = "{owner}/{name}"')
    hub.commit("acme/c", {"second try/metrics.csv": curve(9)})
    runlake.ingest(["hf://acme/c", "hf://other/a/trainer_state.json"], tmp_path)
    assert runlake.ingest("hf://acme", tmp_path, exclude="skipped").runs_added == 2
    assert not any("skipped" in path for path in hub.requests) and len(hub.downloads()) == 5
    hub.commit("acme/b", {"trainer_state.json": trained(5, 2)}, APRIL)
    assert runlake.ingest("hf://acme/", tmp_path, exclude="skipped").points_added == 2
    assert hub.downloads() == ["/acme/b/resolve/main/trainer_state.json"]
    named = "select run, month(modified_at), value from runs join params using (run) where key = 'owner' order by run"
    assert query(tmp_path, named) == [
        ("acme/a", 3, "acme"),
        ("acme/b", 4, "acme"),
        ("acme/c", 3, "acme"),
        ("acme/c/second try", 3, "acme"),
        ("other/a", 3, "other"),
    ]


def test_revisions_folders_datasets_and_files_in_blocks(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "_BLOCK_BYTES", 301)
    monkeypatch.setattr(fetch, "_HEAD_BYTES", 101)
    hub.commit("acme/a@refs/pr/1", {"metrics.csv": curve(1, 50)})
    hub.commit("datasets/acme/logs", {"x/metrics.csv": curve(2), "y/metrics.csv": curve(3)})
    assert runlake.ingest(["hf://acme/a@refs/pr/1", "hf://datasets/acme/logs/x"], tmp_path).ok
    assert query(tmp_path, "select run, points from runs order by run") == [
        ("acme/a@refs/pr/1", 50),
        ("datasets/acme/logs/x", 3),
    ]


@pytest.mark.parametrize(("status", "reason"), [(401, "HF_TOKEN"), (503, "status 503")])
def test_a_model_that_is_refused_stops_no_other_and_loses_nothing(hub, tmp_path, monkeypatch, status, reason):
    hub.commit("acme/a", {"trainer_state.json": trained(3)})
    runlake.ingest("hf://acme", tmp_path)
    before, hub.refused = contents(tmp_path)["files"], {"acme/a": status}
    hub.commit("acme/b", {"trainer_state.json": trained(3, 5)})
    report = runlake.ingest("hf://acme", tmp_path)
    (error,) = report.errors
    assert error.startswith("hf://acme/a: it could not be listed") and reason in error and report.runs_added == 1
    assert set(before) < set(contents(tmp_path)["files"])
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert runlake.ingest("hf://acme", tmp_path).ok


@pytest.mark.parametrize("url", ["hf://nobody", "hf://acme/absent", "hf://acme/a/absent", "hf://me:made-up@acme/a"])
def test_a_wrong_url_is_bad_usage(hub, tmp_path, url):
    hub.commit("acme/a", {"trainer_state.json": trained(3)})
    with pytest.raises(runlake.UsageError, match=r"no such file or folder|takes no login") as raised:
        runlake.ingest(url, tmp_path)
    assert "made-up" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "route"),
    [("acme", "?author"), ("acme/a", "/tree/"), ("acme/a/log.csv", "/paths-info/"), ("acme/a", "/resolve/")],
)
def test_a_silent_hub_fails_the_load(hub, tmp_path, monkeypatch, url, route):
    monkeypatch.setattr("runlake.common.remote.TIMEOUT_S", 1)
    hub.commit("acme/a", {"log.csv": curve(1)})
    silenced = []
    hub.fault = lambda path: route in path and (silenced.append(path) or "silence")
    assert "no answer for 1 s" in runlake.ingest(f"hf://{url}", tmp_path).errors[0] and len(silenced) == 2


def test_the_other_models_are_not_asked_for_once_the_hub_seems_down(hub, tmp_path):
    for number in range(9):
        hub.commit(f"acme/m{number}", {"log.csv": curve(number)})
        hub.refused[f"acme/m{number}"] = 503
    assert len(runlake.ingest("hf://acme", tmp_path).errors) == 9
    assert len({path for path in hub.requests if "/tree/" in path}) == 3


@pytest.mark.parametrize("route", ["cursor=2", "/resolve/main/a"])
def test_a_rate_limit_is_waited_out_and_no_page_is_asked_for_twice(hub, tmp_path, route):
    hub.commit("acme/a", {f"{name}.csv": curve(seed) for seed, name in enumerate("abc", 1)})
    asked = []
    hub.fault = lambda path: (
        route in path and not asked.append(time.monotonic()) and len(asked) == 1 and [("Retry-After", "1")]
    )
    assert runlake.ingest("hf://acme/a", tmp_path).runs_added == 3
    assert len(asked) == 2 and asked[1] - asked[0] >= 1
    assert sum("/tree/" in path for path in hub.requests) == 2 + (route == "cursor=2")
