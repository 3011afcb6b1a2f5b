import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import litellm
import pytest
import torch

from surefoot.errors import ModelError
from surefoot.providers import local, local_model
from surefoot.providers.local_reader import Reader
from tests.steadying.desk import result, tool

pytestmark = pytest.mark.slow

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
COLOURS = ["pick_red", "pick_green", "pick_blue"]
PICK = [{"role": "user", "content": "Pick a colour: red, green or blue."}]
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def loaded():
    """In float32, so that reading a prompt in pieces changes its logits only by rounding."""
    tokenizer, network = local_model.load(NAME)
    return tokenizer, network.float()


@pytest.fixture
def register(loaded, monkeypatch):
    monkeypatch.setattr(local_model, "load", lambda name: loaded)
    return lambda seed=0: local.register(NAME, seed=seed)


def texts(model, messages=PICK, **params):
    return [choice.message.content for choice in litellm.completion(model, messages, **params).choices]


def picks(model, messages=PICK, names=COLOURS, **params):
    tools = [tool(name) for name in names]
    reply = litellm.completion(model, messages, tools=tools, tool_choice="required", **params)
    return [choice.message.tool_calls[0].function.name for choice in reply.choices]


def uncached(network, tokens):
    with torch.inference_mode():
        return network(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1]


@pytest.mark.parametrize("limits", [{}, {"state_bytes": 150_000, "logit_bytes": 200_000}])
def test_cached_logits_match_uncached_ones_even_after_eviction(loaded, limits):
    tokenizer, network = loaded
    reader = Reader(network, **limits)
    for text in ["The cat sat on the mat", "The cat sat under a tree", "The cat", "A cat sat on the mat"] * 2:
        tokens = tokenizer.encode(text)
        torch.testing.assert_close(reader.logits_after(tokens), uncached(network, tokens), atol=2e-3, rtol=0)


def test_only_new_tokens_are_read(loaded):
    reader = Reader(loaded[1])
    for tokens in [[5, 6, 7, 8], [5, 6, 9, 10, 11], [5, 6, 7, 8], [5, 6, 7, 8, 12]]:
        reader.logits_after(tokens)
    assert (reader.work.tokens_read, reader.work.read_passes, reader.work.decode_passes) == (7, 2, 1)


@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_a_tool_is_drawn_by_the_models_own_probabilities(register, loaded, temperature):
    tokenizer, network = loaded
    turns = local_model._turns(PICK, [tool(name)["function"] for name in COLOURS])
    prompt = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    colours = [tokenizer.encode(name)[2] for name in COLOURS]
    logits = uncached(network, tokenizer.encode(prompt + '<tool_call>[{"name": "pick_'))[colours]

    counts = Counter(picks(register(), n=1000, temperature=temperature))

    expected = torch.softmax(logits / temperature, dim=0).tolist()
    assert [counts[name] / 1000 for name in COLOURS] == pytest.approx(expected, abs=0.05)


def test_further_samples_are_fresh_draws_that_cost_no_pass(register):
    model = register()
    first = picks(model, n=20, temperature=2)
    spent = replace(local.work(model))
    assert picks(model, n=20, temperature=2) != first
    assert local.work(model) == spent
    assert (spent.read_passes, spent.decode_passes) == (1, 0)


def test_a_tools_name_may_be_the_start_of_another(register):
    names = ["red", "red_or_blue"]
    assert set(picks(register(), names=names, n=50, temperature=50)) == set(names)


def test_a_call_has_every_argument_and_can_be_continued(register):
    request = {
        "tools": [tool("weather", city="string", day="string")],
        "tool_choice": "required",
        "temperature": 0,
    }
    model, messages = register(), [{"role": "user", "content": "What is the weather in Paris on Monday?"}]
    message = litellm.completion(model, messages, **request).choices[0].message
    assert list(json.loads(message.tool_calls[0].function.arguments)) == ["city", "day"]
    again = litellm.completion(model, [*messages, message.model_dump(), result("Rain.")], **request)
    assert again.choices[0].finish_reason == "tool_calls"


def test_a_seed_reproduces_the_replies(register):
    first, again, other = (picks(register(seed), n=30, temperature=2) for seed in (1, 1, 2))
    assert first == again != other


def test_free_text_matches_transformers_own_greedy_reply(register, loaded):
    tokenizer, network = loaded
    prompt = tokenizer.apply_chat_template(FRANCE, add_generation_prompt=True, return_tensors="pt")
    length = prompt["input_ids"].shape[1]
    expected = network.generate(**prompt, do_sample=False, max_new_tokens=12)[0, length:]

    reply = litellm.completion(register(), FRANCE, temperature=0, max_tokens=12)

    assert "Paris" in reply.choices[0].message.content
    assert reply.choices[0].message.content == tokenizer.decode(expected, skip_special_tokens=True)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (length, len(expected))


@pytest.mark.parametrize("limit", ["max_tokens", "max_completion_tokens"])
def test_a_cut_off_reply_says_so(register, limit):
    cut = litellm.completion(register(), FRANCE, n=3, temperature=0, **{limit: 2})
    assert [(choice.message.content, choice.finish_reason) for choice in cut.choices] == [
        ("The capital", "length")
    ] * 3
    assert cut.usage.completion_tokens == 6


async def test_async_calls_and_content_in_parts(register):
    model = register()
    parts = [{"role": "user", "content": [{"type": "text", "text": PICK[0]["content"]}]}]
    reply = await litellm.acompletion(model, parts, temperature=0, max_tokens=3)
    assert [reply.choices[0].message.content] == texts(model, temperature=0, max_tokens=3)
    assert local.work(model).read_passes == 1


def test_threads_get_the_replies_they_would_get_alone(register):
    prompts = [[{"role": "user", "content": f"Pick {colour}."}] for colour in ("red", "green", "blue")]
    model = register()
    alone = [picks(model, prompt, temperature=0) for prompt in prompts]
    model = register()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda prompt: picks(model, prompt, temperature=0), prompts * 4)) == alone * 4
    assert local.work(model).read_passes == 3


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"stop": ["."]}, "does not support `stop`"),
        ({"tools": [tool("pick")]}, "required"),
        ({"temperature": -1}, "temperature of 0 or more"),
        ({"messages": [{"role": "user", "content": "word " * 9000}]}, "Shorten it"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]},
            "text",
        ),
    ],
)
def test_a_request_it_cannot_serve_is_refused(register, params, message):
    with pytest.raises(litellm.BadRequestError, match=message):
        texts(register(), **params)


def test_a_model_that_cannot_load_is_a_clear_error(tmp_path):
    with pytest.raises(ModelError, match="Cannot load the local model"):
        local.register(str(tmp_path), seed=0)


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, surefoot.providers.local; sys.exit('torch' in sys.modules or 'litellm' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
