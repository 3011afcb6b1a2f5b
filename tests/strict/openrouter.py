"""OpenRouter's chat completions."""

import json

from tests.strict.base import require
from tests.strict.openai import OpenAI


class OpenRouter(OpenAI):
    """Ignores `n` and unknown fields, and always ends a stream with its usage.

    `presets` gives each preset's fields, which may hold a `model`, `tools` and `cache_enabled`.
    `searches` counts the calls that ran a server tool, and `retained` those not routed for zero retention.
    """

    def __init__(self):
        super().__init__()
        self.url = self.origin + "/api/v1"
        self.presets = {}
        self.searches = self.retained = 0
        self._cache = {}

    def error_body(self, refusal):
        return {"error": {"code": refusal.status, "message": refusal.message}}

    def serve(self, path, seen):
        self.check_key(seen.headers)
        require(path == "/api/v1/chat/completions", "Not Found", 404)
        body = self._with_preset(seen.body)
        switch = seen.headers.get("x-openrouter-cache")
        caches = switch == "true" if switch else body.get("cache_enabled")  # Cache-Control has no say
        if caches and seen.content in self._cache:
            return _with_cache_status(self._cache[seen.content], "HIT")
        tools = [tool.get("type", "") for tool in body.get("tools") or ()]
        self.searches += bool(body.get("plugins")) or any(kind.startswith("openrouter:") for kind in tools)
        self.retained += not (body.get("provider") or {}).get("zdr")
        reply = self.chat(seen, body)
        if caches and reply.status == 200:
            self._cache[seen.content] = reply
            return _with_cache_status(reply, "MISS")
        return reply

    def _with_preset(self, body):
        model, _, name = body.get("model", "").partition("@preset/")
        name = name or body.get("preset", "").removeprefix("@preset/")
        if not name:
            return body
        require(name in self.presets, f"Preset {name} not found", 404)
        preset = self.presets[name]
        tools = [*preset.get("tools", ()), *body.get("tools", ())]
        return preset | body | {"model": model or preset.get("model"), "tools": tools}

    def check_fields(self, body, known):
        require("/" in (body.get("model") or ""), f"{json.dumps(body.get('model'))} is not a valid model ID")

    def choices(self, body):
        return 1

    def chunks(self, body, head, choices, usage):
        last = {"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}
        return [*super().chunks({}, head, choices, usage), head | {"choices": [last], "usage": usage}]


def _with_cache_status(reply, status):
    return reply._replace(headers=reply.headers | {"x-openrouter-cache-status": status})
