"""Lets one process at a time do a background job."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import delete

from surefoot.errors import StoreError
from surefoot.records import new_id
from surefoot.store.database import Queries, upsert
from surefoot.store.tables import leases

# A killed holder keeps others out for at most this long.
LEASE_SECONDS = 60.0
_ASK_SECONDS = 0.5


class Leases(Queries):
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

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 4):
                with suppress(StoreError):
                    self._claim(job, holder)

        renewing = threading.Thread(target=renew, name="surefoot-lease", daemon=True)
        renewing.start()
        try:
            yield True
        finally:
            done.set()
            renewing.join()
            with suppress(StoreError):  # the lease then runs out by itself
                self._write(delete(leases).where(leases.c.job == job, leases.c.holder == holder), about=[job])

    def _claim(self, job: str, holder: str) -> bool:
        with self._database.write(about=[job]) as connection:
            now = time.time()
            mine = {"holder": holder, "expires_at": now + LEASE_SECONDS}
            free = (leases.c.holder == holder) | (leases.c.expires_at < now)
            claim = upsert(leases, mine, where=free).values(job=job, **mine)
            return connection.scalar(claim.returning(leases.c.holder)) is not None
