import logging
import subprocess
import sys

import pytest
import structlog

import surefoot
from tests.scripted import Model, asker
from tests.upstream import user

HEAVY = {"litellm", "chromadb", "torch", "onnxruntime", "tokenizers", "sentence_transformers", "scipy"}


def test_the_public_names():
    assert surefoot.__all__ == [
        "InputError",
        "ModelError",
        "StoreError",
        "Surefoot",
        "SurefootError",
        "compare",
    ]
    assert all(getattr(surefoot, name) for name in surefoot.__all__)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import surefoot"],
        ["-m", "surefoot", "--help"],
        ["-c", "import surefoot; surefoot.Surefoot().wrap(dict)(model='m', messages=[])"],
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(arguments):
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    # By package, since a module that `import_module` loads is not listed, though its submodules are.
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ended.stderr.splitlines()}
    assert "surefoot" in imported
    assert not imported & HEAVY


def test_the_hosts_logging_is_left_alone(open_surefoot):
    root = logging.getLogger()
    before = list(root.handlers), root.level, structlog.is_configured()
    asker(open_surefoot(), Model())(user("hi"))
    assert (root.handlers, root.level, structlog.is_configured()) == before
