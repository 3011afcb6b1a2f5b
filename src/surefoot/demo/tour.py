"""The demo. It uses Surefoot as anyone would: the `Surefoot` class, and the commands that it prints."""

from __future__ import annotations

import os
import shlex
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from surefoot import InputError, ModelError, Surefoot, terminal
from surefoot.config import Settings, load_settings
from surefoot.demo import agent
from surefoot.demo.tasks import LEARN, UNSEEN, Task
from surefoot.privacy.credentials import describe_error
from surefoot.providers import local
from surefoot.providers.via_litellm import arguments_for
from surefoot.records import CONTROL, GUIDED
from surefoot.store import RunFilter, Store

REPEATS = 5
# In place of the daily budget, which is meant for production.
_MAX_CALLS = "10000"
_FAILURES_IN_A_ROW = 3
_STEADY = {"checks": True, "timeout": 600}  # a CPU is slow


def tour(
    model: str | None,
    seed: int,
    data: Path | None,
    cli: Callable[[list[str]], object],
    *,
    learn_from: Sequence[Task] = LEARN,
    test_on: Sequence[Task] = UNSEEN,
) -> None:
    began = time.monotonic()
    settings = load_settings(data=data)
    if model is None and settings.upstream:
        raise InputError(
            "`upstream` is set. Name its model with --model, or unset it to use the local model."
        )
    folder = _empty_folder(settings, required=data is not None)
    arguments = _local_model(seed) if model is None else arguments_for(settings, model)

    def command(*words: str) -> None:
        terminal.say(f"$ surefoot {shlex.join(words)}", "dim")
        cli([*words, "--data", str(folder)])

    with Surefoot(folder, probe={"rate": 0}, learn={"auto": False}, steady=_STEADY) as sf:
        attempt = partial(agent.solve, partial(sf.completion, **arguments), arguments["model"])

        _heading(1, f"Run an agent with tools once on each of {len(learn_from)} tasks, and grade nothing")
        first, *_ = _run(sf, attempt, learn_from, [CONTROL], "learning", graded=False)
        sf.close()
        command("runs", "show", first)

        _heading(2, "Learn from what the checks found, and keep what helps when those steps are replayed")
        command("learn", "--max-calls", _MAX_CALLS)
        command("guidelines", "list")

        _heading(
            3,
            f"Run {len(test_on)} unseen tasks {REPEATS} times at temperature 0, without Surefoot and with it",
        )
        _run(sf, attempt, test_on, [CONTROL, GUIDED] * REPEATS, "unseen", graded=True)
    command("report", "--experiment", "unseen", "--k", str(REPEATS))
    where = shlex.quote(os.path.relpath(folder))
    terminal.say(
        f"\nThat took {time.monotonic() - began:.0f} s. To look around: surefoot serve --data {where}"
    )


def _empty_folder(settings: Settings, *, required: bool) -> Path:
    """The demo's runs and guidelines must not mix with real ones, or with an earlier demo's."""
    if settings.store.url is not None:
        raise InputError("The demo would write into the shared store. Run it without `store.url`.")
    if "data" in settings.model_fields_set:
        store = Store(settings.data)
        if not store.runs.count(RunFilter()) and not store.guidelines.briefs():
            return settings.data
        if required:
            raise InputError(
                f"{settings.data} holds runs or guidelines already. Give the demo an empty folder."
            )
    parent = Path(".surefoot-demo")
    try:
        parent.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-"), dir=parent))
    except OSError as error:
        raise InputError(
            f"Cannot write to {parent}: {error.strerror}. Name another folder with --data."
        ) from None


def _local_model(seed: int) -> dict[str, Any]:
    terminal.note(f"Loading {agent.LOCAL_MODEL}. The first time, that downloads 3.4 GB.")
    # Text beside a step costs this model a few tokens, where new system text has it read everything again.
    os.environ["SUREFOOT_LEARN__PLACEMENTS"] = '["step"]'
    return {"model": local.register(agent.LOCAL_MODEL, seed=seed)}


def _heading(number: int, text: str) -> None:
    terminal.say(f"\n{number}. {text}", "bold")


def _run(
    sf: Surefoot,
    attempt: Callable[[Task], object],
    tasks: Sequence[Task],
    arms: list[str],
    experiment: str,
    *,
    graded: bool,
) -> list[str]:
    """Returns the runs' ids."""
    failures, answered = 0, []
    with terminal.ProgressBar("Running", len(tasks) * len(arms)) as progress:
        for task, arm in product(tasks, arms):
            try:
                with sf.run(task.id, arm=arm, experiment=experiment) as run:
                    changes = attempt(task)
                    if graded:
                        run.outcome(passed=changes == [task.goal])
                failures = 0
                answered.append(run.id)
            except Exception as error:  # the run is recorded as errored, and counts as a failure
                failures += 1
                if not answered or failures == _FAILURES_IN_A_ROW:
                    advice = "Check --model and its key."
                    raise ModelError(f"The model failed: {describe_error(error)} {advice}") from None
            progress.advance()
    return answered
