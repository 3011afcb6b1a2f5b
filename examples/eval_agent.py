"""Sorts one customer message, using OpenAI's SDK. It knows nothing about Surefoot.

surefoot eval examples/eval_tasks.yaml --upstream URL -- python examples/eval_agent.py
"""

import os
import sys

from openai import OpenAI

RULES = "Which team handles this message? Reply with one word: billing, shipping or technical."

reply = OpenAI().chat.completions.create(
    model=os.environ.get("MODEL", "gpt-4o-mini"),
    max_tokens=20,
    messages=[{"role": "system", "content": RULES}, {"role": "user", "content": sys.stdin.read()}],
)
print((reply.choices[0].message.content or "").lower().removesuffix("."))
