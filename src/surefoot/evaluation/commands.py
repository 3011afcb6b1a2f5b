"""Reads and runs the user's commands: never through a shell, and leaving nothing of them running."""

import os
import re
import selectors
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from surefoot.evaluation.pool import StoppedError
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
_OPERATORS = ("&&", "||", "|", ";", ">", "<", "2>&1")
_LAUNCHER = re.compile(r"python[\d.]*|(ba|z|da)?sh|node|deno|bun|tsx|npx|ruby|perl|php|uv|poetry|run|env")


class Finished(NamedTuple):
    status: int | None  # None if Surefoot ended it
    output: str
    failure: str | None  # why it failed, without credentials


def command_words(command: Any) -> list[str]:
    """From a list, or from text that is split as a shell would split it. Raises ValueError."""
    words = shlex.split(command) if isinstance(command, str) else command
    if not isinstance(words, list | tuple) or not words or any(isinstance(w, dict | list) for w in words):
        raise ValueError("a command is text, or a list of its words")
    if isinstance(command, str) and (operator := next((w for w in words if w in _OPERATORS), None)):
        raise ValueError(f"no shell runs the command, so {operator} would not work. Use sh -c '...'")
    if any("\0" in str(word) for word in words):
        raise ValueError("a command cannot hold a NUL character")
    return [str(word) for word in words]


def leading_words(words: list[str]) -> list[int]:
    """The positions of the program and, after an interpreter, of its script. Later paths are the task's."""
    found = [0]
    for position, word in enumerate(words[1:], 1):
        if not _LAUNCHER.fullmatch(Path(words[found[-1]]).name) or word in ("-c", "-m", "-e"):
            break
        if not word.startswith("-") and "=" not in word:
            found.append(position)
    return found


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path's raises on a word too long to be a path


def script_digest(path: Path) -> str | None:
    """None unless it is a file that can be read."""
    try:
        return sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    except OSError:
        return None


def fits_variable(text: str) -> bool:
    return "\0" not in text and len(text.encode(errors="replace")) <= MAX_VARIABLE


def _settable(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not name or "=" in name or not fits_variable(name + value):
            raise ValueError(f"{shorten(name, 40)!r} cannot be set as an environment variable")
    return variables


Variables = Annotated[dict[str, str], AfterValidator(_settable)]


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
    # Not `communicate`, which cannot limit the output, and waits for every child to close the pipes.
    output, tail, late = bytearray(), bytearray(), False
    deadline = time.monotonic() + timeout
    with process, selectors.DefaultSelector() as pipes:
        for pipe, buffer in ((process.stdout, output if keep_output else tail), (process.stderr, tail)):
            if pipe is not None:
                pipes.register(pipe, selectors.EVENT_READ, buffer)
        try:
            # Its own exit ends the run: a child that it left behind may hold the pipes open for ever.
            while process.poll() is None and not late and len(output) <= MAX_OUTPUT:
                if stopping.is_set():
                    raise StoppedError
                late = time.monotonic() > deadline
                _read(pipes, _POLL_SECONDS if pipes.get_map() else 0.001)
                del tail[:-_TAIL]
        finally:
            _end_group(process)
        deadline = time.monotonic() + _GRACE_SECONDS
        while len(output) <= MAX_OUTPUT and time.monotonic() < deadline and _read(pipes, 0):
            del tail[:-_TAIL]
    if len(output) > MAX_OUTPUT:
        return Finished(None, "", f"It printed more than {MAX_OUTPUT // 2**20} MiB.")
    status, text = process.returncode, output.decode("utf-8-sig", errors="replace")
    if late:
        return Finished(None, text, timed_out(timeout))
    if status == 0:
        return Finished(status, text, None)
    secrets = [value for name, value in environment.items() if is_secret_name(name)]
    lines = scrub(tail.decode(errors="replace"), secrets).strip().splitlines()
    how = f"Exit status {status}" if status > 0 else f"Killed by signal {-status}"
    last = shorten(" ".join(lines[-3:])[-500:], 500)
    return Finished(status, text, f"{how}: {last}" if last else f"{how}.")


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
