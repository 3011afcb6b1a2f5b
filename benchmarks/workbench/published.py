"""The published method: a model-written tip from one run of each task, and the nearest in the system prompt.

The writer sees the run, and how resampling its shakiest step decided otherwise. It sees no outcome, and its
tips have no trial.
"""

from __future__ import annotations

from functools import cache

from benchmarks.workbench.agent import Decide
from surefoot.config import load_settings
from surefoot.embeddings.embedder import Embedder, shared_embedder
from surefoot.protocols import CHAT
from surefoot.records import Json

NEAREST = 2
_REPLY_TOKENS = 100
_PROMPT = """\
An AI agent with the tools {tools} made this run:

{run}

{flips}Write one guideline that helps it do tasks of this kind correctly and in the same way every time. \
Reply with one or two short sentences. Leave out the names and values of this one task."""


def write_tip(ask: Decide, run: Json) -> Json:
    """From a run as `surefoot export` writes it."""
    last = run["steps"][-1]
    probes = [step["probe"] for step in run["steps"] if step["probe"] and len(step["probe"]["groups"]) > 1]
    flips = ""
    if shakiest := min(probes, key=lambda probe: probe["agreement"], default=None):
        decisions = "\n".join(_line(shakiest["samples"][group[0]]) for group in shakiest["groups"][:3])
        flips = f"When one of its steps was sampled again, it decided differently:\n{decisions}\n\n"
    prompt = _PROMPT.format(
        tools=", ".join(tool["function"]["name"] for tool in last["tools"]),
        run="\n".join(map(_line, [*last["messages"], *last["replies"]])),
        flips=flips,
    )
    reply = ask({"messages": [{"role": "user", "content": prompt}], "max_tokens": _REPLY_TOKENS})
    return {"when": last["messages"][0]["content"], "text": " ".join((reply["content"] or "").split())}


def with_tips(decide: Decide, tips: list[Json]) -> Decide:
    def guided(request: Json) -> Json:
        system, opening, *rest = request["messages"]
        wanted, *known = _embedder().embed([opening["content"], *(tip["when"] for tip in tips)])
        nearest = sorted(range(len(tips)), key=lambda at: -float(known[at] @ wanted))[:NEAREST]
        listing = "".join(f"\n- {tips[at]['text']}" for at in sorted(nearest))
        system = system | {"content": f"{system['content']}\n\nGuidelines:{listing}"}
        return decide(request | {"messages": [system, opening, *rest]})

    return guided


@cache
def _embedder() -> Embedder:
    return shared_embedder(load_settings().embedder)


def _line(message: Json) -> str:
    turn = CHAT.turn(message)
    return (
        f"{turn.role}: "
        + " ".join([turn.text, *(f"{call.name}({call.arguments})" for call in turn.calls)]).strip()
    )
