"""A Chroma server that replicas share, and that may fail in any way."""

import logging

import httpx
import numpy as np
import pytest

from surefoot.config import load_settings
from surefoot.errors import InputError
from surefoot.guidelines import shared_index
from surefoot.records import Situation, new_id
from surefoot.telemetry.monitoring import Counters
from tests.conftest import CHROMA, needed
from tests.replicas.servers import Chroma
from tests.scripted import Model, asker
from tests.server.clients import eventually
from tests.upstream import user

pytestmark = pytest.mark.slow

AXES = np.eye(8, dtype=np.float32)


@pytest.fixture(scope="module")
def chroma():
    needed(CHROMA)
    with Chroma() as own:
        yield own


class Replica:
    def __init__(self, url, partition, axes, timeout=30):
        self.counters, self.partition = Counters(), partition
        self.index = shared_index.SharedIndex(url, timeout, self.counters)
        self.index.fill(
            partition, {f"g{n}": Situation("private text", vector=AXES[n].tobytes()) for n in axes}
        )

    def nearest(self, axis):
        return self.index.nearest(self.partition, AXES[axis] + AXES[0] / 2, 1)

    def uses_server(self):
        self.nearest(0)
        return self.index._partitions[self.partition].collection

    @property
    def failures(self):
        return self.counters.snapshot().get(("failures", "index"), 0)


def api(chroma, path="", body=None):
    url = f"{chroma.url}/{shared_index._COLLECTIONS}{path}"
    return httpx.request("GET" if body is None else "POST", url, json=body).raise_for_status().json()


def test_replicas_at_different_revisions_each_find_their_own(chroma):
    partition = new_id()
    old, new, twin = (Replica(chroma.url, partition, axes) for axes in ([0, 1], [0, 2], [0, 2]))
    collections = [eventually(each.uses_server, 60) for each in (old, new, twin)]
    assert collections[0] != collections[1] == collections[2]
    assert [old.nearest(1), old.nearest(2), new.nearest(1), new.nearest(2)] == [
        ["g1"],
        ["g0"],
        ["g0"],
        ["g2"],
    ]
    assert old.failures == new.failures == 0
    rows = api(chroma, f"/{collections[0]}/get", {"include": ["documents", "metadatas"]})
    assert rows["documents"] == rows["metadatas"] == [None, None]
    assert not any(each["configuration_json"]["embedding_function"] for each in api(chroma))


def test_old_versions_are_removed(chroma):
    partition, before = new_id(), len(api(chroma))
    for axis in range(6):
        replica = Replica(chroma.url, partition, [axis])
        eventually(replica.uses_server, 60)
        replica.index.close()
    eventually(lambda: len(api(chroma)) == before + 3)


@pytest.mark.parametrize("fault", ["down", "hanging", "wiped", "rows deleted"])
def test_the_answer_is_the_same_under_a_fault_and_the_index_returns(chroma, monkeypatch, fault):
    monkeypatch.setattr(shared_index, "_REST_SECONDS", 0.1)
    replica = Replica(chroma.url, new_id(), range(4), timeout=2)
    collection = eventually(replica.uses_server, 60)
    begin, end = {
        "down": (chroma.stop, chroma.start),
        "hanging": (chroma.freeze, chroma.thaw),
        "wiped": (chroma.lose_data, list),
        "rows deleted": (
            lambda: api(chroma, f"/{collection}/delete", {"ids": ["g0", "g1", "g2", "g3"]}),
            list,
        ),
    }[fault]
    begin()
    try:
        assert (replica.nearest(3), replica.failures) == (["g3"], 1)
    finally:
        end()
    assert api(chroma, f"/{eventually(replica.uses_server, 60)}/count") == 4
    assert replica.nearest(2) == ["g2"]


def test_an_agent_is_guided_through_it_and_its_password_is_not_logged(
    chroma, open_surefoot, add_guideline, caplog
):
    caplog.set_level(logging.INFO, "httpx")
    add_guideline("Check the order.", "I want a refund")
    before, model = len(api(chroma)), Model()
    ask = asker(open_surefoot(chroma={"url": chroma.url.replace("//", "//me:s3cret@"), "timeout": 30}), model)
    ask(user("I want a refund"))
    eventually(
        lambda: ask(user(f"I want a refund for order {new_id()[-2:]}")) and "/query" in caplog.text, 60
    )
    assert all("Check the order." in str(seen) for seen in model.seen)
    assert (len(api(chroma)), "s3cret" in caplog.text) == (before + 1, False)


@pytest.mark.parametrize("url", ["me:s3cret@chroma", "http://me:s3cret/x@chroma", "ftp://me:s3cret@chroma"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match=r"chroma\.url") as refusal:
        load_settings(chroma={"url": url})
    assert "s3cret" not in str(refusal.value)
