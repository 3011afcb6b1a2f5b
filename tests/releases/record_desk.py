"""Adds what `record` does not make: conditions and aimed probes. Run it just after that.

python -m tests.releases.record_desk
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path

from benchmarks.desk.study import CREDIT, REFUND, Desk
from surefoot import Surefoot
from tests.releases.record import command
from tests.upstream import Upstream

SEED, TICKETS = 100, 120
VIEWS = {"guidelines": ["guidelines", "list", "--json"], "points": ["analyze", "--dry-run", "--json"]}


def main():
    kept = Path(__file__).resolve().with_name(version("surefoot"))
    with closing(Upstream()) as upstream, tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(SUREFOOT_DATA="data", SUREFOOT_UPSTREAM=upstream.url)
        with Surefoot(probe={"rate": 0}) as sf:
            desk = Desk(sf, SEED, {REFUND: (CREDIT, 0.35)})
            upstream.script = desk.model
            desk.record(TICKETS)
            sf.learn()
        with (kept / "desk.json").open("x") as file:
            print(json.dumps({name: json.loads(command(*words)) for name, words in VIEWS.items()}), file=file)
        shutil.make_archive(kept / "desk", "zip", "data")


if __name__ == "__main__":
    main()
