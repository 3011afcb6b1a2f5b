"""Whether one `learn` is safe and useful on scripted desks. It says nothing of what a real model gains."""

import argparse
import tempfile
from collections import Counter

from benchmarks.desk.study import CREDIT, DESKS, REFUND, Desk
from surefoot import Surefoot
from tests.upstream import Upstream

FRESH = 300


def study(name, seed):
    upstream = Upstream()
    with tempfile.TemporaryDirectory() as folder, Surefoot(folder, upstream=upstream.url) as sf:
        desk = Desk(sf, seed, **DESKS[name])
        upstream.script = desk.model
        desk.record()
        done = sf.learn()
        off = abs(sf.report().arms["guided"].agreement - desk.true_agreement())
        served = desk.serve(FRESH)
    upstream.close()
    return (
        {
            "top point": bool(done["points"]) and done["points"][0]["actions"] == [CREDIT, REFUND],
            "seeds with a guideline": bool(done["learned"]),
            "wrong writes caused": served.misled,
            "failures without": round(desk.expected_failures(FRESH)),
            "with": served.failed,
            "calls": done["spent"]["calls"],
        },
        off,
        [done["steps"], *(each["text"] for each in done["learned"])],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--desk", choices=DESKS, action="append")
    options = parser.parse_args()
    for name in options.desk or DESKS:
        totals, worst = Counter(), 0
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            counts, off, learned = study(name, seed)
            totals.update(counts)
            worst = max(worst, off)
            print(f"  seed {seed}: {counts} {learned}", flush=True)
        figures = ", ".join(f"{key} {int(count)}" for key, count in totals.items())
        print(f"{name}: {figures}, agreement off by at most {worst:.3f}", flush=True)


main()
