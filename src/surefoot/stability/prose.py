"""Whether two texts say the same."""

from __future__ import annotations

import re

from surefoot.embedder import shared_embedder


def _guarded(text: str) -> tuple[set[float], bool]:
    numbers = {float(found.replace(",", "")) for found in re.findall(r"\d[\d,]*(?:\.\d+)?", text)}
    return numbers, bool(re.search(r"\b(?:not|no|non|never|cannot)\b|n't", text.lower()))


class ProseJudge:
    def __init__(self, embedder: str) -> None:
        self._embedder = embedder

    def same(self, a: str, b: str) -> bool:
        if a == b:
            return True
        if _guarded(a) != _guarded(b):
            return False
        first, second = shared_embedder(self._embedder).embed([a, b])
        return float(first @ second) >= 0.7

    def states(self, text: str, label: str) -> bool:
        return self.same(text, label)
