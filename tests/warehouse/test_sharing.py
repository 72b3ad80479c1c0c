"""Two Unix users of one group, and one warehouse."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from servers import curve
from stored_rows import load, skip_catalog
from support import write

GROUP = 54_000

# The interpreter may lie where other users cannot read, so a first load imports everything before the user changes.
AS_USERS = f"""
import os, sys, runlake
from runlake.warehouse.verify import verify

def work(logs, lake):
    report = runlake.ingest(logs, lake)
    runlake.tag("a", lake, set=logs)
    with runlake.connect(lake) as connection:
        return report.errors, verify(lake), connection.execute("select count(*) from metrics").fetchall()[0][0]

for logs in "abc":
    work(logs, "warm")
for user, logs in (54_001, "a"), (54_002, "b"), (54_001, "c"):
    if not (child := os.fork()):
        os.setgroups([{GROUP}]), os.setgid(user), os.setuid(user), os.umask(0o077)
        print(*work(logs, "lake"), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""


@pytest.mark.parametrize(("mode", "expected"), [(0o770, {0o660, 0o770}), (0o755, {0o600, 0o700})])
def test_files_are_shared_with_the_group_only_if_the_warehouses_folder_is(tmp_path, monkeypatch, mode, expected):
    skip_catalog(monkeypatch)
    tmp_path.chmod(mode)
    umask = os.umask(0o077)
    try:
        load(tmp_path, a=[1])
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == expected


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can act as other users")
def test_two_users_of_one_group_load_and_query():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        for seed, logs in enumerate("abc"):
            write(folder / logs / f"{logs}.csv", curve(seed))
        (folder / "lake").mkdir()
        os.chown(folder / "lake", 0, GROUP)
        (folder / "lake").chmod(0o770)
        done = subprocess.run([sys.executable, "-c", AS_USERS], cwd=folder, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[] [] 3", "[] [] 6", "[] [] 9"], done.stderr
