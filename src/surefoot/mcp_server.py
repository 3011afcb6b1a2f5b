"""Guidelines, outcomes, findings and the report as MCP tools, for an agent that has no proxy."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field, StrictBool

from surefoot.errors import InputError, StoreError, SurefootError
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.outcomes import checked_outcome
from surefoot.pipeline.runs import Labels
from surefoot.records import Json, Request
from surefoot.reports import build_report
from surefoot.reports.model import Note
from surefoot.store import RunFilter
from surefoot.text import well_formed

MAX_TEXT = 1_000_000
TAG = "mcp"

# What is returned takes up the agent's context.
_LISTED = 20
_INSTRUCTIONS = (
    "Before you start a task, call get_guidelines and follow any that it returns. When a test or the user "
    "has shown whether the task succeeded, call report_outcome with the same run, for failures too."
)
# By the counter that shows it. Otherwise these would look like a task that no guideline matches.
_TROUBLES = {
    "failures": "Guidelines may be missing, since a part of Surefoot failed. The server's log has the cause.",
    "guidelines_withheld": "Guidelines that were tried with another model or prompt were withheld.",
}

RunId = Annotated[str, Field(description="The run's id, as get_guidelines returned it.")]


def build_server(pipeline: Pipeline, experiment: str | None) -> MCPServer:
    server = MCPServer(
        "surefoot", version=version("surefoot"), instructions=_INSTRUCTIONS, log_level="WARNING"
    )
    tools = _Tools(pipeline, experiment)
    for tool in (tools.get_guidelines, tools.report_outcome, tools.get_findings, tools.get_report):
        reads = tool in (tools.get_findings, tools.get_report)
        hints = ToolAnnotations(read_only_hint=reads, destructive_hint=False, open_world_hint=False)
        server.tool(annotations=hints)(_explaining(tool))
    return server


def _explaining(tool: Callable[..., Json]) -> Callable[..., Json]:
    """The SDK keeps the message of any other exception from the client."""

    @wraps(tool)
    def call(**arguments: Any) -> Json:
        try:
            return tool(**arguments)
        except SurefootError as error:
            raise ToolError(well_formed(str(error))) from None

    return call


class _Tools:
    """The docstrings are what the agent reads."""

    def __init__(self, pipeline: Pipeline, experiment: str | None) -> None:
        self._pipeline = pipeline
        self._experiment = Labels(experiment=experiment).experiment

    def get_guidelines(
        self,
        task: Annotated[str, Field(max_length=MAX_TEXT, description="The user's request, word for word.")],
        name: Annotated[str | None, Field(description="A name that all attempts at this task share.")] = None,
        run: Annotated[str | None, Field(description="An earlier run's id, to continue it.")] = None,
        model: Annotated[
            str, Field(max_length=200, description="Your model's id, if you know it.")
        ] = "unknown",
        tools: Annotated[tuple[str, ...], Field(max_length=1000, description="Your tools' names.")] = (),
    ) -> Json:
        """Begin a run of a task, and get the guidelines for it. There may be none. Call it once a task."""
        if not task.strip():
            raise InputError("`task` is empty. Give the user's request.")
        pipeline = self._pipeline
        opened = pipeline.runs.open(Labels(run, name, experiment=self._experiment, tags=(TAG,)))
        declared = [{"type": "function", "function": {"name": each}} for each in tools]
        request = Request("chat", model, messages=[{"role": "user", "content": task}], tools=declared or None)
        before = Counter(pipeline.counters.snapshot())
        pipeline.warm()  # not at the start, since a client gives a server only seconds to greet it
        given = pipeline.guide(request, opened)
        troubles = {name for name, _ in Counter(pipeline.counters.snapshot()) - before}
        if not pipeline.flush():
            raise StoreError(f"The store {pipeline.store.database.name} cannot be written now.")
        return {
            "run": opened.id,
            "arm": opened.arm,
            "guidelines": [each for added in given for each in added.guidelines],
            "text": "\n\n".join(added.text for added in given),
            "note": next((text for name, text in _TROUBLES.items() if name in troubles), None),
        }

    def report_outcome(
        self,
        run: RunId,
        passed: StrictBool,
        score: float | None = None,
        note: Annotated[str | None, Field(max_length=MAX_TEXT, description="What showed it.")] = None,
        metrics: dict[str, float] | None = None,
    ) -> Json:
        """Say whether a run succeeded, going by a test or by the user. The latest outcome stands."""
        self._pipeline.grade(run, checked_outcome(passed, score, note, metrics))
        return {"run": run, "passed": passed}

    def get_findings(self, run: RunId) -> Json:
        """What the checks found wrong in a run's recorded model calls, such as an invented id."""
        self._pipeline.checker.catch_up(self._pipeline.store)
        found = self._pipeline.store.trajectory(run)
        findings = [
            {"step": number, "check": each.check, "tool": each.tool, "advice": each.advice}
            for number, step in enumerate(found.steps, 1)
            for each in step.findings or ()
        ]
        note = None
        if not found.steps:
            note = "No model call of this run is recorded, so nothing was checked."
        elif len(findings) > _LISTED:
            note = f"These are the first {_LISTED} of {len(findings):,}. `surefoot runs show` has all."
        about = {"run": run, "arm": found.run.arm, "passed": found.run.passed, "steps": len(found.steps)}
        return about | {"findings": findings[:_LISTED], "note": note}

    def get_report(
        self,
        k: Annotated[int, Field(description="How many runs of a task must all pass.")] = 5,
        agent: str | None = None,
        experiment: str | None = None,
        baseline: Annotated[str | None, Field(description="The arm to compare against.")] = None,
        candidate: Annotated[str | None, Field(description="The arm to judge.")] = None,
    ) -> Json:
        """Pass^k for each arm, the flaky tasks, and whether one arm is better. Rates run from 0 to 1."""
        store, settings = self._pipeline.store, self._pipeline.settings
        self._pipeline.checker.catch_up(store)
        only = RunFilter(agent=agent, experiment=experiment)
        report = build_report(
            store, k=k, only=only, baseline=baseline, candidate=candidate, settings=settings
        )
        groups = report.divergence.contrasts
        lists: list[tuple[list[Any], int]] = [(report.tasks, _LISTED), (groups, 5)]
        lists += [(group.tasks, 2) for group in groups]
        if any(len(items) > most for items, most in lists):
            for items, most in lists:
                del items[most:]
            text = "The lists of tasks and of divergences are cut short. `surefoot report --json` has all."
            report.notes.append(Note(code="lists_cut", text=text))
        return report.model_dump(mode="json")
