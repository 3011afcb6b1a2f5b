"""What a quicker embedder costs in recall. See docs/performance.md.

python benchmarks/embedders.py WORKBENCH_FOLDER AIRLINE_FILE

Each task in turn is the only situation of its kind's guideline, and the kind's other tasks should find it.
A kind is a WorkBench template, or a tau-bench task, which its simulated user words anew in each trial.
"""

import csv
import json
import sys
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from surefoot.config import DEFAULT_EMBEDDER, InjectSettings
from surefoot.embeddings import calibration
from surefoot.embeddings.bert import Bert
from surefoot.embeddings.embedder import Embedder

E5 = "intfloat/e5-small-v2"


def workbench(folder):
    kinds = defaultdict(dict)
    for path in sorted(folder.glob("*_queries_and_answers.csv")):
        with path.open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                kinds[row["base_template"]][row["query"]] = None
    return list(map(list, kinds.values()))


def airline(path):
    kinds = defaultdict(dict)
    for record in json.loads(path.read_bytes()):
        opening = next(message["content"] for message in record["traj"] if message["role"] == "user")
        kinds[record["task_id"]][opening] = None
    return list(map(list, kinds.values()))


def static(model, folder, texts):
    """A text is the mean of its words' vectors, each made once, as in Model2Vec but with no weighting."""
    split = Tokenizer.from_file(str(folder / "tokenizer.json")).pre_tokenizer.pre_tokenize_str
    word_vector = cache(lambda word: model([word])[0])

    def embed(texts):
        means = [np.mean([word_vector(word) for word, _ in split(text.lower())], axis=0) for text in texts]
        return unit(means)

    embed(texts)
    offset = calibration.offset_for(embed(calibration.TEXTS))
    return lambda texts: embed(texts) - offset


def embedders(texts):
    default, e5 = (
        Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
        for name in (DEFAULT_EMBEDDER, E5)
    )
    exact = Bert(default)
    yield "MiniLM, 32 bits", exact
    yield "MiniLM, 8 bits (the default)", Bert(default, quantised=True)
    yield "MiniLM's word vectors, static and centred", static(exact, default, texts)
    yield "e5-small-v2, as it comes", Bert(e5)
    yield "e5-small-v2, centred", Embedder(E5).embed


def unit(rows):
    rows = np.array(rows)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def recall(kinds):
    """The share of tasks whose own kind's guideline would be among those given."""
    settings, found = InjectSettings(), []
    for turn in range(max(map(len, kinds))):
        examples = np.array([vectors[turn % len(vectors)] for vectors in kinds])
        for own, vectors in enumerate(kinds):
            if turn < len(vectors):
                for scores in np.delete(vectors, turn, axis=0) @ examples.T:
                    rank = (scores > scores[own]).sum()
                    found.append(rank < settings.max_guidelines and scores[own] >= settings.min_similarity)
    return np.mean(found)


def main():
    sets = workbench(Path(sys.argv[1])), airline(Path(sys.argv[2]))
    texts = [text for kinds in sets for kind in kinds for text in kind]
    print("| | CPU ms a text | recall, WorkBench | recall, airline | unrelated pairs that match |")
    print("|---|--:|--:|--:|--:|")
    for name, embed in embedders(texts):
        embed(["warming up"])
        began = time.process_time()
        office, travel = ([unit([embed([text])[0] for text in kind]) for kind in kinds] for kinds in sets)
        milliseconds = 1000 * (time.process_time() - began) / len(texts)
        unrelated = np.mean(np.vstack(office) @ np.vstack(travel).T >= InjectSettings().min_similarity)
        print(
            f"| {name} | {milliseconds:.2f} | {recall(office):.1%} | {recall(travel):.1%} | {unrelated:.1%} |"
        )
    print("\n" + "; ".join(f"{sum(map(len, kinds))} tasks of {len(kinds)} kinds" for kinds in sets) + ".")


if __name__ == "__main__":
    main()
