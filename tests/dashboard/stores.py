"""A small store with something on every page."""

import json

from surefoot.records import (
    Guideline,
    Injection,
    Outcome,
    Probe,
    Request,
    Response,
    Run,
    Situation,
    Step,
)

HOSTILE = "<script>window.hit=1</script><img src=x onerror='window.hit=1'>\"'&amp;{{7*7}}"
START = 1_750_000_000


def calling(tool, **arguments):
    call = {"id": "c", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def fill(store, *, task="refund-17", tool="refund", said="Refund order 17, please.", label=""):
    """`task` is flaky in control, where refunding 1000 fails, and steady in guided. Returns its guideline."""
    right, wrong = (calling(tool, order="17" + label, amount=amount) for amount in (100, 1000))
    guideline = Guideline(
        f"Refund only what was paid.{label}",
        [Situation(said), Situation("Money back for order 3"), Situation("Where is it?", applies=False)],
        id="g1",
        status="active",
        verified=True,
        sources=[{"run": f"control-0{label}", "step": "control-0-step", "task": task}],
    )
    records = []
    for arm in ("control", "guided"):
        for number in range(6):
            passed, name, at = arm == "guided" or number % 2 == 0, f"{arm}-{number}", START + number * 40_000
            outcome = Outcome(passed, score=0.5, note=said, metrics={f"turns{label}": 2}, reported_at=at)
            run = Run(name + label, task, arm + label, started_at=at, outcome=outcome, tags=(label,))
            step = Step(
                run.id,
                Request("chat", "model" + label, messages=[{"role": "user", "content": said}]),
                Response(replies=[right if passed else wrong]),
                id=f"{name}-step",
                started_at=at,
                injections=(Injection(guideline.text, ("g1",), None, (1,)),) * (arm == "guided"),
            )
            if name == "control-0":
                step.probe = Probe([right] * 3 + [wrong] * 2, [[0, 1, 2], [3, 4]], 0.6, "split")
            steady = Run(f"steady-{name}", "steady", arm + label, started_at=at, outcome=Outcome(True))
            records += [run, step, steady]
    store.save(records)
    store.guidelines.save(guideline)
    return guideline
