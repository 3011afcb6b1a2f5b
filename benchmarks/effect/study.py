"""Learns from the learning tasks, and runs tasks in each arm. Finished work is kept, so it can be resumed."""

from __future__ import annotations

import io
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, Literal

import litellm

from benchmarks.effect import plain
from benchmarks.effect.agent import attempt
from benchmarks.effect.journal import Journal
from benchmarks.effect.tasks import Task
from surefoot import Surefoot
from surefoot.cli import app
from surefoot.config import load_settings
from surefoot.embedder import shared_embedder
from surefoot.records import Json

# `no_outcomes` is Surefoot again, having seen one ungraded run of each learning task.
Arm = Literal["control", "plain", "surefoot", "no_outcomes"]
LEARNING_RUNS = 10
# In place of the daily budget, which would spread learning over several days.
_MAX_CALLS = "1000000"


class Study:
    """`begin` is told the name of each piece of work, for a model that is seeded by it."""

    def __init__(
        self, folder: Path, model: str, learning: Sequence[Task], begin: Callable[[str], None]
    ) -> None:
        self._folder, self._model, self.learning, self._begin = folder, model, learning, begin
        self._journal = Journal(folder / "journal.jsonl")

    def lessons(self, arm: Arm) -> Json:
        """Learn what an arm needs. Returns its number of guidelines, and the calls spent by purpose."""
        if arm == "control":
            return {"guidelines": 0, "runs": 0, "probes": 0, "learning": 0}
        store: Arm = "surefoot" if arm == "plain" else arm
        runs = sum(run["calls"] for runs in self.experience(store).values() for run in runs)
        probes = self._command(store, "analyze")["spent"]["calls"]
        if arm == "plain":
            guidelines = calls = len(self._plain_guidelines())
        else:
            learned = self._command(store, "learn")
            calls = learned["spent"]["calls"]
            listed = json.loads(self._output(store, "guidelines", "list", "--json"))
            guidelines = sum(each["status"] == "active" for each in listed)
        return {"guidelines": guidelines, "runs": runs, "probes": probes, "learning": calls}

    def experience(self, store: Arm) -> dict[str, list[Json]]:
        """The unguided runs of the learning tasks."""
        graded = store == "surefoot"
        with self._surefoot(store) as surefoot:
            run = partial(self._run, surefoot, "control", graded=graded)
            return self._repeat(f"experience {store}", self.learning, LEARNING_RUNS if graded else 1, run)

    def results(self, arm: Arm, tasks: Sequence[Task], runs: int, label: str) -> dict[str, list[Json]]:
        """Each task's runs. Surefoot is told no outcome here, so its guidelines stay as they were learned."""
        self.lessons(arm)
        with ExitStack() as stack:
            if arm == "plain":
                embedder = shared_embedder(load_settings().embedder)
                complete = plain.guided(litellm.completion, self._plain_guidelines(), embedder)
                run: Callable[[Task], Json] = lambda task: attempt(complete, self._model, task)._asdict()  # noqa: E731
            elif arm == "control":
                run = lambda task: attempt(litellm.completion, self._model, task)._asdict()  # noqa: E731
            else:
                run = partial(self._run, stack.enter_context(self._surefoot(arm)), "guided", graded=False)
            return self._repeat(f"{label} {arm}", tasks, runs, run)

    def guided_runs(self, arm: Arm, results: dict[str, list[Json]]) -> int:
        """How many of these runs got any guideline, by Surefoot's own record."""
        ids = [run["id"] for runs in results.values() for run in runs]
        return sum(any(step["guidelines"] for step in run["steps"]) for run in self._export(arm, *ids))

    def _repeat(
        self, label: str, tasks: Sequence[Task], runs: int, run: Callable[[Task], Json]
    ) -> dict[str, list[Json]]:
        def once(task: Task, number: int) -> Json:
            name = f"{label} {task.name} {number}"
            self._begin(name)
            return dict(self._journal.once(name, lambda: run(task)))

        return {task.name: [once(task, number) for number in range(runs)] for task in tasks}

    def _run(self, surefoot: Surefoot, arm: str, task: Task, *, graded: bool) -> Json:
        with surefoot.run(task.name, arm=arm) as run:
            result = attempt(surefoot.completion, self._model, task)
            if graded:
                run.outcome(passed=result.passed)
        return {"id": run.id, **result._asdict()}

    def _plain_guidelines(self) -> list[Json]:
        def write() -> list[Json]:
            self._begin("plain")
            ids = [run["id"] for runs in self.experience("surefoot").values() for run in runs]
            return list(
                plain.write_guidelines(self._export("surefoot", *ids), litellm.completion, self._model)
            )

        return list(self._journal.once("plain guidelines", write))

    def _command(self, store: Arm, command: str) -> Json:
        """Both commands resume by themselves. Calls made before an interruption go uncounted."""

        def run() -> Json:
            starts = f"starts of {command} {store}"
            self._journal.put(starts, self._journal.entries.get(starts, 0) + 1)
            self._begin(f"{starts} {self._journal.entries[starts]}")
            print(f"{store}: surefoot {command}", file=sys.stderr)
            done = json.loads(self._output(store, command, "--json", "--max-calls", _MAX_CALLS))
            return {"spent": done["spent"], "steps": Counter(done.get("found", done["steps"]))}

        return dict(self._journal.once(f"{command} {store}", run))

    def _export(self, store: Arm, *ids: str) -> list[Json]:
        return [json.loads(line) for line in self._output(store, "export", *ids).splitlines()]

    def _output(self, store: Arm, *arguments: Any) -> bytes:
        captured = io.BytesIO()
        with redirect_stdout(io.TextIOWrapper(captured, write_through=True)):
            app([*arguments, "--data", str(self._folder / store)], standalone_mode=False)
            return captured.getvalue()

    @contextmanager
    def _surefoot(self, store: Arm) -> Iterator[Surefoot]:
        # Every family runs under the one default agent name. Probing is left to `analyze`.
        with Surefoot(self._folder / store, probe={"rate": 0}) as surefoot:
            yield surefoot
