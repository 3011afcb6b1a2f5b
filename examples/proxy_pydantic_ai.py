"""A Pydantic AI agent:

OPENAI_BASE_URL=http://127.0.0.1:8484/v1 python examples/proxy_pydantic_ai.py
"""

import os

from pydantic_ai import Agent

agent = Agent(f"openai:{os.getenv('MODEL', 'gpt-4o')}", system_prompt="You help a shop's customers.")


@agent.tool_plain
def order_status(order: str) -> str:
    """Look up an order."""
    return f"Order {order} has shipped."


print(agent.run_sync("Where is my order A17?").output)
