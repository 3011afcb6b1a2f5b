"""Calls an embedding model through LiteLLM."""

from surefoot.config import ModelEntry
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error, secrets_among
from surefoot.providers.via_litellm import entry_arguments, load_litellm

_TEXTS_PER_CALL = 32  # providers limit this, some to under a hundred
# The host's LiteLLM callbacks are for its own calls. An entry's `options` override these.
_DEFAULTS = {"timeout": 15, "max_retries": 1, "no-log": True}


def embed(entry: ModelEntry, texts: list[str]) -> list[list[float]]:
    """One vector for each text, in order. Raises ModelError, with no credential in its message."""
    litellm = load_litellm()
    litellm.suppress_debug_info = True
    arguments = _DEFAULTS | entry_arguments(entry)
    vectors = []
    try:
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            batch = [text or " " for text in texts[start : start + _TEXTS_PER_CALL]]  # OpenAI refuses ""
            rows = litellm.embedding(input=batch, **arguments).data
            vectors += [row["embedding"] for row in sorted(rows, key=lambda row: row["index"])]
    except Exception as error:
        detail = describe_error(error, secrets_among(arguments))
        raise ModelError(
            f"Calling the embedding model {entry.name!r} failed: {detail}",
            status=getattr(error, "status_code", None),
        ) from None
    return vectors
