"""Small streams in each protocol, and ways to record them."""

import random

from surefoot.protocols import CHAT, MESSAGES, RESPONSES
from surefoot.protocols.sse import StreamRecorder


def assemble(protocol, events, *, done=False):
    assembler = protocol.assembler()
    for event in events:
        assembler.add(event)
    return assembler.result(done=done)


def encode(protocol, events):
    return b"".join(protocol.encode_event(event) for event in events) + protocol.stream_end


def record(protocol, chunks, **options):
    recorder = StreamRecorder(protocol, **options)
    for chunk in chunks:
        recorder.feed(chunk)
    return recorder.result()


def chunkings(data):
    yield [data]
    for size in (1, 2, 7, 100):
        yield [data[start : start + size] for start in range(0, len(data), size)]
    for seed in range(5):
        cuts = sorted(random.Random(seed).choices(range(len(data)), k=30))
        yield [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def merged(protocol, messages):
    turns = [protocol.turn(message) for message in messages]
    assert {turn.role for turn in turns} == {"assistant"}
    calls = tuple(call for turn in turns for call in turn.calls)
    return turns[0]._replace(text="".join(turn.text for turn in turns), calls=calls)


def call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chunk(finish=None, index=0, **delta):
    return {"id": "c1", "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def fragment(index, arguments, name=None, call_id=None):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}


def block_start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def block_delta(index, kind, **delta):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **delta}}


def item_event(kind, index, **fields):
    return {"type": f"response.{kind}", "output_index": index, **fields}


# Each stream below says this text and makes this call, for 30 input tokens (20 cached) and 9 output.
TEXT = "Zürich ☀️\u2028😄"
CALL = call("k1", "weather", '{"city": "Zürich"}')

CHAT_EVENTS = [
    {"id": "", "choices": [], "prompt_filter_results": []},
    chunk(role="assistant", content=TEXT[:3]),
    chunk(content=TEXT[3:]),
    chunk(tool_calls=[fragment(0, '{"city": ', "weather", "k1")]),
    chunk(tool_calls=[fragment(0, '"Zürich"}')]),
    chunk("tool_calls"),
    {
        "choices": [],
        "usage": {
            "prompt_tokens": 30,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 20},
        },
    },
]

MESSAGES_EVENTS = [
    {
        "type": "message_start",
        "message": {
            "id": "c1",
            "role": "assistant",
            "content": [],
            "usage": {"input_tokens": 4, "cache_creation_input_tokens": 6, "cache_read_input_tokens": 20},
        },
    },
    {"type": "ping"},
    block_start(0, type="text", text=""),
    block_delta(0, "text_delta", text=TEXT[:3]),
    block_delta(0, "text_delta", text=TEXT[3:]),
    block_start(1, type="tool_use", id="k1", name="weather", input={}),
    block_delta(1, "input_json_delta", partial_json='{"city": '),
    block_delta(1, "input_json_delta", partial_json='"Zürich"}'),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": None, "output_tokens": 9},
    },
    {"type": "message_stop"},
]

OUTPUT = [
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": TEXT}]},
    {"type": "function_call", "id": "fc_1", "call_id": "k1", **CALL["function"]},
]
RESPONSES_EVENTS = [
    {"type": "response.created", "response": {"id": "c1", "status": "in_progress", "output": []}},
    item_event("output_item.added", 0, item=OUTPUT[0] | {"content": []}),
    item_event("output_text.delta", 0, delta=TEXT[:3]),
    item_event("output_text.delta", 0, delta=TEXT[3:]),
    item_event("output_item.done", 0, item=OUTPUT[0]),
    item_event("output_item.added", 1, item=OUTPUT[1] | {"arguments": ""}),
    item_event("function_call_arguments.delta", 1, delta='{"city": '),
    item_event("function_call_arguments.delta", 1, delta='"Zürich"}'),
    {
        "type": "response.completed",
        "response": {
            "id": "c1",
            "status": "completed",
            "output": OUTPUT,
            "usage": {"input_tokens": 30, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 20}},
        },
    },
]

EVENTS = {CHAT: CHAT_EVENTS, RESPONSES: RESPONSES_EVENTS, MESSAGES: MESSAGES_EVENTS}
