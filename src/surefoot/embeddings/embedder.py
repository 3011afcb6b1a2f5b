"""Sentence vectors, from a model that is loaded once, on first use."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot import forks
from surefoot.errors import ModelError
from surefoot.text import well_formed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

# The default model reads 256 tokens; tokenizing more than this only costs time.
MAX_CHARACTERS = 2000
_CACHED_TEXTS = 4096
_RETRY_LOAD_SECONDS = 60


class Embedder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._model: Any = None
        self._failure: tuple[float, str] | None = None
        self._cache: dict[str, Vectors] = {}
        self._lock = forks.lock()

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit-length row a text. Waits for the model's first load; raises ModelError without it."""
        import numpy as np

        wanted = [well_formed(text[:MAX_CHARACTERS]) for text in texts]
        found = {text: vector for text in wanted if (vector := self._cache.get(text)) is not None}
        if missing := [text for text in dict.fromkeys(wanted) if text not in found]:
            with self._lock:
                fresh = dict(zip(missing, self._encode(missing), strict=True))
                self._cache |= fresh
                for oldest in list(self._cache)[:-_CACHED_TEXTS]:
                    del self._cache[oldest]
            found |= fresh
        return np.array([found[text] for text in wanted], dtype=np.float32)

    def _encode(self, texts: list[str]) -> Any:
        if self._model is None:
            self._model = self._load()
        return self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)

    def _load(self) -> Any:
        # A missing model must not cost every request a download attempt.
        if self._failure and time.monotonic() < self._failure[0]:
            raise ModelError(self._failure[1])
        with suppress(Exception):  # any other kind of model, or one that is not downloaded yet
            return _quick_model(self.name)
        try:
            from sentence_transformers import SentenceTransformer

            try:
                with _no_progress_bar():
                    return SentenceTransformer(self.name, device="cpu", local_files_only=True)
            except (OSError, ValueError):
                return SentenceTransformer(self.name, device="cpu")
        except Exception as error:
            message = (
                f"Cannot load the embedding model {self.name!r}: {error}. Its first use needs to reach "
                "huggingface.co; or set `embedder` to a local folder."
            )
            self._failure = time.monotonic() + _RETRY_LOAD_SECONDS, message
            raise ModelError(message) from error


def _quick_model(name: str) -> Any:
    from huggingface_hub import try_to_load_from_cache

    from surefoot.embeddings.bert import Bert

    if Path(name).is_dir():
        return Bert(Path(name))
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    if not isinstance(found := try_to_load_from_cache(name, "modules.json", cache), str):
        raise FileNotFoundError(name)
    return Bert(Path(found).parent)


@contextmanager
def _no_progress_bar() -> Iterator[None]:
    """Loading draws one on the host's terminal. The switch is global, so it is put back."""
    from transformers.utils import logging

    was_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_on:
            logging.enable_progress_bar()


@functools.cache
def shared_embedder(name: str) -> Embedder:
    return Embedder(name)
