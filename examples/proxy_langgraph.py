"""A LangGraph agent:

OPENAI_BASE_URL=http://127.0.0.1:8484/v1 python examples/proxy_langgraph.py
"""

import os

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def order_status(order: str) -> str:
    """Look up an order."""
    return f"Order {order} has shipped."


model = ChatOpenAI(model=os.getenv("MODEL", "gpt-4o")).bind_tools([order_status])
graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([order_status]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")

opening = [("system", "You help a shop's customers."), ("user", "Where is my order A17?")]
print(graph.compile().invoke({"messages": opening})["messages"][-1].content)
