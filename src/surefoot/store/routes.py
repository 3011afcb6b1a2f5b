"""Where recorded steps were sent, and where else the user has allowed them to go."""

from collections.abc import Iterator

from sqlalchemy import delete, func, select

from surefoot.records import Route
from surefoot.store.contents import ContentReader
from surefoot.store.database import Queries, chunks, upsert
from surefoot.store.tables import confirmed_routes, steps


class Routes(Queries):
    def recorded(self) -> Iterator[tuple[str, Route, int]]:
        """Each model and route with its number of answered steps. One may come up more than once."""
        key = steps.c.model, steps.c.setup
        rows = self._rows(select(*key, func.count()).where(steps.c.status == "ok").group_by(*key))
        for page in chunks(rows, 500):
            with self._database.read() as connection:
                contents = ContentReader(connection, [setup for _, setup, _ in page], ())
            for model, setup, count in page:
                yield model, Route(*contents.get(setup)[1:]), count

    def confirmed(self) -> dict[tuple[str, str], str]:
        return {(model, sent_to): to for model, sent_to, to in self._rows(select(confirmed_routes))}

    def confirm(self, model: str, sent_to: str, destination: str) -> None:
        row = {"model": model, "sent_to": sent_to, "destination": destination}
        self._write(upsert(confirmed_routes, row).values(row))

    def reset(self) -> None:
        self._write(delete(confirmed_routes))
