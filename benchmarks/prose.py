"""The prose rules against a small entailment model, on one thread. Prints the table in docs/probing.md.

python -m benchmarks.prose FOLDER

FOLDER holds SICK_trial.txt and msr-para-val.tsv, from github.com/brmson/dataset-sts. People labelled both.
"""

import csv
import random
import sys
import time
from pathlib import Path
from statistics import mean

from surefoot.config import DEFAULT_EMBEDDER
from surefoot.decisions.decision import read_decision
from surefoot.decisions.prose.comparison import ProseJudge
from surefoot.decisions.prose.messages import MessageJudge
from tests.decisions.labelled import CASES, load

MODEL = "cross-encoder/nli-deberta-v3-small"
PAIRS = 80  # of each kind
# SICK's entailments go one way. Those that people also scored this close, of 5, are paraphrases.
CLOSE = 4.5


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]


def hard_cases():
    """Of each case in prose, its first reply beside a rewording, and beside another decision."""
    reworded, flipped = [], []
    for file in sorted(CASES.glob("batch*")):
        for replies, (usual, *others) in load(file.name).values():
            if all(
                isinstance(each, str) and read_decision({"content": each}).kind == "prose" for each in replies
            ):
                reworded += [(replies[0], replies[other]) for other in usual[1:2]]
                flipped += [(replies[0], replies[other[0]]) for other in others[:1]]
    return reworded, flipped


def kinds(folder):
    """For each kind of pair, whether its texts say the same, and a seeded sample of them."""
    sick, news = read(folder / "SICK_trial.txt"), read(folder / "msr-para-val.tsv")
    reworded, flipped = hard_cases()
    found = {
        "SICK paraphrases": (True, [r[1:3] for r in sick if r[4] == "ENTAILMENT" and float(r[3]) >= CLOSE]),
        "MSRP paraphrases": (True, [r[3:5] for r in news if r[0] == "1"]),
        "hard rewordings": (True, reworded),
        "SICK contradictions": (False, [r[1:3] for r in sick if r[4] == "CONTRADICTION"]),
        "SICK other facts": (False, [r[1:3] for r in sick if r[4] == "NEUTRAL"]),
        "MSRP other facts": (False, [r[3:5] for r in news if r[0] == "0"]),
        "hard flips": (False, flipped),
    }
    return {
        name: (same, random.Random(0).sample(pairs, min(PAIRS, len(pairs))))
        for name, (same, pairs) in found.items()
    }


def entailment():
    """A function from two texts to the model's labels, one for each direction."""
    import torch
    from sentence_transformers import CrossEncoder

    torch.set_num_threads(1)
    model = CrossEncoder(MODEL, device="cpu")
    names = model.config.id2label
    return lambda a, b: [names[int(row.argmax())] for row in model.predict([(a, b), (b, a)])]


def timed(judge, pairs):
    """Each pair's result, and the milliseconds of processor time for one."""
    judge("A cat sat down.", "The dog stood up.")
    began = time.process_time()
    results = {(a, b): judge(a, b) for a, b in pairs}
    return results, 1000 * (time.process_time() - began) / len(pairs)


def main(folder):
    sets = kinds(folder)
    pairs = [pair for _, some in sets.values() for pair in some]
    labels, cost = timed(entailment(), pairs)

    def by_model(same):
        return {pair: same(found) for pair, found in labels.items()}, cost

    designs = {
        "rules for answers": timed(ProseJudge(DEFAULT_EMBEDDER).same, pairs),
        "rules for messages": timed(MessageJudge().same, pairs),
        "model: each entails the other": by_model(lambda found: set(found) == {"entailment"}),
        "model: one entails the other": by_model(lambda found: "entailment" in found),
        "model: no contradiction": by_model(lambda found: "contradiction" not in found),
    }
    headers = [f"{name} ({len(some)})" for name, (_, some) in sets.items()]
    print(f"| right on | {' | '.join(headers)} | ms a pair |\n|{'---|' * (len(sets) + 2)}")
    for name, (results, spent) in designs.items():
        right = [mean(results[a, b] == same for a, b in some) for same, some in sets.values()]
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in right)} | {spent:.0f} |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
