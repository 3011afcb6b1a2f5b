"""The index or the embedder is damaged, stuck, missing or changed."""

import asyncio
import shutil
import signal
import socket
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from surefoot.embeddings.embedder import shared_embedder
from surefoot.guidelines import index as chroma_index
from surefoot.guidelines import searches
from tests.embeddings.test_custom_embedders import count_words
from tests.faults.trouble import counts, output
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


def chroma_of(sf):
    """Once it holds the guidelines."""

    def filled():
        assert is_guided(sf, time.time())
        index = sf._pipeline.library._index
        return index._chroma and index._chroma.partitions and index._asked.done() and index._chroma

    return eventually(lambda: time.sleep(0.2) or filled(), 120)


@pytest.mark.parametrize("harm", ["deleted", "emptied"])
def test_a_lost_or_damaged_index_costs_no_step_its_guidelines(
    sf, temporary, add_guideline, recorded, monkeypatch, harm
):
    monkeypatch.setattr(chroma_index, "_REST_SECONDS", 0)
    chroma_of(sf)
    file = index_file(temporary)
    if harm == "deleted":
        shutil.rmtree(file.parent)
    else:
        with closing(sqlite3.connect(file)) as other:
            other.executescript("DROP TABLE embeddings_queue; DROP TABLE segments")
    add_guideline("Ask for the plate.", "A driver wants to park a car")
    eventually(lambda: is_guided(sf, time.time()) and ("failures", "index") in counts(sf), 60)
    chroma_of(sf)
    assert counts(sf)["failures", "index"] == 1
    assert index_file(temporary) != file
    assert {len(each.steps[0].guidelines) for each in recorded(sf)} == {1}
    assert not list(temporary.glob("surefoot-index-*"))


def test_chroma_answers_whatever_the_hosts_variables_say_and_may_stall(open_surefoot, monkeypatch):
    monkeypatch.setenv("CHROMA_API_IMPL", "not.a.module")
    monkeypatch.setenv("CHROMA_SERVER_HTTP_PORT", "tcp://chroma:8000")  # as Kubernetes writes such names
    Path(".env").write_text("MIGRATIONS=none\nCHROMA_SERVER_NOFILE=many\n")
    sf = open_surefoot()
    process = chroma_of(sf).process
    with monkeypatch.context() as patch:
        patch.setattr(chroma_index, "QUERY_SECONDS", 60)
        patch.setattr(chroma_index, "most_similar", None)
        assert is_guided(sf, "found by Chroma")
    monkeypatch.setattr(chroma_index, "_STALLED_SECONDS", 0.3)
    process.send_signal(signal.SIGSTOP)
    while ("failures", "index") not in counts(sf):
        assert is_guided(sf, time.time())
    assert process.wait(60) == -signal.SIGKILL


def test_a_burst_that_outlasts_any_one_deadline_is_all_guided(open_surefoot, recorded, monkeypatch):
    runs, batches = 300, []

    def slow(texts):
        batches.append(len(texts))
        time.sleep(0.15)
        return count_words(texts)

    async def model(*, model, messages):
        return {"choices": [{"index": 0, "message": says("ok"), "finish_reason": "stop"}]}

    async def burst():
        asked = (f"The customer wants a refund for an order, number {number}" for number in range(runs))
        await asyncio.gather(*(sf.wrap(model)(model="m", messages=[user(text)]) for text in asked))

    sf = open_surefoot(embedder=slow)
    monkeypatch.setattr(searches, "STALLED_SECONDS", 2)
    asyncio.run(burst())
    assert [(len(each.steps[0].guidelines), each.run.degraded) for each in recorded(sf)] == [
        (1, False)
    ] * runs
    assert len(batches) < runs / 4


def test_no_call_waits_for_a_download(start, tmp_path, monkeypatch, recorded):
    """The hub accepts the connection and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.getsockname()[1]}")
        monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path / "no models"))
        script = """
            from surefoot.guidelines import searches
            from surefoot.pipeline import core
            searches.STALLED_SECONDS = searches.LONGEST_SECONDS = core._WARM_SECONDS = 1000
            with surefoot.Surefoot() as sf:
                attempt(sf, "r", "I would like my money back for this order,")
        """
        _, err = output(start(script))
    assert "still loading" in err
    assert [(each.run.degraded, each.run.passed) for each in recorded()] == [(True, True)]


def test_a_new_process_is_ready_for_its_first_call(start, recorded, rule, temporary):
    script = """
        sf = surefoot.Surefoot()
        assert {"onnxruntime", "jsonschema"} <= sys.modules.keys()
        attempt(sf, "r", "I would like my money back for this order,")
        assert "chromadb" not in sys.modules
        sf._pipeline.flush()
        os.kill(os.getpid(), 9)
    """
    assert start(script).wait(200) == -9
    assert [(each.steps[0].guidelines, each.run.degraded) for each in recorded()] == [([rule], False)]
    eventually(lambda: not list(temporary.glob("surefoot-index-*")), 120)


def test_neither_a_step_nor_a_vote_waits_while_the_embedder_loads(open_surefoot, recorded, monkeypatch):
    monkeypatch.setattr("surefoot.pipeline.core._WARM_FUNCTION_SECONDS", 0)
    monkeypatch.setattr(searches, "STALLED_SECONDS", 1000)  # past the test's own limit
    loading, loaded, animals = threading.Event(), threading.Event(), iter(["cat", "dog", "cow"] * 1000)

    def embedder(texts):
        loading.set()
        return loaded.wait(250) and count_words(texts)

    sf = open_surefoot(embedder=embedder, steady={"vote": "all"})
    assert loading.wait(60)
    model, asked = Model(lambda _: f"The picture shows a {next(animals)}."), user("a refund for an order")
    assert asker(sf, model)(asked) == says("The picture shows a cat.")
    loaded.set()
    eventually(lambda: asker(sf, model)(asked) and "purchase date" in str(model.seen), 60)
    found = recorded(sf)
    assert [each.run.degraded for each in found] == [not each.steps[0].guidelines for each in found]
    assert (found[0].run.degraded, found[-1].run.degraded) == (True, False)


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
        monkeypatch.setattr(searches, "STALLED_SECONDS", 0.2)
        assert not is_guided(sf, "that sticks")
        with monkeypatch.context() as patch:
            patch.setattr(searches, "wait", lambda *_: pytest.fail("it waited"))
            assert not is_guided(sf, "that must not wait")
    finally:
        release.set()
    assert counts(sf)["degraded", "retrieval"] == 2
    eventually(lambda: is_guided(sf, "after it"), 60)
    assert [len(each.steps[0].guidelines) for each in recorded(sf)][:3] == [1, 0, 0]


def test_a_missing_embedder_costs_only_the_guidelines(open_surefoot, tmp_path, recorded):
    (tmp_path / "empty").mkdir()
    sf = open_surefoot(embedder=str(tmp_path / "empty"))
    assert [is_guided(sf, order) for order in (1, 2)] == [False, False]
    assert counts(sf)["degraded", "retrieval"] == 2
    assert [(len(each.steps), each.run.degraded) for each in recorded(sf)] == [(1, True)] * 2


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
