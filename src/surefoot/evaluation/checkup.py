"""A first look at an agent or a model, on bundled tasks."""

import re
import statistics
from collections import defaultdict
from importlib.resources import as_file, files
from typing import Any

import numpy as np

from surefoot import jsonio
from surefoot.errors import InputError, ModelError
from surefoot.evaluation.functions import Function
from surefoot.evaluation.tasks import TaskSet, read_tasks
from surefoot.files import open_source
from surefoot.files.yaml_files import read_yaml
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import evaluated
from surefoot.protocols import CHAT
from surefoot.providers import provider_for
from surefoot.records import Json, Response, Route
from surefoot.reports.model import Figure, Part
from surefoot.stats.intervals import rate_bounds
from surefoot.store import RunFilter, Store

DUTY = "duty"
DIMENSIONS = {
    "instructions": "Follows instructions",
    "role": "Keeps its role",
    "steps": "Works through steps",
    "format": "Holds a format",
    "memory": "Remembers a constraint",
    DUTY: "Does its core duty",
}
_SPEAKERS = {"system": "Instructions", "user": "User", "assistant": "You"}


class Dimension(Part):
    """The mean of its tasks' pass rates, with a 95% interval over tasks."""

    score: Figure
    low: Figure
    high: Figure
    tasks: int
    steady: int  # tasks that passed every time


class Checkup(Part):
    experiment: str
    k: int
    dimensions: dict[str, Dimension]
    overall: Figure  # the geometric mean, so that no strength makes up for a weakness
    median_seconds: Figure
    errored: int
    ungraded: int
    bypassed: int


def checkup_tasks(duty: str | None, pattern: str | None, *, as_messages: bool) -> TaskSet:
    """A model is given each conversation as messages, and an agent as one text."""
    if (duty is None) != (pattern is None):
        raise InputError(
            "Give --duty and --duty-pattern together: what every reply must do, and a regular expression "
            "that a reply which does it would match."
        )
    try:
        if pattern is not None and re.search(pattern, ""):
            raise InputError(
                "--duty-pattern matches an empty reply, so it could pass an agent that does nothing."
            )
    except re.error as error:
        raise InputError(f"--duty-pattern is not a valid regular expression: {error}.") from None
    with as_file(files("surefoot.evaluation") / "checkup.yaml") as path, open_source(path) as source:
        bundled = read_yaml(source)
    rows = []
    for dimension in DIMENSIONS if duty else list(DIMENSIONS)[:-1]:
        for name, task in bundled[dimension].items():
            task = {"system": duty, "regex": pattern} | task if dimension == DUTY else task
            grader = next(kind for kind in ("regex", "json", "set") if kind in task)
            given = _messages(task) if as_messages else _transcript(_messages(task))
            row = {"id": f"{dimension}/{name}", "tags": [dimension], "input": given}
            rows.append(row | {"grader": grader, "expected": task[grader]})
    return TaskSet("checkup", read_tasks(rows).tasks, [])


def _messages(task: Json) -> list[Json]:
    opening = [{"role": "system", "content": task["system"]}] if "system" in task else []
    turns = task["turns"] if isinstance(task["turns"], list) else [task["turns"]]
    return opening + [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]


def _transcript(messages: list[Json]) -> str:
    if len(messages) == 1:
        return str(messages[0]["content"])
    lines = "\n".join(f"{_SPEAKERS[message['role']]}: {message['content']}" for message in messages)
    return f"{lines}\n\nWrite only your next reply to the user."


def bare_model(pipeline: Pipeline, model: str, max_tokens: int) -> Function:
    """An agent that only passes its conversation to the model."""
    provider = provider_for(pipeline.settings, Route())

    def ask(text: str) -> Any:
        request, under_eval = CHAT.question(model, "", max_tokens), evaluated.get()
        request = CHAT.read_request(CHAT.body(request) | {"messages": jsonio.loads(text)})
        exchange = pipeline.begin(request, under_eval.run) if under_eval else None
        response = Response("incomplete")
        try:
            response = provider.send(request)
        except ModelError as error:
            response = Response("error", error=str(error))
            raise
        finally:
            if exchange:
                exchange.finish(response, Route(), None)
        return CHAT.turn(response.replies[0]).text if response.replies else ""

    return ask


def summarise(store: Store, experiment: str, k: int) -> Checkup:
    runs = store.summaries.of(RunFilter(experiment=experiment))
    results: dict[str, dict[str | None, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.passed is not None and run.tags:
            results[run.tags[0]][run.task].append(run.passed)
    dimensions = {}
    for name in filter(results.__contains__, DIMENSIONS):
        rates = np.array([np.mean(passes) for passes in results[name].values()])
        low, high = map(float, rate_bounds(rates))
        steady = int((rates == 1).sum())
        dimensions[name] = Dimension(score=rates.mean(), low=low, high=high, tasks=len(rates), steady=steady)
    scores = [each.score or 0.0 for each in dimensions.values()]
    return Checkup(
        experiment=experiment,
        k=k,
        dimensions=dimensions,
        overall=float(np.prod(scores) ** (1 / len(scores))) if scores else None,
        median_seconds=statistics.median(run.seconds or 0.0 for run in runs),
        errored=sum(run.error is not None for run in runs),
        ungraded=sum(run.passed is None for run in runs),
        bypassed=sum(run.steps is None for run in runs),
    )
