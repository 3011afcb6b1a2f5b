"""Whether two guidelines say the same, or contradict each other."""

from functools import lru_cache

from surefoot.config import Settings
from surefoot.decisions.comparison import Comparer
from surefoot.decisions.decision import read_decision
from surefoot.decisions.prose.comparison import ProseJudge
from surefoot.embeddings.embedder import shared_embedder
from surefoot.records import Guideline

# Texts this similar are about one thing, so a negation or another figure sets them at odds.
_SAME_SUBJECT = 0.6
_CACHED_PAIRS = 65_536


class Likeness:
    def __init__(self, settings: Settings) -> None:
        self._comparer = Comparer(settings.compare, settings.embedder)
        self._embedder = shared_embedder(settings.embedder)
        self._judge = ProseJudge(settings.embedder)
        self._opposed = lru_cache(_CACHED_PAIRS)(self._opposed_texts)

    def same_text(self, a: str, b: str) -> bool:
        """Similarity alone would merge "always confirm" with "never confirm"."""
        return a == b or (self._same_subject(a, b) and self._judge.same(a, b))

    def contradict(self, a: Guideline, b: Guideline, *, same_step: bool) -> bool:
        """Learned guidelines say what to decide, so at one step they must agree on it."""
        calls_first = a.kind.calls_first, b.kind.calls_first
        if any(calls_first):  # only two tools that each must come first
            return same_step and all(calls_first) and bool(a.action and b.action)
        if a.kind.many_decisions or b.kind.many_decisions:
            return False
        if (a.decision or a.action) and (b.decision or b.action):
            return same_step and not self.same_decision(a, b)
        return self._opposed(a.text, b.text)

    def same_decision(self, a: Guideline, b: Guideline) -> bool:
        """Calls are compared by their masked form, since each source has ids of its own."""
        replies = a.decision or {}, b.decision or {}
        if all(decision and decision.kind == "calls" for decision in map(read_decision, replies)):
            return a.action == b.action
        return bool(a.action and a.action == b.action) or self._comparer.same(*replies)

    def _opposed_texts(self, a: str, b: str) -> bool:
        return a != b and self._same_subject(a, b) and self._judge.opposed(a, b)

    def _same_subject(self, a: str, b: str) -> bool:
        first, second = self._embedder.embed([a, b])
        return bool(first @ second >= _SAME_SUBJECT)
