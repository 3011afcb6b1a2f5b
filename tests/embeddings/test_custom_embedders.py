"""A user's function, or a LiteLLM model on a loopback server, in place of the default embedder."""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from surefoot.config import load_settings
from surefoot.embeddings import calibration
from surefoot.embeddings import embedder as embedding
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import ModelError
from surefoot.evaluation.experiment import settings_that_matter
from tests.scripted import Model, asker
from tests.upstream import says, user

RULE, WHEN = "Check the purchase date first.", "refund my order"
KEY = "a-key-for-embeddings"


def count_words(texts, shift=0):
    """Not of unit length. Another `shift` gives unrelated vectors of the same size."""
    vectors = np.zeros((len(texts), 256))
    for vector, text in zip(vectors, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()) or [""]:
            vector[(zlib.crc32(word.encode()) + shift) % 256] += 3
    return vectors.tolist()


def shifted(shift):
    return lambda texts: count_words(texts, shift)


def embedder_for(setting=None):
    return shared_embedder(load_settings(embedder=setting).embedder)


def is_guided(sf, text="Please refund my order"):
    model = Model()
    assert asker(sf, model)(user(text)) == says("ok")
    return RULE in str(model.seen)


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, self.headers["authorization"], body))
        rows = [{"index": at, "embedding": each} for at, each in enumerate(count_words(body["input"]))]
        reply = {"data": rows[::-1], "model": body["model"], "usage": {"prompt_tokens": 1, "total_tokens": 1}}
        status = self.server.status if all(body["input"]) else 400
        sent = json.dumps(reply if status == 200 else {"error": {"message": f"No, {KEY}."}}).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(sent)))
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(monkeypatch):
    """An OpenAI embeddings endpoint, which surefoot.toml names as the embedder."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.seen, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("VECTORS", KEY)
        Path("surefoot.toml").write_text(
            'embedder = "litellm:words"\n[[models]]\nname = "words"\nmodel = "openai/counts"\n'
            f'api_base = "{server.url}"\napi_key_env = "VECTORS"\n'
        )
        yield server
        server.shutdown()


@pytest.fixture
def rule(add_guideline, monkeypatch):
    """A guideline whose stored vector is from `count_words`, named in the settings."""
    with monkeypatch.context() as patch:
        patch.setenv("SUREFOOT_EMBEDDER", f"{__name__}:count_words")
        add_guideline(RULE, WHEN)


class TestFunction:
    def test_its_stored_vectors_are_used_again(self, rule, open_surefoot, store):
        sf = open_surefoot(embedder=count_words)
        assert (is_guided(sf), is_guided(sf, "What time is it?")) == (True, False)
        [stored] = store.guidelines.all()[0].situations
        assert stored.embedder == embedder_for(count_words).name
        assert np.linalg.norm(np.frombuffer(stored.vector, np.float32)) == pytest.approx(1)

    def test_another_function_of_the_same_name_and_size_gets_its_own_vectors(
        self, rule, open_surefoot, store
    ):
        first, [guideline] = embedder_for(shifted(1)), store.guidelines.all()
        [situation] = guideline.situations
        situation.vector, situation.embedder = first.embed([WHEN]).tobytes(), first.name
        store.guidelines.save(guideline)
        assert embedder_for(shifted(1)).name == first.name != embedder_for(shifted(2)).name
        assert is_guided(open_surefoot(embedder=shifted(2)))

    def test_noise_in_the_last_digits_keeps_the_name(self):
        def noisy(seed):
            return lambda texts: count_words(texts) + np.random.default_rng(seed).normal(0, 1e-4, (1, 256))

        assert len({embedder_for(noisy(seed)).name for seed in range(5)}) == 1

    def test_each_text_is_embedded_once(self):
        seen = []
        embedder = embedder_for(lambda texts: seen.extend(texts) or count_words(texts))
        first, second = embedder.embed(["a", "b", "a"]), embedder.embed(["b", "c"])
        assert (seen, first[1].tolist()) == ([*calibration.TEXTS, "a", "b", "c"], second[0].tolist())

    def test_one_that_scores_everything_high_is_centred(self, open_surefoot, rule):
        def crowded(texts):
            return np.array(count_words(texts)) + 2

        sf = open_surefoot(embedder=crowded)
        assert (is_guided(sf), is_guided(sf, "What time is it?")) == (True, False)
        assert embedder_for(crowded).name.endswith("#centred")

    def test_an_experiment_can_record_it(self):
        settings = load_settings(embedder=count_words)
        assert ":count_words" in json.dumps(settings_that_matter(settings, timeout=1))

    @pytest.mark.parametrize(
        ("function", "message"),
        [
            (lambda texts: 1 / 0, "failed: ZeroDivisionError"),
            (lambda texts: None, "returned None for 32 texts"),
            (lambda texts: [0.1, 0.2], r"shape \(2,\)"),
            (lambda texts: [[1.0], [2.0]], r"shape \(2, 1\) for 32 texts"),
            (lambda texts: texts, "not a table of numbers"),
            (lambda texts: {"data": []}, "a dict that is not a table"),
            (lambda texts: [[0.0, 0.0]] * len(texts), "all zeros or not finite"),
            (lambda texts: [[1.0, float("nan")]] * len(texts), "all zeros or not finite"),
        ],
    )
    def test_a_bad_one_is_named_and_costs_only_the_guidelines(
        self, rule, open_surefoot, caplog, function, message
    ):
        with pytest.raises(ModelError, match=f"The embedder '.*<lambda>' .*{message}"):
            embedder_for(function).embed(["a"])
        assert not is_guided(open_surefoot(embedder=function))
        assert re.search(message, caplog.text)

    def test_its_vectors_keep_one_length(self):
        embedder = embedder_for(lambda texts: [[1.0] * (3 if texts == ["abc"] else 2)] * len(texts))
        embedder.embed(["ab"])
        with pytest.raises(ModelError, match="length 3, not 2 as before"):
            embedder.embed(["abc"])

    def test_a_vote_that_it_fails_gives_the_first_reply(self, open_surefoot):
        asked, animals = [], iter(["cat", "dog", "cow"])
        sf = open_surefoot(embedder=asked.append, steady={"vote": "all"})
        reply = asker(sf, Model(lambda _: f"The picture shows a {next(animals)}."))(user("What is it?"))
        assert asked
        assert reply == says("The picture shows a cat.")


@pytest.mark.slow
class TestLiteLLM:
    def test_guidelines_are_found_through_it(self, endpoint, rule, open_surefoot):
        sf = open_surefoot()
        assert (is_guided(sf), is_guided(sf, "What time is it?")) == (True, False)
        sent = {(path, key, body["model"]) for path, key, body in endpoint.seen}
        assert sent == {("/v1/embeddings", f"Bearer {KEY}", "counts")}
        assert [WHEN] in [body["input"] for *_, body in endpoint.seen]  # the stored vector is another's

    def test_a_model_that_is_not_listed_uses_the_providers_variables(self, endpoint, monkeypatch):
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("OPENAI_API_BASE", endpoint.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        assert embedder_for("litellm:openai/other").embed(["a"]).shape == (1, 256)
        assert [body["model"] for *_, body in endpoint.seen] == ["other"] * 2

    def test_many_texts_go_in_batches_and_come_back_in_order(self, endpoint):
        texts = ["", *(f"text {number}" for number in range(69))]
        assert np.array_equal(embedder_for().embed(texts), embedder_for(count_words).embed(texts))
        assert [len(body["input"]) for *_, body in endpoint.seen] == [len(calibration.TEXTS), 32, 32, 6]

    def test_a_provider_that_fails_is_left_alone_and_its_key_is_not_logged(
        self, endpoint, rule, open_surefoot, caplog
    ):
        endpoint.status = 401
        sf = open_surefoot()
        assert [is_guided(sf, f"refund my order {number}") for number in (1, 2)] == [False, False]
        assert len(endpoint.seen) == 1
        assert "Calling the embedding model 'words' failed" in caplog.text
        assert KEY not in caplog.text

    @pytest.mark.parametrize(("status", "seconds"), [(400, 60), (401, 0)])
    def test_it_is_tried_again_after_a_refused_text_or_a_pause(self, endpoint, monkeypatch, status, seconds):
        monkeypatch.setattr(embedding, "_RETRY_SECONDS", seconds)
        endpoint.status, embedder = status, embedder_for()
        with pytest.raises(ModelError):
            embedder.embed(["a"])
        endpoint.status = 200
        assert embedder.embed(["b"]).shape == (1, 256)
