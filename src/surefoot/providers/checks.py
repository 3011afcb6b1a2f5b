"""What can be learned about the way upstream without a paid call."""

import os

from surefoot.config import Settings
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error, scrub, secrets_among
from surefoot.protocols import PROTOCOLS
from surefoot.providers.upstream import login_unless_authorized

_SECONDS = 10.0


def upstream_status(settings: Settings) -> int:
    """The HTTP status of its list of models. Raises ModelError if it does not answer."""
    import httpx

    url, headers = f"{settings.upstream}/models", dict[str, str]()
    for protocol in PROTOCOLS.values():  # it may speak any of them
        headers |= protocol.headers
        if settings.upstream_key:
            headers |= protocol.key_headers(settings.upstream_key.get_secret_value(), headers)
    try:
        return httpx.get(
            url, headers=headers, auth=login_unless_authorized(headers), timeout=_SECONDS
        ).status_code
    except httpx.HTTPError as error:
        detail = describe_error(error, secrets_among({"headers": headers, "url": url}))
        raise ModelError(f"No answer from {scrub(url)}: {detail}") from None


def missing_variables(settings: Settings) -> list[str]:
    """Those that `models` names for keys, and that are not set."""
    return sorted({name for entry in settings.models if (name := entry.api_key_env) and not os.getenv(name)})
