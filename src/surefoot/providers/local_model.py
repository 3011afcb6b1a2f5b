"""Sampling replies from a small chat model on the CPU.

Importing this module loads PyTorch and transformers.
"""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from surefoot.errors import InputError, ModelError
from surefoot.providers.local_reader import Reader
from surefoot.text import well_formed

# The tokens that may come next, each leading to those that may follow it.
Trie = dict[int, "Trie"]


@dataclass(frozen=True)
class Sample:
    text: str
    tokens: int
    finished: bool


class LocalModel:
    """Thread-safe. With the same seed, the same calls in the same order give the same replies."""

    def __init__(self, name: str, *, seed: int, choices: Sequence[str] | None = None) -> None:
        if choices is not None and (isinstance(choices, str) or not choices or not all(choices)):
            raise InputError(
                "`choices` must list one or more replies, none empty. Leave it out for free text."
            )
        self._tokenizer, network = load(name)
        self.reader = Reader(network)
        self._context: int = network.config.max_position_embeddings
        self._end: int = self._tokenizer.eos_token_id
        self._choices = None if choices is None else self._trie(choices)
        self._random = torch.Generator().manual_seed(seed)
        self._lock = threading.Lock()

    def generate(
        self, messages: Sequence[Mapping[str, Any]], *, n: int, temperature: float, max_tokens: int
    ) -> tuple[int, list[Sample]]:
        """The prompt's length in tokens, and `n` independent replies."""
        if not messages or n < 1 or max_tokens < 1 or not temperature >= 0:
            raise InputError(
                "A request needs messages, `n` and `max_tokens` of 1 or more, and a temperature of 0 or more."
            )
        turns = [{"role": message["role"], "content": _text_of(message)} for message in messages]
        with self._lock:
            prompt = self._encode(
                self._tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
            )
            room = self._context - len(prompt)
            if room < 1:
                raise InputError(
                    f"The prompt has {len(prompt):,} tokens and the local model holds {self._context:,}. "
                    "Shorten it."
                )
            return len(prompt), [self._sample(prompt, temperature, min(max_tokens, room)) for _ in range(n)]

    def _sample(self, prompt: list[int], temperature: float, max_tokens: int) -> Sample:
        reply: list[int] = []
        allowed = self._choices
        while len(reply) < max_tokens:
            token = self._next_token(prompt + reply, allowed, temperature)
            if token == self._end:
                return Sample(self._tokenizer.decode(reply), len(reply) + 1, finished=True)
            reply.append(token)
            allowed = None if allowed is None else allowed[token]
        return Sample(self._tokenizer.decode(reply), len(reply), finished=False)

    def _next_token(self, tokens: list[int], allowed: Trie | None, temperature: float) -> int:
        if allowed is None:
            return self._draw(self.reader.logits_after(tokens), temperature)
        options = list(allowed)
        # A forced token costs no pass of its own: it is read with whatever precedes the next real choice.
        if len(options) == 1:
            return options[0]
        return options[self._draw(self.reader.logits_after(tokens)[options], temperature)]

    def _draw(self, logits: torch.Tensor, temperature: float) -> int:
        if temperature == 0:
            return int(logits.argmax())
        chances = torch.softmax((logits - logits.max()).double() / temperature, dim=0)
        return int(torch.multinomial(chances, 1, generator=self._random))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(well_formed(text), add_special_tokens=False, verbose=False))

    def _trie(self, choices: Sequence[str]) -> Trie:
        root: Trie = {}
        for choice in choices:
            node = root
            for token in [*self._encode(choice), self._end]:
                node = node.setdefault(token, {})
        return root


def load(name: str) -> tuple[Any, Any]:
    """The tokenizer and network of a Hugging Face model or a folder, downloaded only if not yet cached."""

    def attempt(*, offline: bool) -> tuple[Any, Any]:
        return (
            AutoTokenizer.from_pretrained(name, local_files_only=offline),
            AutoModelForCausalLM.from_pretrained(name, local_files_only=offline, dtype=_faster_dtype()),
        )

    try:
        try:
            return attempt(offline=True)
        except (OSError, ValueError):
            return attempt(offline=False)
    except Exception as error:
        raise ModelError(
            f"Cannot load the local model {name!r}: {error}. Its first use needs to reach huggingface.co."
        ) from error


@functools.cache
def _faster_dtype() -> torch.dtype:
    """bfloat16 halves the memory, but is several times slower on a CPU that has to emulate it."""

    def seconds(dtype: torch.dtype) -> float:
        tokens, weights = torch.ones(32, 2048, dtype=dtype), torch.ones(2048, 2048, dtype=dtype)
        timings = []
        for _ in range(10):
            start = time.perf_counter()
            torch.nn.functional.linear(tokens, weights)
            timings.append(time.perf_counter() - start)
        return min(timings)

    return min(torch.bfloat16, torch.float32, key=seconds)


def _text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    if any(part.get("type") != "text" for part in content):
        raise InputError("The local model reads only text. Remove images, audio and files from the messages.")
    return "".join(part["text"] for part in content)
