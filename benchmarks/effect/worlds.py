"""The four families: what the agent is told, the state that its actions change, and the goal."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from benchmarks.effect.tasks import Task

State = dict[str, object]


class Turn(NamedTuple):
    message: str
    actions: dict[str, str]  # each action open to the agent, and the sentence that takes it


def _turn(message: str, sentence: str, *actions: str) -> Turn:
    return Turn(message, {action: sentence.format(action) for action in actions})


class World(ABC):
    """One attempt at a task. No action can be undone."""

    instructions: ClassVar[str]
    start: ClassVar[State]

    def __init__(self, task: Task) -> None:
        self.state = dict(self.start)
        self.truth = {name: fact.value for name, fact in task.facts.items()}
        self.heard = {name: fact.text for name, fact in task.facts.items()}

    @abstractmethod
    def turn(self) -> Turn | None:
        """What the agent faces in this state, or None at the end."""

    @abstractmethod
    def act(self, action: str) -> None: ...

    @abstractmethod
    def goal(self) -> State: ...

    @property
    def passed(self) -> bool:
        return self.state == self.goal()

    @property
    def lost(self) -> bool:
        """Something has changed that should not have, so the goal is out of reach."""
        goal = self.goal()
        return any(value not in (self.start[name], goal[name]) for name, value in self.state.items())


class Returns(World):
    instructions = """\
You handle returns for a shop, in three steps.
1. Choose the remedy that the customer wants:
- refund: their money back
- exchange: another size, colour or model
- credit: a voucher or balance to spend later
2. Choose the department that takes the parcel:
- clothing: anything to wear
- electronics: devices and gadgets
- furniture: tables, seats, beds and storage
3. Grade the item from the inspection note:
- perfect: as new
- worn: usable, with small flaws
- broken: unusable or unsafe
Answer each question in one short sentence."""
    start: ClassVar[State] = {"owed": None, "department": None, "place": "dock"}
    _OWED: ClassVar = {"refund": "money", "exchange": "another item", "credit": "a voucher"}
    _PLACES: ClassVar = {"perfect": "shelf", "worn": "outlet", "broken": "skip"}

    def turn(self) -> Turn | None:
        if self.state["owed"] is None:
            return _turn(f'Customer: "{self.heard["wish"]}"\nWhich remedy?', "The remedy is {}.", *self._OWED)
        if self.state["department"] is None:
            message = f'Parcel: "{self.heard["item"]}"\nWhich department?'
            return _turn(message, "The department is {}.", "clothing", "electronics", "furniture")
        if self.state["place"] == "dock":
            message = f'Inspection: "{self.heard["condition"]}"\nIs it perfect, worn or broken?'
            return _turn(message, "The item is {}.", *self._PLACES)
        return None

    def act(self, action: str) -> None:
        if action in self._OWED:
            self.state["owed"] = self._OWED[action]
        elif action in self._PLACES:
            self.state["place"] = self._PLACES[action]
        else:
            self.state["department"] = action

    def goal(self) -> State:
        return {
            "owed": self._OWED[self.truth["wish"]],
            "department": self.truth["item"],
            "place": self._PLACES[self.truth["condition"]],
        }


class Incidents(World):
    instructions = """\
You are on call for a website. Handle each incident in three steps.
1. Say which feature is failing:
- search: queries and results
- payment: charges, invoices and refunds
- messaging: email, texts, chat and notifications
- login: passwords, sign-up and profiles
2. Read the log and say what kind of problem it shows, which starts its runbook:
- deployment: a recent release or change broke it
- traffic: there is too much demand
- storage: the disk is full
- process: a program is stuck
3. Read the health check and set the status:
- resolved: fully recovered
- improving: better but not yet normal
- failing: no better, or worse
Answer each question in one short sentence."""
    start: ClassVar[State] = {
        "service": None,
        "release": 42,
        "servers": 2,
        "junk_gb": 900,
        "boots": 1,
        "ticket": "open",
    }
    _RUNBOOKS: ClassVar[dict[str, State]] = {
        "deployment": {"release": 41},
        "traffic": {"servers": 8},
        "storage": {"junk_gb": 0},
        "process": {"boots": 2},
    }
    _TICKETS: ClassVar = {"resolved": "closed", "improving": "watched", "failing": "escalated"}

    def turn(self) -> Turn | None:
        if self.state["service"] is None:
            message = f'Alert: "{self.heard["area"]}"\nWhich feature is failing?'
            return _turn(message, "It is the {} feature.", "search", "payment", "messaging", "login")
        if not any(change.items() <= self.state.items() for change in self._RUNBOOKS.values()):
            message = f'Log: "{self.heard["cause"]}"\nWhat kind of problem is it?'
            return _turn(message, "It is a {} problem.", *self._RUNBOOKS)
        if self.state["ticket"] == "open":
            message = f'Health check: "{self.heard["health"]}"\nWhat is the status?'
            return _turn(message, "The status is {}.", *self._TICKETS)
        return None

    def act(self, action: str) -> None:
        if action in self._RUNBOOKS:
            self.state |= self._RUNBOOKS[action]
        elif action in self._TICKETS:
            self.state["ticket"] = self._TICKETS[action]
        else:
            self.state["service"] = action

    def goal(self) -> State:
        handled: State = {"service": self.truth["area"], "ticket": self._TICKETS[self.truth["health"]]}
        return self.start | self._RUNBOOKS[self.truth["cause"]] | handled


class Expenses(World):
    instructions = """\
You process employees' expense claims, in two steps.
1. Say what kind of expense it is:
- equipment: devices, tools and furniture
- travel: transport and lodging
- food: meals and drinks
- training: courses, exams and books
2. Read the auditor's note and give the verdict:
- valid: it is paid
- incomplete: a document or detail is missing, so it waits
- rejected: it is personal, a duplicate or false
Answer each question in one short sentence."""
    start: ClassVar[State] = {"budget": None, "claim": "new", "transfers": 0}
    _STATUS: ClassVar = {"valid": "paid", "incomplete": "waiting", "rejected": "refused"}

    def turn(self) -> Turn | None:
        if self.state["budget"] is None:
            message = f'Claim: "{self.heard["budget"]}"\nWhat kind of expense is it?'
            return _turn(message, "It is an expense for {}.", "equipment", "travel", "food", "training")
        if self.state["claim"] == "new":
            message = f'Auditor: "{self.heard["audit"]}"\nWhat is the verdict?'
            return _turn(message, "The claim is {}.", *self._STATUS)
        return None

    def act(self, action: str) -> None:
        if action in self._STATUS:
            self.state |= {"claim": self._STATUS[action], "transfers": int(action == "valid")}
        else:
            self.state["budget"] = action

    def goal(self) -> State:
        audit = self.truth["audit"]
        return {
            "budget": self.truth["budget"],
            "claim": self._STATUS[audit],
            "transfers": int(audit == "valid"),
        }


class Hotel(World):
    instructions = """\
You run a hotel's front desk. Handle each guest's request in two steps.
1. Choose the team to send:
- housekeeping: cleaning, linen and toiletries
- maintenance: anything that is broken
- kitchen: food and drink
2. Read the team's report and set the request's status:
- done: it was carried out
- pending: it could not be done yet
Answer each question in one short sentence."""
    start: ClassVar[State] = {"sent": None, "request": "open"}
    _STATUS: ClassVar = {"done": "closed", "pending": "queued again"}

    def turn(self) -> Turn | None:
        if self.state["sent"] is None:
            teams = "housekeeping", "maintenance", "kitchen"
            return _turn(f'Guest: "{self.heard["need"]}"\nWhich team?', "The team is {}.", *teams)
        if self.state["request"] == "open":
            message = f'Report: "{self.heard["visit"]}"\nWhat is the status?'
            return _turn(message, "The request is {}.", *self._STATUS)
        return None

    def act(self, action: str) -> None:
        if action in self._STATUS:
            self.state["request"] = self._STATUS[action]
        else:
            self.state["sent"] = action

    def goal(self) -> State:
        return {"sent": self.truth["need"], "request": self._STATUS[self.truth["visit"]]}


WORLDS: dict[str, type[World]] = {
    "returns": Returns,
    "incidents": Incidents,
    "expenses": Expenses,
    "hotel": Hotel,
}
