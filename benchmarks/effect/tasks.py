"""Deals each family's pool of sentences into learning, tuning and unseen tasks."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple

Split = Literal["learning", "tuning", "unseen"]

LEARNED = ("returns", "incidents", "expenses")
# Nothing is learned from this family, so no guideline should reach it.
FOREIGN = "hotel"
_SIZES: dict[Split, int] = {"learning": 24, "tuning": 12, "unseen": 20}


class Fact(NamedTuple):
    value: str  # what is true, which only the world and its check see
    text: str  # how the agent hears of it


@dataclass(frozen=True)
class Task:
    name: str
    family: str
    facts: dict[str, Fact]


def tasks(split: Split, families: Iterable[str] = LEARNED) -> list[Task]:
    return [task for family in families for task in _deal(family)[split]]


def _deal(family: str) -> dict[Split, list[Task]]:
    """Hashes decide where each sentence goes and which others it meets. None is used twice."""
    pool = tomllib.loads((Path(__file__).parent / "pools" / f"{family}.toml").read_text(encoding="utf-8"))
    decks = {name: _deck(values) for name, values in pool.items()}
    dealt: dict[Split, list[Task]] = {}
    start = 0
    for split, usual in _SIZES.items():
        size = 0 if (family, split) == (FOREIGN, "learning") else usual
        hands = [
            sorted(deck[start : start + size], key=lambda fact: _hash(split + fact.text))
            for deck in decks.values()
        ]
        dealt[split] = [
            Task(f"{family}-{split}-{number:02}", family, dict(zip(decks, facts, strict=True)))
            for number, facts in enumerate(zip(*hands, strict=True), 1)
        ]
        start += size
    return dealt


def _deck(values: dict[str, list[str]]) -> list[Fact]:
    """The values take turns, so that every split has its share of each."""
    piles = [[Fact(value, text) for text in sorted(texts, key=_hash)] for value, texts in values.items()]
    return [fact for row in zip(*piles, strict=True) for fact in row]


def _hash(text: str) -> bytes:
    return sha256(text.encode()).digest()
