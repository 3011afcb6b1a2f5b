from functools import partial

import litellm
import pytest

from surefoot.demo import agent
from surefoot.demo.tasks import LEARN
from surefoot.providers import local


@pytest.mark.parametrize(
    ("answer", "topic"),
    [
        *zip(agent.CHOICES, agent.TOPICS, strict=True),
        ("**Delivery**", "delivery"),
        ("The topic is _returns_.", "returns"),
        ("This is a payment issue.", "payments"),
        ("A product arrived broken, so the topic is returns.", "returns"),
        ("The topic is returns, since the delivery was damaged.", "returns"),
        ("<think>Payments, maybe?</think>It is about accounts.", "accounts"),
        ("Ask an accountant.", None),
        ("", None),
    ],
)
def test_the_topic_is_read_from_free_text(answer, topic):
    assert agent.topic_of(answer) == topic


def test_exactly_one_choice_passes_a_task():
    for task in LEARN:
        assert [choice for choice in agent.CHOICES if agent.check(task, choice)] == [
            f"The message is about {task.topic}."
        ]


@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", "openai/o3", "anthropic/claude-sonnet-4-5"])
def test_the_request_suits_hosted_models(model):
    complete = partial(litellm.completion, mock_response="Payments.")
    assert agent.solve(complete, model, LEARN[0]) == "Payments."


def test_a_real_model_answers_with_one_of_the_choices():
    model = local.register("HuggingFaceTB/SmolLM2-135M-Instruct", seed=0, choices=agent.CHOICES)
    assert agent.solve(litellm.completion, model, LEARN[0]) in agent.CHOICES
    assert (local.work(model).read_passes, local.work(model).decode_passes) == (1, 0)
