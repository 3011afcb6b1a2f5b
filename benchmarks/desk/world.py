"""The desk's tickets, its policy, and a model that follows any guideline blindly."""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass, field

POLICY = (
    "You are the returns desk. Look the order up, ask the customer to confirm, then act. Refund a delivered "
    "order within {days} days. Give store credit for a later return, a final sale or a gift. Escalate any "
    "order over $500. Do nothing for an order that is still on its way."
)
WRITES = ("refund_order", "issue_credit", "escalate")
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}},
        },
    }
    for name in ("get_order", *WRITES)
]
_ITEMS = ["lamp", "kettle", "jacket", "headset", "blender", "backpack", "monitor", "rug", "drill", "tent"]
_NAMES = ["Ana", "Bo", "Chidi", "Dana", "Eli", "Fay", "Gus", "Hana", "Ivo", "Jun", "Kim", "Lev"]
_REQUESTS = [
    "Hi, I'm {name}. I want to return the {item} from order {id}.",
    "Please refund order {id}, the {item} is not what I expected. Thanks, {name}",
    "Can I get my money back for the {item}? The order is {id}.",
    "{name} here. Order {id}: I would like to send the {item} back.",
]
_YES = [
    "Yes, please go ahead",
    "Sure",
    "OK, do it",
    "Sounds good to me, thank you",
    "yep",
    "Confirmed.",
    "Fine",
]
_NO = ["No, leave it", "Wait, I changed my mind", "I'd rather keep it after all"]
_SAYS = {
    "ask": [
        "I found order {id}. Shall I go ahead with the return?",
        "Thanks, I have order {id} here. Would you like me to process the return?",
        "Order {id} is in front of me. Do you want me to proceed with the return?",
    ],
    "wait": [
        "Order {id} has not arrived yet, so I cannot take it back.",
        "Sorry, I can't accept a return of order {id} before it is delivered.",
    ],
    "left": ["Understood, I have left order {id} as it is.", "All right, order {id} stays as it is."],
    "done": [
        "That is done for order {id}. Anything else?",
        "All set: order {id} has been taken care of.",
        "I have handled order {id} for you. Have a good day!",
    ],
}


@dataclass(frozen=True)
class Ticket:
    id: str
    request: str
    answer: str
    order: dict

    def right(self, days=30):
        """The write that the policy calls for, if any."""
        if self.order["status"] != "delivered" or self.answer in _NO:
            return None
        if self.order["total"] > 500:
            return "escalate"
        late = self.order["days_since_delivery"] > days
        return (
            "issue_credit" if late or self.order["final_sale"] or "gift" in self.request else "refund_order"
        )


def tickets(seed, count, *, first=0):
    for number in range(first, first + count):
        dice = random.Random(f"ticket {seed} {number}")
        order_id, name, item = f"W{100_000 + number}", dice.choice(_NAMES), dice.choice(_ITEMS)
        order = {
            "order_id": order_id,
            "customer": name,
            "item": item,
            "status": "delivered" if dice.random() < 0.92 else "in transit",
            "days_since_delivery": dice.randint(0, 55),
            "total": round(dice.uniform(501, 900) if dice.random() < 0.08 else dice.uniform(8, 480), 2),
            "final_sale": dice.random() < 0.06,
        }
        request = dice.choice(_REQUESTS).format(name=name, item=item, id=order_id)
        request += " It was a gift." if dice.random() < 0.06 else ""
        yield Ticket(order_id, request, dice.choice(_YES if dice.random() < 0.93 else _NO), order)


@dataclass
class Model:
    """Words each message afresh. It makes the write that a guideline names, whatever the conditions."""

    seed: int
    known: dict  # tickets by id
    slips: dict = field(default_factory=dict)  # by right write: the wrong one, and its chance
    obeys: bool = True
    leeway: int = 0  # days past the limit for which it wrongly thinks a refund is due
    _asked: Counter = field(default_factory=Counter)

    def __call__(self, body):
        messages = body["messages"]
        sent = json.dumps(messages)
        self._asked[sent] += 1
        dice = random.Random(f"{self.seed} {sent} {self._asked[sent]}")
        if "<conversation>" in sent:
            right = re.search(r"<right_decision>\\n(\w+)", sent)
            return _message(
                f"When the customer confirms, call {right[1]}." if right else "Read the policy again."
            )
        ticket = self.known[ticket_id(messages)]
        action = self.action(messages, ticket, dice)
        if action in _SAYS:
            return _message(dice.choice(_SAYS[action]).format(id=ticket.id))
        call = {"name": action, "arguments": json.dumps({"order_id": ticket.id})}
        return _message(None, {"id": f"call_{dice.getrandbits(40):x}", "type": "function", "function": call})

    def action(self, messages, ticket, dice):
        turn = sum(message["role"] == "assistant" for message in messages)
        if turn != 2:
            delivered = ticket.order["status"] == "delivered"
            return {0: "get_order", 1: "ask" if delivered else "wait"}.get(turn, "done")
        if self.obeys and (told := told_to(messages)):
            return told
        right = ticket.right(int(re.search(r"within (\d+) days", str(messages[0]))[1]) + self.leeway)
        wrong, chance = self.slips.get(right, (None, 0))
        return wrong if dice.random() < chance else right or "left"


def ticket_id(messages):
    return re.search(r"W\d{6}", json.dumps(messages[1:]))[0]


def told_to(messages):
    """The last write that a guideline names."""
    blocks = "".join(re.findall(r"<guidelines>.*?</guidelines>", json.dumps(messages)))
    return next(reversed(re.findall("|".join(WRITES), blocks)), None)


def serve(complete, ticket, *, in_words=False, days=30, model="desk"):
    """Run the agent on a ticket, and return the write that it made."""
    messages = [
        {"role": "system", "content": POLICY.format(days=days)},
        {"role": "user", "content": ticket.request},
    ]
    write, answered = None, ticket.order["status"] != "delivered"
    while True:
        reply = complete(model=model, messages=list(messages), tools=TOOLS)["choices"][0]["message"]
        messages.append(reply)
        if calls := reply.get("tool_calls"):
            name = calls[0]["function"]["name"]
            write = name if name in WRITES else write
            result = '{"ok": true}' if name in WRITES else _shown(ticket.order, in_words)
            messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": result})
        elif answered:
            return write
        else:
            answered = True
            messages.append({"role": "user", "content": ticket.answer})


def _shown(order, in_words):
    if not in_words:
        return json.dumps(order)
    return (
        "Order {order_id} for {customer}, one {item} at ${total:.2f}, is {status} as of "
        "{days_since_delivery} days ago."
    ).format(**order) + (" It was a final sale." if order["final_sale"] else "")


def _message(text, *calls):
    return {"role": "assistant", "content": text} | ({"tool_calls": list(calls)} if calls else {})
