import json
import subprocess
import sys
import textwrap
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest

from surefoot.embeddings.embedder import shared_embedder

# Only the plugins that are named, so that it makes no difference whether the entry point is installed.
OPTIONS = ["--disable-plugin-autoload", "-p", "surefoot.pytest_plugin", "-p", "no:cacheprovider"]
OPTIONS += ["--strict-markers", "--import-mode=importlib", "--junitxml=junit.xml"]
HEADER = """
import asyncio, itertools, os, time, unittest
from concurrent.futures import ThreadPoolExecutor
import pytest

mark = pytest.mark.surefoot
def turns(*values):
    return itertools.cycle(values).__next__
"""
AGENT = """
import surefoot
def agent(script, **settings):
    def model(*, model, messages):
        return {"choices": [{"message": {"role": "assistant", "content": script(messages)}}]}
    complete = surefoot.Surefoot(**settings).wrap(model)
    def ask(text):
        reply = complete(model="m", messages=[{"role": "user", "content": text}])
        return reply["choices"][0]["message"]["content"]
    return ask
"""


def write(source):
    Path("pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function\n")
    Path("test_it.py").write_text(HEADER + textwrap.dedent(source))


def results():
    """Each test's name, and the tags that say how it ended."""
    cases = ElementTree.parse("junit.xml").iter("testcase")
    ends = ("failure", "error", "skipped")
    return {
        case.get("name"): "+".join(part.tag for part in case if part.tag in ends) or "passed"
        for case in cases
    }


@pytest.fixture
def session(capfd, monkeypatch):
    """Runs pytest in this process, which spares each session the heavy imports."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(source, *options, file="test_it.py"):
        write(source)
        capfd.readouterr()
        code = pytest.main([*OPTIONS, "--rootdir=.", "-c", "pytest.ini", *map(str, options), str(file)])
        sys.modules.pop(Path(file).stem, None)
        return code, " ".join("".join(capfd.readouterr()).split())

    return run


def apart(source, *options):
    write(source)
    return subprocess.run(
        [sys.executable, "-m", "pytest", *OPTIONS, *options], capture_output=True, text=True
    )


def test_a_flaky_test_fails_its_mark_and_a_steady_one_passes(session, recorded):
    code, out = session("""
        flaky, nearly, crashing = turns(1, 0, 1, 0, 1), turns(0, 1, 1, 1, 1), turns(1, 1, 1, 1, 0)
        @mark(k=5, min_pass=4)
        def test_flaky(): assert flaky(), "wrong team"
        @mark(k=5, min_pass=4)
        def test_nearly(): assert nearly()
        @mark
        def test_steady(): pass
        @mark
        def test_crashing(): 1 / crashing()
        def test_unmarked(): pass
    """)
    assert code == 1
    failed = {name for name, end in results().items() if end != "passed"}
    assert failed == {"test_flaky", "test_crashing"}
    for words in ("3 of 5 runs passed, and 4 must", "2× AssertionError: wrong team", "2 failed, 3 passed"):
        assert words in out
    assert "4 of 5 passed test_it.py::test_nearly" in out
    assert "Pass^5: all 5 pass 25%" in out
    runs = [each.run for each in recorded()]
    assert [run.passed for run in runs if run.task == "test_it.py::test_flaky"] == [1, 0, 1, 0, 1]
    assert (len(runs), [run.error for run in runs if run.error]) == (
        20,
        ["ZeroDivisionError: division by zero"],
    )


def test_each_run_has_fresh_fixtures_and_shares_wider_ones(session):
    code, out = session("""
        events = []
        @pytest.fixture(scope="module")
        def wide():
            events.append("wide"); yield; events.append("wide ends")
        @pytest.fixture
        def narrow(wide):
            events.append("narrow"); yield; events.append("narrow ends")
        @mark(k=2)
        class TestIt:
            def test_method(self, narrow, tmp_path):
                assert not vars(self) and not list(tmp_path.iterdir())
                self.used = (tmp_path / "used").touch()
        @mark(k=2)
        class Case(unittest.TestCase):
            def test_case(self):
                assert not hasattr(self, "used")
                self.used = events.append("case")
        def test_events():
            assert events == ["wide", *["narrow", "narrow ends"] * 2, "case", "case"]
    """)
    assert code == 0, out


def test_pytests_other_outcomes_keep_their_meaning(session, recorded):
    session("""
        pytestmark = mark(k=3, min_pass=2)
        setups, teardowns, skips, cases, most = (turns(0, 1, 1) for _ in range(5))
        undecided, few, parts = turns(1, 0, None), turns(1, 0, 0), turns(1, 0, 0)
        @pytest.fixture
        def shaky(): assert setups()
        @pytest.fixture
        def broken(): raise OSError
        @pytest.fixture
        def leaky():
            yield
            assert teardowns()
        def test_shaky(shaky): pass
        def test_broken(broken): pass
        def test_leaky(leaky): pass
        @pytest.mark.skip
        def test_skip(): pass
        def test_skips_once(): skips() or pytest.skip()
        def test_undecided():
            assert pytest.skip() if (result := undecided()) is None else result
        @pytest.mark.xfail(strict=True)
        def test_xfail(): assert few()
        @pytest.mark.xfail(strict=True)
        def test_xpass(): assert most()
        @mark(k=2, min_pass=0)
        def test_only_measured(): assert False
        class Case(unittest.TestCase):
            def test_case(self): self.assertFalse(cases())
        def test_parts(subtests):
            with subtests.test(): assert parts()
    """)
    assert results() == {
        **dict.fromkeys(["test_shaky", "test_skips_once", "test_only_measured"], "passed"),
        **dict.fromkeys(["test_broken", "test_leaky"], "error"),
        **dict.fromkeys(["test_skip", "test_undecided", "test_xfail"], "skipped"),
        **dict.fromkeys(["test_xpass", "test_case"], "failure"),
        "test_parts": "failure+failure+failure",
    }
    passes = {}
    for each in recorded():
        passes.setdefault(each.run.task.rpartition("::test_")[2], []).append(each.run.passed)
    assert "skip" not in passes
    assert passes["xfail"] == passes["parts"] == passes["case"] == [True, False, False]
    assert passes["undecided"] == [True, False]


@pytest.mark.parametrize(
    ("plugin", "marked"),
    [
        (None, ""),
        ("pytest_asyncio.plugin", "@pytest.mark.asyncio"),
        ("anyio.pytest_plugin", "@pytest.mark.anyio"),
    ],
)
def test_calls_from_coroutines_and_threads_show_where_runs_part(session, recorded, plugin, marked):
    source = f"""
answers = turns("yes", "no", "yes", "yes")
ask = agent(lambda messages: answers())
@pytest.fixture
def anyio_backend(): return "asyncio"
{marked}
@mark(k=4)
async def test_refund():
    with ThreadPoolExecutor() as pool:
        assert await asyncio.wrap_future(pool.submit(ask, "Refund?")) == "yes"
"""
    code, out = session(AGENT + source, *(["-p", plugin] if plugin else []))
    assert code == 1
    assert "Where passing and failing runs diverge" in out
    assert "no (1 run, failed)" in out
    assert [len(each.steps) for each in recorded()] == [1] * 4


def test_an_agent_keeps_its_own_settings_and_store(session, add_guideline, recorded):
    add_guideline("Say please.", "Refund?", "--data", "own")
    source = """
echo = lambda messages: str(messages)
@mark(k=2)
@pytest.mark.parametrize("mode", ["on", "ab", "off"])
def test_it(mode):
    ask = agent(echo, data="own", inject={"mode": mode}, probe={"rate": 1})
    assert ("Say please." in ask("Refund?")) == (mode != "off")
"""
    code, out = session(AGENT + source)
    assert code == 0, out
    steps = [step for each in recorded() for step in each.steps]
    assert [(len(step.guidelines), step.probe) for step in steps] == [(1, None)] * 4 + [(0, None)] * 2


def test_the_agents_own_runs_do_not_count_as_live_traffic(session, recorded):
    session("""
        import surefoot
        sf = surefoot.Surefoot()
        @pytest.fixture
        def opened():
            with sf.run(task="outer") as run:
                yield
                run.outcome(passed=True)
        @mark(k=2)
        def test_it(opened):
            with sf.run(task="inner") as run:
                sf.wrap(lambda **_: {"choices": []})(model="m", messages=[{"role": "user", "content": "Hi"}])
                sf.outcome(run.id, passed=True)
            assert False
    """)
    found = [(each.run.arm, each.run.passed, len(each.steps)) for each in recorded()]
    assert found == [("pytest", False, 1)] * 2


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("k=0", "k must be a whole number from 1 to 1000, not 0"),
        ("k=3, min_pass=4", "from 0 to 3, not 4"),
        ("min_pass=0.8", "not 0.8"),
        ("min_passes=4", "Did you mean 'min_pass'?"),
        ("5", "Name the mark's arguments"),
    ],
)
def test_a_bad_mark_is_an_error_of_its_test_alone(session, arguments, problem):
    _, out = session(f"@mark({arguments})\ndef test_bad(): pass\ndef test_other(): pass")
    assert results() == {"test_bad": "error", "test_other": "passed"}
    assert problem in out


GATED = """
@mark(k=5, min_pass=1)
@pytest.mark.parametrize("task", ["a", "b", "c" * 2000])
def test_it(task, turn=turns({})): assert turn()
"""


def test_the_gate(session):
    assert session(GATED.format("1"), "--surefoot-against=counts.json")[0] == pytest.ExitCode.USAGE_ERROR
    assert session(GATED.format("1"), "--surefoot-save-counts=counts.json")[0] == 0
    assert session(GATED.format("1"), "--surefoot-against=counts.json")[0] == 0
    code, out = session(GATED.format("1, 0"), "--surefoot-against=counts.json", "--surefoot-markdown=pr.md")
    assert (code, set(results().values())) == (1, {"passed"})
    assert "--against FAILED: Less reliable" in out
    assert "| 5 of 5 | 2 of 5 |" in Path("pr.md").read_text(encoding="utf-8")
    assert session("def test_unmarked(): pass", "--surefoot-against=counts.json")[0] == 1
    kept = Path("counts.json").read_text(encoding="utf-8")
    assert "stopped early" in session(GATED.format("0"), "-x", "--surefoot-save-counts=counts.json")[1]
    assert Path("counts.json").read_text(encoding="utf-8") == kept


@pytest.mark.sqlite
def test_a_broken_store_fails_a_gate_but_no_test(session, data):
    data.write_text("not a folder")
    source = "@mark(k=1)\ndef test_it(): pass"
    code, out = session(source)
    assert (code, "Error:" in out) == (0, True)
    assert session(source, "--surefoot-save-counts=counts.json")[0] == 1


@pytest.mark.slow
def test_under_xdist_with_a_timeout_for_each_run():
    source = """
        @mark(k=3, min_pass=1)
        @pytest.mark.xdist_group("g")
        @pytest.mark.timeout(0.5)
        def test_hangs(wait=turns(60, 60, 0)): time.sleep(wait())
        @mark(k=3)
        def test_steady(): pass
    """
    plugins = ["-p", "xdist.plugin", "-p", "pytest_timeout", "-n2", "--dist=loadgroup"]
    ended = apart(source, *plugins, "--surefoot-save-counts=counts.json")
    assert ended.returncode == 0, ended.stdout
    assert json.loads(Path("counts.json").read_bytes())["tasks"] == [
        {"task": "test_it.py::test_hangs", "passed": 1, "graded": 3},
        {"task": "test_it.py::test_steady", "passed": 3, "graded": 3},
    ]


def test_with_no_mark_it_loads_and_writes_nothing(data):
    ended = apart("""
        def test_it():
            import sys
            loaded = {name for name in sys.modules if name.startswith(("surefoot", "pydantic", "numpy"))}
            assert loaded == {"surefoot", "surefoot.errors", "surefoot.pytest_plugin"}
    """)
    assert ended.returncode == 0, ended.stdout
    assert "surefoot =" not in ended.stdout
    assert not data.exists()


@pytest.mark.slow
def test_the_example(session, upstream, monkeypatch, recorded, add_guideline):
    add_guideline("Reply in lower case.", "I was charged twice.")
    shared_embedder.cache_clear()  # as in a new process
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    turn = count()
    upstream.script = lambda body: "shipping" if "parcel" in str(body) or next(turn) % 2 else "billing"
    session("", file=Path(__file__).parents[1] / "examples" / "pytest_agent.py")
    assert results() == {"test_routing[double-charge]": "failure", "test_routing[late-parcel]": "passed"}
    assert [len(step.guidelines) for each in recorded() for step in each.steps] == [1] * 5 + [0] * 5
