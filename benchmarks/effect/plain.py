"""The plain method: model-written guidelines for unstable steps, untried, the nearest in the system prompt.

It learns from the same runs, probes and outcomes as Surefoot does, and retrieves with the same embedder.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import surefoot
from benchmarks.effect.agent import Complete
from surefoot.embedder import Embedder
from surefoot.records import Json

STABLE_SHARE = 0.85
MIN_SIMILARITY = 0.3
_REPLY_TOKENS = 2000
_PROMPT = """\
An AI agent has these instructions:

{instructions}

It answers the message below inconsistently. Write a guideline that makes it answer correctly in all cases \
of this kind. Reply with one short sentence in the form "When ..., answer ...".

Message: {message}
Correct answer: {right}
Wrong answer: {wrong}"""


@dataclass
class _Point:
    """One request, as all the runs that made it saw it."""

    instructions: str
    message: str
    replies: list[Json] = field(default_factory=list)
    passed: list[bool] = field(default_factory=list)  # one a reply; a probe's sample never passed


def write_guidelines(runs: Iterable[Json], complete: Complete, model: str) -> Iterator[Json]:
    """One for each unstable step of the exported runs at which some run went on to pass."""
    for point in _points(runs):
        groups = surefoot.compare(point.replies).groups
        passes = Counter({at: sum(point.passed[index] for index in group) for at, group in enumerate(groups)})
        if not passes.total():
            continue
        right = groups.pop(passes.most_common(1)[0][0])
        if groups and len(right) < STABLE_SHARE * len(point.replies):
            prompt = _PROMPT.format(
                instructions=point.instructions,
                message=point.message,
                right=point.replies[right[0]]["content"],
                wrong=point.replies[groups[0][0]]["content"],
            )
            asked = [{"role": "user", "content": prompt}]
            reply = complete(
                model=model, messages=asked, temperature=0, max_tokens=_REPLY_TOKENS, drop_params=True
            )
            yield {"when": point.message, "text": " ".join((reply.choices[0].message.content or "").split())}


def guided(complete: Complete, guidelines: list[Json], embedder: Embedder) -> Complete:
    """The system prompt gets the guideline nearest to each message so far, so later steps have theirs too."""

    def call(*, messages: list[Json], **request: Any) -> Any:
        heard = [message["content"] for message in messages if message["role"] == "user"]
        chosen = []
        if guidelines:
            nearness = embedder.embed(heard) @ embedder.embed([each["when"] for each in guidelines]).T
            chosen = [guidelines[row.argmax()]["text"] for row in nearness if row.max() >= MIN_SIMILARITY]
        if chosen:
            listing = "".join(f"\n- {text}" for text in dict.fromkeys(chosen))
            system = {"role": "system", "content": f"{messages[0]['content']}\n\nGuidelines:{listing}"}
            messages = [system, *messages[1:]]
        return complete(messages=messages, **request)

    return call


def _points(runs: Iterable[Json]) -> list[_Point]:
    steps: dict[str, list[tuple[Json, bool]]] = defaultdict(list)
    for run in runs:
        for step in run["steps"]:
            steps[json.dumps(step["messages"])].append((step, bool((run["outcome"] or {}).get("passed"))))
    points = []
    for seen in steps.values():
        first = seen[0][0]
        point = _Point(first["system"][0]["content"], first["messages"][-1]["content"])
        for step, passed in seen:
            samples = step["probe"]["samples"] if step["probe"] else []
            point.replies += [*step["replies"], *samples]
            point.passed += [passed] * len(step["replies"]) + [False] * len(samples)
        points.append(point)
    return points
