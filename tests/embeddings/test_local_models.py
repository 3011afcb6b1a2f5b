import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from surefoot.config import DEFAULT_EMBEDDER as NAME
from surefoot.embeddings.bert import Bert
from surefoot.embeddings.embedder import Embedder
from surefoot.embeddings.local import _folder, load
from tests.scripted import Model, asker
from tests.upstream import user

pytestmark = pytest.mark.slow

TEXTS = [
    "",
    " I want a REFUND\n",
    "Zürich 東京 🙂 [SEP] naïve",
    '{"id": "A17", "n": 1e3}',
    "long text " * 199,
]


@pytest.fixture(scope="module")
def reference():
    from sentence_transformers import SentenceTransformer

    Embedder(NAME).embed(["downloads the model if need be"])
    return SentenceTransformer(NAME, device="cpu", local_files_only=True)


def test_the_vectors_are_those_of_sentence_transformers(reference):
    expected, exact = reference.encode(TEXTS, normalize_embeddings=True), np.array(Bert(_folder(NAME))(TEXTS))
    assert np.abs(exact / np.linalg.norm(exact, axis=1, keepdims=True) - expected).max() < 1e-5
    quantised = Embedder(NAME)
    assert (quantised.embed(TEXTS) * expected).sum(axis=1).min() > 0.98
    assert isinstance(quantised._function, Bert)


def test_a_vector_does_not_depend_on_its_batch(reference):
    alone = Embedder(NAME)
    assert np.array_equal(Embedder(NAME).embed(TEXTS), [alone.embed([text])[0] for text in TEXTS])


def test_thresholds_hold_for_a_model_that_scores_everything_high(open_surefoot, add_guideline, monkeypatch):
    monkeypatch.setenv("SUREFOOT_EMBEDDER", "intfloat/e5-small-v2")
    add_guideline("Check the purchase date first.", "The customer wants a refund for an order")
    model, related = Model(), ["I would like my money back for this order", "Please refund order 17"]
    unrelated = ["What is the capital of Peru?", "Will it rain tomorrow?", "Fix the failing unit test"]
    ask = asker(open_surefoot(), model)
    for text in related + unrelated:
        ask(user(text))
    assert ["purchase date" in str(seen) for seen in model.seen] == [True] * 2 + [False] * 3


def test_the_downloaded_model_needs_neither_a_network_nor_pytorch(reference):
    script = (
        f"import sys; from surefoot.embeddings.embedder import Embedder; Embedder({NAME!r}).embed(['a']);"
        "print(sorted({'torch', 'transformers', 'litellm', 'onnxruntime'} & set(sys.modules)))"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env=offline)
    assert loaded.strip() == "['onnxruntime']"


def test_another_kind_of_model_is_left_to_sentence_transformers(reference, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    folder = shutil.copytree(Path(try_to_load_from_cache(NAME, "modules.json")).parent, tmp_path / "model")
    pooling = folder / "1_Pooling" / "config.json"
    changed = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | changed))
    first = reference.encode(TEXTS[1], output_value="token_embeddings")[0].numpy()
    assert np.abs(load(str(folder))(TEXTS[1:2])[0] - first / np.linalg.norm(first)).max() < 1e-5


def test_a_download_that_was_cut_short_is_finished(reference, tmp_path, monkeypatch):
    from huggingface_hub import try_to_load_from_cache

    cached = Path(try_to_load_from_cache(NAME, "modules.json")).parents[2]
    [pooling] = shutil.copytree(cached, tmp_path / cached.name, symlinks=True).glob("snapshots/*/1_Pooling")
    shutil.rmtree(pooling)
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    expected = reference.encode(TEXTS, normalize_embeddings=True)
    assert (Embedder(NAME).embed(TEXTS) * expected).sum(axis=1).min() > 0.98
