"""What the strict providers share."""

import json

from tests.server.provider import EVENTS, Provider, Raw
from tests.upstream import Refuse


class BrokenRule(Refuse):
    """A refusal of the provider's own, and not of a script's. `fields` go into the error's body."""

    def __init__(self, message, status=400, **fields):
        super().__init__(status, message)
        self.fields = fields


def require(condition, message, status=400, **fields):
    if not condition:
        raise BrokenRule(message, status, **fields)


class Strict(Provider):
    """A subclass gives `serve(path, seen)`, which returns a `Raw`, and `error_body(refusal)`."""

    key = "test-key-1234"

    def __init__(self):
        super().__init__()
        self.refused = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def answer(self, seen):
        with self._lock:
            self.seen.append(seen)
        try:
            return self.serve(seen.path.partition("?")[0], seen)
        except Refuse as refusal:
            if isinstance(refusal, BrokenRule):
                self.refused.append(refusal.message)
            return as_json(self.error_body(refusal), refusal.status)

    def number(self, seen):
        return next(index for index, each in enumerate(self.seen, 1) if each is seen)


def as_json(value, status=200):
    return Raw([json.dumps(value).encode()], status)


def as_named_events(events):
    return Raw([f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events], 200, EVENTS)


def as_chat_events(events):
    return Raw([*(f"data: {json.dumps(e)}\n\n".encode() for e in events), b"data: [DONE]\n\n"], 200, EVENTS)


def tokens(value):
    """Grows with the prompt, so that a test can tell a true count from an estimate or a constant."""
    return 700 + len(json.dumps(value)) // 4


def uses_of(reply):
    return [] if isinstance(reply, str) else reply if isinstance(reply, list) else [reply]
