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

_DETAILS = [
    "I booked it about three weeks ago on your website, and paid with my usual credit card.",
    "My plans have changed since then, because a meeting was moved at very short notice.",
    "I am travelling with my daughter, who is eight, and we would like to sit together.",
    "I tried to do this myself in the app, but it showed an error and told me to contact you.",
    "I have been a member of your loyalty programme for years, in case that makes a difference.",
    "Please tell me about any fee before you go ahead, and send the confirmation by email.",
]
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


REPLIES = {str(step): _call(step) for step in range(600)}


def _frame(**options):
    fixed = random.Random(0)
    system = {"role": "system", "content": _prose(fixed, 6400)}
    return system, {"model": "gpt-4o", "tools": [_tool(fixed, number) for number in range(12)], **options}


def agent_runs(count, seed, steps=range(STEPS + 1), **options):
    """Each run's requests at these steps. The default ones average 14 kB, and only openings repeat."""
    (system, shared), draw, runs = _frame(**options), random.Random(seed), []
    for number in range(count):
        messages, run = [system, {"role": "user", "content": SITUATIONS[number % 50 * 20]}], []
        for step in range(steps.stop):
            if step in steps:
                run.append(orjson.dumps(shared | {"messages": messages, "user": str(step)}))
            result = {"role": "tool", "tool_call_id": f"call_{step}", "content": _prose(draw, 160)}
            messages += [_call(step), result]
        runs.append(run)
    return runs


def openings(count, sentences):
    """First requests that all differ, each a wish and so many sentences more."""
    (system, shared), draw = _frame(user="0"), random.Random(0)
    texts = (
        " ".join([wish, f"My reservation is R{number}.", *draw.sample(_DETAILS, sentences)])
        for number, wish in enumerate(draw.sample(SITUATIONS, count))
    )
    return [
        orjson.dumps(shared | {"messages": [system, {"role": "user", "content": text}]}) for text in texts
    ]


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
