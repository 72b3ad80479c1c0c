"""Readers and checks from other packages."""

import json
import shutil
from datetime import UTC, datetime

import pandera.pyarrow as pandera
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from installing import EXAMPLE, install, install_example
from support import as_file, load, query, run_command, write
from trainings import training_of

import runlake
from runlake.pipelines.checks import registry, versions
from runlake.pipelines.checks.summaries import summarise
from runlake.pipelines.extract.plugins import Guarded
from runlake.pipelines.extract.reader import as_log
from runlake.pipelines.model.formats import plugin_format
from runlake.pipelines.model.plugins import Plugin, PluginError
from runlake.pipelines.settings import Settings
from runlake.plugins import Finding, RawLog, check

CURVES = {"loss": [3, 2, 1, 0.5], "eval/accuracy": [0.5, 1.5, 0.7, 2.5]}
FRACTION = pandera.Column(float, pandera.Check.in_range(0, 1), required=False)


@pytest.fixture
def plug_in(monkeypatch):
    def plug(rule):
        plugins = [Plugin("check", "own", "ours 1.0", 1, check("own", 1)(rule))]
        monkeypatch.setattr(versions, "installed", lambda *_: plugins)

    return plug


def checked():
    training, failures = training_of(CURVES), []
    rows = registry.run_checks(training, summarise(training, Settings()), ["own"], failures)
    assert [curve.value.tolist() for curve in training.curves.values()] == list(CURVES.values())
    return [(row["split"], row["metric"], row["step"], row["message"]) for row in rows], failures


@pytest.mark.parametrize(
    ("columns", "checks", "expected"),
    [
        (
            {"accuracy": FRACTION, "f1": FRACTION},
            [],
            ("eval", "accuracy", 2, "in_range(0, 1) at 2 of its points. At step 2, eval/accuracy is 1.5."),
        ),
        ({"eval/acc.*": pandera.Column(float, pandera.Check.le(2), regex=True)}, [], ("eval", "accuracy", 4, "is 2.5")),
        ({"eval/f1": pandera.Column(float)}, [], ("eval", "f1", None, "The run has no eval/f1")),
        ({"loss": pandera.Column(float, pandera.Check(lambda _: False, name="no"))}, [], ("train", "loss", None, "no")),
        (
            {"loss": pandera.Column(float)},
            [pandera.Check(lambda data: pc.greater(data.table["train/loss"], 1), name="high")],
            (None, None, 3, "The run breaks the rule high at 2 of its points. At step 3, train/loss is 1."),
        ),
    ],
)
def test_a_schemas_failures_are_findings(plug_in, columns, checks, expected):
    plug_in(pandera.DataFrameSchema(columns, checks))
    [(*where, message)], failures = checked()
    assert (*where,) == expected[:3] and expected[3] in message and not failures


def overwriting(run):
    run.curves["train", "loss"].value[:] = 0


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (lambda run: 1 / 0, "ZeroDivisionError"),
        (lambda run: exit(3), "SystemExit"),
        (lambda run: ["text"], "must yield a Finding"),
        (lambda run: [Finding("fatal", "text")], "severity is not one of"),
        (lambda run: [Finding("error", "text", step=-1)], "step is below 0"),
        (lambda run: [Finding("error", None)], "message is missing"),
        (lambda run: [Finding("error", "text", step="last")], "Arrow"),
        (overwriting, "read-only"),
        (pandera.DataFrameSchema({"loss": pandera.Column(str)}), "expected column"),
    ],
)
def test_a_check_that_raises_or_returns_nonsense_is_named(plug_in, rule, reason):
    plug_in(rule)
    rows, [failure] = checked()
    assert not rows and failure.startswith("the check own of ours 1.0 failed") and reason in failure


def test_a_new_check_runs_on_stored_points_changes_none_and_can_be_switched_off(plug_in, tmp_path, capsys):
    def rule(run):
        print("debugging")
        yield Finding("warning", f"{run.summary['points']} points", "loss", run.curves["train", "loss"].step[-1])
        for shared in run.curves, run.metrics, run.summary:
            shared.clear()

    lake = load(tmp_path, {"a.csv": "step,loss\n1,3\n2,nan\n3,nan\n"})
    shutil.rmtree(tmp_path / "logs")
    plug_in(rule)
    load(tmp_path, {})
    assert query(lake, "select metric, step, message from findings where kind = 'own'") == [("loss", 3, "3 points")]
    assert query(lake, "select points, (select count(*) from metrics), count(*) from runs, findings group by all") == [
        (3, 3, 2)
    ]
    assert not capsys.readouterr().out
    write(lake / "runlake.toml", '[checks]\noff = ["own", "non_finite", "platoe"]\n')
    assert "names platoe, which is no" in runlake.ingest(tmp_path / "logs", lake).warnings[0]
    assert query(lake, "from findings") == []


def read(tmp_path, *logs):
    reader = type("Reader", (), {"read": lambda self, file: logs})()
    file = as_file(write(tmp_path / "a.own", "text"))
    return [as_log(file, log) for log in Guarded(Plugin("reader", "own", "ours 1.0", 1, reader)).read(file)]


def test_a_readers_table_may_have_gaps_and_any_plain_type(tmp_path):
    columns = {"step": [1, 2], "loss": [None, 0.5], "done": [False, True], "unset": [None, None]}
    columns |= {"phase": pa.array(["train", "val"]).dictionary_encode(), "time": [datetime(2026, 1, 1, tzinfo=UTC)] * 2}
    [log] = read(tmp_path, RawLog(pa.table(columns), {"optimizer": {"lr": 0.1}}))
    assert {each.key: (each.rows.tolist(), each.values.tolist()) for each in log.numbers} == {
        "step": ([0, 1], [1, 2]),
        "loss": ([1], [0.5]),
        "done": ([0, 1], [0, 1]),
    }
    assert list(log.texts) == ["phase", "time"] and log.params == {"optimizer.lr": 0.1}


@pytest.mark.parametrize(
    ("logs", "reason"),
    [
        ([{"loss": 1}], "must yield a RawLog"),
        ([RawLog([{"loss": 1}])], "pyarrow Table"),
        ([RawLog(pa.table({"loss": [[1.0]]}))], "column 'loss' holds list"),
        ([RawLog(pa.table([[1], [2]], ["loss", "loss"]))], "a name of its own"),
        ([RawLog(params=[1])], "AttributeError"),
        ([RawLog(), RawLog()], "`part` of its own"),
    ],
)
def test_a_reader_that_returns_nonsense_is_named(tmp_path, logs, reason):
    with pytest.raises(PluginError, match=f"the reader own of ours 1.0 failed.*{reason}"):
        read(tmp_path, *logs)


def test_globs_match_the_end_of_a_path():
    format = plugin_format("own", 1, ("*.tick", "out/**/m?.[x]"))
    paths = "/a/b.TICK", "/a/b.tick/c", "/out/m1.[x]", "/out/a/b/m1.[x]", "/about/m1.[x]", "/out/m12.[x]"
    assert list(map(format.may_hold, paths)) == [True, False, True, True, False, False]


def ingest(folder, env=None):
    done = run_command("ingest", "logs", "--json", cwd=folder, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_the_example_loads_its_log_and_its_run_outlives_it(tmp_path):
    env, lake = install_example(tmp_path / "site"), tmp_path / "lake"
    shutil.copytree(EXAMPLE / "logs", tmp_path / "logs")
    listed = json.loads(run_command("plugins", "--json", env=env).stdout)
    assert [(each["type"], each["name"]) for each in listed] == [("reader", "ticker"), ("check", "accuracy_range")]
    assert "No plug-ins" in run_command("plugins").stdout
    assert ingest(tmp_path, env)["points_added"] == 6
    assert query(lake, "select run, kind, metric, step from findings") == [("demo", "accuracy_range", "accuracy", 20)]
    points = query(lake, "from metrics order by all")
    write(tmp_path / "logs" / "other.csv", "step,loss\n1,2\n")
    assert ingest(tmp_path)["files_missing"] == 0
    assert query(lake, "from metrics where run = 'demo' order by all") == points and not query(lake, "from findings")
    assert sum(len((EXAMPLE / name).read_text().splitlines()) for name in ("pyproject.toml", "runlake_example.py")) < 60


READERS = """
import pyarrow as pa
from runlake.plugins import RawLog

class Doubling:
    name, version, globs = "doubling", VERSION, ("ours/*.csv",)
    def claims(self, file):
        return True
    def read(self, file):
        if "bad" in file.name:
            raise KeyError("oops")
        rows = [line.split(b",") for line in file.head.splitlines()[1:]]
        yield RawLog(pa.table({"step": [int(a) for a, _ in rows], "loss": [2 * VERSION * float(b) for _, b in rows]}))

class Grasping(Doubling):
    name, globs = "grasping", ("theirs/*",)
    def claims(self, file):
        raise OSError("oops")

class Taken(Doubling):
    name = "csv"
"""


@pytest.mark.slow
def test_a_reader_takes_over_its_files_and_harms_no_others(tmp_path):
    def with_version(version):
        source = f"VERSION = {version}\n{READERS}"
        return install(tmp_path / "site", "ours", source, readers="Doubling Grasping Taken Absent")

    def losses():
        return query(lake, "select run, format, final_loss, points from runs order by run")

    files = {"ours/a.csv": 1, "ours/bad.csv": 2, "theirs/c.csv": 3, "plain/d.csv": 4}
    lake = load(tmp_path, {name: f"step,loss\n1,9{last}\n2,{last}\n" for name, last in files.items()})
    write(tmp_path / "logs" / "theirs" / "e.bin", b"\0\1")
    others = losses()[1:]
    report = ingest(tmp_path, with_version(1))
    assert losses() == [("ours/a", "doubling", 2, 2), *others]
    assert [each["reason"].partition(" failed")[0] for each in report["problems"]] == [
        "the reader doubling of ours 1.0",
        "the reader grasping of ours 1.0",
    ]
    said = " ".join(report["warnings"])
    assert "c.csv: the reader grasping" in said and "the name csv is taken" in said and "reader Absent of ours" in said
    assert run_command("plugins", env=with_version(1)).returncode == 1
    plain = query(lake, f"select read_by from '{lake}/data/files/*.parquet' where path like '%/d.csv'")
    assert len(set(plain)) == 1
    ingest(tmp_path, with_version(2))
    assert losses() == [("ours/a", "doubling", 4, 2), *others]
    for _ in range(2):
        write(tmp_path / "logs" / "ours" / "bad.csv", "step,loss\n1,92\n2,2\n")
        [problem] = ingest(tmp_path)["problems"]
        assert "the plug-in doubling, is gone" in problem["reason"]
        assert losses() == [("ours/a", "doubling", 4, 2), *others]
    assert not ingest(tmp_path, with_version(2))["runs"]
