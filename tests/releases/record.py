"""Keeps what this release promises in `tests/releases/VERSION`. Run it once, as the last step of a release.

python -m tests.releases.record
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from importlib.metadata import version
from pathlib import Path

from surefoot import Surefoot
from surefoot.records import Outcome, Run
from surefoot.store import Graded, Store
from tests.guidelines.test_primer import Shop
from tests.releases.surface import surface
from tests.scripted import Model, asker
from tests.upstream import Upstream, calls, says, system, user

PROMPT = system("You answer a shop's customers.")
REFUND = user("I want my money back for the café table")
TABLE = "task,passed,answer\nsum,true,4\nsum,false,5\nsum,true,4\n"
TASKS = [{"id": "echo", "input": "hello", "expected": "hello"}]
VIEWS = {"runs": ["export"], "guidelines": ["guidelines", "list", "--json"], "report": ["report", "--json"]}


def command(*words):
    return subprocess.check_output([sys.executable, "-m", "surefoot", *words], text=True)


def parsed(view, printed):
    return [json.loads(line) for line in printed.splitlines()] if view == "runs" else json.loads(printed)


def record_runs():
    """A run of every kind, and a step that flips, from which to learn."""
    with Surefoot(probe={"rate": 0}) as sf:
        for answer in ("refund", "exchange"):
            with sf.run("refund", id=f"says-{answer}", arm="control", tags={"shop": "north"}) as run:
                asker(sf, Model(lambda _, said=answer: said))(PROMPT, REFUND)
                run.outcome(passed=answer == "refund", score=0.5, note="checked", metrics={"turns": 1})
        with suppress(TimeoutError), sf.run("crash", id="errored"):
            raise TimeoutError("too slow")
        with sf.run("gone", id="pruned") as run:
            asker(sf, Model())(user("Forget me"))
            run.outcome(passed=True)
    command("prune", "--run", "pruned")
    command("analyze")
    command("learn")
    added = command("guidelines", "add", "Look it up.", "--when", "Where is my parcel?", "--json")
    command("guidelines", "edit", json.loads(added)["id"], "--text", "Look the order up first.")
    with Surefoot(probe={"rate": 0}) as sf:
        with sf.run(id="under-way"):
            asker(sf, Model(lambda _: calls("track", order=7)))(PROMPT, user("Where is my parcel?"))
        sf.evaluate(TASKS, str, k=2, experiment="finished")
    Path("table.csv").write_text(TABLE)
    command("import", "table.csv")
    command("inject", "ab", "--share", "0.25")


def record_primer(upstream):
    with Surefoot(agent="returns", probe={"rate": 0}) as sf:
        Shop(sf, upstream).record()
    command("analyze", "--agent", "returns")
    command("learn", "--agent", "returns")


def main():
    kept = Path(__file__).resolve().with_name(version("surefoot"))
    kept.mkdir()  # a release is never recorded again
    upstream, wavering = Upstream(), itertools.cycle(["refund", "exchange"])
    upstream.script = lambda body: says("refund" if "<guidelines>" in str(body) else next(wavering))
    os.environ.update(SUREFOOT_DATA="data", SUREFOOT_UPSTREAM=upstream.url, SUREFOOT_PROBE__CONCURRENCY="1")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        record_runs()
        record_primer(upstream)
        shown = {name: parsed(name, command(*words)) for name, words in VIEWS.items()}
        (kept / "shown.json").write_text(json.dumps(shown) + "\n")
        shutil.make_archive(kept / "store", "zip", "data")
        Store(Path("waiting")).spool.add([Run("spooled", task="late"), Graded("spooled", Outcome(True))])
        shutil.make_archive(kept / "spool", "zip", "waiting")
        (kept / "guidelines.yaml").write_text(command("guidelines", "export"))
        (kept / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(surface())))
    upstream.close()


if __name__ == "__main__":
    main()
