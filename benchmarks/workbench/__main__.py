"""What Surefoot does for a tool-calling agent on WorkBench, with no outcomes. Run it again to resume.

python -m benchmarks.workbench WORKBENCH_FOLDER --model smollm3-3B --upstream http://127.0.0.1:8080/v1
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from benchmarks.workbench import figures
from benchmarks.workbench.study import ARMS, Study
from benchmarks.workbench.tasks import Task, tasks
from surefoot.errors import InputError, SurefootError

_OURS = ("guidelines", "steadying", "both")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        chosen = tasks(options.data, options.split)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}. docs/effect.md lists WorkBench's files.") from None
    folder = options.folder / sha256(options.model.encode()).hexdigest()[:8]
    study = Study(folder, options.data, options.model, options.upstream, options.concurrency)
    if options.same:
        print(figures.same_in_words(*study.same(tasks(options.data, "learning"), figures.K)))
        return
    print(*report(study, chosen, options.split, options.arm or list(ARMS), options.quick or ()), sep="\n\n")


def report(
    study: Study, chosen: Sequence[Task], split: str, arms: Sequence[str], quick: Sequence[str]
) -> Iterator[str]:
    results = {arm: study.results(ARMS[arm], chosen, figures.K, split, quick=arm in quick) for arm in arms}
    groups = {"all": chosen, "siblings": [task for task in chosen if task.sibling]}
    groups["unseen templates"] = [task for task in chosen if not task.sibling]
    yield f"{split}: " + ", ".join(f"{len(part)} {name}" for name, part in groups.items())
    yield figures.arms_table(results, groups)
    if "cold" not in results:
        return
    best = figures.best_baseline(results, chosen)
    pairs = [
        ("published", "cold"),
        ("guidelines", "cold"),
        ("guidelines", "published"),
        ("steadying", best),
        ("both", best),
    ]
    yield figures.differences_table(results, [pair for pair in pairs if set(pair) <= set(results)], groups)
    for arm in (arm for arm in ("published", *_OURS) if arm in results):
        dropped = figures.suspects(results[best], results[arm], chosen)
        fresh = [study.results(ARMS[each], dropped, figures.FRESH_RUNS, "fresh") for each in (best, arm)]
        listed = "; ".join(figures.drop_in_words(task, *fresh) for task in dropped)
        yield f"Tasks that drop from {ARMS[best].title} to {ARMS[arm].title}: {listed or 'none'}."
    for arm, lessons in (("published", study.tips), ("guidelines", study.learned)):
        if arm in results:
            made = lessons()
            yield f"{ARMS[arm].title}: {len(made['guidelines'])} kept, from {made['calls']:,} calls."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.workbench", description=__doc__.splitlines()[0]
    )
    add = parser.add_argument
    add("data", type=Path, help="the folder of WorkBench's CSV files")
    add("--model", required=True, help="a LiteLLM model, or one that --upstream serves")
    add("--upstream", help="a base URL to relay to, in place of LiteLLM")
    add("--split", choices=("tuning", "test"), default="tuning", help="the tasks to run")
    add("--arm", choices=list(ARMS), action="append", help="only this arm; repeatable")
    add("--quick", choices=list(ARMS), action="append", help="end this arm's tasks at their first failure")
    add("--same", action="store_true", help="only check Same^5 against real reruns of the learning tasks")
    add("--concurrency", type=int, default=4, help="tasks at once")
    add("--folder", type=Path, default=Path(".surefoot-workbench"), help="where finished work is kept")
    return parser


if __name__ == "__main__":
    try:
        main()
    except SurefootError as error:
        sys.exit(f"Error: {error}")
