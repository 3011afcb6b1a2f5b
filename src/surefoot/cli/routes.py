"""`surefoot routes`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import AsJson, Data, open_store, print_json
from surefoot.errors import InputError, ModelError
from surefoot.records import Json, Route
from surefoot.text import counted, shorten, suggestion

if TYPE_CHECKING:
    from surefoot.store import Store

app = typer.Typer(help="See and allow where recorded steps are replayed.", no_args_is_help=True)


@app.command("list")
def list_(as_json: AsJson = False, data: Data = None) -> None:
    """Show where each model's steps were sent, and where `analyze` and `learn` would send them."""
    from surefoot import terminal
    from surefoot.providers.routes import Routes

    settings, store = open_store(data)
    routes, rows = Routes(settings, store.routes.confirmed), list[Json]()
    for (model, sent_to), (route, steps) in sorted(_recorded(store).items()):
        row: Json = {"model": model, "steps": steps, "sent_to": sent_to, "replayed_at": None, "refusal": None}
        try:
            row["replayed_at"] = routes.plan(model, route)[0]
        except ModelError as error:
            row["refusal"] = str(error)
        rows.append(row)
    if as_json:
        print_json(rows)
    elif not rows:
        terminal.say("No step is recorded.")
    else:
        cells = (
            [row["model"], f"{row['steps']:,}", row["sent_to"], row["replayed_at"] or "–"] for row in rows
        )
        headers = ["model", "steps", "sent to", "replayed at"]
        terminal.console().print(terminal.table(headers, cells, numeric=["steps"]))
        for refusal in filter(None, (row["refusal"] for row in rows)):
            terminal.say(refusal)


@app.command()
def confirm(
    model: Annotated[str, typer.Argument(help="The model, as its steps name it.")],
    sent_to: Annotated[
        str, typer.Option("--from", help="Its steps that were sent here.", metavar="ADDRESS")
    ] = "unknown",
    data: Data = None,
) -> None:
    """Let a model's steps go where the settings now lead: `upstream`, `models` or its usual provider."""
    from surefoot import terminal
    from surefoot.providers.routes import UNKNOWN, named_destination

    settings, store = open_store(data)
    recorded, sent_to, shown = _recorded(store), sent_to.rstrip("/"), shorten(model, 80)
    if not (places := [place for name, place in recorded if name == model]):
        raise InputError(f"No step names the model {shown!r}. {suggestion(shown, {m for m, _ in recorded})}")
    if sent_to not in places:
        raise InputError(f"The steps of {shown!r} went to {', '.join(places)}. Name one with --from.")
    route, steps = recorded[model, sent_to]
    if (destination := named_destination(settings, model, route)) == UNKNOWN:
        raise InputError(f"No provider is known for {shown!r}. Set `upstream`, or list it in `models`.")
    store.routes.confirm(model, sent_to, destination)
    terminal.say(
        f"{counted(steps, 'step')} of {shown}, and later ones like them, may be replayed at {destination}."
    )


@app.command()
def reset(data: Data = None) -> None:
    """Withdraw every confirmation."""
    open_store(data)[1].routes.reset()
    print("No route is confirmed.")


def _recorded(store: Store) -> dict[tuple[str, str], tuple[Route, int]]:
    from surefoot.providers.routes import destination_of

    routes, counts = {}, Counter[tuple[str, str]]()
    for model, route, count in store.routes.recorded():
        routes[key := (model, destination_of(route))] = route
        counts[key] += count
    return {key: (route, counts[key]) for key, route in routes.items()}
