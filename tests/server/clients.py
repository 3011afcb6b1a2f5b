"""Ways to talk to a server in tests."""

import re
import subprocess
import sys
import time

import anthropic
import httpx
import openai

from tests.upstream import system, user

STYLES = ("chat", "messages", "responses", "leading", "chained", "chained_leading", "conversation")


def body_for(protocol, text="hi", **more):
    if protocol == "responses":
        return {"model": "m", "input": text, **more}
    return {"model": "m", "messages": [user(text)], "max_tokens": 9, **more}


def eventually(find, seconds=10):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def wait_until_ready(url, seconds=10):
    eventually(lambda: httpx.get(url + "/healthz", timeout=60).status_code == 200, seconds)


class Talk:
    """One conversation through an official SDK. Styles past the first two are ways to use Responses."""

    def __init__(self, style, url, *, stream=False, rules="Be brief.", model="m", **headers):
        self.style, self.url, self.stream, self.rules, self.model = style, url, stream, rules, model
        self.headers = {f"x-surefoot-{name}": value for name, value in headers.items()}
        self.turns = []
        self.previous = None

    def say(self, text):
        options = {"api_key": "caller-key-123", "max_retries": 0, "http_client": None}
        options["default_headers"] = self.headers
        self.turns.append(user(text))
        if self.style == "messages":
            with anthropic.Anthropic(base_url=self.url, **options) as client:
                reply = self._messages(client.messages)
        else:
            with openai.OpenAI(base_url=self.url + "/v1", **options) as client:
                reply = self._chat(client) if self.style == "chat" else self._responses(client)
        self.turns.append({"role": "assistant", "content": reply})
        return reply

    def _messages(self, api):
        ask = {"model": self.model, "max_tokens": 9, "system": self.rules, "messages": self.turns}
        if not self.stream:
            return api.create(**ask).content[0].text
        with api.stream(**ask) as stream:
            return stream.get_final_text()

    def _chat(self, client):
        ask = {"model": self.model, "messages": [system(self.rules), *self.turns], "stream": self.stream}
        reply = client.chat.completions.create(**ask)
        if not self.stream:
            return reply.choices[0].message.content
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply)

    def _responses(self, client):
        ask = {"input": self.turns if self.style in ("responses", "leading") else self.turns[-1:]}
        if self.style.startswith("chained") and self.previous:
            ask["previous_response_id"] = self.previous
        if self.style == "conversation":
            ask["conversation"] = f"conv_{id(self)}"
        if not self.style.endswith("leading"):
            ask["instructions"] = self.rules
        elif "previous_response_id" not in ask:
            ask["input"] = [system(self.rules), *ask["input"]]
        reply = client.responses.create(model=self.model, stream=self.stream, **ask)
        if self.stream:
            reply = next(event.response for event in reply if event.type == "response.completed")
        self.previous = reply.id
        return reply.output_text


class Process:
    """`surefoot serve` as users run it."""

    def __init__(self, *arguments):
        command = [sys.executable, "-m", "surefoot", "serve", "--port", "0", *arguments]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        line = self.process.stderr.readline()
        assert "serving at" in line, line + self.process.stderr.read()
        self.url = re.search(r"http://\S+", line)[0]

    def ready(self):
        wait_until_ready(self.url, 120)
        return self

    def end(self):
        self.process.kill()
        self.process.communicate()
