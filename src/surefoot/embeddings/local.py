"""Loads a sentence-transformers model: on ONNX Runtime where it can, and otherwise on PyTorch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from surefoot.config import EmbedFunction
from surefoot.errors import ModelError


def load(name: str) -> EmbedFunction:
    """The model with that name or in that folder, downloaded if need be. Raises ModelError."""
    with suppress(Exception):  # any other kind of model, or one that is not downloaded yet
        from surefoot.embeddings.bert import Bert

        return Bert(_folder(name))
    try:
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


def _folder(name: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name)
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    if not isinstance(found := try_to_load_from_cache(name, "modules.json", cache), str):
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
