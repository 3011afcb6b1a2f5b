"""The agent under test. It knows nothing of Surefoot."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.effect.llama import PROVIDER
from benchmarks.effect.tasks import Task
from benchmarks.effect.worlds import WORLDS, Turn

TEMPERATURE = 0.7

Complete = Callable[..., Any]  # shaped like `litellm.completion`


class Attempt(NamedTuple):
    passed: bool
    calls: int


def attempt(complete: Complete, model: str, task: Task) -> Attempt:
    """Work until the task is done, can no longer succeed, or a reply names no action."""
    world = WORLDS[task.family](task)
    messages = [{"role": "system", "content": world.instructions}]
    calls = 0
    while not world.lost and (turn := world.turn()):
        messages.append({"role": "user", "content": turn.message})
        # A small model breaks formats, so the local one is held to the actions. Others answer freely.
        held = {"guided_choice": list(turn.actions.values())} if model.startswith(f"{PROVIDER}/") else {}
        reply = complete(model=model, messages=messages, temperature=TEMPERATURE, drop_params=True, **held)
        calls += 1
        text = reply.choices[0].message.content or ""
        if (action := action_in(text, turn)) is None:
            break
        messages.append({"role": "assistant", "content": text})
        world.act(action)
    return Attempt(world.passed, calls)


def action_in(reply: str, turn: Turn) -> str | None:
    """The first open action that the reply names."""
    words = re.findall(r"[a-z]+", reply.rpartition("</think>")[2].lower())
    return next((name for word in words for name in turn.actions if word in (name, f"{name}s")), None)
