"""A tool loop on the OpenAI SDK. Only the environment mentions Surefoot:

OPENAI_BASE_URL=http://127.0.0.1:8484/v1 python examples/proxy_openai.py
"""

import json
import os

from openai import OpenAI

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "order_status", "parameters": ORDER}}]


def order_status(order):
    return f"Order {order} has shipped."


client = OpenAI()
messages = [
    {"role": "system", "content": "You help a shop's customers."},
    {"role": "user", "content": "Where is my order A17?"},
]
while True:
    answer = client.chat.completions.create(
        model=os.getenv("MODEL", "gpt-4o"), messages=messages, tools=TOOLS
    )
    reply = answer.choices[0].message
    if not reply.tool_calls:
        break
    messages.append(reply)
    for call in reply.tool_calls:
        result = order_status(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(reply.content)
