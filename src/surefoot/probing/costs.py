"""What samples of a step would take, before they are drawn, and what they took."""

from collections.abc import Sequence

from surefoot import jsonio
from surefoot.protocols.bodies import sent_params
from surefoot.providers.prices import is_priority, list_price
from surefoot.records import Injection, Response, Spending, Step, Usage

_BYTES_A_TOKEN = 3  # of JSON, and on the safe side
LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# A sample may be longer than the recorded reply, so this much is set aside for it.
_LONGER, _LEAST_ROOM = 4, 1000


def estimate(step: Step, samples: int = 1, extra: Sequence[Injection] = ()) -> Spending:
    """For replies as long as the recorded one, with no cache. `cost` is None where there is no price."""
    return _spending(step, _usage(step, extra)) * samples


def ceiling(step: Step, extra: Sequence[Injection] = (), *, room: int = _LEAST_ROOM) -> Spending:
    """What to reserve for one sample."""
    usage, params = _usage(step, extra), sent_params(step.request)
    limits = [params[name] for name in LIMITS if isinstance(params.get(name), int) and params[name] > 0]
    output = min([max(_LONGER * usage.output, room), *limits])
    return _spending(step, Usage(usage.input, output))


def charged(step: Step, response: Response, extra: Sequence[Injection] = ()) -> Spending:
    """What a call for samples of the step took. Estimated, where its reply does not say."""
    usage = response.usage
    if usage is None or not usage.input:
        usage = Usage(_usage(step, extra).input, _tokens(response.replies))
    cost = _price(step, usage) if response.cost is None else response.cost or None
    return Spending(max(len(response.replies), 1), usage.input + usage.output, cost)


def _usage(step: Step, extra: Sequence[Injection]) -> Usage:
    request, recorded = step.request, step.response.usage
    added = sum(_tokens(each.text) for each in extra)
    if recorded and recorded.input:
        return Usage(recorded.input + added, recorded.output)
    sent = [request.system, request.messages, request.tools, [each.text for each in step.injections]]
    return Usage(_tokens(sent) + added, _tokens(step.response.replies))


def _spending(step: Step, usage: Usage) -> Spending:
    return Spending(1, usage.input + usage.output, _price(step, usage))


def _price(step: Step, usage: Usage) -> float | None:
    """By the list or at the step's own rate, whichever is more: a deployment may bear any model's name."""
    names = [str(step.route.options.get(name, "")) for name in ("base_model", "model")]
    prices = [list_price(usage, *names, step.request.model, priority=is_priority(step.request))]
    paid, recorded = step.response.cost, step.response.usage
    if paid and recorded and (tokens := recorded.input + recorded.output):
        prices.append(paid * (usage.input + usage.output) / tokens)
    return max(filter(None, prices), default=None)


def _tokens(value: object) -> int:
    return len(jsonio.dumps(value)) // _BYTES_A_TOKEN
