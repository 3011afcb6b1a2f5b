"""Harbor's `result.json`, of a job or of one trial, as Terminal-Bench has written it since version 2."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from surefoot.files import Record, Source, json_beside, json_row
from surefoot.formats import atif
from surefoot.formats.base import BadRecordError, Format, Found, Options, amount, count, moment, new_run
from surefoot.formats.columns import numbers_in
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import CONTROL, Json, Outcome, Run, Trajectory
from surefoot.text import suggestion

# In a trial's folder. The agent's own logs hold the same run again.
_PARTS = ("agent", "user-agent", "verifier", "artifacts", "steps", "config.json", "lock.json")
_CRASH = ("exception_type", "exception_message")


def fits(value: Any) -> bool:
    return _is_job(value) or {"task_name", "trial_name", "agent_info"} <= as_object(value).keys()


def _is_job(value: Any) -> bool:
    return {"n_total_trials", "stats"} <= as_object(value).keys()


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    for record in records:
        trials = list(_trials(source, record)) if _is_job(record.value) else [(record, Path())]
        compared = len({_agent_and_model(trial) for trial, _ in trials if not trial.problem}) > 1
        if compared and options.arm:
            source.note(f"{source.name} has several agents or models, which --arm merges.")
        for trial, folder in trials:
            source.parts.update(source.path.parent / folder / name for name in _PARTS)
            # Harbor gives figures for each agent and model, so they are not repeats of one another.
            arm = " | ".join(filter(None, _agent_and_model(trial))) if compared else ""
            yield Found(trial, partial(_trajectory, trial, folder, arm or CONTROL, source, options))


def _agent_and_model(trial: Record) -> tuple[str, str]:
    agent = as_object(as_object(trial.value).get("agent_info"))
    model = [as_text(as_object(agent.get("model_info")).get(name)) for name in ("provider", "name")]
    return as_text(agent.get("name")), "/".join(filter(None, model))


def _trials(source: Source, job: Record) -> Iterator[tuple[Record, Path]]:
    """From their own folders. A job's file lists them too, unless its release leaves them out."""
    names, home = set(), source.path.parent
    for path in sorted(home.glob("*/result.json")):
        if trial := json_beside(source, path.relative_to(home)):
            names.add(as_text(as_object(trial.value).get("trial_name")) or path.parent.name)
            yield trial, path.parent.relative_to(home)
    for trial in job.items("trial_results") if as_objects(job.value.get("trial_results")) else ():
        if (name := as_text(as_object(trial.value).get("trial_name"))) not in names:
            names.add(name)
            yield trial, Path(name)
    for name, fields in () if names else _summarised(job.value).items():
        source.note(
            f"{source.name} has no trial folders beside it, so the outcomes come from its summary. These "
            "runs would count again if the whole job were imported later."
        )
        names.add(name)
        yield Record(job.file, None, fields), Path(name)
    source.tally("trial", "of the job had no result", max(count(job.value["n_total_trials"]) - len(names), 0))


def _summarised(job: Json) -> dict[str, Json]:
    """A job's `stats` list its trials' names by reward and by exception. A name begins with its task's."""
    trials: dict[str, Json] = {}

    def named(key: str, names: Any) -> Iterator[Json]:
        agent, *model = key.split("__")[:-1] or [key]  # the last part is the dataset
        for name in map(as_text, names if isinstance(names, list) else ()):
            trial: Json = {
                "id": name,
                "task_name": name.rpartition("__")[0] or name,
                "agent_info": {"name": agent, "model_info": {"name": "__".join(model)}},
                "started_at": job.get("started_at"),
                "verifier_result": {"rewards": {}},
            }
            yield trials.setdefault(name, trial)

    for key, stats in as_object(as_object(job["stats"]).get("evals")).items():
        for reward, values in as_object(as_object(stats).get("reward_stats")).items():
            for value, names in as_object(values).items():
                for trial in named(key, names):
                    trial["verifier_result"]["rewards"][reward] = value
        for kind, names in as_object(as_object(stats).get("exception_stats")).items():
            for trial in named(key, names):
                trial["exception_info"] = {"exception_type": kind}
    return trials


def _trajectory(record: Record, folder: Path, arm: str, source: Source, options: Options) -> Trajectory:
    row = json_row(record)
    if (task := row.name("task_name")) is None:
        raise BadRecordError("the trial has no 'task_name'.")
    agent, model = _agent_and_model(record)
    run = new_run(
        row.name("id") or "",
        task=task,
        arm=arm,
        model=model or None,
        tags=(f"agent={agent}",) if agent else (),
        started_at=moment(row.get("started_at")),
        ended_at=moment(row.get("finished_at")) or None,
    )
    _grade(run, record, source, options)
    stages = as_objects(row.get("step_results"))  # of a task in several parts
    steps = []
    for home in [Path("steps", as_text(stage.get("step_name"))) for stage in stages] or [Path()]:
        if found := json_beside(source, path := folder / home / "agent" / "trajectory.json"):
            steps += atif.steps_of(found.get(), path, run, source)
        else:
            source.tally("trial", "had no agent/trajectory.json, and so no steps")
    used = [as_object(each.get("agent_result")) for each in (record.value, *stages)]
    used = used[:1] if used[0] else used
    run.tokens = (
        sum(count(e.get(f"n_{way}_tokens")) for e in used for way in ("input", "output")) or run.tokens
    )
    run.cost = sum(amount(each.get("cost_usd")) or 0 for each in used) or run.cost
    return Trajectory(run, steps)


def _grade(run: Run, record: Record, source: Source, options: Options) -> None:
    """The verifier decides, even after a timeout. Before `reward_valid`, a missing reward counted as 0."""
    trial = record.value
    if trial.get("reward_valid") is False:
        source.tally("trial", "had no valid reward: ungraded, as in Harbor's own metrics")
        return
    rewards = numbers_in(record, as_object(trial.get("verifier_result")).get("rewards"))
    run.outcome = Outcome(False)
    if rewards:
        chosen = options.columns.get("passed", "reward" if "reward" in rewards else next(iter(rewards)))
        if chosen not in rewards:
            raise BadRecordError(f"the trial has no reward {chosen!r}. {suggestion(chosen, rewards)}")
        if len(rewards) > 1 and "passed" not in options.columns:
            source.note(
                f"{source.name} has several rewards. {chosen!r} decides; --passed-column names another."
            )
        run.outcome = options.outcome(rewards.pop(chosen))
        run.outcome.metrics = rewards
    if (crash := as_object(trial.get("exception_info"))) and not run.outcome.passed:
        run.error = ": ".join(str(crash[key]) for key in _CRASH if crash.get(key)) or "The trial crashed."


FORMAT = Format(fits, read, ids="reusable", column_flags=("passed",))
