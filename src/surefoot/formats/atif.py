"""ATIF, the Agent Trajectory Interchange Format of Harbor and OpenHands. `atif_export.py` writes it."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from surefoot.files import Record, Source, json_beside, json_row
from surefoot.formats.base import BadRecordError, Format, amount, count, moment
from surefoot.formats.columns import Columns, numbers_in, read_each
from surefoot.formats.transcripts import Transcript, opening_task
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import DEFAULT_AGENT, Json, Response, Run, Step, Trajectory, Usage

MAX_DEPTH = 200  # of sub-agents and continuations


def fits(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return as_text(as_object(first).get("schema_version")).upper().startswith("ATIF")


def _trajectory(record: Record, source: Source, columns: Columns) -> Trajectory:
    given = as_object(record.value)
    extra = as_object(given.get("extra"))
    ours = as_object(extra.get("surefoot"))
    row = json_row(Record(record.file, record.line, ours or extra))
    run = columns.run(row)
    steps = steps_of(given, Path(source.path.name), run, source)
    if as_object(as_object(given.get("agent")).get("extra")).get("continuation_index"):
        source.note(f"{source.name} continues another file. Import that one instead, to get the whole run.")
    run.id = as_text(given.get("session_id")) or as_text(given.get("trajectory_id"))
    run.task = run.task or opening_task(steps)
    if ours:
        run.agent, run.experiment = row.name("agent") or DEFAULT_AGENT, row.name("experiment")
    if ours and run.outcome:
        run.outcome.score, run.outcome.note = row.number("score"), row.text("note")
        run.outcome.metrics = numbers_in(record, ours.get("metrics"))
    times = (moment(step.get("timestamp")) for step in given["steps"])
    run.started_at = moment(ours.get("started_at")) or next(filter(None, times), run.started_at)
    return Trajectory(run, steps)


def steps_of(trajectory: Any, path: Path, run: Run, source: Source) -> list[Step]:
    """With those of its sub-agents and continuations. Its totals go to `run`.

    `path` is its file, from the folder of `source`.
    """
    reader = _Reader(source, run, {path})
    return reader.steps(trajectory, path, 0)


class _Reader:
    def __init__(self, source: Source, run: Run, files: set[Path]) -> None:
        self._source, self._run, self._files = source, run, files

    def steps(self, trajectory: Any, path: Path, depth: int) -> list[Step]:
        entries = as_object(trajectory).get("steps")
        if not isinstance(entries, list) or as_objects(entries) != entries:
            raise BadRecordError("a trajectory's 'steps' must be a list of objects.")
        if depth > MAX_DEPTH:
            raise BadRecordError(f"its trajectories refer to each other more than {MAX_DEPTH} deep.")
        agent = as_object(trajectory.get("agent"))
        transcript = Transcript(as_text(agent.get("model_name")), agent.get("tool_definitions"))
        subagents = as_objects(trajectory.get("subagent_trajectories"))
        embedded = {as_text(each.get("trajectory_id")) or str(n): each for n, each in enumerate(subagents)}
        for entry in entries:
            results = as_objects(as_object(entry.get("observation")).get("results"))
            self._add(transcript, entry, results)
            for ref in (ref for each in results for ref in as_objects(each.get("subagent_trajectory_ref"))):
                if inner := embedded.pop(as_text(ref.get("trajectory_id")), None):
                    transcript.steps += self.steps(inner, path, depth + 1)
                elif ref.get("trajectory_path") or not ref.get("trajectory_id"):
                    transcript.steps += self._from_file(ref.get("trajectory_path"), path, depth)
        for inner in embedded.values():
            transcript.steps += self.steps(inner, path, depth + 1)
        if continued := trajectory.get("continued_trajectory_ref"):
            transcript.steps += self._from_file(continued, path, depth)
        self._keep_totals(as_object(trajectory.get("final_metrics")))
        return transcript.steps

    def _add(self, transcript: Transcript, entry: Json, results: list[Json]) -> None:
        origin, at, extra = entry.get("source"), moment(entry.get("timestamp")), as_object(entry.get("extra"))
        calls = [
            {"id": call.get("tool_call_id"), "name": call.get("function_name"), "args": call.get("arguments")}
            for call in as_objects(entry.get("tool_calls"))
        ]
        role = "assistant" if origin == "agent" else origin
        message = {"role": role, "content": entry.get("message"), "tool_calls": calls}
        if as_object(extra.get("context_management")).get("boundary") == "replace":
            transcript.restart()
        elif origin != "agent" or entry.get("is_copied_context") or entry.get("llm_call_count") == 0:
            transcript.add(message, at=at)
        else:
            step = transcript.reply(message, _response(entry), model=as_text(entry.get("model_name")))
            step.id, step.started_at = as_text(as_object(extra.get("surefoot")).get("id")), at
            if count(entry.get("llm_call_count")) > 1:
                self._source.tally("step", "stood for several model calls each")
        for result in results:
            if (content := result.get("content")) is not None or result.get("source_call_id"):
                call_id = result.get("source_call_id")
                role = "tool" if call_id or len(results) == len(calls) else "user"
                transcript.add({"role": role, "tool_call_id": call_id, "content": content})

    def _from_file(self, name: Any, beside: Path, depth: int) -> list[Step]:
        if (path := beside.parent / as_text(name)) in self._files:
            return []
        self._files.add(path)
        if (record := json_beside(self._source, path)) is None:
            self._source.tally(
                "linked trajectory file", "could not be found beside it, and those steps are left out"
            )
            return []
        return self.steps(record.get(), path, depth + 1)

    def _keep_totals(self, totals: Json) -> None:
        """A file's totals take in its sub-agents and the files before it, so the largest are the run's."""
        run = self._run
        tokens = count(totals.get("total_prompt_tokens")) + count(totals.get("total_completion_tokens"))
        run.tokens = max(run.tokens or 0, tokens) or None
        if (cost := amount(totals.get("total_cost_usd"))) is not None:
            run.cost = max(run.cost or 0, cost)


def _response(entry: Json) -> Response:
    metrics = as_object(entry.get("metrics"))
    counts = [metrics.get(f"{kind}_tokens") for kind in ("prompt", "completion", "cached")]
    usage = Usage(*map(count, counts)) if any(each is not None for each in counts) else None
    return Response(usage=usage, cost=amount(metrics.get("cost_usd")))


FORMAT = Format(fits, partial(read_each, _trajectory), ids="reusable")
