"""A small set of tools, and ways to write conversations that use them."""

import json

from tests.upstream import calls, system, user

RULES = system("You run the CRM.")
ASK = user("Mark Ann Lee as won.")


def tool(name, description="", /, **properties):
    described = {key: each if isinstance(each, dict) else {"type": each} for key, each in properties.items()}
    schema = {"type": "object", "properties": described, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    tool("search_customers", "Find customers and their ids by name.", query="string"),
    tool("find_email_address", "Find a colleague's email address.", query="string"),
    tool("get_customer", "Get a customer's record.", customer_id="string"),
    tool("update_customer", "Change a customer.", customer_id="string", status={"enum": ["Won", "Lost"]}),
    tool("send_email", "Send an email.", to="string", body="string"),
]
SEARCH = calls("search_customers", query="Ann Lee")
GUESS = calls("update_customer", customer_id="C-999", status="Won")
WON = calls("update_customer", customer_id="C-417", status="Won")
LOST = calls("update_customer", customer_id="C-417", status="Lost")


def result(content, call_id="call_1"):
    text = content if isinstance(content, str) else json.dumps(content)
    return {"role": "tool", "tool_call_id": call_id, "content": text}


FOUND = result([{"customer_id": "C-417", "name": "Ann Lee"}])


def batch(*replies):
    numbered = [each["tool_calls"][0] | {"id": f"call_{at}"} for at, each in enumerate(replies, 1)]
    return {"role": "assistant", "content": None, "tool_calls": numbered}
