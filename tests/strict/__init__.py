"""Providers on loopback that refuse what the real ones refuse, by their own docs, SDKs and source.

Each has `url` (a base URL), `origin`, `key`, `seen` (every request), `refused` (the messages of those that
broke a rule) and `script(seen)`, which gives text, a `Use`, a list of `Use` or a `Raw`, or raises `Refuse`.
Use one as a context manager.
"""

from tests.server.provider import Raw, Use
from tests.strict.anthropic import Anthropic
from tests.strict.ollama import Ollama
from tests.strict.openai import Azure, OpenAI
from tests.strict.openrouter import OpenRouter
from tests.upstream import Refuse

__all__ = ["Anthropic", "Azure", "Ollama", "OpenAI", "OpenRouter", "Raw", "Refuse", "Use"]
