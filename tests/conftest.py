import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("s3fs")
    from proxy import proxied_s3

    with proxied_s3() as proxy:
        yield proxy


@pytest.fixture
def proxy(s3_server, monkeypatch):
    """All of the test's S3 requests pass through it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    # fsspec keeps its clients, and with them the endpoint of an earlier test.
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()
    monkeypatch.setattr(s3_server, "fault", lambda request: None)
    monkeypatch.setattr("runlake.common.remote.ATTEMPTS", 4)
    monkeypatch.setattr("runlake.common.remote.FIRST_DELAY_S", 0)
    return s3_server


@pytest.fixture
def bucket(proxy):
    from buckets import new_bucket

    return new_bucket()


@pytest.fixture(params=["tmp_path", pytest.param("bucket", marks=pytest.mark.services)], ids=["folder", "bucket"])
def place(request):
    """An empty folder, and then an empty bucket."""
    return request.getfixturevalue(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every service, so a test that finds one missing there has failed."""
    report = yield
    if report.skipped and os.environ.get("CI") and item.get_closest_marker("services"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres():
    """The URL of one PostgreSQL server for all the tests that are given one."""
    from postgres_server import running_server

    with running_server() as url:
        yield url


@pytest.fixture
def database(postgres):
    from postgres_server import new_database

    with new_database(postgres) as database:
        yield database
