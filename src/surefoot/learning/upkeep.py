"""Keeps learned guidelines true to what has been recorded since their trial."""

from collections.abc import Collection

from surefoot.errors import ModelError
from surefoot.guidelines.agent_version import (
    all_tried_under,
    as_sent_now,
    successor,
    tried_under,
    was_tried_under,
)
from surefoot.guidelines.lifecycle import withdraw
from surefoot.learning.counter_examples import Scope
from surefoot.learning.loop import Loop
from surefoot.learning.retirement import retire_harmful
from surefoot.learning.trial import Replay, Trial
from surefoot.probing.outages import Outages
from surefoot.probing.sampling import why_not_replay
from surefoot.providers.routes import Caller, route_of
from surefoot.records import NEEDLESS, OVERRULED, UNHELPFUL, Guideline, Step
from surefoot.telemetry.monitoring import Counters

_RETRIED = 6  # sources
_DRAWS_TO_OVERRULE = 20
_VERSIONS_KEPT = 8


def after_outcomes(loop: Loop, run_ids: Collection[str] | None = None) -> list[Guideline]:
    """Re-check what was learned from these runs, or from any, and look for harm. Calls no model.

    Returns the guidelines that were retired or flagged.
    """
    store, withdrawn = loop.recorded.store, []
    for brief in store.guidelines.briefs():
        affected = any(run_ids is None or source["run"] in run_ids for source in brief.sources)
        if affected and brief.status in ("active", "candidate"):
            guideline = store.guidelines.get(brief.id)
            before = guideline.reason, guideline.verified, guideline.conditions
            objection = loop.learner_of(guideline).recheck(guideline)
            if objection and objection != guideline.reason:
                withdraw(guideline, objection)
                withdrawn.append(guideline)
            if (guideline.reason, guideline.verified, guideline.conditions) != before:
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


def try_again(loop: Loop, outages: Outages, caller: Caller | None = None) -> list[Guideline]:
    """Repeat the trial of each guideline whose agent has since changed its model or its system prompt.

    With a live `caller`, only those on its route, since this process may have no key for another.
    """
    store, retried = loop.recorded.store, []
    for guideline in store.guidelines.all(status="active"):
        if (version := tried_under(guideline)) is None:
            continue
        new = successor(version, loop.recorded.neighbours(guideline.agent).versions[guideline.cue])
        new_prompt = new is not None and not version.covers(new.version._replace(model=version.model))
        # A new prompt gets examples of its own, and these are kept for a rollback.
        if (
            new is None
            or was_tried_under(guideline, new.version)
            or (new_prompt and guideline.kind.many_decisions)
        ):
            continue
        [current] = store.steps.get([new.step])
        sources = _as_sent_now(loop, loop.learner_of(guideline).sources(guideline), current)
        if not sources:
            why = "Its sources are pruned, or went to another provider than the agent now uses."
            Counters().warn("guidelines", "not_retried", id=guideline.id, why=why)
        if not sources or outages.given_up_on(current) or (caller and caller.route != route_of(current)):
            continue
        near = [each["step"] for each in (guideline.trial or {})["neighbours"] if not each["changed"]]
        held_out = _as_sent_now(loop, list(map(loop.recorded.as_recorded, store.steps.get(near))), current)
        trial = Trial(loop.prober, caller, sources[0].step)
        try:
            if (
                new_prompt
                and _rests_on_policy(loop, guideline, sources[0].step)
                and _overruled(trial, sources)
            ):
                withdraw(guideline, OVERRULED)
            elif objection := _objection(trial, guideline, sources[:_RETRIED], held_out):
                withdraw(guideline, objection)
        except ModelError as error:
            outages.note(current, error)
            continue
        earlier = [each._asdict() for each in all_tried_under(guideline)[:_VERSIONS_KEPT]]
        guideline.trial = trial.record() | {"earlier": earlier}
        store.guidelines.revise(guideline)
        retried.append(guideline)
    return retried


def _as_sent_now(loop: Loop, replays: list[Replay], current: Step) -> list[Replay]:
    same_form = (each for each in replays if each.step.request.protocol == current.request.protocol)
    allowed = (each for each in same_form if loop.prober.routes.go_together(each.step, current))
    moved = (Replay(as_sent_now(step, current), judge) for step, judge in allowed)
    return [each for each in moved if not why_not_replay(each.step)]


def _rests_on_policy(loop: Loop, guideline: Guideline, step: Step) -> bool:
    """Its outcomes were earned under the old prompt, and it could enforce a rule that has since gone."""
    return guideline.kind.one_version or (
        guideline.decision is not None and loop.recorded.is_about_a_write(loop.recorded.flip_at(step))
    )


def _overruled(trial: Trial, sources: list[Replay]) -> bool:
    return not all(trial.unguided(each, _DRAWS_TO_OVERRULE, until=1).hits for each in sources)


def _objection(
    trial: Trial, guideline: Guideline, sources: list[Replay], held_out: list[Replay]
) -> str | None:
    if trial.across(guideline, sources, held_out).helps:
        return None
    baseline = trial.attempts[-1]["baseline"]
    return NEEDLESS if baseline["hits"] == baseline["samples"] else UNHELPFUL
