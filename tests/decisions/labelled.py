"""The labelled cases in cases/, as replies and the groups they should fall into."""

import json
from pathlib import Path

import yaml

CASES = Path(__file__).parent / "cases"


def call(name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "function": function}]}


def load(file):
    """Each case's name, mapped to its replies and their groups in ascending order."""
    text = (CASES / file).read_text(encoding="utf-8")
    if file.endswith(".jsonl"):
        return {c["name"]: (c["replies"], sorted(c["groups"])) for c in map(json.loads, text.splitlines())}
    cases = {}
    for name, decisions in yaml.safe_load(text).items():
        replies, groups = [], []
        for decision in decisions:
            groups.append(list(range(len(replies), len(replies) + len(decision))))
            replies += [
                call(r["call"], r["with"]) if isinstance(r, dict) and "call" in r else r for r in decision
            ]
        cases[name] = replies, groups
    return cases
