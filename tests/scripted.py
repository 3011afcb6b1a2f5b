"""A scripted model as a plain function, for tests that need no socket."""

from tests.upstream import says


class Model:
    """Shaped like `litellm.completion`. `script(messages)` gives text or a message, or raises."""

    def __init__(self, script=lambda messages: "ok"):
        self.script = script
        self.seen = []

    def __call__(self, *, model="m", messages, **_):
        self.seen.append(messages)
        reply = self.script(messages)
        message = says(reply) if isinstance(reply, str) else reply
        return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


def asker(sf, model):
    """A function from messages to the reply, through Surefoot."""
    complete = sf.wrap(model)
    return lambda *messages: complete(model="m", messages=list(messages))["choices"][0]["message"]
