"""The manual is held to the product."""

import dataclasses
import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import typer
from reading import read_one, values
from support import COMMAND, EXAMPLES, ROOT, load, query, run_command, write

import runlake
from runlake.cli import app
from runlake.pipelines.extract.registry import FORMATS
from runlake.pipelines.settings import FileSettings, Settings, read_settings

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_every_command_option_and_public_name_is_documented():
    commands = typer.main.get_command(app).commands
    options = {
        option for command in commands.values() for param in command.params for option in param.opts if option[0] == "-"
    }
    names = [*(f"runlake {name}" for name in commands), *options, *runlake.__all__]
    names += [field.name for field in dataclasses.fields(runlake.Report)]
    assert [name for name in names if not re.search(rf"`{name}\b", page("commands.md"))] == []


def test_every_format_and_setting_is_documented(tmp_path):
    assert [name for name in FORMATS if f"| `{name}` |" not in page("formats.md")] == []
    keys = (*Settings.__struct_fields__, *FileSettings.__struct_fields__)
    assert [key for key in keys if f"| `{key}` |" not in page("settings.md")] == []
    (tmp_path / "runlake.toml").write_text(re.search(r"```toml\n(.*?)```", page("settings.md"), re.DOTALL)[1])
    assert read_settings(tmp_path).for_file("/x/legacy/a.csv").step == "tick"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    manual = PAGES[0].read_text("utf-8").partition("## Manual")[2]
    assert [path.name for path in PAGES[1:] if f"({path.relative_to(ROOT).as_posix()})" not in manual] == []


def test_the_readme_shows_real_output(tmp_path):
    runlake.ingest(EXAMPLES, tmp_path)
    shown = re.findall(r"```console\n\$ uv run runlake (.*?)\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)
    assert len(shown) == 2
    for command, output in shown:
        printed = run_command(*shlex.split(command), "-w", tmp_path, encoding="utf-8").stdout
        assert " ".join(output.replace("...", "").split()) in " ".join(printed.split())


def run_sessions(name, folder):
    """Run a page's commands in `folder`, check the output that the page shows, and return how many there were."""
    sessions = "".join(re.findall(r"```console\n(.*?)```", page(name), re.DOTALL))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.MULTILINE)
    for command, output in steps:
        shell = re.sub("^runlake", shlex.quote(COMMAND), command)
        printed = " ".join(subprocess.check_output(shell, shell=True, cwd=folder, encoding="utf-8").split())
        assert [part for part in output.split("...") if " ".join(part.split()) not in printed] == []
    return len(steps)


@pytest.mark.slow
def test_the_tutorial_shows_real_output(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "mylogs")
    assert run_sessions("tutorial.md", tmp_path) == 7


@pytest.mark.slow
def test_the_pages_on_runs_and_names_show_real_output(tmp_path):
    rows = [(10, 4.0312, 4.2107), (20, 3.0174, 3.3391), (30, 2.2458, 2.7126)]
    table = "step,loss,val_loss\n" + "".join(f"{step},{loss},{held_out}\n" for step, loss, held_out in rows)
    lines = "".join(f'{{"step": {step}, "loss": {loss}, "lr": {1 / step}}}\n' for step, loss, _ in rows)
    load(tmp_path, {"exp/metrics.csv": table, "exp/log.jsonl": lines})
    write(tmp_path / "mine.csv", "Epoch,Training Loss,val_acc,lr\n1,2.31,0.41,0.01\n2,1.74,0.58,0.005\n")
    assert run_sessions("runs.md", tmp_path) == 3 and run_sessions("names-and-steps.md", tmp_path) == 1


def test_the_example_of_a_format_reads_its_file(tmp_path):
    exec(
        "".join(re.findall(r"```python\n(.*?)```", page("architecture.md"), re.DOTALL)), names := {"__name__": "ticks"}
    )
    log = read_one(SimpleNamespace(**names), tmp_path / "run.tick", "TICKER\n1|loss|0.9\noops\n2|loss|0.5\n3|loss|0")
    assert names["FORMAT"].may_hold(log.file.path)
    assert values(log) == {"step": [1, 2], "loss": [0.9, 0.5]} and log.file.rejected == 1


def test_the_example_of_a_test_passes(tmp_path):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.DOTALL)[1], names := {})
    (test,) = (value for name, value in names.items() if name.startswith("test_"))
    test(tmp_path)


def test_the_worked_example_of_a_resume_is_true(tmp_path):
    lines = re.search(r"```text\n.*?\n(.*?)```", page("architecture.md"), re.DOTALL)[1].splitlines()
    for day in range(2):
        lake = load(
            tmp_path, {"exp/metrics.csv": "".join(f"{row}\n" for line in lines for row in line.split()[day : day + 1])}
        )
    stated = re.findall(r"^\| `(\w+)` \| (\d+) \| ([\d.]+) \|", page("architecture.md"), re.MULTILINE)
    sql = " union all ".join(
        f"select '{name}', step::text, value::text from {name}" for name in ("metrics", "replaced_points")
    )
    assert sorted(query(lake, sql)) == stated and query(lake, "select run from runs") == [("exp",)]


def test_the_example_of_validating_an_export_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = re.search(r"### Validating an export.*?```python\n(.*?)```", page("commands.md"), re.DOTALL)[1]
    exec(example.replace("examples/logs", str(EXAMPLES)), names := {})
    assert names["long_runs"].name == "runs"
