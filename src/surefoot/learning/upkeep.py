"""Keeps learned guidelines true to what has been recorded since their trial."""

from collections.abc import Callable, Collection

from surefoot.errors import ModelError
from surefoot.guidelines.agent_version import as_sent_now, successor, tried_under
from surefoot.guidelines.lifecycle import withdraw
from surefoot.learning.counter_examples import Scope
from surefoot.learning.loop import Loop
from surefoot.learning.retirement import retire_harmful
from surefoot.learning.trial import Trial
from surefoot.probing.outages import Outages
from surefoot.probing.sampling import why_not_replay
from surefoot.providers import Provider
from surefoot.records import Guideline, Step
from surefoot.telemetry.monitoring import Counters


def after_outcomes(loop: Loop, run_ids: Collection[str] | None = None) -> list[Guideline]:
    """Re-check what was learned from these runs, or from any, and look for harm. Calls no model.

    Returns the guidelines that were retired or flagged.
    """
    store, withdrawn = loop.recorded.store, []
    for brief in store.guidelines.briefs():
        affected = any(run_ids is None or source["run"] in run_ids for source in brief.sources)
        if affected and brief.status in ("active", "candidate"):
            guideline = store.guidelines.get(brief.id)
            before = guideline.reason, guideline.verified
            objection = loop.learner_of(guideline).recheck(guideline)
            if objection and objection != guideline.reason:
                withdraw(guideline, objection)
                withdrawn.append(guideline)
            if (guideline.reason, guideline.verified) != before:
                store.guidelines.revise(guideline)
    return withdrawn + retire_harmful(store)


def add_counter_examples(loop: Loop) -> None:
    """Take in those that have been recorded since. Calls no model."""
    stored = loop.recorded.store.guidelines
    for guideline in stored.all(status="active"):
        before = {situation.text for situation in guideline.situations}
        for flip, option in loop.learner_of(guideline).favoured(guideline)[:1]:
            Scope(loop.recorded, flip, option).narrow(guideline)
        if {situation.text for situation in guideline.situations} != before:
            stored.revise(guideline)


def try_again(loop: Loop, provider: Callable[[Step], Provider | None], outages: Outages) -> list[Guideline]:
    """Repeat the trial of each guideline whose agent has since changed its model or its system prompt."""
    store, retried = loop.recorded.store, []
    for guideline in store.guidelines.all(status="active"):
        if (version := tried_under(guideline)) is None or guideline.kind.one_version:
            continue
        new = successor(version, loop.recorded.neighbours(guideline.agent).versions[guideline.cue])
        if new is None or not (favoured := loop.learner_of(guideline).favoured(guideline)):
            continue
        (flip, option), [current] = favoured[0], store.steps.get([new.step])
        step = as_sent_now(flip.step, current)
        caller = None if outages.given_up_on(step) else provider(current)
        if caller is None or current.request.protocol != flip.step.request.protocol or why_not_replay(step):
            continue
        if not loop.prober.routes.go_together(flip.step, current):
            why = "Its source was sent to another provider than the agent now uses."
            Counters().warn("guidelines", "not_retried", id=guideline.id, why=why)
            continue
        trial = Trial(loop.prober, caller, step, option.reply)
        try:
            if not trial.has_room():
                withdraw(guideline, "The agent's new model or prompt makes the right decision without it.")
            elif not trial.helps(guideline):
                withdraw(guideline, "It does not help under the agent's new model or prompt.")
        except ModelError as error:
            outages.note(step, error)
            continue
        guideline.trial = trial.record()
        store.guidelines.revise(guideline)
        retried.append(guideline)
    return retried
