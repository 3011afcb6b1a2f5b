"""An agent on the OpenAI Agents SDK, which uses Responses:

OPENAI_BASE_URL=http://127.0.0.1:8484/v1 python examples/proxy_openai_agents.py
"""

import os

from agents import Agent, RunConfig, Runner, function_tool


@function_tool
def order_status(order: str) -> str:
    """Look up an order."""
    return f"Order {order} has shipped."


agent = Agent(
    name="Support",
    instructions="You help a shop's customers.",
    model=os.getenv("MODEL", "gpt-4o"),
    tools=[order_status],
)
# Its traces would go straight to OpenAI, whatever the base URL.
result = Runner.run_sync(agent, "Where is my order A17?", run_config=RunConfig(tracing_disabled=True))
print(result.final_output)
