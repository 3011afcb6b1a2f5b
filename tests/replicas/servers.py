"""Real PostgreSQL and Chroma servers on loopback, in throwaway folders.

python -m tests.replicas.servers COMMAND...    runs a command with both, and stops them
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx

PASSWORD = "made-up-p4ssw0rd"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def postgres_programs():
    """The folder with PostgreSQL's server programs, or None. Debian keeps them off the PATH."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(program).resolve().parent for program in found if program), None)


def new_database(server_url):
    """The URL of a new, empty database on that server."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


def drop_database(server_url, url):
    import psycopg

    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class Server:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="surefoot-test-"))
        self.port = free_port()
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = self._launch(stdout=output, stderr=output, cwd=self.folder)
        deadline = time.monotonic() + 120
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)

    def stop(self, how=signal.SIGINT):
        if self.process is not None and self.process.poll() is None:
            self.thaw()
            self.process.send_signal(how)
            self.process.wait(120)

    def freeze(self):
        """It still takes connections, and answers nothing."""
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, number):
        self.process.send_signal(number)
        children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True).stdout
        for child in children.split():
            with suppress(ProcessLookupError):
                os.kill(int(child), number)


class Postgres(Server):
    def __init__(self, *, fsync=False):
        super().__init__()
        self.url = f"postgresql://surefoot:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._options = [f"--fsync={fsync}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        self._programs = postgres_programs()
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, **self._user)

    def crash(self):
        """No checkpoint and no goodbye, so that the next start recovers from the write-ahead log."""
        self.stop(signal.SIGQUIT)

    def _launch(self, **streams):
        if self.process is None:
            (self.folder / "password").write_text(PASSWORD)
            (self.folder / "password").chmod(0o644)
            options = [
                "-U",
                "surefoot",
                "--pwfile=password",
                "-A",
                "scram-sha-256",
                "-E",
                "UTF8",
                "--no-sync",
            ]
            initdb = [self._programs / "initdb", "--no-locale", *options, "data"]
            subprocess.run(initdb, check=True, **streams, **self._user)
        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port), *self._options]
        return subprocess.Popen(command, **streams, **self._user)

    def _answers(self):
        ready = [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(ready).returncode == 0


class Chroma(Server):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def lose_data(self):
        self.stop(signal.SIGKILL)
        shutil.rmtree(self.folder / "data")
        self.start()

    def _launch(self, **streams):
        program = Path(sys.executable).with_name("chroma")
        options = ["--path", "data", "--host", "127.0.0.1", "--port", str(self.port)]
        return subprocess.Popen([program, "run", *options], **streams)

    def stop(self, how=signal.SIGKILL):
        super().stop(how)

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v2/heartbeat", trust_env=False, verify=False).is_success
        return False


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Postgres() as postgres, Chroma() as chroma:
        urls = {"SUREFOOT_TEST_POSTGRES": postgres.url, "SUREFOOT_TEST_CHROMA": chroma.url}
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | urls).returncode)
