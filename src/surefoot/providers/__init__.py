"""The only code that calls a model."""

from surefoot.config import Settings
from surefoot.providers.base import Provider
from surefoot.records import Route

__all__ = ["Provider", "provider_for"]


def provider_for(settings: Settings, route: Route) -> Provider:
    """How to call a recorded step's model again, now that its caller's client and key are gone."""
    if settings.upstream:
        from surefoot.providers.upstream import UpstreamProvider

        return UpstreamProvider(settings, {}, route)
    from surefoot.providers.via_litellm import ReplayProvider

    return ReplayProvider(settings, route)
