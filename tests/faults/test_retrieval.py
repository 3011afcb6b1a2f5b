"""The index or the embedder is damaged, stuck, missing or changed."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from surefoot.embeddings.embedder import shared_embedder
from surefoot.guidelines import index as chroma_index
from surefoot.guidelines import retrieval as library
from tests.faults.trouble import counts
from tests.scripted import Model, asker
from tests.server.clients import eventually
from tests.upstream import says, user

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]
DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def rule(add_guideline):
    return add_guideline("Check the purchase date first.", "The customer wants a refund for an order")


def is_guided(sf, order):
    model = Model()
    assert asker(sf, model)(user(f"I would like my money back for order {order}")) == says("ok")
    return "purchase date" in str(model.seen)


def index_file(temporary):
    [file] = temporary.glob("surefoot-index-*/chroma.sqlite3")
    return file


@pytest.mark.parametrize("harm", ["deleted", "overwritten", "emptied"])
def test_a_lost_or_damaged_index_costs_no_step_its_guidelines(
    sf, temporary, add_guideline, recorded, monkeypatch, harm
):
    monkeypatch.setattr(chroma_index, "_REST_SECONDS", 0)
    monkeypatch.setattr(chroma_index, "QUERY_SECONDS", 60)
    assert is_guided(sf, 1)
    file = index_file(temporary)
    if harm == "deleted":
        shutil.rmtree(file.parent)
    elif harm == "overwritten":
        file.write_bytes(b"rubbish" * 10_000)
    else:
        with closing(sqlite3.connect(file)) as other:
            other.executescript("DROP TABLE embeddings_queue; DROP TABLE segments")
    add_guideline("Ask for the plate.", "A driver wants to park a car")
    assert [is_guided(sf, order) for order in (2, 3)] == [True, True]
    assert counts(sf)["failures", "index"] == 1
    assert index_file(temporary) != file
    assert [len(each.steps[0].guidelines) for each in recorded(sf)] == [1] * 3


def test_a_stuck_index_is_waited_for_once(sf, recorded, monkeypatch):
    """The stall is simulated, since one in Chroma's native code holds the interpreter's lock too."""
    assert is_guided(sf, 1)
    release, before = threading.Event(), counts(sf).get(("failures", "index"), 0)
    monkeypatch.setattr(chroma_index, "QUERY_SECONDS", 0.2)
    monkeypatch.setattr(chroma_index, "_REST_SECONDS", 0)
    monkeypatch.setattr(chroma_index.OwnIndex, "nearest", lambda *_: release.wait(60) and [])
    try:
        assert [is_guided(sf, order) for order in (2, 3, 4)] == [True] * 3
        assert counts(sf)["failures", "index"] == before + 1
    finally:
        release.set()
    assert [len(each.steps[0].guidelines) for each in recorded(sf)] == [1] * 4


def test_a_stuck_embedder_is_waited_for_once(sf, recorded, monkeypatch):
    assert is_guided(sf, 1)
    held, release = threading.Event(), threading.Event()

    def hog():
        with shared_embedder(DEFAULT)._lock:
            held.set()
            release.wait(250)

    threading.Thread(target=hog).start()
    held.wait()
    try:
        monkeypatch.setattr(library, "DEADLINE_SECONDS", 0.2)
        assert not is_guided(sf, "that sticks")
        monkeypatch.setattr(library, "DEADLINE_SECONDS", 1000)  # past the test's own limit
        assert not is_guided(sf, "that must not wait")
    finally:
        release.set()
    assert counts(sf)["failures", "retrieval"] == 2
    eventually(lambda: is_guided(sf, "after it"), 60)
    assert [len(each.steps[0].guidelines) for each in recorded(sf)][:3] == [1, 0, 0]


def test_a_missing_embedder_costs_only_the_guidelines(open_surefoot, tmp_path, recorded):
    (tmp_path / "empty").mkdir()
    sf = open_surefoot(embedder=str(tmp_path / "empty"))
    assert [is_guided(sf, order) for order in (1, 2)] == [False, False]
    assert counts(sf)["failures", "retrieval"] == 2
    assert [len(each.steps) for each in recorded(sf)] == [1, 1]


@pytest.mark.parametrize("same_name", [False, True])
def test_another_embedding_model_gets_an_index_of_its_own(sf, open_surefoot, store, tmp_path, same_name):
    assert is_guided(sf, 1)
    from sentence_transformers import SentenceTransformer

    folder = str(tmp_path / "narrower")
    SentenceTransformer(DEFAULT, local_files_only=True, truncate_dim=128).save(folder)
    assert shared_embedder(folder).embed(["a"]).shape == (1, 128)
    [guideline] = store.guidelines.all()
    guideline.situations[0].vector = shared_embedder(DEFAULT).embed([guideline.when]).tobytes()
    guideline.situations[0].embedder = folder if same_name else DEFAULT
    store.guidelines.save(guideline)
    changed = open_surefoot(embedder=folder)
    assert is_guided(changed, 2)
    assert ("failures", "retrieval") not in counts(changed)
