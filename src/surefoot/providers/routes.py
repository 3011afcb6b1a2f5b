"""Sends a recorded conversation where its agent sent it, or where the user says, and nowhere else."""

import shlex
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from urllib.parse import urlsplit

from surefoot.config import Settings
from surefoot.errors import ModelError
from surefoot.providers.addresses import LOGIN_PROVIDERS, given_address, is_usual, key_for, plain_address
from surefoot.providers.base import Provider
from surefoot.providers.headers import private_headers
from surefoot.providers.upstream import UpstreamProvider
from surefoot.providers.via_litellm import ReplayProvider, destination_of_call, entry_arguments, listed
from surefoot.records import Injection, Json, Request, Response, Route, Step
from surefoot.text import shorten

UNKNOWN = "unknown"
_ADDRESS_OPTIONS = ("api_base", "base_url")
# By a model and where its steps went, where the user has allowed them to go.
Confirmed = Mapping[tuple[str, str], str]


class RouteError(ModelError):
    """Nothing was sent, since it is not clear that the conversation may go there."""


@dataclass
class Caller(Provider):
    """A live caller's client and key, which are good for one route only."""

    provider: Provider
    route: Hashable

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        return self.provider.send(request, injections)

    def serves(self, step: Step) -> bool:
        return route_of(step) == self.route and self.provider.serves(step)


class Routes:
    def __init__(
        self,
        settings: Settings,
        confirmed: Callable[[], Confirmed] = dict,
        note: Callable[[str], object] = lambda text: None,
        recorded: Callable[[], Iterable[tuple[str, Route, int]]] = list,
    ) -> None:
        self._recorded = recorded
        self._note = cache(note)  # each is said once
        self._settings = settings
        self._confirmed = confirmed

    def provider(self, step: Step, offered: Provider | None = None) -> Provider:
        """The one `offered`, if it serves this step. Raises ModelError."""
        if not step.request.model:
            raise RouteError(f"Run {step.run_id} names no model. If it was imported, import it with --model.")
        if offered is not None and offered.serves(step):
            return offered
        destination, provider = self.plan(step.request.model, step.route)
        if (upstream := self._settings.upstream) and destination != plain_address(upstream):
            self._note(
                f"Steps that were sent to {destination} are replayed there, not at `upstream`. "
                f"To move them, run `{_confirming(step.request.model, destination_of(step.route))}`."
            )
        return provider

    def go_together(self, step: Step, other: Step) -> bool:
        """Whether both are replayed at one place, so that one's conversation may go by the other's route."""
        if destination_of(step.route) == destination_of(other.route):
            return True
        try:
            return len({self.plan(each.request.model, each.route)[0] for each in (step, other)}) == 1
        except ModelError:
            return False

    def writer(self, step: Step, model: str) -> Provider | None:
        """For another model that is to read the step. None where it is at the step's own server."""
        settings, route = self._settings, step.route
        # A proxy's clients name models as its upstream does, and LiteLLM would take the name for another's.
        if route.via == "upstream" and not (route.imported or settings.upstream or listed(settings, model)):
            return None
        return named_provider(settings, model, Route(headers=private_headers(route.headers, accounts=False)))

    def plan(self, model: str, route: Route) -> tuple[str, Provider]:
        """Where a step would be replayed, and how. Raises ModelError."""
        settings, sent_to = self._settings, destination_of(route)
        named = sent_to == UNKNOWN and (settings.upstream or listed(settings, model))
        allowed = self._confirmed().get((model, sent_to))
        if named or allowed:
            now = named_destination(settings, model, route)
            if named or now == allowed:
                return now, named_provider(settings, model, route)
        if sent_to == UNKNOWN:
            raise self._refusal("Nothing says where the steps of {} were sent.", model, route)
        return sent_to, self._as_recorded(model, route, sent_to)

    def _as_recorded(self, model: str, route: Route, sent_to: str) -> Provider:
        settings = self._settings
        entry = listed(settings, model)
        if entry and destination_of_call(entry_arguments(entry, keyed=False)) == sent_to:
            return ReplayProvider(
                settings, entry_arguments(entry), route.headers, from_client=route.via == "models"
            )
        if route.via == "models":
            gone = "The steps of {} went to {}, where `models` no longer sends it."
            raise self._refusal(gone, model, route)
        if route.via in ("upstream", "client") or sent_to == plain_address(settings.upstream or ""):
            spare = self._takes_spare_key(route)
            return UpstreamProvider(settings, {}, route, address=sent_to, spare_key=spare)
        options = {name: value for name, value in route.options.items() if name not in _ADDRESS_OPTIONS}
        arguments: Json = {"model": model} | options
        if destination_of_call(arguments) != sent_to:
            if "://" not in sent_to:
                moved = "The steps of {} went to {}'s usual address, but the environment now names another."
                raise self._refusal(moved, model, route)
            arguments["api_base"] = sent_to
            if route.own_key or not given_address(route.options):  # or else the agent sent it there too
                spare = self._takes_spare_key(route)
                arguments["api_key"] = key_for(settings, sent_to, spare=spare) or "none"
        return ReplayProvider(settings, arguments, route.headers)

    def _takes_spare_key(self, route: Route) -> bool:
        """An `upstream_key` with no `upstream` is used only where it can be for one host alone."""
        if self._settings.upstream or not (self._settings.upstream_key and _needs_own_key(route)):
            return False
        if len(hosts := self._spare_key_hosts) > 1:
            self._note(
                f"`upstream_key` is not sent, since it could be for any of {', '.join(sorted(hosts))}. "
                "Set `upstream` beside it."
            )
        return hosts <= {_host_of(route)}

    @cached_property
    def _spare_key_hosts(self) -> set[str]:
        """The upstreams that a flag gave `serve`, or else the agent's own."""
        routes = [route for _, route, _ in self._recorded() if _needs_own_key(route)]
        return set(map(_host_of, [each for each in routes if each.via == "upstream"] or routes)) - {""}

    def _refusal(self, why: str, model: str, route: Route) -> RouteError:
        sent_to, now = destination_of(route), named_destination(self._settings, model, route)
        remedies = (
            ["name their server with `upstream` or in `models`"] if sent_to == UNKNOWN else ["undo that"]
        )
        if now != UNKNOWN:
            remedies.append(f"let them go to {now} with `{_confirming(model, sent_to)}`")
        why = why.format(repr(shorten(model, 80)), sent_to)
        return RouteError(f"{why} To replay them, {', or '.join(remedies)}.", status=403)


def _needs_own_key(route: Route) -> bool:
    return route.via == "upstream" or (route.own_key and not is_usual(destination_of(route)))


def _host_of(route: Route) -> str:
    return urlsplit(destination_of(route)).netloc


def _confirming(model: str, sent_to: str) -> str:
    return shlex.join(["surefoot", "routes", "confirm", model, *(["--from", sent_to] * (sent_to != UNKNOWN))])


def destination_of(route: Route) -> str:
    """Release 0.1.0 recorded only an address that the caller passed."""
    return UNKNOWN if route.imported else route.destination or given_address(route.options) or UNKNOWN


def route_of(step: Step) -> Hashable:
    """Steps with one route go to the same model at the same address, on the same terms."""
    request, route = step.request, step.route
    terms = frozenset(private_headers(route.headers).items())
    return request.protocol, request.model, destination_of(route), terms


def named_destination(settings: Settings, model: str, route: Route) -> str:
    if settings.upstream:
        return plain_address(settings.upstream)
    return destination_of_call(_named_arguments(settings, model, route, keyed=False)) or UNKNOWN


def named_provider(settings: Settings, model: str, route: Route) -> Provider:
    """The model where the settings put it: at `upstream`, as `models` lists it, or at its usual provider."""
    if route.imported:  # a file may ask for privacy, but does not get to choose other headers
        route = replace(route, headers=private_headers(route.headers, accounts=False))
    if settings.upstream:
        return UpstreamProvider(settings, {}, route)
    if route.imported and model.partition("/")[0] in LOGIN_PROVIDERS and not listed(settings, model):
        raise RouteError(f"An imported step may use {model!r} only if `models` lists it.", status=403)
    arguments = _named_arguments(settings, model, route)
    return ReplayProvider(settings, arguments, route.headers, from_client=route.via == "models")


def _named_arguments(settings: Settings, model: str, route: Route, *, keyed: bool = True) -> Json:
    if entry := listed(settings, model):
        return entry_arguments(entry, keyed=keyed)
    options = {} if route.imported else route.options
    return {"model": model} | {name: value for name, value in options.items() if name not in _ADDRESS_OPTIONS}
