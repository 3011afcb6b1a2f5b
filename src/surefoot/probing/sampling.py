"""Draws fresh replies to a recorded step."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from surefoot.config import ProbeSettings
from surefoot.decisions.decision import read_decision
from surefoot.errors import ModelError
from surefoot.probing import costs
from surefoot.probing.backoff import is_billed
from surefoot.probing.budget import Budget
from surefoot.protocols import PROTOCOLS
from surefoot.providers import Provider
from surefoot.providers.routes import Routes
from surefoot.providers.routes import route_of as route_of
from surefoot.records import Injection, Json, Purpose, Request, Response, Spending, Step, Usage

_REFUSED = (400, 422)
# Some servers fall over on `n` rather than refuse it.
_BROKEN = (500, 501)
_CUT_OFF = ("length", "content_filter", "pause_turn")


@dataclass(slots=True)
class Samples:
    """Usable replies, and a count of the others by kind. Together they make the number asked for."""

    replies: list[Json] = field(default_factory=list)
    discarded: Counter[str] = field(default_factory=Counter)
    temperature: float | None = None
    error: ModelError | None = None
    spent: Spending = field(default_factory=Spending)


class Sampler:
    def __init__(self, settings: ProbeSettings, budget: Budget, routes: Routes) -> None:
        self._routes = routes
        self._settings = settings
        self._budget = budget
        # No table of which routes honour `n` stays true, so each is tried once and remembered.
        self._single_only: set[Hashable] = set()
        self._reuses_ids: set[Hashable] = set()

    def sample(
        self,
        step: Step,
        provider: Provider | None,
        count: int,
        purpose: Purpose,
        extra: Sequence[Injection] = (),
    ) -> Samples:
        """Resample the request as it was sent, plus any `extra` text. Raises BudgetError.

        A `provider` is used if it serves this step. Otherwise the step's own route is.
        """
        try:
            provider = self._routes.provider(step, provider)
        except ModelError as error:
            return Samples(discarded=Counter(failed=count), error=error)
        own = PROTOCOLS[step.request.protocol].for_sampling(step.request)
        if step.redacted:  # not the conversation that its thinking was signed for
            own = PROTOCOLS[own.protocol].without_signed_thinking(own)
        request = own if self.is_warm(own) else _with(own, temperature=self._settings.temperature)
        route = route_of(step)
        single = not PROTOCOLS[own.protocol].supports_n or route in self._single_only
        samples, responses = Samples(), list[Response]()
        refuses_n, most = False, costs.ceiling(step, extra)
        with self._budget.reserve(purpose, most * count) as reserved:
            while (made := reserved.used.calls) < count:
                wanted = 1 if single else count - made
                # Some models refuse any explicit `n`, even 1.
                asked = request if wanted == 1 else _with(request, n=wanted)
                try:
                    response = self._budget.backoff.send(provider, asked, (*step.injections, *extra))
                except ModelError as error:
                    if wanted > 1 and error.status in (*_REFUSED, *_BROKEN):
                        single, refuses_n = True, error.status in _REFUSED
                        continue
                    if error.status in _REFUSED and request is not own:
                        request = own  # the model allows no other temperature
                        continue
                    samples.error = error
                    if not is_billed(error):
                        reserved.used += Spending(1)
                        break
                    reserved.used += most * wanted  # one that timed out may be billed
                    continue
                responses.append(replace(response, replies=response.replies[:wanted]))
                reserved.used += costs.charged(step, responses[-1], extra)
                if len(response.replies) < wanted:
                    single = refuses_n = True
            if refuses_n and responses:
                self._single_only.add(route)
        samples.spent = reserved.used
        self.sort(step, responses, samples)
        samples.discarded += Counter(failed=count - len(samples.replies) - samples.discarded.total())
        samples.temperature = temperature_of(request)
        return samples

    def is_warm(self, request: Request) -> bool:
        """Near-ties hide at a low temperature. One that is not set is the provider's default, and stays."""
        temperature = temperature_of(request)
        return temperature is None or temperature >= self._settings.temperature

    def sort(self, step: Step, responses: list[Response], samples: Samples) -> None:
        """Add each reply to `samples`, as usable or as discarded."""
        # A gateway's cache gives itself away by repeating a reply's id, unless every reply has that id.
        by_id: dict[str, list[Json]] = {}
        for response in (step.response, *responses):
            if response.id and by_id.setdefault(response.id, response.replies) != response.replies:
                self._reuses_ids.add(route_of(step))
        seen = {step.response.id}
        # OpenRouter's gives each reply a new id, but counts no tokens for it.
        counts_tokens = any(each.usage and each.usage.input for each in (step.response, *responses))
        for response in responses:
            repeated = bool(response.id) and response.id in seen and route_of(step) not in self._reuses_ids
            repeated |= counts_tokens and response.usage == Usage()
            seen.add(response.id)
            reasons = iter(response.finish_reasons)
            for reply in response.replies or [{}]:
                if response.replayed or repeated:
                    samples.discarded["replayed"] += 1
                elif next(reasons, None) in _CUT_OFF or response.status != "ok":
                    samples.discarded["cut_off"] += 1
                elif read_decision(reply) is None:
                    samples.discarded["empty"] += 1
                else:
                    samples.replies.append(reply)


def why_not_replay(step: Step) -> str | None:
    """Why sending a step's request again could have side effects. None if it is safe."""
    why_not, request = PROTOCOLS[step.request.protocol].why_not_probe, step.request
    # The name that the agent used may stand for a model that searches.
    return why_not(request) or why_not(replace(request, model=str(step.route.options.get("model", ""))))


def is_cut_off(response: Response) -> bool:
    return any(reason in _CUT_OFF for reason in response.finish_reasons)


def temperature_of(request: Request) -> float | None:
    value = request.params.get("temperature")
    return value if isinstance(value, int | float) else None


def _with(request: Request, **params: float) -> Request:
    return replace(request, params=request.params | params)
