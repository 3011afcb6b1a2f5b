"""Steps from a log that holds each message once, as most agents write theirs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from surefoot.formats.base import UNTIMED, elapsed
from surefoot.formats.conversations import Conversation, chat_tools
from surefoot.protocols.history import task_of
from surefoot.records import Json, Response, Step


class Transcript:
    """`add` what the model was shown, scripted turns included, and `reply` what it wrote."""

    def __init__(self, model: str = "", tools: Any = None, params: Json | None = None) -> None:
        self.model = model
        self.steps: list[Step] = []
        self.conversation = Conversation()
        self._tools, self._params = chat_tools(tools), params
        self._latest = UNTIMED

    def add(self, *messages: Any, at: float = UNTIMED) -> None:
        for message in messages:
            self.conversation.add(message)
        self._latest = at or self._latest

    def restart(self, messages: Iterable[Any] = ()) -> None:
        """The agent has replaced its history, as with a summary."""
        self.conversation = Conversation(messages)

    def reply(
        self, message: Any, response: Response | None = None, *, model: str = "", at: float = UNTIMED
    ) -> Step:
        """`at` is when it was logged. The call is taken to have begun at the message before."""
        step = self.aside(response or Response(), model=model, at=at)
        step.response.replies = [self.conversation.add_reply(message)]
        return step

    def aside(self, response: Response, *, model: str = "", at: float = UNTIMED) -> Step:
        """A call that left no turn in the history: it failed, or the agent dropped its reply."""
        request = self.conversation.request(model or self.model, self._tools, self._params)
        began = self._latest if at and self._latest else at
        self.steps.append(Step("", request, response, "", began, elapsed(self._latest, at)))
        self._latest = at or self._latest
        return self.steps[-1]


def opening_task(steps: list[Step]) -> str | None:
    """The task that a live run would have been given."""
    return next((task_of(step.request) for step in steps if step.request.messages), None)
