"""Adding, editing, approving and retiring guidelines."""

from collections.abc import Iterable

from surefoot.embeddings.embedder import Embedder
from surefoot.errors import InputError, ModelError
from surefoot.guidelines.matching import fill_vectors
from surefoot.guidelines.prompt import MAX_CHARACTERS
from surefoot.records import ANY_STEP, OPENING, Guideline, Placement, Situation
from surefoot.store import Store
from surefoot.telemetry.monitoring import log

MAX_SITUATION_CHARACTERS = 2000


def by_hand(text: str, when: str, *, agent: str, placement: Placement) -> Guideline:
    """Active at once: whoever adds it vouches for it."""
    return Guideline(
        text=checked_text(text),
        situations=[Situation(checked_situation(when))],
        agent=agent,
        status="active",
        placement=placement,
        cue=cue_for(placement),
        verified=True,
        approved=True,
    )


def merged(new: Guideline, known: Iterable[Guideline]) -> Guideline:
    """The same text, added by hand for another situation, is one guideline that is found from both."""
    for twin in known:
        if (twin.text, twin.placement, twin.form) == (new.text, new.placement, new.form):
            if all(each.text != new.when for each in twin.situations):
                twin.situations += new.situations
            return twin
    return new


def edit(guideline: Guideline, *, text: str | None, when: str | None, placement: Placement | None) -> None:
    """Whoever edits a guideline vouches for it."""
    guideline.verified = guideline.approved = True
    if text is not None and (text := checked_text(text)) != guideline.text:
        guideline.text = text
        guideline.reason = "Its text was edited after its trial." if guideline.trial else None
    if when is not None:
        guideline.situations = [Situation(checked_situation(when)), *guideline.counter_examples]
    if placement is not None:
        if guideline.kind.any_cue:
            guideline.cue = cue_for(placement)
        elif placement == "system" and guideline.cue != OPENING:
            raise InputError(
                f"{guideline.id} applies to a later step, by when the system text has been sent."
            )
        guideline.placement = placement


def approve(guideline: Guideline) -> None:
    guideline.status, guideline.reason = "active", "Approved by hand."
    guideline.verified = guideline.approved = True


def retire(guideline: Guideline, reason: str | None = None) -> None:
    guideline.status, guideline.reason = "retired", reason or "Retired by hand."


def withdraw(guideline: Guideline, reason: str) -> None:
    """Retire it on evidence. One that a person vouched for stays, and only gets the reason."""
    guideline.reason = reason
    if not guideline.approved:
        guideline.status = "retired"


def save(store: Store, embedder: Embedder, *guidelines: Guideline) -> None:
    """Store vectors too where they can be had, which spares every running process working them out."""
    try:
        fill_vectors((each for g in guidelines if g.status == "active" for each in g.situations), embedder)
    except ModelError as error:
        log.warning("saved without vectors; retrieval needs the embedder", error=str(error))
    store.guidelines.save(*guidelines)


def checked_text(text: str) -> str:
    return _checked("A guideline's text", text, MAX_CHARACTERS)


def checked_situation(text: str) -> str:
    return _checked("A guideline's situation", text, MAX_SITUATION_CHARACTERS)


def _checked(what: str, text: str, limit: int) -> str:
    if not 0 < len(text.strip()) <= limit:
        raise InputError(f"{what} must have 1 to {limit:,} characters, not {len(text.strip()):,}.")
    return text.strip()


def cue_for(placement: Placement) -> str:
    return OPENING if placement == "system" else ANY_STEP
