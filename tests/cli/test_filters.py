import json
import os
import time

import pytest
from support import write

import runlake


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    now = time.time()
    for name, lr, days in (("new", 0.1, 0), ("recent", 0.2, 3), ("old", 0.3, 30)):
        log = write(folder / "logs" / name / "metrics.csv", f"step,loss\n1,{9 * lr}\n2,{lr}\n")
        write(log.with_name("args.json"), json.dumps({"lr": lr, "username": None if days else "launcher@example.org"}))
        os.utime(log, (now - days * 86400,) * 2)
    # A fresh copy of an old log: its own clock counts, and not its file's time.
    cloned = write(folder / "logs" / "cloned.csv", "step,loss,timestamp\n1,7,1600000000\n2,6,1600000060\n")
    os.utime(cloned, (now, now))
    runlake.ingest(folder / "logs", folder / "lake")
    return folder / "lake"


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--since", "12h"], ["new"]),
        (["--since", "1w"], ["new", "recent"]),
        (["--since", "2020-09-13"], ["new", "recent", "old", "cloned"]),
        (["--since", "7d", "--where", "learning_rate > 0.15 or run = 'old' -- a comment"], ["recent"]),
        (["--where", "run in (select run from at_step(2) where loss > 1)"], ["cloned"]),
    ],
)
def test_runs_lists_those_that_pass(command, lake, options, names):
    assert [run["run"] for run in json.loads(command("runs", *options, "-w", lake, "--json").out)] == names


def test_sweep_groups_those_that_pass(command, lake):
    swept = json.loads(command("sweep", "--since", "7d", "--by", "learning_rate", "-w", lake, "--json").out)
    assert [group["settings"]["learning_rate"] for group in swept["groups"]] == [0.1, 0.2]


@pytest.mark.parametrize("name", ["runs", "sweep"])
def test_an_empty_result_is_blamed_on_the_filters(command, lake, name):
    assert command(name, "--where", "false", "-w", lake)[:2] == (0, "No run passes these filters.\n")


@pytest.mark.parametrize(
    "options",
    [
        ["--since", "7"],
        ["--since", "999999999w"],
        ["--where", "no_such_column = 1"],
        ["--where", ""],
        ["--where", "true; select 1"],
        ["--where", "run::int = 1"],
    ],
)
def test_a_bad_filter_is_refused_by_name(command, lake, options):
    done = command("runs", *options, "-w", lake)
    assert done.code == 2 and options[0] in done.err


def test_a_run_belongs_to_who_launched_it_or_else_to_its_files_owner(command, lake):
    def runs_of(user):
        return {run["run"] for run in json.loads(command("runs", "--user", user, "-w", lake, "--json").out)}

    assert runs_of("Launcher") == runs_of("launcher@example.org") == {"new"}
    assert runs_of(lake.owner()) == {"recent", "old", "cloned"}
    assert runs_of("' or true --") == set()
