import json
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where runs get their folders."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading a user's function adds its folder to the path."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def model(upstream, monkeypatch):
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
    return upstream


@pytest.fixture
def task_file():
    def write(*tasks):
        """Each task is a mapping, or a text that is its id, its input and its expected answer."""
        rows = [dict.fromkeys(("id", "input", "expected"), t) if isinstance(t, str) else t for t in tasks]
        Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return "tasks.jsonl"

    return write
