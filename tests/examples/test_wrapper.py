import runpy
import sys
from pathlib import Path

import pytest

from tests.upstream import calls

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "0")
    monkeypatch.setattr(sys, "argv", ["example"])
    return lambda name: runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_wrap_agent(example, upstream, recorded, capsys):
    upstream.script = lambda body: "Denied." if "41" in str(body) else calls("get_order", order="A17")
    example("wrap_agent.py")
    assert capsys.readouterr().out == "Pass^5: 1.0\n"
    assert [len(each.steps) for each in recorded()] == [2] * 5


def test_instrument_agent(example, upstream, recorded):
    upstream.script = lambda body: "Lima" if "Peru" in str(body) else "Sydney"
    example("instrument_agent.py")
    found = {each.run.task: (each.run.passed, len(each.steps)) for each in recorded()}
    assert found == {"Australia": (False, 1), "Peru": (True, 1)}
