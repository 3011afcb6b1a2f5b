"""Short ways to put runs in a store."""

import itertools
import json
import random

from surefoot.records import Outcome, Probe, Request, Response, Run, Step, Trajectory

_clock = itertools.count(1_700_000_000)


def run(task, mark, arm="control", *, metrics=None, **fields):
    """`mark` is P for a pass, F for a failure, E for an error and ? for no outcome."""
    at = next(_clock)
    fields = {"started_at": at, "error": "Boom" if mark == "E" else None} | fields
    outcome = Outcome(mark == "P", metrics=metrics or {}) if mark in "PF" else None
    return Run(f"run-{at}", task, arm, outcome=outcome, **fields)


def runs(tasks, arm="control", *, prefix="t", **fields):
    """`tasks` holds a string of marks for each task."""
    return [run(f"{prefix}{at}", mark, arm, **fields) for at, marks in enumerate(tasks) for mark in marks]


def step(of, reply="ok", *, agreement=None, seconds=None, started_at=None, **response):
    message = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
    return Step(
        of.id,
        Request("chat", "model"),
        Response(replies=[message] if message else [], **response),
        started_at=started_at or next(_clock),
        seconds=seconds,
        probe=None if agreement is None else Probe(agreement=agreement),
        findings=(),
    )


def traffic(count, control, guided, *, tasks=None, share=0.5, actual=None, **fields):
    """Live runs, each with its arm drawn. Without `tasks`, no task repeats."""
    draw, made = random.Random(0), []
    for number in range(count):
        arm, rate = ("guided", guided) if draw.random() < (actual or share) else ("control", control)
        mark = "P" if draw.random() < rate else "F"
        made.append(
            run(f"t{number % (tasks or count)}", mark, arm, assignment="random", share=share, **fields)
        )
    return made


def codes(notes):
    return {note.code for note in notes}


def call(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}


def acted(task, mark, *replies, **fields):
    """A run with a step for each reply: text, a call, or a call and its result."""
    made, messages = Trajectory(run(task, mark, **fields)), [{"role": "user", "content": "Help me."}]
    for each in replies:
        reply, result = each if isinstance(each, tuple) else (each, "ok")
        made.steps.append(taken := step(made.run, reply))
        taken.request.messages = list(messages)
        answer = {"role": "user"} if isinstance(reply, str) else {"role": "tool", "tool_call_id": "c"}
        messages += [*taken.response.replies, answer | {"content": result}]
    return made


def saved(store, *groups):
    store.save([record for group in groups for each in group for record in (each.run, *each.steps)])
