"""The active guidelines that an agent no longer gets, because its model or system prompt has changed."""

from functools import cache

from surefoot.guidelines.agent_version import Seen, change_since_trial, successor, tried_under, version_of
from surefoot.records import Guideline
from surefoot.store import RunFilter, Store
from surefoot.text import counted, shorten

_LATEST_STEPS = 20


def withheld(store: Store, agent: str | None = None) -> list[Guideline]:
    """Those tried under a version that their agent's latest steps have left behind."""

    @cache
    def latest(agent: str) -> list[Seen]:
        ids = store.steps.newest(RunFilter(agent=agent), limit=_LATEST_STEPS)
        return [Seen(version_of(step), step.id, step.run_id) for step in store.steps.each(ids)]

    def is_held(guideline: Guideline) -> bool:
        tried = tried_under(guideline)
        new = tried and successor(tried, latest(guideline.agent))
        return bool(new and change_since_trial(guideline, new.version))

    active = [each for each in store.guidelines.all(agent=agent, status="active") if each.verified]
    # Few-shot examples for an earlier prompt are kept for a rollback, once the new one has its own.
    served = {each.agent for each in active if each.kind.many_decisions and not is_held(each)}
    return [it for it in active if is_held(it) and not (it.kind.many_decisions and it.agent in served)]


def withheld_in_words(guidelines: list[Guideline]) -> str:
    return (
        "The agent's model or system prompt has changed, so until a new trial it does not get "
        f"{counted(len(guidelines), 'guideline')}: {shorten(', '.join(each.id for each in guidelines), 60)}."
    )
