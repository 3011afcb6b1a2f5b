"""The only code that calls a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from surefoot.config import Settings
from surefoot.errors import ModelError
from surefoot.protocols.bodies import limit_renamed
from surefoot.providers.base import Provider
from surefoot.records import Injection, Request, Response, Route, Step

__all__ = ["Provider", "provider_for"]


def provider_for(settings: Settings) -> Provider:
    """For a model that the user names. A recorded step goes by its own route instead: see `Routes`."""
    return _Named(settings)


@dataclass
class _Named(Provider):
    settings: Settings

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        from surefoot.providers.routes import named_provider

        provider = named_provider(self.settings, request.model, Route())
        try:
            return provider.send(request, injections)
        except ModelError as error:
            if error.status != 400 or (renamed := limit_renamed(request, str(error))) is None:
                raise
        return provider.send(renamed, injections)

    def serves(self, step: Step) -> bool:
        return False
