"""The first view of a store of 100,000 runs, in this checkout and in another, taking turns.

python benchmarks/first_view.py OTHER_CHECKOUT [FOLDER]     # a folder keeps the stores for the next time
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

ROUNDS = 5
# Seconds from the server's saying that it serves to the request: a script's, and a person's.
PAUSES = (0, 5)
_MAKE = "import sys, pathlib, dashboard; dashboard.make(pathlib.Path(sys.argv[1]), 100_000)"


def python(checkout, *arguments, **options):
    path = os.pathsep.join(str(checkout / folder) for folder in ("src", "benchmarks"))
    return subprocess.Popen(
        [sys.executable, "-B", *arguments], env=os.environ | {"PYTHONPATH": path}, **options
    )


def first_view(checkout, store, pause):
    """Seconds to the first page, and to the first that does not reload itself."""
    command = ["-m", "surefoot", "serve", "--port", "0", "--data", store]
    with python(checkout, *command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            time.sleep(pause)
            began = time.perf_counter()
            page = urlopen(url).read()
            first = time.perf_counter() - began
            assert b"Pass^5" in page
            while b"data-reload" in page:
                time.sleep(0.5)
                page = urlopen(url).read()
            return first, time.perf_counter() - began
        finally:
            server.terminate()


def main(other, folder):
    stores = {other: folder / "other", Path(__file__).resolve().parents[1]: folder / "this"}
    for checkout, store in stores.items():  # each in its own format
        assert python(checkout, "-c", _MAKE, store).wait() == 0
    print(
        "| asked after | other | this | median ratio | range | this, whole page |\n|---|--:|--:|--:|--:|--:|"
    )
    for pause in PAUSES:
        rounds = [[first_view(*each, pause) for each in stores.items()] for _ in range(ROUNDS)]
        rows = [(old, new, whole) for (old, _), (new, whole) in rounds]
        old, new, whole = map(statistics.median, zip(*rows, strict=True))
        ratios = sorted(row[1] / row[0] for row in rows)
        spread = f"{statistics.median(ratios):.2f} | {ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"| {pause} s | {old:.1f} s | {new:.1f} s | {spread} | {whole:.1f} s |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
