"""The demo's tasks: recurring kinds of customer message, each in varied wording.

Guidelines are learned from LEARN. Prompts and settings are tuned on LEARN and DEV. UNSEEN only measures.
"""

import tomllib
from dataclasses import dataclass
from importlib import resources


@dataclass(frozen=True)
class Task:
    id: str
    message: str
    topic: str
    kind: str


_TOPICS = tomllib.loads(resources.files("surefoot.demo").joinpath("tasks.toml").read_text(encoding="utf-8"))


def _at(*positions: int) -> tuple[Task, ...]:
    """The messages at these positions in every kind. Kinds take turns, as they would in real traffic."""
    return tuple(
        Task(f"{kind}-{position}", messages[position - 1], topic, kind)
        for position in positions
        for topic, kinds in _TOPICS.items()
        for kind, messages in kinds.items()
    )


LEARN = _at(1, 4, 7, 9, 10)
DEV = _at(2, 5, 8)
UNSEEN = _at(3, 6)
