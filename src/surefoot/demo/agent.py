"""The demo's agent, which sorts a shop's customer messages by topic. It knows nothing of Surefoot."""

import re
from collections.abc import Callable
from typing import Any

from surefoot.demo.tasks import Task

LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
TEMPERATURE = 0.7
TOPICS = {
    "payments": "charges, invoices and receipts",
    "delivery": "late or lost parcels and delivery addresses",
    "returns": "exchanges, refunds and damaged items",
    "accounts": "logging in, profile details and personal data",
    "products": "stock, quotes and advice before buying",
}
SYSTEM_PROMPT = (
    "You sort a shop's customer messages by topic. The topics are:\n"
    + "".join(f"- {topic}: {scope}\n" for topic, scope in TOPICS.items())
    + "What is the topic of the customer's message? Answer in one short sentence."
)
# A small model breaks formats, so the local one is held to these sentences. Other models answer freely.
CHOICES = tuple(f"The message is about {topic}." for topic in TOPICS)

_TOPIC = re.compile(
    r"\b(?:(?P<payments>payments?)|(?P<delivery>deliver(?:y|ies))|(?P<returns>returns?)"
    r"|(?P<accounts>accounts?)|(?P<products>products?))\b",
    re.IGNORECASE,
)


def solve(complete: Callable[..., Any], model: str, task: Task) -> str:
    """The agent's answer. `complete` has the shape of `litellm.completion`."""
    reply = complete(
        model=model,
        messages=[{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": task.message}],
        temperature=TEMPERATURE,
        # Some reasoning models refuse any temperature but their own.
        drop_params=True,
    )
    return reply.choices[0].message.content or ""


def check(task: Task, answer: str) -> bool:
    return topic_of(answer) == task.topic


def topic_of(answer: str) -> str | None:
    """The first topic that the answer names. One spelt as in the prompt beats a passing "a product"."""
    named = list(_TOPIC.finditer(answer.rpartition("</think>")[2].replace("_", " ")))
    exact = [found for found in named if found[0].lower() in TOPICS]
    return (exact or named)[0].lastgroup if named else None
