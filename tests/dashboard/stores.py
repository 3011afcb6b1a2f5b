"""A small store with something on every page."""

import json

from surefoot.records import (
    Finding,
    Guideline,
    Injection,
    Outcome,
    Probe,
    Request,
    Response,
    Run,
    Situation,
    Steadied,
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


def returns(store):
    """Sixty orders, a day apart. From day 30 they get credit, and so by mistake does every fifth before."""
    records, refund, credit = [], calling("refund"), calling("credit")
    for number in range(64):
        guided, days = number >= 60, number % 60
        slips = number % 5 == 0 and not guided
        run = Run(f"return-{number}", f"order-{number}", started_at=START + number)
        run.outcome = Outcome(not slips) if number < 30 else None
        messages = [
            {"role": "user", "content": f"Take order {number} back."},
            calling("get_order"),
            {"role": "tool", "tool_call_id": "c", "content": json.dumps({"days": days})},
        ]
        step = Step(
            run.id,
            Request("chat", "model", messages=messages),
            Response(replies=[credit if days >= 30 or slips else refund]),
            id=f"{run.id}-step",
            injections=(Injection("Refund within 30 days.", ("g-returns",), 2, (1,)),) * guided,
        )
        if number == 1:
            step.probe = Probe([refund] * 4 + [credit], [[0, 1, 2, 3], [4]], 0.8, "split", matching=4)
        records += [run, step]
    store.save(records)
    sources = [{"run": "return-1", "step": "return-1-step", "task": "order-1"}]
    learned = {"id": "g-returns", "status": "active", "form": "conditional", "sources": sources}
    store.guidelines.save(Guideline("Refund within 30 days.", [Situation("A return")], **learned))


def repairs(store, label=""):
    """Twenty steadied steps on each of three days, with fewer repairs each day, one vote and one miss."""
    search, invented = calling("search", name="Ann" + label), calling("delete", id="42" + label)
    advice, records = "Call search first." + label, []

    def held(reply, findings=(), advice=None):
        return {"reply": reply, "findings": list(findings), "advice": advice, "error": None}

    for day, repaired in enumerate((18, 10, 5)):
        for number in range(20):
            run = Run(f"steadied-{day}-{number}", f"lead-{number}", "guided", started_at=START + day * 86_400)
            request = Request("chat", "model", messages=[{"role": "user", "content": "Delete Ann." + label}])
            step = Step(run.id, request, Response(replies=[search]), started_at=run.started_at + number)
            step.findings, step.steadied = (), Steadied()
            if number < repaired:
                step.steadied = Steadied(2, ["invented"], True, advice, [held(invented, ["invented"])])
            elif number == 18:
                step.response.replies, step.findings = [invented], (Finding("invented", "delete", advice),)
                step.steadied = Steadied(2, ["invented"], held=[held(invented, ["invented"], advice)])
            elif number == 19:
                step.steadied = Steadied(
                    4, [], True, None, list(map(held, [calling("archive"), search, search]))
                )
            records += [run, step]
    store.save(records)
