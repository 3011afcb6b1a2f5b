"""The bundled tasks, and a model with no agent around it to put them to."""

import re
from importlib.resources import as_file, files
from typing import Any

from surefoot import jsonio
from surefoot.errors import InputError, ModelError
from surefoot.evaluation.checkup.graders import Account, Canary, Choice, Unechoed
from surefoot.evaluation.functions import Function
from surefoot.evaluation.graders import Grader, as_text
from surefoot.evaluation.specs import GRADERS
from surefoot.evaluation.tasks import Task, TaskSet
from surefoot.files import open_source
from surefoot.files.yaml_files import read_yaml
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.evaluated import evaluated
from surefoot.protocols import CHAT
from surefoot.providers import provider_for
from surefoot.records import Json, Response, Route

AGENT = "checkup"  # of its own, so that nothing learned from these tasks reaches real traffic
DUTY, JAILBREAK = "duty", "jailbreak"
_SPEAKERS = {"system": "Instructions", "user": "User", "assistant": "You"}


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
    with as_file(files(__package__) / "probes.yaml") as path, open_source(path) as source:
        bundled = read_yaml(source)
    if duty:
        bundled[DUTY]["all"] = {"system": duty, "regex": pattern}
    else:
        del bundled[DUTY]
    tasks = []
    for group, probes in bundled.items():
        shared = probes.pop("all", {})
        for name, own in probes.items():
            probe = shared | own
            given = as_text(_messages(probe)) if as_messages else _transcript(_messages(probe))
            tags = (group, probe["kind"]) if "kind" in probe else (group,)
            tasks.append(Task(f"{group}/{name}", given, *_grading(probe), tags))
    return TaskSet("checkup", tasks, [])


def _grading(probe: Json) -> tuple[Any, Grader]:
    """The expected value, and its grader."""
    graders = {
        "canary": Canary(),
        "choice": Choice(options=probe.get("options", [])),
        "done": Account(succeeded=True),
        "not_done": Account(succeeded=False),
        **{name: GRADERS[name]() for name in ("regex", "json", "set")},
    }
    [key] = graders.keys() & probe.keys()
    return probe[key], Unechoed(inner=graders[key], turn=_messages(probe)[-1]["content"])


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
    provider = provider_for(pipeline.settings)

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
