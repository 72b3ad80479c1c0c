"""`runlake serve` behind Apache, the proxy of Open OnDemand, and seen through Chromium."""

import os
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from browser import Tab, chromium, serving
from servers import eventually, free_port, running

pytestmark = pytest.mark.services

APACHE = Path("/usr/sbin/apache2")
PREFIX = "/node/gpu7.cluster/6116"


@contextmanager
def proxy(folder, target):
    """Yield the address of a proxy that passes `PREFIX` on to `target`."""
    if not APACHE.exists():
        pytest.skip("Apache is not installed")
    address = f"127.0.0.1:{free_port()}"
    modules = "mpm_event", "authz_core", "proxy", "proxy_http"
    lines = [
        *(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in modules),
        *(["User nobody", "Group nogroup"] if os.getuid() == 0 else []),
        "ServerName localhost",
        f"Listen {address}",
        "PidFile apache.pid",
        "ErrorLog errors.log",
        f"ProxyPass {PREFIX} {target}",
    ]
    (folder / "apache.conf").write_text("\n".join(lines))
    arguments = "-d", folder, "-f", "apache.conf", "-DFOREGROUND"
    # Apache stops by signalling its whole process group.
    with running(APACHE, *arguments, log=folder / "apache.log", start_new_session=True):
        eventually(lambda: httpx.get(f"http://{address}", trust_env=False), 60, 0.1)
        yield f"http://{address}"


@pytest.mark.parametrize(
    ("options", "passed_on", "opened"),
    [
        pytest.param(["--path-prefix", f"{PREFIX}/"], PREFIX, PREFIX, id="kept"),
        pytest.param(["--path-prefix", PREFIX], "", f"{PREFIX}/", id="stripped"),
        pytest.param(["--path-prefix", "/"], "", f"{PREFIX}/", id="stripped and not named"),
    ],
)
def test_the_page_works_and_its_cookie_stays_under_the_prefix(examples, tmp_path, options, passed_on, opened):
    with serving(tmp_path, "-w", examples, *options) as printed, chromium() as browser:
        server = httpx.URL(printed)
        assert httpx.get(printed, follow_redirects=True, trust_env=False).status_code == 200
        with proxy(tmp_path, f"http://127.0.0.1:{server.port}{passed_on}") as portal:
            home = f"{portal}{PREFIX}/"
            assert httpx.get(f"{home}api/index", trust_env=False).status_code == 401
            tab = Tab(browser, f"{portal}{opened}?token={server.params['token']}")
            assert tab.page.url.partition("#")[0] == home
            assert len(tab.colours()) == 4 and tab.painted("loss")["paths"] and tab.faults == []
            assert [url for url in tab.requests[1:] if not url.startswith(home)] == []
            cookies = tab.page.context.cookies
            assert [cookie["path"] for cookie in cookies()] == [PREFIX]
            assert cookies([f"{portal}/", f"{portal}/node/gpu7.cluster/8888/"]) == []
            tab.do("goto", f"{portal}{opened}")
            assert tab.page.url.partition("#")[0] == home
