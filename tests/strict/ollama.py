"""Ollama's OpenAI-compatible chat completions."""

from tests.strict.base import require
from tests.strict.openai import OpenAI


class Ollama(OpenAI):
    """Takes any key, and ignores `n` and unknown fields.

    `models` gives each model's SYSTEM from its Modelfile, which applies unless the request opens with a
    system message. As in older releases, streamed calls come whole and all have index 0; `call_ids` off also
    leaves their ids empty, as Gemini's compatible route does.
    """

    def __init__(self):
        super().__init__()
        self.models = {"llama3.2": None, "pirate": "You are a pirate."}
        self.call_ids = True

    def error_body(self, refusal):
        kind = {400: "invalid_request_error", 404: "not_found_error"}.get(refusal.status, "api_error")
        return {"error": {"message": refusal.message, "type": kind, "param": None, "code": None}}

    def check_key(self, headers):
        pass

    def read_chat(self, body):
        messages = body.get("messages")
        require(messages, "[] is too short - 'messages'")
        require(body.get("model") in self.models, f"model '{body.get('model')}' not found", 404)
        if (own := self.models[body["model"]]) and messages[0]["role"] != "system":
            return [{"role": "system", "content": own}, *messages]
        return messages

    def choices(self, body):
        return 1

    def chunks(self, body, head, choices, usage):
        chunks = super().chunks(body, head, choices, usage)
        for choice in (choice for chunk in chunks for choice in chunk["choices"]):
            for call in choice["delta"].get("tool_calls", ()):
                call.update(index=0, id=call["id"] if self.call_ids else "")
        return chunks
