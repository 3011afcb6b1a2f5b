"""Runs one command, never through a shell, and leaves nothing of it running."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from surefoot.privacy.credentials import is_secret_name, scrub
from surefoot.text import shorten

MAX_OUTPUT = 10 * 2**20
# Linux refuses to start a program if one variable passes 128 KiB.
MAX_VARIABLE = 100_000
# These would point a command's git at another repository than the one that it runs in.
GIT_LOCATIONS = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
)

_TAIL = 8192
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 2.0


class StoppedError(Exception):
    """The eval is ending, so the work under way says nothing about the agent."""


@dataclass(frozen=True, slots=True)
class Finished:
    status: int
    output: str
    tail: str  # the end of stderr, without credentials
    cut_short: str | None  # why it was ended

    @property
    def failure(self) -> str | None:
        if self.cut_short is None and self.status == 0:
            return None
        how = f"Exit status {self.status}" if self.status >= 0 else f"Killed by signal {-self.status}"
        last = shorten(" ".join(self.tail.strip().splitlines()[-3:])[-500:], 500)
        return self.cut_short or (f"{how}: {last}" if last else f"{how}.")


def fits_variable(text: str) -> bool:
    return "\0" not in text and len(text.encode(errors="replace")) <= MAX_VARIABLE


def timed_out(seconds: float) -> str:
    return f"Timed out after {seconds:g} s."


def run_command(
    command: Sequence[str],
    *,
    stdin: str,
    variables: Mapping[str, str | None],
    folder: Path | None,
    timeout: float,
    stopping: threading.Event,
    keep_output: bool = True,
) -> Finished:
    """Raises OSError if it cannot start, and StoppedError. A variable that is None is unset.

    Without `keep_output`, stdout joins stderr, and may be of any length.
    """
    changes = dict.fromkeys((*GIT_LOCATIONS, "OLDPWD")) | ({"PWD": str(folder)} if folder else {})
    given = {**os.environ, **changes, **variables}
    environment = {name: value for name, value in given.items() if value is not None}
    # A file, since a pipe would block on a command that does not read it.
    with tempfile.TemporaryFile() as source:
        source.write(stdin.encode(errors="replace"))
        source.seek(0)
        process = subprocess.Popen(
            command,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if keep_output else subprocess.STDOUT,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    output, tail, cut_short = bytearray(), bytearray(), None
    deadline = time.monotonic() + timeout
    with process, selectors.DefaultSelector() as pipes:
        for pipe, buffer in ((process.stdout, output if keep_output else tail), (process.stderr, tail)):
            if pipe is not None:
                pipes.register(pipe, selectors.EVENT_READ, buffer)
        try:
            # Its own exit ends the run: a child that it left behind may hold the pipes open for ever.
            while process.poll() is None and cut_short is None and len(output) <= MAX_OUTPUT:
                if stopping.is_set():
                    raise StoppedError
                if time.monotonic() > deadline:
                    cut_short = timed_out(timeout)
                _read(pipes, _POLL_SECONDS if pipes.get_map() else 0.001)
                del tail[:-_TAIL]
        finally:
            _end_group(process)
        deadline = time.monotonic() + _GRACE_SECONDS
        while len(output) <= MAX_OUTPUT and time.monotonic() < deadline and _read(pipes, 0):
            del tail[:-_TAIL]
    if len(output) > MAX_OUTPUT:
        cut_short, output = f"It printed more than {MAX_OUTPUT // 2**20} MiB.", bytearray()
    secrets = [value for name, value in environment.items() if is_secret_name(name)]
    return Finished(
        process.returncode,
        output.decode("utf-8-sig", errors="replace"),
        scrub(tail.decode(errors="replace"), secrets),
        cut_short,
    )


def _read(pipes: selectors.BaseSelector, wait: float) -> bool:
    ready = pipes.select(wait)
    for key, _ in ready:
        if chunk := os.read(key.fd, 2**16):
            key.data.extend(chunk)
        else:
            pipes.unregister(key.fileobj)
    return bool(ready)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    # `timeout` and shells with job control start groups of their own. Only Linux lists processes here.
    with suppress(OSError):
        for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 - names are enough
            with suppress(OSError):
                if os.getsid(int(name)) == process.pid:
                    os.killpg(os.getpgid(int(name)), signal.SIGKILL)
