"""Text to unit-length vectors, from a local model, a LiteLLM model or a user's function.

Each of the three is a function from a list of texts to one vector for each. `Embedder` adds what they
have in common: a cache, checks of the result, one scale of similarity, and a name for its vectors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from surefoot import forks
from surefoot.background import Cooldown, Workers
from surefoot.config import DEFAULT_EMBEDDER, CustomEmbedder, EmbedFunction, ModelEntry
from surefoot.embeddings import calibration, local
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error
from surefoot.text import counted, well_formed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

# The default model reads 256 tokens; tokenizing more than this only costs time.
MAX_CHARACTERS = 2000
_CACHED_TEXTS = 4096
_RETRY_SECONDS = 60
_BAD_INPUT = (400, 413, 422)  # statuses that say nothing about the next text
# Changing this changes the name of every custom embedder, and so has its stored vectors made again.
_SAMPLE = "The customer asks for a refund of $20 on order A-17, and the agent looks it up first."

_may_load = ContextVar("surefoot_may_load", default=True)


@contextmanager
def without_loading() -> Iterator[None]:
    """For what an agent waits on: an embedder that is not ready raises, and loads in the background."""
    token = _may_load.set(False)
    try:
        yield
    finally:
        _may_load.reset(token)


class Embedder:
    """Loads its model on first use. Safe to share between threads: it makes one call at a time."""

    def __init__(self, setting: str) -> None:
        self._setting = setting
        self._name = setting if setting == DEFAULT_EMBEDDER else None
        self._function: EmbedFunction | None = None
        self.is_function = callable(getattr(setting, "source", None))
        self._offset: Vectors | None = None
        self._is_ready = False
        self._loader = Workers("surefoot-load", threads=1, waiting=16)
        self._width: int | None = None
        self._cooldown, self._failure = Cooldown(), ""
        self._cache: LRUCache[str, Vectors] = LRUCache(_CACHED_TEXTS)
        # Two locks, so that a cached text never waits for the model.
        self._lock, self._cache_lock = forks.lock(), forks.lock()

    @property
    def name(self) -> str:
        """Stored with each vector. Vectors under different names must not be compared.

        A custom embedder can change behind its name, as a closure or a server's model does, so its name
        has a fingerprint of a sample's vector. For all but the default, this may raise ModelError.
        """
        if self._name is None:
            sample = self.embed([_SAMPLE])[0]
            fingerprint = f"#{_fingerprint(sample)}" if isinstance(self._setting, CustomEmbedder) else ""
            self._name = self._setting + fingerprint + ("" if self._offset is None else "#centred")
        return self._name

    def needs_download(self) -> bool:
        local_model = not isinstance(self._setting, CustomEmbedder)
        return local_model and not self._is_ready and not local.is_downloaded(self._setting)

    def load(self) -> Future[None] | None:
        """Get ready in the background. None where enough others have asked already."""
        return self._loader.submit(self._get_ready)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit-length row for each text. Waits for the model's first load. Raises ModelError."""
        import numpy as np

        wanted = [well_formed(text[:MAX_CHARACTERS]) for text in texts]
        with self._cache_lock:
            found = {text: self._cache[text] for text in wanted if text in self._cache}
        if missing := [text for text in dict.fromkeys(wanted) if text not in found]:
            self._require_ready()
            with self._lock:
                found.update(zip(missing, self._vectors(missing), strict=True))
            with self._cache_lock:
                self._cache.update(found)
        return np.array([found[text] for text in wanted], dtype=np.float32)

    def _require_ready(self) -> None:
        if self._is_ready:
            return None
        if _may_load.get() or (self.is_function and not self._loader.is_busy):
            return self._get_ready()
        if self._cooldown.seconds_left:
            raise ModelError(self._failure)
        if not self._loader.is_busy:
            self.load()
        raise ModelError(f"The embedder {self._setting!r} is still loading.")

    def _get_ready(self) -> None:
        with self._lock:
            if self._is_ready:
                return
            if self._setting == DEFAULT_EMBEDDER:
                self._vectors([_SAMPLE])
            else:
                self._offset = calibration.offset_for(self._vectors(list(calibration.TEXTS)))
            self._is_ready = True

    def _vectors(self, texts: list[str]) -> Vectors:
        vectors = self._normalized(self._call(texts), len(texts))
        return vectors if self._offset is None else self._normalized(vectors - self._offset, len(texts))

    def _call(self, texts: list[str]) -> object:
        # A missing model, or a provider that is down, must not cost every request an attempt.
        if self._cooldown.seconds_left:
            raise ModelError(self._failure)
        try:
            if self._function is None:
                self._function = _function_for(self._setting)
            return self._function(list(texts))
        except ModelError as error:
            if error.status not in _BAD_INPUT:
                self._failure = str(error)
                self._cooldown.start(_RETRY_SECONDS)
            raise
        except Exception as error:
            raise ModelError(f"The embedder {self._setting!r} failed: {describe_error(error)}") from None

    def _normalized(self, result: object, count: int) -> Vectors:
        import numpy as np

        def refuse(what: str) -> ModelError:
            return ModelError(
                f"The embedder {self._setting!r} returned {what} for {counted(count, 'text')}. "
                "It must return one vector of numbers for each text, always of the same length."
            )

        try:
            vectors = np.asarray(result, dtype=np.float32)
        except Exception:
            raise refuse(f"a {type(result).__name__} that is not a table of numbers") from None
        if vectors.ndim != 2 or len(vectors) != count:
            raise refuse("None" if result is None else f"an array of shape {vectors.shape}")
        if self._width not in (None, vectors.shape[1]):
            raise refuse(f"vectors of length {vectors.shape[1]}, not {self._width} as before,")
        lengths: Vectors = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            raise refuse("a vector that is all zeros or not finite")
        self._width = vectors.shape[1]
        return vectors / lengths


def _fingerprint(vector: Vectors) -> str:
    """From a few coarse projections, since a hosted model's last digits vary from call to call."""
    import numpy as np

    directions = np.random.RandomState(0).standard_normal((6, len(vector)))
    return sha256(np.rint(directions @ vector * 5).astype(np.int8).tobytes()).hexdigest()[:12]


def _function_for(setting: str) -> EmbedFunction:
    if not isinstance(setting, CustomEmbedder):
        return local.load(setting)
    if isinstance(setting.source, ModelEntry):
        from surefoot.providers import embedding

        return partial(embedding.embed, setting.source)
    return setting.source


# Two functions may have one name. An id is not reused while the cached embedder holds its object.
@cached(LRUCache(16), key=lambda setting: (setting, id(getattr(setting, "source", None))), lock=forks.lock())
def shared_embedder(setting: str) -> Embedder:
    """This process's embedder for a value of the `embedder` setting."""
    return Embedder(setting)
