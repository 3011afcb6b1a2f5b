"""Questions that learning has paid to answer and got no guideline from, so that it does not pay again."""

from sqlalchemy import select

from surefoot.store.database import Database, insert_new
from surefoot.store.tables import dead_ends


class DeadEnds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, question: bytes) -> str | None:
        with self._database.read() as connection:
            row = connection.execute(select(dead_ends).where(dead_ends.c.question == question)).first()
        return None if row is None else str(row.result)

    def add(self, question: bytes, result: str) -> None:
        with self._database.write(about=()) as connection:
            connection.execute(insert_new(dead_ends), {"question": question, "result": result})
