"""What probes, trials and writers need from a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from surefoot.records import Injection, Request, Response


class Provider(ABC):
    """Makes Surefoot's own calls: blocking, never streamed, never retried, and past any cache."""

    @abstractmethod
    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        """Raises ModelError, with the HTTP status where there is one."""
