"""How a form names the state that its reader saw."""

from surefoot.records import Outcome, Switch


def switch_state(switch: Switch) -> str:
    return f"{switch.mode}-{switch.share}"


def outcome_state(outcome: Outcome | None) -> str:
    return repr(outcome.reported_at) if outcome else "none"
