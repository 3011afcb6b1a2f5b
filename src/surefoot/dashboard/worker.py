"""A second process for pages and figures. In the server's own, they would hold the GIL while calls wait."""

# Not a process pool, since those run one job at a time in each process. With loky, an empty job waited
# 506 ms behind one of 500 ms, as a page would behind a report. Each further process takes 108 MB and
# 1.5 s to start, and would work out its own `Snapshots`.

from __future__ import annotations

import asyncio
import gc
import itertools
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, TypeVar

from surefoot.config import DEFAULT_EMBEDDER, RedactSettings, Settings
from surefoot.errors import InputError, StoreError, SurefootError
from surefoot.privacy.credentials import describe_error

T = TypeVar("T")

# Not multiprocessing, whose child runs the host program's main module again.
_START = "import sys; sys.path[:] = sys.argv[1:]; from surefoot.dashboard.worker import serve; serve()"
_JOBS_AT_ONCE = 16
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


class Worker:
    """Starts its process on first use at the latest, and again if that has ended."""

    def __init__(self, settings: Settings) -> None:
        # The worker calls no model, admits no one and stores nothing. A user's functions may not pickle.
        compare = settings.compare.model_copy(update={"same": None})
        needless: dict[str, Any] = {"token": None, "upstream_key": None, "compare": compare}
        steady = settings.steady.model_copy(update={"functions": ()})
        needless |= {"redact": RedactSettings(), "embedder": DEFAULT_EMBEDDER, "steady": steady}
        self._settings = settings.model_copy(update=needless)
        self._sender = ThreadPoolExecutor(1, "surefoot-worker")
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self.process: subprocess.Popen[bytes] | None = None

    async def call(self, job: Callable[..., T], *arguments: Any) -> T:
        """The result of `job(snapshots, *arguments)`. The job must be importable."""
        answer: Future[T] = Future()
        answer.set_running_or_notify_cancel()
        await asyncio.wrap_future(self._sender.submit(self._send, answer, job, arguments))
        return await asyncio.wrap_future(answer)

    def prepare(self) -> None:
        """Start the process now, so that the first page does not wait for its imports."""
        self._sender.submit(self._send, Future(), _load_pages, ())

    def close(self) -> None:
        self._sender.shutdown(cancel_futures=True)
        if self.process is not None:
            self.process.kill()  # it only reads
            self.process.wait()

    def _send(self, answer: Future[Any], job: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            if self.process is None or self.process.poll() is not None:
                self._start()
            assert self.process is not None
            self._waiting[number := next(self._numbers)] = answer
            _write(self.process.stdin, (number, job, arguments))
        except OSError as error:
            raise StoreError(f"The process that reads the store failed: {error}. Try again.") from None

    def _start(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the server
        )
        self._waiting = {}
        threading.Thread(target=_receive, args=(self.process, self._waiting), daemon=True).start()
        _write(self.process.stdin, self._settings)


def _load_pages(_: object) -> None:
    from surefoot.dashboard import rendering, views  # noqa: F401

    rendering.compile_templates()


def _write(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe is not None
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _receive(process: subprocess.Popen[bytes], waiting: dict[int, Future[Any]]) -> None:
    assert process.stdout is not None
    # Leaving the block closes the pipes, so a job that is sent later fails at once.
    with suppress(EOFError, OSError, pickle.UnpicklingError), process:
        while True:
            number, value, failure = pickle.load(process.stdout)
            if failure is None:
                waiting.pop(number).set_result(value)
            else:
                waiting.pop(number).set_exception(failure)
    for answer in list(waiting.values()):
        answer.set_exception(StoreError("The process that reads the store ended early. Try again."))


def serve() -> None:
    """The worker's side. It ends with its input, so it cannot outlive the server."""
    import scipy.special  # noqa: F401 - loaded in the first build, it would make quick figures look slow

    from surefoot.reports.snapshots import Snapshots
    from surefoot.store import Store

    jobs, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not land among the answers
    sys.setswitchinterval(0.0005)  # a page's many short queries each wait this long for a rebuild
    # Figures make objects by the hundred thousand, and the collector would walk them again and again.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    answering = threading.Lock()

    def run(number: int, job: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            message = pickle.dumps((number, job(snapshots, *arguments), None))
        except SurefootError as error:
            kind = InputError if isinstance(error, InputError) else StoreError
            message = pickle.dumps((number, None, kind(str(error))))
        except Exception as error:
            traceback.print_exc()
            message = pickle.dumps(
                (number, None, StoreError(f"Reading the store failed: {describe_error(error)}"))
            )
        with answering:
            answers.write(message)
            answers.flush()

    pool = ThreadPoolExecutor(_JOBS_AT_ONCE, "surefoot-job")
    try:
        settings = pickle.load(jobs)
        snapshots = Snapshots(settings, Store.from_settings(settings))
        job = pickle.load(jobs)  # this imports what it needs, which is still part of starting
        if hasattr(os, "nice"):
            os.nice(5)  # where cores are short, proxied calls go first
        while True:
            pool.submit(run, *job)
            job = pickle.load(jobs)
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    os._exit(0)  # without waiting for figures that no one wants now
