"""The project in examples/dbt, built by the real dbt."""

import os
import shutil
import subprocess
import sys

import duckdb
import pytest
from support import ROOT, load

pytestmark = pytest.mark.services


def test_the_model_is_built_from_the_catalog_and_follows_a_load(tmp_path):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed, and it builds dbt's environment.")
    shutil.copytree(ROOT / "examples" / "dbt", tmp_path / "dbt")
    command = ["uv", "run", "--isolated", "--no-project", "--python", sys.executable]
    command += ["--with=dbt-duckdb==1.12.*", "--with=dbt-core==1.11.*", f"--with=duckdb=={duckdb.__version__}"]
    command += ["dbt", "build", "--project-dir", "dbt", "--profiles-dir", "dbt"]
    for rows, final in (("100,2.5\n", 2.5), ("100,2.5\n200,1.5\n", 1.5)):
        lake = load(tmp_path, {"a/metrics.csv": f"step,loss\n{rows}", "a/config.json": '{"lr": 0.01}'})
        env = os.environ | {"DO_NOT_TRACK": "1", "RUNLAKE_WAREHOUSE": str(lake)}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0 and "PASS=3 " in done.stdout, done.stdout + done.stderr
        with duckdb.connect(tmp_path / "training.duckdb", read_only=True) as built:
            assert built.sql("select * exclude run_id from leaderboard").fetchall() == [("a", 0.01, 2.5, final, None)]
