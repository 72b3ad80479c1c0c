"""A warehouse in a bucket: its commands, its requests, and a store that fails."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from buckets import copy, open_catalog, s3, save
from servers import contents, curve
from stored_rows import load, losses, skip_catalog, stored_losses
from support import EXAMPLES, query, write

import runlake
from runlake.cli import main
from runlake.errors import TransientError
from runlake.schemas.stored import METRICS, RUN_METRICS
from runlake.warehouse.export import export
from runlake.warehouse.storage.manifest import manifest_numbers, read_snapshot
from runlake.warehouse.verify import verify

services = pytest.mark.services
COUNTED = ["runs", "metrics", "finals", "curve('loss-csv', 'train', 'loss')"]
BUCKET = "runlake.warehouse.storage.bucket"


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["runlake", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    lake = tmp_path_factory.mktemp("local") / "lake"
    write(lake / "views" / "finals.sql", "select run, final_loss from runs")
    runlake.ingest(EXAMPLES, lake)
    return lake


@pytest.mark.parametrize(
    "url",
    ["gs://b/lake", "https://me:hunter2@h/lake", Path("s3://b/lake"), "s3://", "s3://k:hunter2@b/x", "s3://b/../x"],
)
def test_a_url_that_cannot_be_served_is_refused_before_anything_is_written(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(runlake.UsageError) as refused:
        runlake.ingest(EXAMPLES, url)
    assert "hunter2" not in str(refused.value) and list(tmp_path.iterdir()) == []


@services
def test_every_command_answers_as_for_a_folder(bucket, local, command, tmp_path):
    lake = bucket / "team lake"
    save(lake / "views" / "finals.sql", "select run, final_loss from runs")
    assert command("ingest", EXAMPLES, "-w", lake)[0] == 0 and contents(lake) == contents(local)
    for arguments in (
        ["runs"],
        ["show", "loss-csv"],
        ["compare", "loss-csv", "gaudi-lora"],
        ["explain", "loss-csv"],
        ["sweep"],
        ["checkpoints"],
        ["sql", "from finals order by run"],
        ["sql", "from curve('loss-csv', 'train', 'loss')"],
        ["sql", "select table_name, column_name from information_schema.columns order by all"],
        ["report", "-o", tmp_path / "report.html"],
    ):
        assert command(*arguments, "-w", lake) == command(*arguments, "-w", local), arguments
    assert command("verify", "-w", lake)[:2] == (0, f"{lake} is sound.\n")
    assert runlake.tag("loss-csv", str(lake), set="keep") == ["loss-csv"]
    assert command("forget", "gaudi-lora", "-w", lake)[0] == 0
    assert query(lake, "select count(*), (select run from tags) from runs") == [(3, "loss-csv")]
    assert export(lake, str(tmp_path / "out.duckdb")).runs == 3
    save(lake / "runlake.toml", "grace = 1")
    assert command("ingest", EXAMPLES, "-w", lake)[0] == 2


@services
def test_a_warehouse_can_be_copied_to_a_bucket_and_back(bucket, local, tmp_path):
    assert contents(copy(local, bucket)) == contents(local) and verify(bucket) == []
    assert runlake.ingest(write(tmp_path / "a" / "first.csv", curve(1)), bucket).total_runs == 5
    assert open_catalog(bucket).sql("select count(*) from finals").fetchall() == [(5,)]
    back = copy(bucket, tmp_path / "back")
    assert contents(back) == contents(bucket) and verify(back) == []
    assert runlake.ingest(write(tmp_path / "b" / "second.csv", curve(2)), back).total_runs == 6
    assert open_catalog(back).sql("select count(*) from finals").fetchall() == [(6,)]


@services
def test_an_unchanged_load_and_a_leaderboard_make_few_requests(bucket, local, proxy, command):
    runlake.ingest(EXAMPLES, copy(local, bucket))
    for arguments in ["ingest", EXAMPLES], ["runs"], ["sql", "from run_metrics"]:
        proxy.requests.clear()
        assert command(*arguments, "-w", bucket)[0] == 0
        assert 3 < len(proxy.requests) <= 20, proxy.requests
    assert not [each for each in proxy.requests if "/data/metrics/" in each.path]


@services
def test_a_curve_fetches_only_its_part_of_a_large_file(bucket, proxy, tmp_path):
    header = "step,loss," + ",".join(f"score_{n}" for n in range(19))
    lines = (",".join(map(str, [step, *(1 / (step + n / 7) for n in range(20))])) for step in range(1, 10_001))
    runlake.ingest(write(tmp_path / "wide.csv", "\n".join([header, *lines, ""])), bucket)
    (file,) = read_snapshot(bucket).files(METRICS)
    proxy.requests.clear()
    assert query(bucket, "select count(*), max(value) from metrics where metric = 'loss'") == [(10_000, 1)]
    assert 0 < sum(each.size for each in proxy.requests if file.path in each.path) < file.size / 5


@services
def test_a_plain_client_with_httpfs_attaches_the_catalog(bucket, local, proxy):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed, and it builds the client's environment.")
    runlake.ingest(EXAMPLES, copy(local, bucket / "lake"))
    script = f"""
import duckdb, duckdb_extension_httpfs, json, pathlib
connection = duckdb.connect(config={{"autoinstall_known_extensions": False}})
connection.load_extension(str(next(pathlib.Path(duckdb_extension_httpfs.__file__).parent.rglob("*.duckdb_extension"))))
connection.execute('''
    create secret (type s3, key_id 'runlake-dummy', secret 'runlake-dummy', region 'us-east-1',
        endpoint '127.0.0.1:{proxy.server_port}', url_style 'path', use_ssl false);
    attach '{bucket}/lake/runlake.duckdb' as lake (read_only)''')
print(json.dumps([connection.execute(f"select count(*) from lake.{{name}}").fetchall()[0][0] for name in {COUNTED}]))
"""
    client = ["uv", "run", "--isolated", "--no-project", "--python", sys.executable]
    client += ["--with=duckdb==1.5.5", "--with=duckdb-extension-httpfs==1.5.5", "python", "-I", "-c", script]
    done = subprocess.run(client, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [query(local, f"select count(*) from {name}")[0][0] for name in COUNTED]


@services
@pytest.mark.parametrize("fault", ["drop the condition", 501])
def test_a_store_without_conditional_puts_is_refused(bucket, proxy, fault):
    if fault == "drop the condition" and os.environ.get("RUNLAKE_S3_PORT"):
        pytest.skip("The condition is a signed header, and only moto takes a request that lacks one")
    proxy.fault = lambda request: fault if request.method == "PUT" else None
    with pytest.raises(runlake.WarehouseError, match="does not honour conditional puts"):
        runlake.ingest(EXAMPLES, bucket)
    assert bucket.rglob("*") == []


@services
@pytest.mark.parametrize("fault", [503, 409, "lose the answer", "cut the answer"])
def test_a_load_and_a_query_get_through_when_every_request_fails_at_first(bucket, proxy, monkeypatch, fault):
    skip_catalog(monkeypatch)
    tries = Counter()

    def every_other(request):
        tries[request] += 1
        return fault if tries[request] % 2 else None

    proxy.fault = every_other
    lake = load(load(bucket, a=[1]), b=[2])
    assert losses(runlake.connect(lake)) == {"a": [1], "b": [2]}
    assert manifest_numbers(read_snapshot(lake).root) == [0, 1, 2] and verify(lake) == []


@services
def test_a_put_that_times_out_is_sent_again(bucket, proxy, monkeypatch):
    skip_catalog(monkeypatch)
    monkeypatch.setattr("runlake.common.remote.TIMEOUT_S", 2)
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", "impatient")  # Other settings make a new client.
    faults = ["hang"]
    proxy.fault = lambda request: (
        faults.pop() if faults and request == ("PUT", f"/{bucket.name}/manifests/1.json", 0) else None
    )
    assert stored_losses(load(bucket, a=[1])) == {"a": [1]} and not faults


@services
@pytest.mark.parametrize("can_look", [True, False])
def test_a_commit_whose_every_answer_is_lost_is_not_lost(bucket, proxy, monkeypatch, can_look):
    skip_catalog(monkeypatch)
    load(bucket, a=[1])
    failing = ["PUT"] if can_look else ["PUT", "GET"]
    proxy.fault = lambda each: "lose the answer" if each.method in failing and each.path.endswith("/2.json") else None
    if can_look:
        load(bucket, b=[2])
    else:
        with pytest.raises(TransientError):
            load(bucket, b=[2])
    proxy.fault = lambda request: None
    assert stored_losses(load(bucket, c=[3])) == {"a": [1], "b": [2], "c": [3]} and verify(bucket) == []


@services
@pytest.mark.parametrize(("fault", "method"), [(503, "PUT"), (403, "PUT"), (503, "GET")])
def test_a_store_that_keeps_failing_ends_the_load_and_no_log_is_blamed(bucket, proxy, tmp_path, fault, method):
    runlake.ingest(write(tmp_path / "a.csv", curve(1)), bucket)
    write(tmp_path / "a.csv", curve(1, steps=5))
    proxy.fault = lambda request: fault if request.method == method and "/data/metrics/" in request.path else None
    with pytest.raises(runlake.WarehouseError, match="Refused"):
        runlake.ingest(tmp_path / "a.csv", bucket)
    proxy.fault = lambda request: None
    assert query(bucket, "select status, (select count(*) from metrics) from files") == [("loaded", 3)]
    assert runlake.ingest(tmp_path / "a.csv", bucket).total_points == 5


@services
def test_a_query_that_cannot_read_a_file_says_so_in_one_line(bucket, local, command, tmp_path):
    lost = copy(local, bucket) / read_snapshot(local).files(RUN_METRICS)[0].path
    lost.unlink()
    for arguments in ["runs"], ["sql", "from run_metrics"], ["export", tmp_path / "out"]:
        message = f"Error: {lost} is missing. Run `runlake verify` to see how to recover.\n"
        assert command(*arguments, "-w", bucket) == (1, "", message)


@services
def test_an_export_to_a_bucket_equals_one_to_a_folder_and_mends_itself(bucket, local, proxy, tmp_path):
    out = bucket / "bi"
    proxy.fault = lambda request: 403 if request.path.endswith("/metrics.parquet") else None
    with pytest.raises(runlake.ExportError, match="did not finish"):
        export(local, str(out))
    proxy.fault = lambda request: None
    assert [export(local, str(out)).changed for _ in range(2)] == [True, False]
    save(out / "runs" / "runs.parquet", "junk")
    assert export(local, str(out)).changed and export(local, str(tmp_path / "bi")).changed
    for path in (tmp_path / "bi").glob("*/*.parquet"):
        uploaded = pq.read_table(f"{bucket.name}/{path.relative_to(tmp_path)}", filesystem=s3())
        assert repr(uploaded.to_pylist()) == repr(pq.read_table(path).to_pylist())
    with pytest.raises(runlake.ExportError, match="another warehouse"):
        export(load(tmp_path / "other", a=[1]), str(out))
    save(out / "notes.txt", "mine")
    with pytest.raises(runlake.ExportError, match=r"notes\.txt is not part"):
        export(local, str(out), replace=True)
    with pytest.raises(runlake.UsageError, match="warehouse's own files"):
        export(bucket / "lake", str(bucket / "lake" / "data" / "bi"))


@services
def test_a_large_file_goes_up_in_parts_and_a_long_listing_comes_in_pages(bucket, proxy, tmp_path, monkeypatch):
    from runlake.warehouse.storage.location import bucket_at

    monkeypatch.setattr(f"{BUCKET}.PART_BYTES", 5 << 20)
    monkeypatch.setattr(f"{BUCKET}._KEYS_A_REQUEST", 2)
    root, content = bucket_at(str(bucket)), bytes(range(256)) * 21_000
    etag = root.upload("data/0", write(tmp_path / "large", content))
    assert root.etags() == {"data/0": etag} and root.read("data/0") == content
    for name in "1234":
        root.write(f"data/{name}", b"")
    assert [name for name, _ in root._list("data/", MaxKeys=2)] == list("01234")
    root.delete(root.walk("data"))
    assert root.entries() == {}
