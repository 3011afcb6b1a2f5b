"""Lets one process at a time do a background job."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import delete

from surefoot.errors import StoreError
from surefoot.records import new_id
from surefoot.store.database import Database, upsert
from surefoot.store.tables import leases

# A killed holder keeps others out for at most this long.
LEASE_SECONDS = 60.0
_ASK_SECONDS = 0.5


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def hold(self, job: str, *, wait: float = 0) -> Iterator[bool]:
        """Gives False where another process still has the job after `wait` seconds."""
        holder, deadline = new_id(), time.monotonic() + wait
        while not self._claim(job, holder):
            if time.monotonic() >= deadline:
                yield False
                return
            time.sleep(_ASK_SECONDS)
        done = threading.Event()
        renewing = threading.Thread(
            target=self._renew, args=(job, holder, done), name="surefoot-lease", daemon=True
        )
        renewing.start()
        try:
            yield True
        finally:
            done.set()
            renewing.join()
            # If this fails, the lease runs out by itself.
            with suppress(StoreError), self._database.write(about=[job]) as connection:
                connection.execute(delete(leases).where(leases.c.job == job, leases.c.holder == holder))

    def _claim(self, job: str, holder: str) -> bool:
        with self._database.write(about=[job]) as connection:
            now = time.time()
            mine = {"holder": holder, "expires_at": now + LEASE_SECONDS}
            free = (leases.c.holder == holder) | (leases.c.expires_at < now)
            claim = (
                upsert(leases).values(job=job, **mine).on_conflict_do_update(["job"], set_=mine, where=free)
            )
            return connection.scalar(claim.returning(leases.c.holder)) is not None

    def _renew(self, job: str, holder: str, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 4):
            with suppress(StoreError):
                self._claim(job, holder)
