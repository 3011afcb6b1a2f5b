"""Loads a sentence-transformers model: on ONNX Runtime where it can, and otherwise on PyTorch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from surefoot.config import DEFAULT_EMBEDDER, EmbedFunction
from surefoot.errors import ModelError

_WEIGHTS = ("*.safetensors", "*.bin")
_DEFAULT_FILES = ["*.json", "model.safetensors"]


def is_downloaded(name: str) -> bool:
    with suppress(Exception):
        return any(any(_folder(name).glob(pattern)) for pattern in _WEIGHTS)
    return False


def load(name: str) -> EmbedFunction:
    """The model with that name or in that folder, downloaded if need be. Raises ModelError."""
    with suppress(Exception):  # any other kind of model, or one that is not downloaded yet
        return _on_onnx(name)
    try:
        if name == DEFAULT_EMBEDDER:
            from huggingface_hub import snapshot_download

            snapshot_download(name, cache_dir=_cache(), allow_patterns=_DEFAULT_FILES)
            return _on_onnx(name)
        from sentence_transformers import SentenceTransformer

        try:
            with _no_progress_bar():
                model = SentenceTransformer(name, device="cpu", local_files_only=True)
        except Exception:  # a download that was cut short can fail in any way
            model = SentenceTransformer(name, device="cpu")
    except Exception as error:
        raise ModelError(
            f"Cannot load the embedding model {name!r}: {error}. Its first use needs to reach "
            "huggingface.co; or set `embedder` to a local folder."
        ) from error
    return partial(model.encode, show_progress_bar=False)


def _on_onnx(name: str) -> EmbedFunction:
    folder = _folder(name)
    from surefoot.embeddings.bert import Bert

    # Only that model's accuracy in 8 bits has been measured.
    return Bert(folder, quantised=name == DEFAULT_EMBEDDER)


def _cache() -> str | None:
    return os.environ.get("SENTENCE_TRANSFORMERS_HOME")


def _folder(name: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name)
    repository = name if "/" in name else f"sentence-transformers/{name}"
    if not isinstance(found := try_to_load_from_cache(repository, "config.json", _cache()), str):
        raise FileNotFoundError(name)
    return Path(found).parent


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
