"""`logs.CONVERSATION` as each agent, benchmark and gateway writes it.

Each of its two calls took 30 tokens in, 20 of them cached, and gave 5, for $0.25.
"""

import json

from tests.formats.logs import ASK, CALL, CONVERSATION, DONE, RESULT, SYSTEM, TOOL

USAGE = {"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}
ARGUMENTS = CALL["tool_calls"][0]["function"]["arguments"]


def at(second):
    return f"2025-01-01T00:00:{second:02d}Z"


def completion(message):
    return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": USAGE}


def atif(**fields):
    metrics = {"prompt_tokens": 30, "completion_tokens": 5, "cached_tokens": 20, "cost_usd": 0.25}
    acted = {
        "tool_calls": [{"tool_call_id": "c1", "function_name": "refund", "arguments": {"order": 7}}],
        "observation": {"results": [{"source_call_id": "c1", "content": "ok"}]},
    }
    steps = [
        {"source": "system", "message": SYSTEM["content"]},
        {"source": "user", "message": ASK["content"]},
        {"source": "agent", "message": "", "metrics": metrics, **acted},
        {"source": "agent", "message": "Refunded.", "metrics": metrics},
    ]
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": "s1",
        "agent": {"name": "shop", "version": "1", "model_name": "small", "tool_definitions": [TOOL]},
        "steps": [{"step_id": n, "timestamp": at(n), **step} for n, step in enumerate(steps, 1)],
        **fields,
    }


def harbor_trial(name="t1", reward=1.0, **fields):
    return {
        "id": name,
        "task_name": "refund-7",
        "trial_name": name,
        "agent_info": {"name": "terminus-2", "model_info": {"name": "small", "provider": "acme"}},
        "agent_result": {"n_input_tokens": 60, "n_output_tokens": 10, "cost_usd": 0.5},
        "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
        "started_at": at(0),
        **fields,
    }


def terminal_bench_trial(name="t1", resolved=True, failure="unset"):
    return {
        "id": name,
        "trial_name": name,
        "task_id": "refund-7",
        "is_resolved": resolved,
        "failure_mode": failure,
        "total_input_tokens": 60,
        "total_output_tokens": 10,
        "trial_started_at": at(0),
    }


def swe_agent(status="submitted"):
    result = {"role": "tool", "content": "ok", "tool_call_ids": ["c1"]}
    history = [SYSTEM, ASK, {**CALL, "action": "refund 7"}, result, {**DONE, "action": "submit"}]
    stats = {"instance_cost": 0.5, "tokens_sent": 60, "tokens_received": 10, "api_calls": 2}
    return {
        "trajectory": [{"action": "refund 7", "response": ""}, {"action": "submit", "response": "Refunded."}],
        "history": [{**message, "agent": "main"} for message in history],
        "info": {"exit_status": status, "submission": "diff", "model_stats": stats},
        "replay_config": json.dumps({"agent": {"model": {"name": "small"}}}),
    }


def mini_swe_agent(status="Submitted"):
    def replied(message):
        return {**message, "extra": {"response": completion(message), "cost": 0.25}}

    return {
        "trajectory_format": "mini-swe-agent-1.1",
        "instance_id": "refund-7",
        "info": {"exit_status": status, "submission": "diff", "config": {"model": {"model_name": "small"}}},
        "messages": [SYSTEM, ASK, replied(CALL), RESULT, replied(DONE), {"role": "exit", "content": "diff"}],
    }


def claude_line(number, content, reply=None, *, model="small", **fields):
    """`reply` is the id of the model's reply that it is part of."""
    message = {"role": "assistant" if reply else "user", "content": content}
    if reply:
        usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 5}
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        message |= {"id": reply, "model": model, "usage": usage, "content": blocks}
    line = {"type": message["role"], "sessionId": "s1", "uuid": f"u{number}", "parentUuid": f"u{number - 1}"}
    return {**line, "timestamp": at(number), "message": message, "costUSD": 0.25, **fields}


def claude_code():
    return [
        {"type": "summary", "summary": "A refund", "leafUuid": "u5"},
        claude_line(1, ASK["content"]),
        claude_line(2, [{"type": "thinking", "thinking": "Hm.", "signature": "x"}], "m1"),
        claude_line(3, [{"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 7}}], "m1"),
        claude_line(4, [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}]),
        claude_line(5, "Refunded.", "m2"),
    ]


def codex():
    def message(role, kind, text):
        return "response_item", {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}

    def counted(calls):
        last = {"input_tokens": 30, "cached_input_tokens": 20, "output_tokens": 5}
        info = {"last_token_usage": last, "total_token_usage": {"total_tokens": 35 * calls}}
        return "event_msg", {"type": "token_count", "info": info}

    lines = [
        ("session_meta", {"id": "s1", "timestamp": at(0), "base_instructions": {"text": SYSTEM["content"]}}),
        message("user", "input_text", ASK["content"]),
        ("turn_context", {"model": "small"}),
        ("response_item", {"type": "reasoning", "summary": []}),
        (
            "response_item",
            {"type": "function_call", "call_id": "c1", "name": "refund", "arguments": ARGUMENTS},
        ),
        ("response_item", {"type": "function_call_output", "call_id": "c1", "output": "ok"}),
        counted(1),
        counted(1),  # sent again with new rate limits
        message("assistant", "output_text", "Refunded."),
        counted(2),
    ]
    return [{"timestamp": at(n), "type": kind, "payload": item} for n, (kind, item) in enumerate(lines)]


def promptfoo_result(index=0, provider="openai:chat:small", **fields):
    return {
        "testIdx": index,
        "promptIdx": 0,
        "provider": {"id": provider},
        "prompt": {"raw": json.dumps(CONVERSATION[:-1]), "label": "support"},
        "testCase": {"description": "Refund", "vars": {"order": 7}},
        "response": {"output": "Refunded.", "tokenUsage": {"prompt": 30, "completion": 5}, "cost": 0.25},
        "success": True,
        "score": 1,
        "gradingResult": {"pass": True},
        "latencyMs": 1500,
        **fields,
    }


def promptfoo(*results):
    summary = {"version": 3, "timestamp": at(0), "results": list(results) or [promptfoo_result()]}
    return {"evalId": "e1", "results": summary}


def litellm():
    return [
        {
            "id": f"call-{n}",
            "trace_id": f"trace-{n}",
            "call_type": "acompletion",
            "status": "success",
            "startTime": 1_700_000_000 + n,
            "endTime": 1_700_000_001 + n,
            "model": "small",
            "messages": CONVERSATION[:n],
            "model_parameters": {"tools": [TOOL]},
            "response": completion(CONVERSATION[n]),
            "response_cost": 0.25,
        }
        for n in (2, 4)
    ]


def langfuse():
    observations = [
        {
            "id": f"o{n}",
            "traceId": "t1",
            "type": "GENERATION",
            "startTime": at(n),
            "endTime": at(n + 1),
            "model": "small",
            "input": {"messages": CONVERSATION[:n], "tools": [TOOL]},
            "output": CONVERSATION[n],
            "usageDetails": {"input": 10, "input_cached_tokens": 20, "output": 5, "total": 35},
            "costDetails": {"total": 0.25},
        }
        for n in (2, 4)
    ]
    trace = {"id": "t1", "timestamp": at(0), "metadata": {"task": "refund-7"}}
    return {**trace, "scores": [{"name": "correct", "value": 1}], "observations": observations}


# Each format's file name and content.
FILES = {
    "atif": ("trajectory.json", atif()),
    "harbor": ("result.json", harbor_trial()),
    "terminal-bench": ("results.json", {"results": [terminal_bench_trial()]}),
    "swe-agent": ("shop__refund-7.traj", swe_agent()),
    "mini-swe-agent": ("refund.traj.json", mini_swe_agent()),
    "claude-code": ("session.jsonl", claude_code()),
    "codex": ("rollout.jsonl", codex()),
    "promptfoo": ("output.json", promptfoo()),
    "litellm": ("calls.jsonl", litellm()),
    "langfuse": ("trace.json", langfuse()),
}
