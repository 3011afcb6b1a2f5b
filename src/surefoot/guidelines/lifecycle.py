"""Adding, editing, approving and retiring guidelines."""

from collections.abc import Callable, Iterable
from copy import deepcopy

from surefoot.embeddings.embedder import Embedder
from surefoot.errors import ConflictError, InputError, ModelError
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
    """Whoever changes a guideline vouches for it. Its status stays, and so does the reason for that."""
    before = wording_of(guideline)
    if text is not None:
        guideline.text = checked_text(text)
    if when is not None and [checked_situation(when)] != [each.text for each in guideline.examples]:
        guideline.situations = [Situation(checked_situation(when)), *guideline.counter_examples]
    if placement is not None and placement != guideline.placement:
        if guideline.kind.any_cue:
            guideline.cue = cue_for(placement)
        elif placement == "system" and guideline.cue != OPENING:
            raise InputError(
                f"{guideline.id} applies to a later step, by when the system text has been sent."
            )
        guideline.placement = placement
    if wording_of(guideline) != before:
        guideline.verified = guideline.approved = True
        if guideline.status == "active":  # what was said for or against it was about the old version
            guideline.reason = "Edited by hand."


def wording_of(guideline: Guideline) -> tuple[str, ...]:
    return guideline.text, guideline.placement, *(each.text for each in guideline.examples)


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


def state_of(guideline: Guideline) -> str:
    """What a person goes by in acting on it. Upkeep, such as a new counter-example, leaves this alone."""
    flags = (name for name in ("approved", "harmful") if getattr(guideline, name))
    return "-".join([str(guideline.version), guideline.status, *flags])


def require_seen(stored: Guideline, version: int | None, state: str | None) -> None:
    if version not in (None, stored.version) or state not in (None, state_of(stored)):
        raise ConflictError(
            f"Nothing was changed: guideline {stored.id} is not as you saw it. It is now at version "
            f"{stored.version}, and {stored.standing}. Read it again first."
        )


def change(
    store: Store,
    embedder: Embedder,
    guideline_id: str,
    apply: Callable[[Guideline], None],
    *,
    version: int | None = None,
    state: str | None = None,
) -> tuple[Guideline, bool]:
    """Returns the guideline, and whether anything changed. Doing the same twice is no conflict.

    Raises ConflictError where the `version`, or the `state_of` it, that the caller saw is not the stored one.
    """
    while True:
        stored = store.guidelines.get(guideline_id)
        apply(guideline := deepcopy(stored))
        if guideline == stored:
            return stored, False
        require_seen(stored, version, state)
        _fill_vectors(embedder, [guideline])
        if store.guidelines.revise(guideline, durable=True):
            return guideline, True


def save(store: Store, embedder: Embedder, *guidelines: Guideline) -> None:
    _fill_vectors(embedder, guidelines)
    store.guidelines.save(*guidelines)


def _fill_vectors(embedder: Embedder, guidelines: Iterable[Guideline]) -> None:
    """Storing vectors where they can be had spares every running process working them out."""
    try:
        fill_vectors((each for g in guidelines if g.status == "active" for each in g.situations), embedder)
    except ModelError as error:
        log.warning("saved without vectors; retrieval needs the embedder", error=str(error))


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
