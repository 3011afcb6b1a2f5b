"""Holds Surefoot's own calls back while a provider is limiting the rate, or is overloaded."""

import time
from collections.abc import Sequence

from surefoot.background import Cooldown
from surefoot.errors import ModelError
from surefoot.providers import Provider
from surefoot.providers.rate_limits import BUSY
from surefoot.records import Injection, Request, Response

# In a live process, the provider's capacity is left to the agent for at least this long.
PAUSE_SECONDS = 60.0
_LONGEST_PAUSE_SECONDS = 3600.0
# A command waits this long, and twice as long each further time, unless the provider names a time.
_FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 120.0
_RETRIES = 3

_TURNED_AWAY = (400, 401, 402, 403, 404, 413, 422, *BUSY)


def is_billed(error: ModelError) -> bool:
    """Whether the model may have run, as after a timeout. If not, the next call would end the same way."""
    return error.status not in _TURNED_AWAY


class Backoff(Cooldown):
    """One pause for all threads. A command waits and tries again; `live` work gives up at once."""

    def __init__(self, *, live: bool = False) -> None:
        super().__init__()
        self._live = live

    @property
    def paused(self) -> bool:
        return self.seconds_left > 0

    def note(self, retry_after: float | None) -> None:
        """A call was refused as one too many, be it ours or the agent's."""
        seconds = max(retry_after or 0, PAUSE_SECONDS if self._live else 0)
        self.start(min(seconds, _LONGEST_PAUSE_SECONDS))

    def send(self, provider: Provider, request: Request, injections: Sequence[Injection] = ()) -> Response:
        retries = 0
        while True:
            self._wait()
            try:
                return provider.send(request, injections)
            except ModelError as error:
                if error.status not in BUSY:
                    raise
                stated = error.retry_after
                self.note(_FIRST_WAIT_SECONDS * 2**retries if stated is None else stated)
                if self._live or retries == _RETRIES:
                    raise
                retries += 1

    def _wait(self) -> None:
        while left := self.seconds_left:
            if self._live or left > _LONGEST_WAIT_SECONDS:
                raise ModelError(
                    f"The provider is busy, or limiting the rate. Try again in {left:,.0f} s.", status=429
                )
            time.sleep(left)
