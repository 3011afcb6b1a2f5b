"""Sampling replies from a small chat model on the CPU.

Importing this module loads PyTorch and transformers.
"""

from __future__ import annotations

import functools
import json
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from surefoot.errors import InputError, ModelError
from surefoot.protocols import CHAT
from surefoot.providers.local_reader import Reader
from surefoot.text import well_formed

_LONGEST_VALUE = 24  # tokens
_CALLING = """\
You have these tools:
<tools>{}</tools>
Answer with one call, as <tool_call>[{{"name": "...", "arguments": {{...}}}}]</tool_call>"""

Message = Mapping[str, Any]


@dataclass(frozen=True)
class Sample:
    text: str
    tokens: int
    finished: bool
    call: tuple[str, dict[str, str]] | None = None  # a tool's name and arguments


class LocalModel:
    """Thread-safe. With the same seed, the same calls in the same order give the same replies."""

    def __init__(self, name: str, *, seed: int) -> None:
        self._tokenizer, network = load(name)
        self.reader = Reader(network)
        self._context: int = network.config.max_position_embeddings
        self._end: int = self._tokenizer.eos_token_id
        self._random = torch.Generator().manual_seed(seed)
        self._lock = threading.Lock()

    def generate(
        self,
        messages: Sequence[Message],
        tools: Sequence[Message],
        *,
        n: int,
        temperature: float,
        max_tokens: int,
    ) -> tuple[int, list[Sample]]:
        """The prompt's length in tokens, and `n` independent replies. Tools take strings alone."""
        if not messages or n < 1 or max_tokens < 1 or not temperature >= 0:
            raise InputError(
                "A request needs messages, `n` and `max_tokens` of 1 or more, and a temperature of 0 or more."
            )
        with self._lock:
            text = self._tokenizer.apply_chat_template(
                _turns(messages, tools), tokenize=False, add_generation_prompt=True
            )
            prompt = self._encode(text)
            room = self._context - len(prompt)
            if room < 1:
                raise InputError(
                    f"The prompt has {len(prompt):,} tokens and the local model holds {self._context:,}. "
                    "Shorten it."
                )
            if tools:
                return len(prompt), [self._call(text, tools, temperature) for _ in range(n)]
            return len(prompt), [self._sample(prompt, temperature, min(max_tokens, room)) for _ in range(n)]

    def _sample(
        self, prompt: list[int], temperature: float, max_tokens: int, stop: str | None = None
    ) -> Sample:
        reply: list[int] = []
        while len(reply) < max_tokens:
            token = self._draw(self.reader.logits_after(prompt + reply), temperature)
            if token == self._end:
                return Sample(self._tokenizer.decode(reply), len(reply) + 1, finished=True)
            reply.append(token)
            if stop and stop in (text := self._tokenizer.decode(reply)):
                return Sample(text.partition(stop)[0], len(reply), finished=True)
        return Sample(self._tokenizer.decode(reply), len(reply), finished=False)

    def _call(self, prompt: str, tools: Sequence[Message], temperature: float) -> Sample:
        """The model chooses the tool and writes the values. The rest is written for it, and costs no pass."""
        by_name, text = {tool["name"]: tool for tool in tools}, '<tool_call>[{"name": "'
        name = self._one_of(self._encode(prompt + text), list(by_name), temperature)
        text += f'{name}", "arguments": {{'
        arguments: dict[str, str] = {}
        for key in by_name[name].get("parameters", {}).get("properties", ()):
            text += ", " * bool(arguments) + f'"{key}": "'
            arguments[key] = self._sample(self._encode(prompt + text), temperature, _LONGEST_VALUE, '"').text
            text += f'{arguments[key]}"'
        return Sample(text, len(self._encode(text)), finished=True, call=(name, arguments))

    def _one_of(self, prompt: list[int], names: list[str], temperature: float) -> str:
        """Drawn by the model's own probabilities wherever the names part."""
        left, written = {name: self._encode(f'{name}",') for name in names}, list[int]()
        while len(left) > 1:
            options = sorted({tokens[len(written)] for tokens in left.values()})
            at = (
                self._draw(self.reader.logits_after(prompt + written)[options], temperature)
                if options[1:]
                else 0
            )
            left = {name: tokens for name, tokens in left.items() if tokens[len(written)] == options[at]}
            written.append(options[at])
        return next(iter(left))

    def _draw(self, logits: torch.Tensor, temperature: float) -> int:
        if temperature == 0:
            return int(logits.argmax())
        chances = torch.softmax((logits - logits.max()).double() / temperature, dim=0)
        return int(torch.multinomial(chances, 1, generator=self._random))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(well_formed(text), add_special_tokens=False, verbose=False))


def _turns(messages: Sequence[Message], tools: Sequence[Message]) -> list[dict[str, str]]:
    """The model's template knows only text, so tools, calls and results are written out."""
    turns, request = [], ""
    for message in messages:
        role, text = message["role"], _text_of(message)
        for call in CHAT.turn(dict(message)).calls:
            written = [{"name": call.name, "arguments": json.loads(call.arguments)}]
            text += f"<tool_call>{json.dumps(written, ensure_ascii=False)}</tool_call>"
        if role == "user":
            request = text.partition("\n\n")[0]
        elif role == "tool":
            # It was trained on single calls, and repeats one unless it is reminded of what was asked.
            reminder = (
                ""
                if text.startswith("Error")
                else f"\nThat call is done. Carry on with my request: {request}"
            )
            role, text = "user", f"Result: {text}{reminder}"
        turns.append({"role": role, "content": text})
    if not tools:
        return turns
    own = [turns.pop(0)["content"]] if turns[0]["role"] == "system" else []
    return [{"role": "system", "content": "\n\n".join([*own, _CALLING.format(json.dumps(tools))])}, *turns]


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
        except Exception:  # a download that was cut short can fail in any way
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


def _text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    if any(part.get("type") != "text" for part in content):
        raise InputError("The local model reads only text. Remove images, audio and files from the messages.")
    return "".join(part["text"] for part in content)
