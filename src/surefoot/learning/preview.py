"""Where a guideline would be injected, as a person should know before saving it. Calls no chat model."""

from typing import NamedTuple

from surefoot.errors import ModelError
from surefoot.guidelines.matching import match_score, vectors_of
from surefoot.guidelines.prompt import why_too_long
from surefoot.learning.peers import Peer
from surefoot.learning.recorded import Recorded
from surefoot.learning.retrial import matching_steps
from surefoot.records import Guideline
from surefoot.text import counted


class Preview(NamedTuple):
    matched: list[Peer]  # newest first
    summary: str
    warnings: list[str]


def preview(recorded: Recorded, guideline: Guideline) -> Preview:
    settings = recorded.settings.inject
    warnings = list(filter(None, [why_too_long(guideline, settings.max_tokens)]))
    try:
        matched = matching_steps(recorded, guideline)
    except ModelError as error:
        return Preview([], "", [*warnings, f"Where it would apply is unknown. {error}"])
    recent = len(recorded.peers_of(guideline.agent))
    own = (match_score(guideline, it, settings.min_similarity) for it in vectors_of(guideline.examples))
    if all(score is None for score in own):
        warnings.append(
            "Its situation is one that it must not apply to, so it is never injected. Reword that."
        )
    elif recent and not matched:
        warnings.append(
            "It matches no recent step, so it may never be injected. Word its situation as a user's request "
            "or a tool's result would read."
        )
    if not recent:
        return Preview([], "No recent step of its agent can be replayed, to match it against.", warnings)
    summary = f"It matches {len(matched):,} of the {counted(recent, 'recent step')} that can be replayed."
    return Preview(matched, summary, warnings)
