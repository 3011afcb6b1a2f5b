"""Run each test five times, and require four passes.

OPENAI_API_KEY=... pytest examples/pytest_agent.py
"""

import litellm
import pytest

RULES = "Which team handles this message? Reply with one word: billing, shipping or technical."


def route(message):
    messages = [{"role": "system", "content": RULES}, {"role": "user", "content": message}]
    return litellm.completion(model="gpt-4o-mini", messages=messages).choices[0].message.content


@pytest.mark.surefoot(k=5, min_pass=4)
@pytest.mark.parametrize(
    ("message", "team"),
    [("I was charged twice.", "billing"), ("My parcel has not moved.", "shipping")],
    ids=["double-charge", "late-parcel"],
)
def test_routing(message, team):
    assert team in route(message).lower()
