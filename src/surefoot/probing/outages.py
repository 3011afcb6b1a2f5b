"""Lets a long command go on past a model that does not answer."""

from surefoot.errors import ModelError
from surefoot.providers.routes import RouteError, route_of
from surefoot.records import Step

# Once this many steps in a row get no reply from a model, the cause is not in the steps.
_FAILURES_IN_A_ROW = 3


class Outages:
    """The routes whose latest calls failed. There is no cooldown: their steps wait for the next command."""

    def __init__(self) -> None:
        self._errors: dict[object, list[ModelError]] = {}

    def given_up_on(self, step: Step) -> bool:
        return len(self._errors.get(route_of(step), ())) >= _FAILURES_IN_A_ROW

    def note(self, step: Step, error: ModelError | None) -> None:
        if error is None:
            self._errors.pop(route_of(step), None)
        else:
            self._errors.setdefault(route_of(step), []).append(error)

    def raise_if_any(self) -> None:
        if latest := [errors[-1] for errors in self._errors.values()]:
            causes = " ".join(list(dict.fromkeys(map(str, latest)))[:3])
            if not all(isinstance(error, RouteError) for error in latest):
                causes += (
                    " Check the model's name, and that `upstream_key` or its usual variable holds a key."
                )
            raise ModelError(f"{causes} `surefoot routes list` shows where steps are replayed.")
