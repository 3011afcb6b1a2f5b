"""A streamed tool loop on the Anthropic SDK, whose base URL has no /v1:

ANTHROPIC_BASE_URL=http://127.0.0.1:8484 python examples/proxy_anthropic.py
"""

import os

from anthropic import Anthropic

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


def order_status(order):
    return f"Order {order} has shipped."


client = Anthropic()
messages = [{"role": "user", "content": "Where is my order A17?"}]
while True:
    with client.messages.stream(
        model=os.getenv("MODEL", "claude-sonnet-5"),
        max_tokens=500,
        system="You help a shop's customers.",
        messages=messages,
        tools=[{"name": "order_status", "input_schema": ORDER}],
    ) as stream:
        reply = stream.get_final_message()
    if reply.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": order_status(**block.input)}
        for block in reply.content
        if block.type == "tool_use"
    ]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print("".join(block.text for block in reply.content if block.type == "text"))
