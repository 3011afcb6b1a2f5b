"""A smolagents agent. It calls LiteLLM, so `instrument()` reaches it and no proxy is needed."""

import os

from smolagents import LiteLLMModel, ToolCallingAgent, tool

import surefoot


@tool
def order_status(order: str) -> str:
    """Look up an order.

    Args:
        order: The order's id.
    """
    return f"Order {order} has shipped."


model = LiteLLMModel(os.getenv("MODEL", "openai/gpt-4o"))
agent = ToolCallingAgent([order_status], model, verbosity_level=-1)

with surefoot.Surefoot() as sf, sf.instrument(), sf.run(task="order-A17") as run:
    answer = agent.run("Where is my order A17?")
    run.outcome(passed="shipped" in str(answer))
print(answer)
