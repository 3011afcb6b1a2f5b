"""Small files in each format, written for these tests."""

import json
import struct
import zlib
from pathlib import Path

import zstandard

from surefoot.formats.base import Options
from surefoot.formats.loading import import_files
from surefoot.store import RunFilter

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "refund", "description": "Refund.", "parameters": SCHEMA}}
SYSTEM = {"role": "system", "content": "Be brief."}
ASK = {"role": "user", "content": "Refund order 7 at the café."}
CALL = {
    "role": "assistant",
    "content": None,
    "tool_calls": [
        {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order":7}'}}
    ],
}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "ok"}
DONE = {"role": "assistant", "content": "Refunded."}
CONVERSATION = [SYSTEM, ASK, CALL, RESULT, DONE]
TABLE = "task,passed,answer,cost,seconds\na,true,Café,0.0125,1234.5\na,false,no,1.25,12\nb,,42,0.5,3\n"


def write(name, content):
    """Text and bytes as they are; anything else as JSON, or as JSON Lines where the name says so."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        values, indent = (content, None) if path.suffix == ".jsonl" else ([content], 1)
        content = "".join(json.dumps(value, indent=indent, ensure_ascii=False) + "\n" for value in values)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(store, name, content=None, **options):
    path = Path(name) if content is None else write(name, content)
    [result] = import_files(store, [path], Options(**options))
    return result


def stored(store, **only):
    return list(store.trajectories(RunFilter(**only)))


def imported(store, name, content=None, **options):
    result = load(store, name, content, **options)
    assert result.error is None
    return stored(store)


def said(step):
    return [*(step.request.system or ()), *step.request.messages, *step.response.replies]


def chat():
    return [
        {"task": "refund-7", "passed": True, "model": "small", "messages": CONVERSATION, "tools": [TOOL]},
        {"task": "refund-7", "passed": False, "cost": 0.25, "messages": [SYSTEM, ASK, DONE]},
    ]


def tau_bench():
    return [
        {"task_id": 0, "reward": 1.0, "info": {}, "traj": CONVERSATION, "trial": 0},
        {"task_id": 0, "reward": 0.0, "info": {"error": "rate limit"}, "traj": [], "trial": 1},
    ]


def tau2():
    def at(second, **fields):
        return {"timestamp": f"2025-01-01T00:00:{second:02d}", **fields}

    call = {"id": "c1", "name": "refund", "arguments": {"order": 7}, "requestor": "assistant"}
    own_call = {"id": "u1", "name": "check_phone", "arguments": {}, "requestor": "user"}
    usage = {"prompt_tokens": 30, "completion_tokens": 5}
    messages = [
        at(0, role="assistant", content="Hello!", cost=0.0, usage=None),
        at(1, role="user", content=None, tool_calls=[own_call], cost=9.0, usage=usage),
        at(1, role="tool", id="u1", content="no signal", requestor="user"),
        at(2, **ASK, cost=9.0, usage=usage),
        at(
            5,
            role="assistant",
            tool_calls=[call],
            cost=0.5,
            usage=usage,
            raw_data={"finish_reason": "tool_calls"},
        ),
        at(5, role="tool", id="c1", content="ok", requestor="assistant", error=False),
        at(6, **DONE, cost=0.25, usage=usage),
    ]
    first = {
        "id": "sim-1",
        "task_id": "3",
        "start_time": "2025-01-01T00:00:00",
        "end_time": "2025-01-01T00:00:07",
        "duration": 7.0,
        "termination_reason": "user_stop",
        "agent_cost": 0.75,
        "reward_info": {"reward": 1.0},
        "messages": messages,
    }
    crash = {"termination_reason": "agent_error", "reward_info": None, "messages": None}
    agent = {"llm": "acme/small", "llm_args": {"temperature": 0.0, "api_base": "http://127.0.0.1:9/v1"}}
    return {
        "info": {"agent_info": agent, "environment_info": {"policy": "Be brief."}},
        "simulations": [first, {**first, "id": "sim-2", **crash}],
    }


def inspect_sample(epoch=1, value="C"):
    call = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "c1", "function": "refund", "arguments": {"order": 7}}],
    }
    done = {
        "role": "assistant",
        "content": [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "Refunded."}],
    }
    opening = [{"role": "system", "content": "attachment://1"}, {**ASK, "source": "input"}]

    def model(messages, reply, second):
        usage = {"input_tokens": 10, "input_tokens_cache_read": 20, "output_tokens": 5, "total_tokens": 35}
        return {
            "event": "model",
            "timestamp": f"2025-01-01T00:0{epoch}:0{second}+00:00",
            "model": "acme/small",
            "input": messages,
            "tools": [TOOL["function"]],
            "tool_choice": "any",
            "config": {"max_tokens": 64, "max_connections": 4},
            "output": {"choices": [{"message": reply, "stop_reason": "stop"}], "usage": usage, "time": 0.5},
        }

    history = [*opening, call, {**RESULT, "function": "refund"}]
    return {
        "id": 7,
        "epoch": epoch,
        "messages": [*history, done],
        "scores": {"match": {"value": value, "answer": "refunded"}},
        "metadata": {"level": "hard"},
        "attachments": {"1": "Be brief."},
        "events": [
            model(opening, call, 1),
            model(history, done, 2),
            {"event": "span_begin", "id": "s1", "type": "scorers"},
            {"event": "span_begin", "id": "s2", "parent_id": "s1"},
            {**model([ASK], {"role": "assistant", "content": "GRADE: C"}, 3), "span_id": "s2"},
        ],
    }


INSPECT_HEADER = {
    "version": 2,
    "status": "success",
    "eval": {"task": "shop", "task_id": "T1", "model": "acme/small"},
}


def inspect_log(*samples):
    return {**INSPECT_HEADER, "samples": list(samples) or [inspect_sample(), inspect_sample(2, "I")]}


def eval_archive(members=None, *, zstd=False, stated_size=None):
    """A zip, written out by hand since zipfile cannot write zstd."""
    if members is None:
        samples = {f"samples/7_epoch_{each['epoch']}.json": each for each in inspect_log()["samples"]}
        members = {"header.json": INSPECT_HEADER, **samples}
    body = directory = b""
    for name, value in members.items():
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        # Inspect writes a large entry as several frames.
        packed = (
            b"".join(map(zstandard.compress, (data[:9], data[9:])))
            if zstd
            else zlib.compress(data, wbits=-15)
        )
        size = len(data) if stated_size is None or name == "header.json" else stated_size
        shared = struct.pack(
            "<5H3I2H", 20, 0, 93 if zstd else 8, 0, 33, zlib.crc32(data), len(packed), size, len(name), 0
        )
        directory += b"PK\1\2\x14\0" + shared + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name.encode()
        body += b"PK\3\4" + shared + name.encode() + packed
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def span(span_id, parent, start, end, attributes, *, name="chat", trace="ab" * 16, **fields):
    second = 10**9
    return {
        "trace_id": trace,
        "span_id": span_id,
        "parent_span_id": parent,
        "name": name,
        "start_time": (1_700_000_000 + start) * second,
        "end_time": (1_700_000_000 + end) * second,
        "attributes": attributes,
        **fields,
    }


def otlp(*spans):
    def typed(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    converted = [
        {
            "traceId": each["trace_id"],
            "spanId": each["span_id"],
            "parentSpanId": each["parent_span_id"] or "",
            "name": each["name"],
            "startTimeUnixNano": str(each["start_time"]),
            "endTimeUnixNano": str(each["end_time"]),
            "attributes": [{"key": key, "value": typed(value)} for key, value in each["attributes"].items()],
        }
        for each in spans
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": converted}]}]}


def _parts(role, *parts):
    return {"role": role, "parts": list(parts)}


COUNTS = {"gen_ai.request.model": "small", "gen_ai.usage.input_tokens": 30, "gen_ai.usage.output_tokens": 5}
# The conversation's last call, in each convention.
CONVENTIONS = {
    "parts": {
        **COUNTS,
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", **TOOL["function"]}]),
        "gen_ai.input.messages": json.dumps(
            [
                _parts("user", {"type": "text", "content": ASK["content"]}),
                _parts(
                    "assistant",
                    {"type": "tool_call", "id": "c1", "name": "refund", "arguments": {"order": 7}},
                ),
                _parts("tool", {"type": "tool_call_response", "id": "c1", "response": "ok"}),
            ]
        ),
        "gen_ai.output.messages": json.dumps([_parts("assistant", {"type": "text", "content": "Refunded."})]),
    },
    "numbered": {
        **COUNTS,
        "gen_ai.prompt.0.role": "system",
        "gen_ai.prompt.0.content": "Be brief.",
        "gen_ai.prompt.1.role": "user",
        "gen_ai.prompt.1.content": ASK["content"],
        "gen_ai.prompt.2.role": "assistant",
        "gen_ai.prompt.2.tool_calls.0.id": "c1",
        "gen_ai.prompt.2.tool_calls.0.name": "refund",
        "gen_ai.prompt.2.tool_calls.0.arguments": '{"order":7}',
        "gen_ai.prompt.10.role": "tool",
        "gen_ai.prompt.10.content": "ok",
        "gen_ai.completion.0.content": "Refunded.",
        "llm.request.functions.0.name": "refund",
        "llm.request.functions.0.description": "Refund.",
        "llm.request.functions.0.parameters": json.dumps(SCHEMA),
    },
    "openinference": {
        "openinference.span.kind": "LLM",
        "llm.model_name": "small",
        "llm.token_count.prompt": 30,
        "llm.token_count.completion": 5,
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.content": "Be brief.",
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.contents.0.message_content.type": "text",
        "llm.input_messages.1.message.contents.0.message_content.text": ASK["content"],
        "llm.input_messages.2.message.role": "assistant",
        "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
        "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "refund",
        "llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments": '{"order":7}',
        "llm.input_messages.3.message.role": "tool",
        "llm.input_messages.3.message.tool_call_id": "c1",
        "llm.input_messages.3.message.content": "ok",
        "llm.output_messages.0.message.content": "Refunded.",
        "llm.tools.0.tool.json_schema": json.dumps(TOOL),
    },
    "bodies": {
        **COUNTS,
        "input.value": json.dumps({"messages": CONVERSATION[:-1], "tools": [TOOL], "api_key": "secret"}),
        "output.value": json.dumps({"choices": [{"message": DONE}]}),
    },
    "gemini": {
        **COUNTS,
        "gen_ai.tool.definitions": json.dumps([TOOL]),
        "gcp.vertex.agent.llm_request": json.dumps(
            {
                "config": {"system_instruction": "Be brief."},
                "contents": [
                    _parts("user", {"text": ASK["content"]}),
                    _parts("model", {"function_call": {"id": "c1", "name": "refund", "args": {"order": 7}}}),
                    _parts("user", {"function_response": {"id": "c1", "name": "refund", "response": "ok"}}),
                ],
            }
        ),
        "gcp.vertex.agent.llm_response": json.dumps({"content": _parts("model", {"text": "Refunded."})}),
    },
}


def traces():
    root = span(
        "r", None, 0, 9, {"task": "refund-7", "passed": "yes", "output.value": "Refunded."}, name="agent"
    )
    return [
        otlp(span(name, "r", 1 + n, 2 + n, fields)) for n, (name, fields) in enumerate(CONVENTIONS.items())
    ] + [otlp(root)]
