import os

import fsspec
import pytest
from servers import contents, curve
from support import EXAMPLES, query, write

import runlake
from runlake.common.urls import scrub, without_secrets
from runlake.errors import TransientError
from runlake.pipelines.discover import fetch
from runlake.pipelines.model.listing import Listed


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.setattr("runlake.common.remote.ATTEMPTS", 2)
    monkeypatch.setattr("runlake.common.remote.FIRST_DELAY_S", 0)
    filesystem = fsspec.filesystem("memory")
    yield filesystem
    filesystem.store.clear()


@pytest.mark.parametrize(
    ("url", "bare"),
    [
        ("postgresql://u:p@h:5432/db", "postgresql://h:5432/db"),
        ("postgresql://u:p/a@s@h/db", "postgresql://h/db"),
        ("postgresql://u:p?s=1@h/db", "postgresql://"),
        ("postgresql://u:12?s@h/db", "postgresql://h/db"),
        ("ftp://u:p@h/recall@5.csv", "ftp://h/recall@5.csv"),
        ("postgresql://h:5432/db?user=u&password=a@b", "postgresql://h:5432/db"),
        ("postgresql://h:5432?password=a@b", "postgresql://h:5432"),
        ("https://token@h/a.csv?X-Amz-Signature=1", "https://h/a.csv"),
        ("http://h:8080/recall@5.csv", None),
        ("s3://bucket/12:30/recall@5?", None),
        ("abfs://container@account/logs", None),
        ("/logs/a:b@c?d=e", None),
    ],
)
def test_secrets_are_taken_out_of_urls(url, bare):
    assert without_secrets(url) == (bare or url)


@pytest.mark.parametrize(
    ("url", "message", "scrubbed"),
    [
        ("postgresql://u:a%40b@h/db", "u gave a@b, or a%40b", "u gave ***, or ***"),
        ("postgresql://u:open@h/db?sslpassword=opened&sslmode=allow", "opened, allow", "***, allow"),
        ("https://h/a.csv?sig=12&b=3", "GET /a.csv?sig=12&b=3 failed", "GET /a.csv?*** failed"),
        ("s3://bucket/a.csv", "bucket is busy", "bucket is busy"),
    ],
)
def test_secrets_are_taken_out_of_error_messages(url, message, scrubbed):
    assert scrub(message, url) == scrubbed


def test_a_file_url_is_the_plain_path(tmp_path):
    logs = write(tmp_path / "my logs" / "a.csv", curve(1)).parent
    runlake.ingest(logs, tmp_path / "lake")
    for url in (logs.as_uri(), f"file://{logs}", f"file://localhost{logs}/"):
        assert not runlake.ingest(url, tmp_path / "lake").changed
    with pytest.raises(runlake.UsageError, match="no such file"):
        runlake.ingest(f"{logs.as_uri()}/typo", tmp_path / "lake")


def test_a_url_is_listed_by_the_rules_that_hold_on_disk(memory, tmp_path):
    passed_over = ".cache/a.csv x/node_modules/a.csv venv/lib/a.csv env/conda-meta/a.json old/a.csv x/weights.bin"
    names = ["a [1]#?.csv", "x/metrics.csv", *passed_over.split(), "lake/a.csv"]
    files = {name: curve(number).encode() for number, name in enumerate(names)}
    files |= {"venv/pyvenv.cfg": b"", "lake/manifests/1.json": b"{}", "lake/runlake.lock": b""}
    memory.pipe({f"/logs/{name}": content for name, content in files.items()})
    assert runlake.ingest("memory://logs/", tmp_path, exclude="old").ok
    assert query(tmp_path, "select path, status from files order by path") == [
        ("memory://logs/a [1]#?.csv", "loaded"),
        ("memory://logs/x/metrics.csv", "loaded"),
    ]
    assert query(tmp_path, "select run from runs order by run") == [("a [1]#?",), ("x",)]


def test_objects_that_are_fetched_in_blocks_load_as_files_do(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("runlake.pipelines.extract.content._HELD_BYTES", 1000)
    monkeypatch.setattr(fetch, "_BLOCK_BYTES", 3001)
    monkeypatch.setattr(fetch, "_HEAD_BYTES", 701)
    memory.pipe({f"/logs/{name}": (EXAMPLES / name).read_bytes() for name in os.listdir(EXAMPLES)})
    runlake.ingest("memory://logs", tmp_path / "remote")
    runlake.ingest(EXAMPLES, tmp_path / "local")
    points = "select run, split, metric, step, value from metrics order by all"
    assert query(tmp_path / "remote", points) == query(tmp_path / "local", points) != []


@pytest.mark.parametrize(("answering", "requested"), [((), 20), ((9,), 30), ((15, 30, 45), 60)])
def test_a_batch_stops_fetching_after_twenty_failures_in_a_row(memory, monkeypatch, answering, requested):
    monkeypatch.setattr(fetch, "_REQUESTS_AT_ONCE", 1)
    asked = []

    def cat_file(self, path, **options):
        asked.append(int(path.strip("/")))
        if asked[-1] not in answering:
            raise ConnectionResetError("reset")
        return b"ok"

    def fetched(listed):
        try:
            with fetch.open_url(listed.location) as stream:
                return stream.read()
        except TransientError as error:
            return str(error)

    monkeypatch.setattr(type(memory), "cat_file", cat_file)
    files = [Listed(f"memory://{number}", f"memory://{number}", 2, 0, "") for number in range(60)]
    for _ in range(2):  # The next batch starts afresh.
        asked.clear()
        with fetch.fetching(files):
            results = [fetched(listed) for listed in files]
        assert set(asked) == set(range(requested))
        assert tuple(number for number, result in enumerate(results) if result == b"ok") == answering
        assert sum("20 requests in a row had failed" in str(result) for result in results) == 60 - requested


def test_a_folder_that_fails_to_list_marks_nothing_missing(memory, tmp_path, monkeypatch):
    memory.pipe({"/logs/a/metrics.csv": curve(1).encode(), "/logs/b/metrics.csv": curve(2).encode()})
    runlake.ingest("memory://logs", tmp_path)
    before, real = contents(tmp_path), type(memory).ls

    def ls(self, path, **options):
        if path.endswith("/b"):
            raise ConnectionResetError("reset")
        return real(self, path, **options)

    monkeypatch.setattr(type(memory), "ls", ls)
    (error,) = runlake.ingest("memory://logs", tmp_path).errors
    assert error.startswith("memory://logs/b: it could not be listed (reset)") and contents(tmp_path) == before


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("memory://typo/logs", "no such file or folder"),
        ("s4://bucket/logs", "no kind of URL"),
        ("s3://", "names no bucket"),
        ("s3://key:hunter2@bucket/logs", "keys in the environment"),
        ("zip://logs::memory://a.zip", "Chained"),
    ],
)
def test_a_wrong_url_is_bad_usage(url, message, tmp_path):
    with pytest.raises(runlake.UsageError, match=message) as raised:
        runlake.ingest(url, tmp_path)
    assert "hunter2" not in str(raised.value)
