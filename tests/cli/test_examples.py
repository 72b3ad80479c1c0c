"""`runlake examples`. `.ci/installed` runs it from a wheel and from a git URL."""

import yaml
from support import EXAMPLES, run_command, write


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_writes_the_logs_and_a_deployment_that_names_them(tmp_path):
    folder = tmp_path / "it's #1: é"
    done = run_command("examples", folder, cwd=tmp_path, check=True, encoding="utf-8")
    assert "Wrote 5 files" in done.stdout and contents(folder / "logs") == contents(EXAMPLES)
    [deployment] = yaml.safe_load((folder / "prefect.yaml").read_bytes())["deployments"]
    assert deployment["parameters"] == {"paths": [str(folder / "logs")], "warehouse": str(tmp_path / "lake")}


def test_it_overwrites_nothing(tmp_path):
    mine = write(tmp_path / "examples" / "prefect.yaml", "mine")
    done = run_command("examples", cwd=tmp_path, check=True)
    assert "Wrote 4 files" in done.stdout and "prefect.yaml exists" in done.stderr
    refused = run_command("examples", mine)
    assert refused.returncode == 2 and "Name another folder" in refused.stderr and mine.read_text() == "mine"
