"""Where a guideline applies: nearer to one of its situations than to any of its counter-examples."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from surefoot.records import Guideline, Situation

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Embedder, Vectors


def fill_vectors(situations: Iterable[Situation], embedder: Embedder) -> None:
    """Embed the situations that have no vector from this model."""
    if stale := [situation for situation in situations if situation.embedder != embedder.name]:
        for situation, vector in zip(stale, embedder.embed([each.text for each in stale]), strict=True):
            situation.vector, situation.embedder = vector.tobytes(), embedder.name


def vectors_of(situations: Sequence[Situation]) -> Vectors:
    import numpy as np

    return np.array([np.frombuffer(situation.vector or b"", np.float32) for situation in situations])


def most_similar(ids: Sequence[str], vectors: Vectors, vector: Vectors, count: int) -> list[str]:
    """What an index would answer, by comparing every vector."""
    return [ids[place] for place in (vectors @ vector).argsort()[::-1][:count]]


def match_score(guideline: Guideline, vector: Vectors, min_similarity: float) -> float | None:
    """A step's similarity to the nearest example. None under the threshold, or nearer a counter-example."""
    situations = guideline.situations
    similarities = list(zip(situations, (vectors_of(situations) @ vector).tolist(), strict=True))
    nearest: float = max(value for situation, value in similarities if situation.applies)
    barrier = max((value for situation, value in similarities if not situation.applies), default=-1.0)
    # Long prompts from one template all lie close together, so the margin shrinks with the distance.
    margin = min(guideline.margin, (1 - barrier) / 2)
    threshold = max(min_similarity, guideline.floor or 0)
    return nearest if nearest >= threshold and nearest > barrier + margin else None
