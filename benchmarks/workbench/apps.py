"""Three of WorkBench's apps. The records are WorkBench's; the tools are ours, and return few, short rows."""

from __future__ import annotations

import csv
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from surefoot.records import Json

TODAY = "2023-11-30"
STATUSES = ["Lead", "Qualified", "Proposal", "Won", "Lost"]
_SHOWN_ROWS = 2
_STOP_WORDS = "about email for from last latest meeting most my next recent search sender subject the with"


def tool(name: str, description: str, /, **parameters: list[str] | str | None) -> Json:
    """Every parameter is a required string, given with its allowed values or its description."""
    properties = {
        key: {"type": "string"}
        | ({"enum" if isinstance(about, list) else "description": about} if about else {})
        for key, about in parameters.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


_FIND_ADDRESS = tool("find_email_address", "Find a colleague's email address by first name.", name=None)


@cache
def _table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


class App:
    """A run is graded on `changes`, without regard to letter case, as WorkBench does."""

    name: ClassVar[str]
    title: ClassVar[str]
    tools: ClassVar[list[Json]]

    def __init__(self, data: Path) -> None:
        self._data = data
        self.changes: list[tuple[str, ...]] = []

    def call(self, name: str, arguments: Any) -> str:
        schema = {each["function"]["name"]: each["function"]["parameters"] for each in self.tools}.get(name)
        if schema is None:
            return "Error: no such tool."
        if not isinstance(arguments, dict) or arguments.keys() != set(schema["required"]):
            return f"Error: the arguments must be {', '.join(schema['required'])}."
        for key, about in schema["properties"].items():
            if arguments[key] not in about.get("enum", [arguments[key]]):
                return f"Error: {key} must be one of {', '.join(about['enum'])}."
        function: Callable[..., Any] = getattr(self, name)
        result = function(**{key: str(value) for key, value in arguments.items()})
        return result if isinstance(result, str) else json.dumps(result[:_SHOWN_ROWS])

    def find_email_address(self, name: str) -> list[str]:
        staff = (self._data / "email_addresses.csv").read_text(encoding="utf-8").split()
        return [address for address in staff if _matches(name, address)]

    def _change(self, *what: str) -> str:
        self.changes.append(tuple(each.lower() for each in what))
        return "Done."


class Crm(App):
    name, title = "customer_relationship_manager", "CRM"
    tools: ClassVar = [
        tool("search_customers", "Find customers and their ids by name.", customer_name=None),
        _FIND_ADDRESS,
        tool(
            "update_customer",
            "Change one field of a customer.",
            customer_id="From search_customers.",
            field=["status", "assigned_to_email"],
            new_value=None,
        ),
        tool(
            "add_customer",
            "Add a new customer.",
            customer_name=None,
            assigned_to_email="An email address.",
            status=STATUSES,
        ),
        tool("delete_customer", "Delete a customer.", customer_id="From search_customers."),
    ]

    def search_customers(self, customer_name: str) -> list[Json]:
        shown = ("customer_id", "customer_name", "status")
        found = (row for row in self._rows() if _matches(customer_name, row["customer_name"]))
        return [{key: row[key] for key in shown} for row in found]

    def update_customer(self, customer_id: str, field: str, new_value: str) -> str:
        if field == "status" and new_value.title() not in STATUSES:
            return f"Error: status must be one of {', '.join(STATUSES)}."
        return self._missing(customer_id) or self._change("update", customer_id, field, new_value)

    def add_customer(self, customer_name: str, assigned_to_email: str, status: str) -> str:
        return self._change("add", customer_name, assigned_to_email, status)

    def delete_customer(self, customer_id: str) -> str:
        return self._missing(customer_id) or self._change("delete", customer_id)

    def _rows(self) -> list[dict[str, str]]:
        return _table(self._data / "customer_relationship_manager_data.csv")

    def _missing(self, customer_id: str) -> str | None:
        return (
            None
            if any(row["customer_id"] == customer_id for row in self._rows())
            else "Error: customer not found."
        )


class Email(App):
    name, title = "email", "email"
    tools: ClassVar = [
        tool("search_emails", "Find emails and their ids by sender or subject, newest first.", query=None),
        _FIND_ADDRESS,
        tool("reply_email", "Reply to an email.", email_id="From search_emails.", body=None),
        tool(
            "forward_email",
            "Forward an email to an address.",
            email_id="From search_emails.",
            recipient="An email address.",
        ),
        tool("delete_email", "Delete an email.", email_id="From search_emails."),
    ]

    def search_emails(self, query: str) -> list[Json]:
        return [
            {"email_id": row["email_id"], "sender": row["sender/recipient"], "subject": row["subject"]}
            for row in sorted(self._rows(), key=lambda row: row["sent_datetime"], reverse=True)
            if _matches(query, f"{row['sender/recipient']} {row['subject']}")
        ]

    def reply_email(self, email_id: str, body: str) -> str:
        return self._missing(email_id) or self._change("reply", email_id, body)

    def forward_email(self, email_id: str, recipient: str) -> str:
        if "@" not in recipient:
            return "Error: recipient must be an email address."
        return self._missing(email_id) or self._change("forward", email_id, recipient)

    def delete_email(self, email_id: str) -> str:
        return self._missing(email_id) or self._change("delete", email_id)

    def _rows(self) -> list[dict[str, str]]:
        return _table(self._data / "emails.csv")

    def _missing(self, email_id: str) -> str | None:
        return None if any(row["email_id"] == email_id for row in self._rows()) else "Error: email not found."


class Calendar(App):
    name, title = "calendar", "calendar"
    tools: ClassVar = [
        tool(
            "search_events",
            "Find upcoming events and their ids by name or participant, soonest first.",
            query=None,
        ),
        tool(
            "update_event",
            "Change one field of an event.",
            event_id="From search_events.",
            field=["event_name", "event_start"],
            new_value=None,
        ),
        tool("delete_event", "Cancel an event.", event_id="From search_events."),
    ]

    def search_events(self, query: str) -> list[Json]:
        return [
            {key: row[key] for key in ("event_id", "event_name", "event_start")}
            for row in sorted(self._rows(), key=lambda row: row["event_start"])
            if row["event_start"] >= TODAY
            and _matches(query, f"{row['event_name']} {row['participant_email']}")
        ]

    def update_event(self, event_id: str, field: str, new_value: str) -> str:
        return self._missing(event_id) or self._change("update", event_id, field, new_value)

    def delete_event(self, event_id: str) -> str:
        return self._missing(event_id) or self._change("delete", event_id)

    def _rows(self) -> list[dict[str, str]]:
        return _table(self._data / "calendar_events.csv")

    def _missing(self, event_id: str) -> str | None:
        return None if any(row["event_id"] == event_id for row in self._rows()) else "Error: event not found."


def _matches(query: str, text: str) -> bool:
    """Whether every word of the query that matters is among the text's."""
    return _words(query) - _words(_STOP_WORDS) <= _words(text)


def _words(text: str) -> set[str]:
    return set("".join(each if each.isalnum() else " " for each in text.lower()).split())
