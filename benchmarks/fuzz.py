"""Fuzzes the stream assemblers or the importers, guided by coverage.

    pip install atheris
    python -m benchmarks.fuzz streams --seconds 600
    python -m benchmarks.fuzz importers --seconds 600

Half of the mutations change bytes, and half change a value inside well-formed JSON, since damaged
bytes rarely get past the parser. A finding is an exception, a broken promise, or an input that takes
more than HANG_SECONDS of processor time. The run goes on, and keeps one input for each kind.
"""

import argparse
import copy
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["surefoot.protocols", "surefoot.formats", "surefoot.files"]):
    from surefoot import jsonio
    from surefoot.formats.base import Options
    from surefoot.formats.export import run_as_json
    from surefoot.formats.loading import import_files
    from surefoot.protocols import CHAT
    from surefoot.store import RunFilter, Store

from tests.formats import logs
from tests.formats.test_any_input import DOCUMENTS, ODD_VALUES, changed, places
from tests.protocols import streams

HANG_SECONDS = 5
MAX_INPUT = 20_000


class HangError(BaseException):
    pass


class Streams:
    """The first byte picks the protocol, and the second the size of the pieces."""

    protocols = tuple(streams.EVENTS)

    def seeds(self):
        for number, protocol in enumerate(self.protocols):
            yield bytes([number, 7]) + streams.encode(protocol, streams.EVENTS[protocol])

    def check(self, data):
        protocol, size, stream = self.protocols[data[0] % 3], data[1] * 8 + 1, data[2:]
        whole = streams.record(protocol, [stream])
        split = streams.record(protocol, [stream[at : at + size] for at in range(0, len(stream), size)])
        assert jsonio.dumps(whole.replies) == jsonio.dumps(split.replies), "splitting changed the reply"
        assert whole.status == split.status, "splitting changed the status"
        for reply in whole.replies:
            assert CHAT.turn(reply).role == "assistant"


class Importers:
    """The first byte picks the flags. Whatever is accepted must export, and import again as itself."""

    def __init__(self):
        self._store = Store(Path(tempfile.mkdtemp(dir=".")))

    def seeds(self):
        files = [*map(jsonio.dumps, DOCUMENTS.values()), logs.TABLE.encode(), logs.TABLE.encode("utf-16")]
        return [b"\0\0" + file for file in (*files, logs.eval_archive(), logs.eval_archive(zstd=True))]

    def check(self, data):
        store, agent = self._store, os.urandom(8).hex()
        Path("file").write_bytes(data[2:])
        [result] = import_files(store, [Path("file")], Options(agent=agent, skip_bad=bool(data[0] % 2)))
        if not result.added:
            return
        exported = [jsonio.dumps(run_as_json(each)) for each in store.trajectories(RunFilter(agent=agent))]
        assert len(exported) == result.added, "the count of added runs is wrong"
        Path("export").write_bytes(b"\n".join(exported))
        [again] = import_files(store, [Path("export")], Options())
        assert again.error is None, "its export is refused"
        assert (again.added, again.steps, again.updated) == (0, 0, 0), "its export differs from it"
        if store.runs.count(RunFilter()) > 200:
            store.close()
            self.__init__()


def mutate(data, max_size, seed):
    chance = random.Random(seed)
    if chance.random() < 0.5:
        lines = data[2:].split(b"\n")
        at = chance.randrange(len(lines))
        field, start, rest = lines[at].partition(b"data: ")
        with suppress(ValueError, RecursionError):
            document = _with_another_value(json.loads(rest if start else field), chance)
            lines[at] = start + json.dumps(document).encode()
            return (data[:2] + b"\n".join(lines))[:max_size]
    return atheris.Mutate(data, max_size)


def _with_another_value(document, chance):
    paths = list(places(document))
    value = document
    for key in chance.choice(paths):
        value = value[key]
    other = chance.choice(ODD_VALUES) if chance.random() < 0.7 else copy.deepcopy(value)
    return changed(document, chance.choice(paths), other)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("target", choices=["streams", "importers"])
    parser.add_argument("--seconds", type=float, default=600)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="surefoot-fuzz-"))
    os.chdir(folder)
    target = Streams() if arguments.target == "streams" else Importers()
    Path("corpus").mkdir()
    for number, seed in enumerate(target.seeds()):
        Path("corpus", str(number)).write_bytes(seed)
    findings, executions, deadline = set(), 0, time.monotonic() + arguments.seconds

    def hang(*_):
        raise HangError

    def run(data):
        nonlocal executions
        executions += 1
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            target.check(data.ljust(2))
        except (Exception, HangError) as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-" not in frame[0]]
            if (kind := (type(error), *ours[-1][:2])) not in findings:
                findings.add(kind)
                Path(f"finding-{len(findings)}").write_bytes(data)
                print(f"{folder}/finding-{len(findings)}\n{traceback.format_exc()}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if time.monotonic() > deadline:
            used = f"{time.process_time():.0f} s of processor time"
            print(f"{arguments.target}: {executions:,} inputs, {used}, {len(findings)} findings", flush=True)
            os._exit(bool(findings))  # libFuzzer takes any exception, SystemExit too, for a crash

    signal.signal(signal.SIGPROF, hang)
    atheris.Setup([sys.argv[0], "corpus", f"-max_len={MAX_INPUT}"], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
