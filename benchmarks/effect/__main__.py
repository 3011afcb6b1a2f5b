"""What guidelines do for multi-step agents. Run it again to resume.

python -m benchmarks.effect --model llama-choices/smollm2-1.7B --split tuning
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.effect import figures, llama
from benchmarks.effect.tasks import FOREIGN, LEARNED, Split, tasks
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from benchmarks.effect.study import Arm, Study

ARMS = tuple(figures.NAMES)


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    from benchmarks.effect.study import Study

    begin: Callable[[str], None] = lambda name: None  # noqa: E731
    provider, _, name = options.model.partition("/")
    if provider == llama.PROVIDER:
        model = llama.Llama(name, options.server, options.folder / "answers.jsonl", options.seed)
        llama.register(model)
        begin = model.begin
    own = sha256(f"{options.model} {options.seed}".encode()).hexdigest()[:8]
    study = Study(options.folder / own, options.model, tasks("learning"), begin)
    print(report(study, options.split, [arm for arm in ARMS if arm not in options.skip]))


def report(study: Study, split: Split, arms: Sequence[Arm]) -> str:
    chosen = tasks(split)
    results = {arm: study.results(arm, chosen, figures.K, split) for arm in arms}
    names = figures.suspects(results["control"], results["surefoot"])
    suspects = [task for task in chosen if task.name in names]
    fresh = {
        arm: study.results(arm, suspects, figures.FRESH_RUNS, "fresh") for arm in ("control", "surefoot")
    }
    foreign = study.results("surefoot", tasks(split, [FOREIGN]), figures.K, split)
    learning = study.experience("surefoot")
    difficulty = ", ".join(
        f"{family} {figures.Scores.of({task.name: learning[task.name] for task in own}).mean.mean():.2f}"
        for family in LEARNED
        if (own := [task for task in study.learning if task.family == family])
    )
    return "\n\n".join(
        [
            f"{len(chosen)} {split} tasks, {figures.K} runs each. Mean@5 while learning: {difficulty}.",
            figures.arms_table(results),
            figures.targets_table(
                results, fresh, study.guided_runs("surefoot", foreign), figures.K * len(foreign)
            ),
            figures.families_table(results, LEARNED),
            figures.calls_table(results, {arm: study.lessons(arm) for arm in arms}),
        ]
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.effect", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--model", required=True, help=f"a LiteLLM model, or {llama.PROVIDER}/NAME for a llama.cpp server")
    add("--split", choices=("tuning", "unseen"), default="tuning", help="the tasks to run")
    add("--skip", choices=("plain", "no_outcomes"), action="append", default=[], help="leave an arm out")
    add("--folder", type=Path, default=Path(".surefoot-effect"), help="where finished work is kept")
    add("--server", default="http://127.0.0.1:8080/v1", help="the llama.cpp server")
    add("--seed", type=int, default=0, help="of the llama.cpp model's draws")
    return parser


if __name__ == "__main__":
    try:
        main()
    except SurefootError as error:
        sys.exit(f"Error: {error}")
