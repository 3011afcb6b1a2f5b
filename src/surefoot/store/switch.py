"""The live injection switch, and the revision that tells processes when guidelines changed."""

from sqlalchemy import Connection, select, update

from surefoot.records import Mode, Switch
from surefoot.store.database import Database
from surefoot.store.tables import switch

_READ = select(switch.c.mode, switch.c.share, switch.c.revision)


class Switchboard:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> Switch:
        [row] = self._database.look_up(_READ, {})
        return Switch(*row)

    def set(self, mode: Mode | None, share: float | None = None) -> None:
        with self._database.write(durable=True, about=()) as connection:
            connection.execute(update(switch).values(mode=mode, share=share))


def advance_revision(connection: Connection) -> None:
    connection.execute(update(switch).values(revision=switch.c.revision + 1))
