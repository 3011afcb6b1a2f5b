"""Requests to send, as lists of runs, and guidelines to store."""

import itertools
import json
import random

import orjson

STEPS = 16
_WISHES = ["book", "cancel", "change", "upgrade", "get a refund for", "add a bag to", "add insurance to"]
_WISHES += ["change the passenger on", "complain about the delay of", "check the status of"]
_TRIPS = ["my flight", "a round trip", "my reservation", "a business class ticket", "a basic economy ticket"]
_CITIES = ["Atlanta", "Austin", "Boston", "Charlotte", "Chicago", "Dallas", "Denver", "Detroit", "Honolulu"]
_CITIES += ["Houston", "Miami", "Minneapolis", "Nashville", "Newark", "Orlando", "Philadelphia", "Phoenix"]
_CITIES += ["Portland", "Seattle", "Tampa"]
SITUATIONS = [f"I want to {w} {t} to {c}." for w, t, c in itertools.product(_WISHES, _TRIPS, _CITIES)]

_SENTENCE = "the agent must confirm each booking with its passenger before any change to cabin or payment"


def _prose(draw, length):
    return " ".join(draw.choices(_SENTENCE.split(), k=length))[:length]


def _call(step):
    function = {"name": f"tool_{step % 12}", "arguments": json.dumps({"reservation": f"R{step}"})}
    calls = [{"id": f"call_{step}", "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _tool(draw, number):
    fields = {name: {"type": "string", "description": _prose(draw, 30)} for name in ("reservation", "user")}
    schema = {"type": "object", "properties": fields, "required": ["reservation"]}
    function = {"name": f"tool_{number}", "description": _prose(draw, 60), "parameters": schema}
    return {"type": "function", "function": function}


REPLIES = {str(step): _call(step) for step in range(STEPS + 1)}


def agent_runs(count, seed, **options):
    """An opening and STEPS more requests each. Those average 14 kB, and no two are the same."""
    fixed, draw = random.Random(0), random.Random(seed)
    system = {"role": "system", "content": _prose(fixed, 6400)}
    shared = {"model": "gpt-4o", "tools": [_tool(fixed, number) for number in range(12)], **options}
    runs = []
    for number in range(count):
        messages, run = [system, {"role": "user", "content": SITUATIONS[number % 50 * 20]}], []
        for step in range(STEPS + 1):
            run.append(orjson.dumps(shared | {"messages": messages, "user": str(step)}))
            result = {"role": "tool", "tool_call_id": f"call_{step}", "content": _prose(draw, 160)}
            messages = [*messages, _call(step), result]
        runs.append(run)
    return runs


def airline_runs(path):
    """Every model call of tau-bench's recorded runs, and the replies that were given."""
    runs, replies = [], {}
    for number, record in enumerate(orjson.loads(path.read_bytes())):
        messages, run = record["traj"], []
        for index, message in enumerate(messages):
            if message["role"] == "assistant":
                replies[name := f"airline-{number}-{index}"] = message
                run.append(orjson.dumps({"model": "gpt-4o", "messages": messages[:index], "user": name}))
        runs.append(run)
    return runs, replies
