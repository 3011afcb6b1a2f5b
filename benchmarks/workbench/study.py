"""Learns from the learning tasks, and runs tasks in each arm through the proxy. Finished work is kept."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

import surefoot
from benchmarks.workbench import published
from benchmarks.workbench.agent import Decide, attempt
from benchmarks.workbench.journal import Journal
from benchmarks.workbench.tasks import Task, tasks
from surefoot.config import load_settings
from surefoot.pipeline.core import Pipeline
from surefoot.records import Json, new_id
from surefoot.server import in_background

_VOTERS = 5
# A local model that serves many runs at once is slow to answer each.
_SECONDS = 3600
# In place of the daily budget, which would spread learning over several days.
_MAX_CALLS = "100000"


@dataclass(frozen=True)
class Arm:
    title: str
    temperature: float = 0
    vote: bool = False  # the agent's own, of five samples at every step
    tips: bool = False
    guidelines: bool = False
    steadying: bool = False


ARMS = {
    "warm": Arm("temperature 0.7", 0.7),
    "cold": Arm("temperature 0"),
    "vote": Arm("a vote of five", 0.7, vote=True),
    "published": Arm("the published method", tips=True),
    "guidelines": Arm("guidelines alone", guidelines=True),
    "steadying": Arm("steadying alone", steadying=True),
    "both": Arm("guidelines and steadying", guidelines=True, steadying=True),
}

Runs = dict[str, list[Json]]  # by task


class _LeftThePathError(Exception):
    pass


class Study:
    def __init__(self, folder: Path, data: Path, model: str, upstream: str | None, concurrency: int) -> None:
        self._folder, self._data, self._model, self._concurrency = folder, data, model, concurrency
        self._route = {"upstream": upstream} if upstream else {"models": [{"name": model, "model": model}]}
        self._journal = Journal(folder / "journal.jsonl")

    def results(
        self, arm: Arm, chosen: Sequence[Task], runs: int, label: str, *, quick: bool = False
    ) -> Runs:
        """Surefoot is never told an outcome. With `quick`, a task ends at its first failure."""
        if arm.guidelines:
            self.learned()
        return self._run(arm, "learned" if arm.guidelines else "empty", chosen, runs, label, quick=quick)

    def learned(self) -> Json:
        """What `surefoot learn` made of one steadied run of each learning task, and the calls that took."""

        def learn() -> Json:
            runs = self._run(ARMS["steadying"], "learned", tasks(self._data, "learning"), 1, "learning")
            probed = self._command("learned", "analyze")
            done = self._command("learned", "learn")
            calls = sum(run["samples"] for each in runs.values() for run in each)
            return {
                "guidelines": [each["text"] for each in done["learned"]],
                "calls": calls + probed["spent"]["calls"] + done["spent"]["calls"],
            }

        return dict(self._journal.once("learned", learn))

    def tips(self) -> Json:
        """The published method's, from one plain run of each learning task and a probe of its steps."""

        def write() -> Json:
            self._run(ARMS["cold"], "published", tasks(self._data, "learning"), 1, "learning")
            probed = self._command("published", "analyze")
            runs = [json.loads(line) for line in self._output("published", "export").splitlines()]
            with self._proxy("empty") as (_, client), ThreadPoolExecutor(self._concurrency) as pool:
                ask = partial(self._ask, client, {"x-surefoot-arm": "control"}, 0)
                written = list(pool.map(partial(published.write_tip, ask), runs))
            calls = sum(len(run["steps"]) + 1 for run in runs) + probed["spent"]["calls"]
            return {"guidelines": written, "calls": calls}

        return dict(self._journal.once("tips", write))

    def same(self, chosen: Sequence[Task], k: int) -> tuple[Json, list[bool]]:
        """Same^k from one probed run of each task, and whether k - 1 real reruns took that run's path."""
        arm, store = ARMS["warm"], "same"
        first = self._run(arm, store, chosen, 1, store)
        self._command(store, "analyze")
        report = json.loads(self._output(store, "report", "--json", "--k", str(k)))
        with self._proxy(store) as (pipeline, _):
            steps = {task: pipeline.store.trajectory(run["id"]).steps for task, [run] in first.items()}
        with self._proxy("empty") as (_, client):

            def retraces(task: Task) -> bool:
                path = iter(steps[task.name])

                def decide(request: Json) -> Json:
                    reply = self._ask(client, {"x-surefoot-arm": "control"}, arm.temperature, request)
                    if len(surefoot.compare([*next(path).response.replies, reply], tools=True).groups) > 1:
                        raise _LeftThePathError
                    return reply

                with suppress(_LeftThePathError):
                    return bool(attempt(decide, task, self._data)[1])
                return False

            def all_retrace(task: Task) -> bool:
                reruns = (f"{store} rerun {task.name} {number}" for number in range(k - 1))
                return all(self._journal.once(name, partial(retraces, task)) for name in reruns)

            return report["arms"]["control"]["same_hat"], list(map(all_retrace, chosen))

    def _run(
        self, arm: Arm, store: str, chosen: Sequence[Task], runs: int, label: str, *, quick: bool = False
    ) -> Runs:
        tips = self.tips()["guidelines"] if arm.tips else []
        with self._proxy(store, steadying=arm.steadying) as (pipeline, client):

            def run(task: Task) -> Json:
                run_id, guided = new_id(), arm.guidelines or arm.steadying
                labels = {"run": run_id, "task": task.name, "arm": "guided" if guided else "control"}
                headers = {f"x-surefoot-{name}": value for name, value in labels.items()}
                decide: Decide = partial(self._ask, client, headers, arm.temperature)
                decide = partial(_voted, decide) if arm.vote else decide
                passed, _ = attempt(published.with_tips(decide, tips) if tips else decide, task, self._data)
                pipeline.flush()
                steps = pipeline.store.trajectory(run_id).steps
                return {
                    "id": run_id,
                    "passed": passed,
                    "samples": sum(step.steadied.samples if step.steadied else 1 for step in steps),
                    "repairs": sum(bool(step.steadied and step.steadied.findings) for step in steps),
                }

            def repeat(task: Task) -> list[Json]:
                made: list[Json] = []
                while len(made) < runs and not (quick and made and not made[-1]["passed"]):
                    name = f"{label} {arm.title} {task.name} {len(made)}"
                    made.append(self._journal.once(name, partial(run, task)))
                return made

            with ThreadPoolExecutor(self._concurrency) as pool:
                return dict(zip((task.name for task in chosen), pool.map(repeat, chosen), strict=True))

    def _ask(self, client: httpx.Client, headers: dict[str, str], temperature: float, request: Json) -> Json:
        body = request | {"model": self._model, "temperature": temperature}
        reply = client.post("/v1/chat/completions", json=body, headers=headers)
        if reply.is_error:
            raise surefoot.ModelError(f"The model failed with {reply.status_code}: {reply.text[:500]}")
        return dict(reply.json()["choices"][0]["message"])

    @contextmanager
    def _proxy(self, store: str, *, steadying: bool = False) -> Iterator[tuple[Pipeline, httpx.Client]]:
        patient = {"timeout": _SECONDS}
        settings = {"probe": {"rate": 0}, "server": patient, "steady": {"checks": steadying, **patient}}
        pipeline = Pipeline(load_settings(data=self._folder / store, **settings, **self._route))
        try:
            with (
                in_background(pipeline) as server,
                httpx.Client(base_url=server.url, timeout=_SECONDS, limits=httpx.Limits()) as client,
            ):
                yield pipeline, client
        finally:
            pipeline.close(_SECONDS)

    def _command(self, store: str, command: str) -> Json:
        """Both commands resume by themselves. Calls made before an interruption go uncounted."""
        work = partial(self._output, store, command, "--json", "--max-calls", _MAX_CALLS)
        return dict(json.loads(self._journal.once(f"{command} {store}", work)))

    def _output(self, store: str, *arguments: str) -> str:
        settings = {"probe__timeout": _SECONDS, "probe__concurrency": self._concurrency, **self._route}
        variables = {
            f"SUREFOOT_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in settings.items()
        }
        command = [sys.executable, "-m", "surefoot", *arguments, "--data", str(self._folder / store)]
        return subprocess.run(
            command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True
        ).stdout


def _voted(decide: Decide, request: Json) -> Json:
    with ThreadPoolExecutor(_VOTERS) as pool:
        samples = list(pool.map(decide, [request] * _VOTERS))
    groups = surefoot.compare(samples).groups
    return samples[groups[0][0] if groups else 0]
