"""Keeps learned guidelines true to what has been recorded since their trial."""

from __future__ import annotations

from collections.abc import Callable, Collection

from surefoot.errors import ModelError
from surefoot.guidelines.setting import moved_to, successor
from surefoot.learning.few_shot import REGRADED
from surefoot.learning.recorded import Casebook
from surefoot.learning.retirement import retire_harmful
from surefoot.learning.trial import Trial
from surefoot.probing.outages import Outages
from surefoot.probing.prober import Prober
from surefoot.protocols import PROTOCOLS
from surefoot.providers import Provider
from surefoot.records import Guideline, Step

_ONLY_FAILED = "At one of its sources, its decision has now been seen only in failing runs."


def after_outcomes(casebook: Casebook, run_ids: Collection[str] | None) -> list[Guideline]:
    """Re-check what was learned from these runs, or from any, and look for harm. Calls no model.

    Returns the guidelines that were retired or flagged.
    """
    stored, withdrawn = casebook.store.guidelines, []
    for brief in stored.briefs():
        affected = any(run_ids is None or source["run"] in run_ids for source in brief.sources)
        if affected and brief.status in ("active", "candidate"):
            guideline = stored.get(brief.id)
            reason = guideline.reason
            if _weigh_again(casebook, guideline):
                stored.revise(guideline)
                withdrawn += [guideline] if guideline.reason != reason else []
    return withdrawn + retire_harmful(casebook.store)


def narrow_reaches(casebook: Casebook) -> None:
    """Take in the counter-examples that have been recorded since. Calls no model."""
    for guideline in casebook.store.guidelines.all(status="active"):
        before = {situation.text for situation in guideline.situations}
        for flip, option in casebook.cases_of(guideline)[:1]:
            casebook.bounds(flip, option).narrow(guideline)
        if {situation.text for situation in guideline.situations} != before:
            casebook.store.guidelines.revise(guideline)


def try_again(
    casebook: Casebook, prober: Prober, provider: Callable[[Step], Provider | None], outages: Outages
) -> list[Guideline]:
    """Repeat the trial of each guideline whose agent has since changed its model or its system prompt."""
    store, tried = casebook.store, []
    for guideline in store.guidelines.all(status="active"):
        if guideline.trial is None or guideline.form == "primer":  # a new setting gets a primer of its own
            continue
        recent = casebook.neighbours(guideline.agent).settings.get(guideline.cue, [])
        setting = successor(guideline.trial["model"], guideline.trial["prompt"], recent)
        if setting is None or not (cases := casebook.cases_of(guideline)):
            continue
        (flip, option), [current] = cases[0], store.steps.get([setting.step])
        step = moved_to(flip.step, current)
        caller = None if outages.given_up_on(step) else provider(current)
        protocol = PROTOCOLS[flip.step.request.protocol]
        if (
            caller is None
            or current.request.protocol != protocol.name
            or protocol.why_not_probe(step.request)
        ):
            continue
        trial = Trial(prober, caller, step, option.reply, casebook.settings.learn.trial_samples)
        try:
            if not trial.has_room():
                _withdraw(guideline, "The agent's new model or prompt makes the right decision without it.")
            elif not trial.helps(guideline):
                _withdraw(guideline, "It does not help under the agent's new model or prompt.")
        except ModelError as error:
            outages.note(step, error)
            continue
        guideline.trial = trial.record()
        store.guidelines.revise(guideline)
        tried.append(guideline)
    return tried


def _weigh_again(casebook: Casebook, guideline: Guideline) -> bool:
    """Whether its standing changed."""
    objection, verified = None, guideline.verified
    if guideline.form == "primer":
        quoted = casebook.store.runs.get_many([source["run"] for source in guideline.sources])
        objection = REGRADED if any(run.passed is False for run in quoted.values()) else None
    elif options := [option for _, option in casebook.cases_of(guideline)]:
        objection = _ONLY_FAILED if any(option.only_failed for option in options) else None
        verified = guideline.approved or any(option.passed for option in options)
    if objection is None:
        changed, guideline.verified = verified != guideline.verified, verified
    elif changed := objection != guideline.reason:
        _withdraw(guideline, objection)
    return changed


def _withdraw(guideline: Guideline, reason: str) -> None:
    guideline.reason = reason
    if not guideline.approved:
        guideline.status = "retired"
