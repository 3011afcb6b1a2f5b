"""A call that has just failed, made again with nothing changed in between."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

from surefoot.decisions.calls import Call
from surefoot.decisions.values import frozen, last_word
from surefoot.records import Finding
from surefoot.steadying.context import Action, Context

NAME = "repeat"
_LOOK_BACK = 50  # calls
# Such a failure may pass by itself, so the same call is a retry or a poll.
_TRANSIENT = re.compile(
    r"time[ds]?[ _-]?out|deadline|rate[ _-]?limit|too many requests|throttl|quota"
    r"|\b(?:408|425|429|50[0234]|529)\b"
    r"|(?<!and )try again|retry|later|temporar|unavailable|overloaded|\bbusy\b|\blocked|connect|network"
    r"|(?:internal|server) ?error|\byet\b|\bstill\b|not ready|(?<!non-)(?<!not )\bpending"
    r"|in progress|processing|\bwait|read it|sibling|interrupted|aborted|was cancel",
    re.IGNORECASE,
)


def check(context: Context, actions: Sequence[Action]) -> Iterator[Finding]:
    failed = _failures(context)
    for action in actions:
        name = action.call.name
        if action.whole and _key(action.call) in failed:
            advice = f"If {name} fails, do not repeat the call. Change its arguments, or take another step."
            yield Finding(NAME, name, advice, procedure=advice)
        elif context.is_write(name):
            return  # it may fix whatever made a later call of the batch fail


def _failures(context: Context) -> set[Hashable]:
    """The calls that last ended in a lasting error, since the user spoke or a write went through."""
    lasting: dict[Hashable, bool] = {}
    for result in islice(context.results(), _LOOK_BACK):
        if result is None:
            break
        key, failed = _key(result.call), result.failed and not _TRANSIENT.search(result.text[:2000])
        lasting.setdefault(key, failed)
        if context.is_write(result.call.name) and (not failed or runs_a_program(result.call)):
            break
    return {key for key, failed in lasting.items() if failed}


def runs_a_program(call: Call) -> bool:
    """One that fails may have done part of its work."""
    names = call.arguments if isinstance(call.arguments, dict) else ()
    return any(last_word(name) in ("cmd", "code", "command", "script") for name in names)


def _key(call: Call) -> Hashable:
    return call.name, frozen(call.arguments)
