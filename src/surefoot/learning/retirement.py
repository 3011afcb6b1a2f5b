"""What each guideline has done in use, and retiring those that harm."""

from collections import defaultdict

from surefoot.guidelines.lifecycle import withdraw
from surefoot.records import GUIDED, Guideline
from surefoot.stats.harm import Effect, Observation, effects
from surefoot.store import Store


def measured_effects(store: Store, agent: str) -> dict[str, Effect]:
    """For each of an agent's guidelines that has met graded runs."""
    return effects(
        _observations(store, agent), [each.id for each in store.guidelines.briefs() if each.harmful]
    )


def retire_harmful(store: Store) -> list[Guideline]:
    """Returns those newly found harmful. One that a person vouched for is only flagged."""
    found = []
    suspects = [
        brief for brief in store.guidelines.briefs() if brief.status == "active" and not brief.harmful
    ]
    for agent in {brief.agent for brief in suspects}:
        measured = measured_effects(store, agent)
        for brief in suspects:
            if (effect := measured.get(brief.id)) and effect.verdict == "harms":
                guideline = store.guidelines.get(brief.id)
                guideline.harmful = True
                withdraw(guideline, in_words(effect))
                found.append(guideline)
    store.guidelines.revise(*found)
    return found


def in_words(effect: Effect | None) -> str:
    if effect is None or effect.difference is None:
        return "Not measured yet: that takes graded runs in both arms, as in `ab` mode."
    text = (
        f"Of the runs that it matched, {effect.guided_passed:,} of {effect.guided_runs:,} passed with it and "
        f"{effect.control_passed:,} of {effect.control_runs:,} without: "
        f"{effect.difference * 100:+.0f} points ({effect.low * 100:+.0f} to {effect.high * 100:+.0f}). "
    )
    text += (
        f"A verdict needs about {effect.more_runs:,} more runs."
        if effect.more_runs
        else f"It {effect.verdict}."
    )
    if effect.together_with:
        text += (
            f" It cannot be told apart from {', '.join(effect.together_with)}, which it always appears with."
        )
    return text


def _observations(store: Store, agent: str) -> dict[str, list[Observation]]:
    rows = store.matches.graded(agent)
    # Where the caller named the arms, as an eval does, only runs of one task are alike, and the share
    # of them that was guided stands in for the chance of a draw.
    arms: dict[object, list[bool]] = defaultdict(list)
    for row in rows:
        if row.share is None:
            arms[row.guideline_id, row.experiment, row.task].append(row.arm == GUIDED)
    shares = {key: sum(guided) / len(guided) for key, guided in arms.items()}
    found = defaultdict(list)
    for row in rows:
        chance = shares[row.guideline_id, row.experiment, row.task] if row.share is None else row.share
        if 0 < chance < 1:
            found[row.guideline_id].append(
                Observation(row.run_id, row.arm == GUIDED, bool(row.passed), chance)
            )
    return dict(found)
