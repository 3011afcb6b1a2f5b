import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client

from surefoot.config import load_settings
from surefoot.mcp_server import build_server
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.runs import draw_arm
from tests.reports.runs import runs
from tests.scripted import Model, asker
from tests.upstream import calls, user

TASK = "Add a column to the orders table."
RULE = "Write a migration, and never edit a released one."


@asynccontextmanager
async def served(**settings):
    """Gives a function that calls a tool through the SDK's client. An error comes back as its text."""
    pipeline = Pipeline(load_settings(**settings))
    async with Client(build_server(pipeline, "trial")) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

        yield call
    pipeline.close(5)


@pytest.fixture
def guideline(add_guideline):
    return add_guideline(RULE, "Add a column to a database table")


async def test_it_serves_what_a_live_call_is_given(guideline, sf, recorded):
    async with served() as call:
        given = await call("get_guidelines", task=TASK)
        unrelated = await call("get_guidelines", task="Write a haiku about autumn.")
    asker(sf, Model())(user(TASK))
    first, _, live = recorded(sf)
    assert (given["guidelines"], given["text"]) == ([guideline], live.steps[0].injections[0].text)
    assert (first.run.task, first.run.experiment, first.run.tags) == (live.run.task, "trial", ("mcp",))
    assert (unrelated["guidelines"], unrelated["text"], unrelated["note"]) == ([], "", None)


async def test_runs_keep_their_arms_and_text_across_servers(guideline, cli, store):
    cli("inject", "ab")
    names = [f"run-{number}" for number in range(8)]
    async with served() as call:
        first = [await call("get_guidelines", task=TASK, run=name) for name in names]
        assert [await call("get_guidelines", task=TASK, run=name) for name in names] == first
    assert [each["arm"] for each in first] == [draw_arm(name, 0.5) for name in names]
    assert {(each["arm"], RULE in each["text"]) for each in first} == {("control", False), ("guided", True)}
    cli("inject", "off")
    cli("guidelines", "retire", guideline)
    async with served() as call:
        assert [await call("get_guidelines", task=TASK, run=name) for name in names] == first
        for each in first:
            await call("report_outcome", run=each["run"], passed=each["arm"] == "guided")
        report = await call("get_report", k=2)
    assert report == cli("report", "--k", 2, "--json").json
    assert (report["arms"]["control"]["mean"], report["arms"]["guided"]["mean"]) == (0, 1)
    # Control runs too, or the guideline's own effect could not be measured.
    assert {row.run_id for row in store.matches.graded("default")} == set(names)


async def test_a_failed_retrieval_is_not_passed_off_as_no_match(guideline):
    def broken(texts):
        raise RuntimeError("down")

    async with served(embedder=broken) as call:
        given = await call("get_guidelines", task=TASK)
    assert (given["arm"], given["text"]) == ("guided", "")
    assert "failed" in given["note"]


async def test_findings(sf):
    tools = [{"type": "function", "function": {"name": "get_order", "parameters": {"required": ["order"]}}}]
    with sf.run(id="recorded"):
        sf.wrap(Model(lambda _: calls("get_order")))(model="m", messages=[user("Hi")], tools=tools)
    sf.close()
    async with served() as call:
        [finding] = (await call("get_findings", run="recorded"))["findings"]
        unrecorded = await call("get_findings", run=(await call("get_guidelines", task=TASK))["run"])
    assert (finding["step"], finding["check"], finding["tool"]) == (1, "schema", "get_order")
    assert "nothing was checked" in unrecorded["note"]


async def test_a_long_report_is_cut_and_says_so(store):
    store.save(runs(["PF"] * 50))
    async with served() as call:
        report = await call("get_report", k=2)
    assert (len(report["tasks"]), report["arms"]["control"]["triage"]["flaky"]) == (20, 50)
    assert report["notes"][-1]["code"] == "lists_cut"


async def test_bad_input_is_explained_and_records_nothing(recorded):
    async with served() as call:
        assert "`task` is empty" in await call("get_guidelines", task=" ")
        assert "at most 1000000" in await call("get_guidelines", task="a" * 1_000_001)
        assert "1 to 1,000 characters" in await call("get_guidelines", task=TASK, name="a" * 1001)
        assert "no run with id 'lost'" in await call("get_findings", run="lost")
        assert "no run with id 'lost'" in await call("report_outcome", run="lost", passed=True)
        assert "valid boolean" in await call("report_outcome", run="lost", passed="maybe")
        assert "k must be" in await call("get_report", k=0)
    assert recorded() == []


def test_without_the_sdk(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "surefoot.mcp_server")
    monkeypatch.setitem(sys.modules, "mcp.server", None)
    ended = cli("mcp")
    assert (ended.code, ended.out, "`mcp` extra" in ended.err) == (2, "", True)


@pytest.mark.slow
def test_the_example_over_stdio(guideline):
    example = Path(__file__).parents[1] / "examples" / "mcp_client.py"
    ended = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert ended.stdout == f"<guidelines>\n- {RULE}\n</guidelines>\nguided: 1 of 1 passed\n", ended.stderr
