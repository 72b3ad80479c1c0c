import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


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
