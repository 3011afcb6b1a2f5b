"""Wrap a tool-using agent, run one task five times, and print how often all five pass.

OPENAI_API_KEY=... python examples/wrap_agent.py [MODEL]
"""

import json
import sys

import surefoot

MODEL = sys.argv[1] if len(sys.argv) > 1 else "gpt-4o-mini"
ORDERS = {"A17": {"status": "delivered", "days_since_delivery": 41}}
POLICY = "Refunds are allowed for 30 days after delivery. Look the order up, then say 'approved' or 'denied'."
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": PARAMETERS}}]


def solve(complete, ticket):
    messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": ticket}]
    for _ in range(5):
        reply = complete(model=MODEL, messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(reply)
        for call in reply.tool_calls:
            order = ORDERS.get(json.loads(call.function.arguments).get("order"))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(order)})
    return ""


with surefoot.Surefoot() as sf:
    for _ in range(5):
        with sf.run(task="late-refund", arm="control") as run:
            answer = solve(sf.completion, "Please refund order A17.")
            run.outcome(passed="denied" in answer.lower())
    print("Pass^5:", sf.report(k=5).arms["control"].pass_hat["5"])
