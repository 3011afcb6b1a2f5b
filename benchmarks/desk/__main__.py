"""Whether one `learn` is safe and useful on scripted desks. It says nothing of what a real model gains."""

import argparse
import tempfile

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
        agreement = sf.report().arms["guided"].agreement
        served = desk.serve(FRESH)
    upstream.close()
    return {
        "top point": bool(done["points"]) and done["points"][0]["actions"] == [CREDIT, REFUND],
        "activated": len(done["learned"]),
        "misled": served.misled,
        "failures before": round(desk.expected_failures(FRESH)),
        "after": served.failed,
        "calls": done["spent"]["calls"],
        "agreement": agreement,
        "steps": [done["steps"], *(each["text"] for each in done["learned"])],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--desk", choices=DESKS, action="append")
    options = parser.parse_args()
    for name in options.desk or DESKS:
        rows = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            rows.append(study(name, seed))
            print(f"  seed {seed}: {rows[-1]}", flush=True)
        summed = [key for key in rows[0] if key not in ("agreement", "steps")]
        print(f"{name}: " + ", ".join(f"{key} {sum(row[key] for row in rows)}" for key in summed), flush=True)


main()
