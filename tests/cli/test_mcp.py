"""`runlake mcp`, asked over stdio by the SDK's own client."""

import json
import sys
import time
from contextlib import contextmanager

import pytest
from support import COMMAND, load, write

from runlake.schemas.published import PUBLISHED


class Refused(Exception):
    pass


@contextmanager
def agent(lake, *options):
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=COMMAND, args=["mcp", "-w", str(lake), *options])
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def ask(tool, **arguments):
            result = portal.call(client.call_tool, tool, arguments)
            if result.is_error:
                raise Refused(result.content[0].text)
            return json.loads(result.content[0].text)

        ask.tools = portal.call(client.list_tools).tools
        yield ask


def curve(first, last, seed):
    return "step,loss\n" + "".join(f"{at},{2 - at / 1000 + at * seed % 7 / 700:.5f}\n" for at in range(first, last, 10))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    write(folder / "lake/views/mine.sql", "select run from runs")
    write(folder / "lake/views/outside.sql", f"from '{write(folder / 'outside.csv', 'a,b' + chr(10) + '1,2')}'")
    write(folder / "lake/runlake.toml", "grace_hours = 1\n")
    files = {"lr=0.1/metrics.csv": "step,loss\n1,2\n2,nan\n", "lr=0.2/metrics.csv": "step,loss\n1,3\n2,1\n"}
    return load(folder, files | {"seed_0.csv": curve(10, 300, 3), "seed_1.csv": curve(300, 600, 5)})


@pytest.fixture(scope="module")
def ask(lake):
    with agent(lake) as ask:
        yield ask


@pytest.mark.services
def test_every_tool_is_read_only_and_documented(ask, pytestconfig):
    page = (pytestconfig.rootpath / "docs/agents.md").read_text()
    for tool in ask.tools:
        assert tool.annotations.read_only_hint and tool.description
        assert f"`{tool.name}({', '.join(tool.input_schema['properties'])})`" in page
    assert len(ask.tools) == page.count(")` |")


@pytest.mark.services
def test_an_agent_finds_its_way(ask):
    assert ask("describe_tables")["tables"].keys() == {*PUBLISHED, "last_loads", "mine", "outside"}
    (first, *_) = ask("describe_tables", tables=["runs"])["tables"]["runs"]["columns"]
    assert first == {"name": "run_id", "type": "VARCHAR", "description": PUBLISHED["runs"]["run_id"].description}
    assert ask("run_sql", sql="select run, loss from at_step(2) order by run desc; -- why")["rows"] == [
        ["lr=0.2", 1.0],
        ["lr=0.1", "NaN"],
    ]
    assert ask("run_sql", sql="describe mine;")["rows"][0][0] == "run"
    assert ask("show_run", run="lr=0.1")["findings"][0]["kind"] == "non_finite"
    assert ask("compare_runs", runs=["lr=0.2", "lr=0.1"])["params"] == [{"key": "lr", "values": ["0.2", "0.1"]}]
    assert ask("list_doubts", matching="SEED_")["doubts"][0]["fix"] == "runlake merge seed_0 seed_1"
    assert ask("list_doubts", matching="it's") == {"counts": {}, "doubts": []}


@pytest.mark.services
@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("show_run", {"run": "lr=0.3"}, "Did you mean"),
        ("describe_tables", {"tables": ["run"]}, "Did you mean 'runs'"),
        ("compare_runs", {"runs": []}, "from 2 to 20"),
        ("run_sql", {"sql": "select rn from runs"}, "Candidate bindings"),
        ("run_sql", {"sql": "from runs", "max_rows": 1001}, "from 1 to 1000"),
    ],
)
def test_a_mistake_is_explained(ask, tool, arguments, message):
    with pytest.raises(Refused, match=message):
        ask(tool, **arguments)


@pytest.mark.services
def test_answers_are_capped(ask):
    assert [ask("run_sql", sql=f"from range({count})", max_rows=3)["has_more"] for count in (3, 10**15)] == [
        False,
        True,
    ]
    wide = ask("run_sql", sql="select repeat('x', 5000), range(300) from range(100)")
    assert wide["has_more"] and 10 < len(wide["rows"]) < 25
    assert wide["rows"][0][0].endswith("(1,000 more characters)") and wide["rows"][0][1][-1] == "... (100 more items)"


@pytest.mark.services
@pytest.mark.parametrize(
    "sql",
    [
        "from read_text('{lake}/../outside.csv')",
        "from read_text('{lake}/runlake.toml')",
        "from read_text('{lake}/data/../runlake.toml')",
        "from glob('{lake}/../logs/*')",
        "from outside",
        "copy (select 1) to '{lake}/data/new.csv'",
        "with copied as (copy (select 1) to '{lake}/data/new.csv') select 1",
        "from enable_logging(storage = 'file', storage_path = '{lake}/data/new')",
        "set enable_external_access = true; from runs",
        "attach '{lake}/data/new.duckdb'",
    ],
)
def test_sql_reads_only_the_tables_and_writes_nothing(ask, lake, sql):
    with pytest.raises(Refused, match="The query failed"):
        ask("run_sql", sql=sql.format(lake=lake))
    assert not list(lake.rglob("new*"))


@pytest.mark.services
def test_a_slow_query_is_stopped_and_the_next_sees_a_new_load(tmp_path):
    with agent(tmp_path / "lake", "--timeout", "5") as ask:
        with pytest.raises(Refused, match="ingest"):
            ask("show_run", run="a")
        load(tmp_path, {"a.csv": "step,loss\n1,2\n"})
        began = time.monotonic()
        with pytest.raises(Refused, match="longer than 5 s"):
            ask("run_sql", sql="select levenshtein(repeat('a', 1000000), repeat('b', 1000000))")
        assert time.monotonic() - began < 15
        assert ask("show_run", run="a")["points"] == 1


def test_without_the_extra_it_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    done = command("mcp")
    assert done.code == 2 and "`mcp` extra" in done.err
