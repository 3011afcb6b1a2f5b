"""A small chat model on this machine's CPU, offered to LiteLLM as a custom provider."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from surefoot.errors import InputError
from surefoot.protocols.replies import function_call
from surefoot.records import new_id

if TYPE_CHECKING:
    from surefoot.providers.local_model import LocalModel, Sample
    from surefoot.providers.local_reader import Work

PROVIDER = "surefoot-local"
_DEFAULT_MAX_TOKENS = 256
# Ignoring one of these would return a reply that the caller did not ask for.
_UNSUPPORTED = ("functions", "response_format", "stop")

_models: dict[str, LocalModel] = {}


def register(name: str, *, seed: int) -> str:
    """Load a Hugging Face chat model, and return the name under which LiteLLM now serves it.

    Given tools, every reply is one well-formed call, since a model this small breaks formats.
    Registering a name again replaces it. Replies are not streamed. Raises ModelError if loading fails.
    """
    import litellm

    from surefoot.providers.local_model import LocalModel

    _models[name] = LocalModel(name, seed=seed)
    if all(entry["provider"] != PROVIDER for entry in litellm.custom_provider_map):
        litellm.custom_provider_map.append({"provider": PROVIDER, "custom_handler": _handler()})
        litellm.utils.custom_llm_setup()
    return f"{PROVIDER}/{name}"


def work(model: str) -> Work:
    """Running counts of what a registered model has computed."""
    return _registered(model.removeprefix(f"{PROVIDER}/")).reader.work


def _registered(name: str) -> LocalModel:
    if name not in _models:
        raise InputError(f"The local model {name!r} is not loaded in this process. Register it first.")
    return _models[name]


@functools.cache
def _handler() -> Any:
    import litellm
    from litellm.llms.custom_llm import CustomLLM

    class Handler(CustomLLM):  # type: ignore[misc]
        def completion(self, *, model: str, messages: Any, optional_params: Any, **_: Any) -> Any:
            try:
                return litellm.ModelResponse(**_respond(model, messages, optional_params))
            except InputError as error:
                raise litellm.BadRequestError(str(error), model=model, llm_provider=PROVIDER) from error

        async def acompletion(self, **request: Any) -> Any:
            return await asyncio.to_thread(self.completion, **request)

    return Handler()


def _respond(name: str, messages: Sequence[Mapping[str, Any]], params: Mapping[str, Any]) -> dict[str, Any]:
    if refused := [key for key in _UNSUPPORTED if params.get(key)]:
        raise InputError(f"The local model does not support `{refused[0]}`. Leave it out.")
    if params.get("tools") and params.get("tool_choice") != "required":
        raise InputError('The local model always calls one of its tools. Pass tool_choice="required".')
    prompt_tokens, samples = _registered(name).generate(
        messages,
        [tool["function"] for tool in params.get("tools") or ()],
        n=params.get("n", 1),
        temperature=params.get("temperature", 1.0),
        max_tokens=params.get("max_completion_tokens", params.get("max_tokens", _DEFAULT_MAX_TOKENS)),
    )
    completion_tokens = sum(sample.tokens for sample in samples)
    return {
        "model": f"{PROVIDER}/{name}",
        "choices": [
            {
                "index": index,
                "message": _message(sample),
                "finish_reason": "tool_calls" if sample.call else "stop" if sample.finished else "length",
            }
            for index, sample in enumerate(samples)
        ],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        },
    }


def _message(sample: Sample) -> dict[str, Any]:
    if sample.call is None:
        return {"role": "assistant", "content": sample.text}
    name, arguments = sample.call
    call = function_call(f"call_{new_id()}", name, json.dumps(arguments, ensure_ascii=False))
    return {"role": "assistant", "content": None, "tool_calls": [call]}
