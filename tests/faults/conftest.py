import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from tests.server.conftest import provider, serve  # noqa: F401

PREAMBLE = """
import os, sys, time, surefoot
from tests.faults.trouble import attempt
from tests.scripted import Model, asker
from tests.upstream import user
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Where the second spool and the index go, in this process and those that it starts."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def start(monkeypatch):
    """Starts a script in a process of its own."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    monkeypatch.setenv("SUREFOOT_PROBE__RATE", "0")
    started = []

    def run(script):
        command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()
