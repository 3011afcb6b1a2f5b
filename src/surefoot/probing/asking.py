"""Puts a question of Surefoot's own about a step to a model, on the terms that the step was sent on."""

from dataclasses import replace

from surefoot.errors import ModelError
from surefoot.probing import costs
from surefoot.probing.backoff import is_billed
from surefoot.probing.budget import Budget
from surefoot.probing.prober import Prober
from surefoot.protocols import CHAT, PROTOCOLS
from surefoot.protocols.bodies import limit_renamed, without
from surefoot.protocols.privacy import merged, privacy_params
from surefoot.providers import Provider
from surefoot.records import Request, Response, Route, Spending, Step

# A model that reasons may use up the first limit before it says anything.
_FIRST_LIMIT, _SECOND_LIMIT = 2000, 16_000


def ask_about(prober: Prober, step: Step, text: str, provider: Provider | None = None) -> Response:
    """Ask `learn.model`, or the step's own, with its privacy options. Raises BudgetError, ModelError."""
    asked, model = step.request, prober.settings.learn.model
    elsewhere = prober.routes.writer(step, model) if model else None
    # The step's own server is only known to answer in the step's own protocol.
    protocol = CHAT if elsewhere else PROTOCOLS[asked.protocol]
    question = protocol.question(model or asked.model, text, _FIRST_LIMIT)
    question.params = merged(question.params, privacy_params(asked.params, routing=not model))
    route = Route() if model else step.route
    provider = elsewhere or prober.routes.provider(step, provider)
    return _ask(prober.budget, provider, Step(step.run_id, question, Response(), route=route))


def _ask(budget: Budget, provider: Provider, question: Step) -> Response:
    """A model's name does not tell which fields it takes, or whether it reasons, so that is tried."""
    request, cut_off = question.request, None
    while True:
        try:
            response = _send(budget, provider, replace(question, request=request))
        except ModelError as error:
            if cut_off and error.status == 400:  # it cannot write that much
                return cut_off
            if error.status not in (400, 422) or (mended := _mended(request, str(error))) is None:
                raise
            request = mended
            continue
        if cut_off or "length" not in response.finish_reasons or not _was_reasoning(response):
            return response
        longer = {name: _SECOND_LIMIT for name in costs.LIMITS if name in request.params}
        request, cut_off = replace(request, params=request.params | longer), response


def _send(budget: Budget, provider: Provider, question: Step) -> Response:
    most = costs.ceiling(question, room=_SECOND_LIMIT)
    with budget.reserve("learn", most) as reserved:
        try:
            response = budget.backoff.send(provider, question.request)
        except ModelError as error:
            reserved.used = most if is_billed(error) else Spending(1)
            raise
        reserved.used = costs.charged(question, response)
    return response


def _was_reasoning(response: Response) -> bool:
    """Otherwise it was rambling, and more room would not help."""
    text = "".join(reply.get("content") or "" for reply in response.replies)
    return len(text) < _FIRST_LIMIT or "<think>" in text


def _mended(request: Request, refusal: str) -> Request | None:
    if renamed := limit_renamed(request, refusal):
        return renamed
    # Without the field, a chat call is not stored but a Responses call is. No other option is given up.
    if request.protocol == CHAT.name and "store" in request.params and "store" in refusal:
        return replace(request, params=without(request.params, ["store"]))
    return None
