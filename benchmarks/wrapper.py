"""What wrapping adds to a bare `litellm.completion` call against an instant upstream.

    python benchmarks/wrapper.py [RUNS]

An agent with 14 kB requests makes runs of ten steps, bare and wrapped in turn. Probing is off. Each
wrapped run is flushed before the clock stops, so the background writer is paid for too. Exits 1 if
the target is missed.
"""

import json
import multiprocessing
import os
import socketserver
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

TARGET = 0.10
STEPS = 10
SYSTEM = {"role": "system", "content": "Follow the refund policy to the letter. " * 150}
FIELDS = {
    name: {"type": "string", "description": f"The {name} of the order."} for name in ("id", "date", "sum")
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": f"tool_{n}", "parameters": {"type": "object", "properties": FIELDS}},
    }
    for n in range(14)
]


class Instant(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        while self.rfile.readline():
            headers = dict(line.lower().split(b":", 1) for line in iter(self.rfile.readline, b"\r\n"))
            self.rfile.read(int(headers[b"content-length"]))
            unique = os.urandom(8).hex()
            call = {
                "id": unique,
                "type": "function",
                "function": {"name": "tool_1", "arguments": '{"id": "A1"}'},
            }
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
            choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
            usage = {"prompt_tokens": 3000, "completion_tokens": 20, "total_tokens": 3020}
            body = json.dumps({"id": unique, "model": "gpt-4o", "choices": choices, "usage": usage}).encode()
            head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
            self.wfile.write(head.encode() + body)


def one_run(complete, url, number):
    """Each step's seconds."""
    messages, times = [SYSTEM, {"role": "user", "content": f"Please look into order {number}."}], []
    for _ in range(STEPS):
        began = time.perf_counter()
        reply = complete(model="gpt-4o", messages=messages, tools=TOOLS, api_base=url, api_key="none")
        times.append(time.perf_counter() - began)
        message = reply.choices[0].message
        result = {
            "role": "tool",
            "tool_call_id": message.tool_calls[0].id,
            "content": f"Order {number}. " * 50,
        }
        messages += [message.model_dump(exclude_none=True), result]
    return times


def main(runs):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Instant)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_address[1]}/v1"

    import litellm

    import surefoot

    with tempfile.TemporaryDirectory() as data, surefoot.Surefoot(data, probe={"rate": 0}) as sf:
        ways = {
            "bare": (litellm.completion, nullcontext),
            "wrapped, in a run block": (sf.completion, sf.run),
            "wrapped, run inferred": (sf.completion, nullcontext),
        }
        steps, whole = {name: [] for name in ways}, {name: [] for name in ways}
        for number in range(-5, runs):
            for name, (complete, block) in ways.items():
                began = time.perf_counter()
                with block():
                    times = one_run(complete, url, number)
                sf._pipeline.flush()
                if number >= 0:
                    whole[name].append((time.perf_counter() - began) / STEPS)
                    steps[name] += times
        assert sf.report(k=1).arms["guided"].runs == 2 * (runs + 5)

    print("| | median call | added | with all background work | added |\n|---|---|---|---|---|")
    bare = statistics.median(steps["bare"]), statistics.median(whole["bare"])
    worst = 0
    for name in ways:
        call, total = statistics.median(steps[name]), statistics.median(whole[name])
        worst = max(worst, call / bare[0] - 1)
        added = [
            f"{value / base - 1:.1%}" * (name != "bare")
            for value, base in zip((call, total), bare, strict=True)
        ]
        print(f"| {name} | {call * 1000:.2f} ms | {added[0]} | {total * 1000:.2f} ms | {added[1]} |")
    return worst > TARGET


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 100))
