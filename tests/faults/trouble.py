"""Ways to make trouble, and to see what came of it."""

import sqlite3
from contextlib import closing, contextmanager

from tests.scripted import Model, asker
from tests.upstream import user


def attempt(sf, name, text="hi"):
    """One run of one step, which passes if the agent got its reply."""
    with sf.run(task="t", id=name) as run:
        assert asker(sf, Model())(user(f"{text} {name}"))["content"] == "ok"
        run.outcome(passed=True)


def tally(trajectories):
    """Runs, steps and passes."""
    return (
        len(trajectories),
        sum(len(each.steps) for each in trajectories),
        sum(each.run.passed is True for each in trajectories),
    )


def counts(sf):
    return sf._pipeline.counters.snapshot()


def dropped(sf):
    return {reason: count for (name, reason), count in counts(sf).items() if name == "dropped"}


def files_holding(text, *folders):
    """Spool files are compressed, so they are searched as they read."""
    import zstandard

    def content(path):
        return zstandard.decompress(path.read_bytes()) if path.suffix == ".v3" else path.read_bytes()

    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path.name for path in files if text.encode() in content(path)]


@contextmanager
def locked(data):
    with closing(sqlite3.connect(data / "surefoot.db", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def output(process):
    out, err = process.communicate(timeout=280)
    assert process.returncode == 0, err
    assert "Traceback" not in err, err
    return out, err
