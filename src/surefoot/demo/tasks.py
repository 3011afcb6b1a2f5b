"""The demo's tasks and records, all model-written.

Guidelines are learned from LEARN. The agent's prompt was tuned on LEARN and DEV. UNSEEN only measures.
"""

from dataclasses import dataclass

STAFF = {
    "Amara": "a.okafor@fernhill.example",
    "Bruno": "bruno.costa@fernhill.example",
    "Chloe": "cmartin@fernhill.example",
    "Dev": "dev.shah@fernhill.example",
    "Elif": "e.demir@fernhill.example",
    "Farid": "fhaddad@fernhill.example",
    "Greta": "greta.lind@fernhill.example",
    "Hiro": "h.sato@fernhill.example",
    "Ines": "iduarte@fernhill.example",
    "Jonas": "jonas.berg@fernhill.example",
}
TICKETS = {
    "printer jam": "T-481",
    "broken chair": "T-507",
    "slow wifi": "T-262",
    "lost badge": "T-839",
    "leaking tap": "T-174",
    "dead monitor": "T-690",
    "noisy fan": "T-355",
    "stuck door": "T-918",
    "missing keyboard": "T-746",
    "flickering light": "T-523",
}
_CLOSE = (
    "Close the ticket about the {}.",
    "The {} is sorted, so please close its ticket.",
    "Can you close the {} ticket?",
    "We fixed the {}. Close that ticket.",
)
_INVITE = (
    "Invite {} to the team wiki.",
    "{} starts today and needs an invitation to the wiki.",
    "Can you send {} a wiki invitation?",
    "Please get {} invited to the wiki.",
)


@dataclass(frozen=True)
class Task:
    id: str
    request: str
    goal: tuple[str, str]  # the one change to make: a tool, and its argument


def _tasks(numbers: range) -> tuple[Task, ...]:
    titles, names = list(TICKETS), list(STAFF)
    return tuple(
        task
        for at in numbers
        for task in (
            Task(f"close-{at}", _CLOSE[at % 4].format(titles[at]), ("close_ticket", TICKETS[titles[at]])),
            Task(f"invite-{at}", _INVITE[at % 4].format(names[at]), ("send_invitation", STAFF[names[at]])),
        )
    )


LEARN = _tasks(range(2))
DEV = _tasks(range(2, 4))
UNSEEN = _tasks(range(4, 10))
