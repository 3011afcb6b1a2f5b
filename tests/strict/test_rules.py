"""The strict providers answer their own SDKs, and refuse them too."""

import anthropic
import openai
import pytest

from tests import strict
from tests.upstream import system, user

THINKING = {"model": "claude-opus-5-5", "max_tokens": 99, "thinking": {"type": "adaptive"}}


def test_anthropic_binds_thinking_to_what_came_before():
    with strict.Anthropic() as mock, anthropic.Anthropic(base_url=mock.origin, api_key=mock.key) as client:
        with client.messages.stream(messages=[user("hi")], **THINKING) as stream:
            said = {"role": "assistant", "content": stream.get_final_message().content}
        client.messages.create(
            messages=[user([{"type": "text", "text": "hi"}]), said, user("so")], **THINKING
        )
        with pytest.raises(anthropic.BadRequestError, match="different conversation"):
            client.messages.create(messages=[user("hi!"), said, user("so")], **THINKING)


def test_azure_needs_its_version_and_a_reasoning_model_refuses_a_temperature():
    with strict.Azure() as mock:
        client = openai.AzureOpenAI(azure_endpoint=mock.origin, api_key=mock.key, api_version="2024-10-21")
        assert client.chat.completions.create(model="prod", messages=[user("hi")], temperature=0).choices
        assert client.responses.create(model="thinker", input="hi", max_output_tokens=99).output_text == ""
        with pytest.raises(openai.BadRequestError, match="temperature"):
            client.chat.completions.create(model="thinker", messages=[user("hi")], temperature=0)
        with pytest.raises(openai.NotFoundError):
            openai.OpenAI(base_url=mock.origin + "/openai", api_key=mock.entra_token).responses.create()


def test_openrouter_caches_by_a_preset_and_ollama_has_a_system_text_of_its_own():
    with strict.OpenRouter() as router, strict.Ollama() as ollama:
        router.presets["fast"] = {"model": "openai/gpt-4o", "cache_enabled": True}
        create = openai.OpenAI(base_url=router.url, api_key=router.key).chat.completions.create
        assert len({create(model="@preset/fast", messages=[user("hi")]).id for _ in range(2)}) == 1
        create = openai.OpenAI(base_url=ollama.url, api_key="any").chat.completions.create
        create(model="pirate", messages=[user("hi")])
        create(model="pirate", messages=[system("Be brief."), user("hi")])
        assert ["pirate" in prompt for prompt in ollama.prompts] == [True, False]
