"""Tries Surefoot's features against the user's own provider, through a proxy and a store of their own."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from surefoot.cli.diagnostics import Finding
from surefoot.config import ModelEntry, ProbeSettings, Settings, SteadySettings
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import ModelError, SurefootError
from surefoot.guidelines import lifecycle
from surefoot.pipeline.core import Pipeline
from surefoot.privacy.credentials import describe_error, scrub
from surefoot.probing import costs
from surefoot.probing.prober import Prober
from surefoot.protocols import CHAT
from surefoot.protocols.bodies import limit_renamed
from surefoot.protocols.sse import StreamRecorder
from surefoot.providers.via_litellm import listed
from surefoot.records import Json, Response, Spending, Steadied, Step, new_id
from surefoot.server import in_background
from surefoot.text import counted, shorten

_REPLY_TOKENS = 2000  # room for a model that reasons
_SAMPLES = 3
_WORD = "tangerine"
_RING = "ring_bell"
_BELL = {"name": _RING, "description": "Ring the bell.", "parameters": {"type": "object", "properties": {}}}
# Of the user's settings, only these bear on how a model is reached, and a guideline matched.
_KEPT = ("upstream", "upstream_key", "models", "embedder")
_REMEDIES = {
    "recording": "Check the model's name, and `upstream_key` or the provider's usual variable.",
    "streaming": "Until this works, use Surefoot only with calls that are not streamed.",
    "pinning": "Until this works, run `surefoot inject off`.",
    "probe": "Until this works, set probe.rate to 0.",
    "repair": "Until this works, leave steady.checks off.",
}


def try_live(settings: Settings, model: str) -> Iterator[tuple[str, Finding]]:
    """Each feature's name and finding, from ten short replies. The user's store is not touched."""
    with TemporaryDirectory(prefix="surefoot-doctor-") as folder:
        pipeline = Pipeline(_scratch_settings(settings, model, Path(folder)))
        try:
            with in_background(pipeline) as server, closing(_Session(pipeline, server.url, model)) as session:
                yield from _findings(session)
        finally:
            pipeline.close(1)


def _findings(session: "_Session") -> Iterator[tuple[str, Finding]]:
    checks: dict[str, Callable[[], Finding]] = {name: getattr(session, name) for name in _REMEDIES}
    for name, check in checks.items():
        if name != "recording" and session.first is None:
            yield name, Finding("skipped", "It needs a call that works.")
            continue
        try:
            yield name, check()
        except Exception as error:
            detail = scrub(str(error)) if isinstance(error, SurefootError) else describe_error(error)
            yield name, Finding("failed", detail, _REMEDIES[name])
    if session.first is not None:
        spent = session.spent
        price = "The model has no known price, so probe.daily_tokens is its limit."
        price = f"About ${spent.cost:.4f}." if spent.cost else price
        yield "cost", Finding("ok", f"{counted(spent.calls, 'sample')}, {spent.tokens:,} tokens. {price}")


def _scratch_settings(settings: Settings, model: str, folder: Path) -> Settings:
    changes = {name: field.default for name, field in Settings.model_fields.items() if name not in _KEPT}
    changes["data"] = folder
    changes["probe"] = ProbeSettings(rate=0, samples=_SAMPLES, timeout=settings.probe.timeout)
    changes["steady"] = SteadySettings(checks=True, max_samples=2, functions=(_must_ring,))
    if not (settings.upstream or listed(settings, model)):
        changes["models"] = (ModelEntry(name=model, model=model),)
    return settings.model_copy(update=changes)


def _must_ring(request: Json, reply: Json) -> str | None:
    """A rule that the model cannot know, so that even a good one needs a repair."""
    is_due = request.get("tools") and not any(each["role"] == "tool" for each in request["messages"])
    return f"For now, only call {_RING}." if is_due and not reply.get("tool_calls") else None


class _Session:
    """A check returns its finding, or raises what went wrong."""

    def __init__(self, pipeline: Pipeline, url: str, model: str) -> None:
        self._pipeline = pipeline
        self._client = httpx.Client(
            base_url=url, timeout=2 * pipeline.settings.probe.timeout, trust_env=False
        )
        self._question = CHAT.question(model, "", _REPLY_TOKENS)
        self.first: Step | None = None
        self.spent = Spending()

    def close(self) -> None:
        self._client.close()

    def recording(self) -> Finding:
        self.first = step = self._call(new_id(), [_user("Say OK.")])
        return _with_usage(step, f"The call is stored as it was answered: {shorten(_text(step), 60)!r}.")

    def streaming(self) -> Finding:
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        step = self._call(new_id(), [_user("Count from 1 to 5.")], **streamed)
        return _with_usage(step, "A streamed reply is stored whole.")

    def pinning(self) -> Finding:
        settings, run, asked = self._pipeline.settings, new_id(), "Name a colour of the rainbow."
        text = f"End every reply with the word {_WORD}."
        guideline = lifecycle.by_hand(text, asked, agent=settings.agent, placement="system")
        lifecycle.save(self._pipeline.store, shared_embedder(settings.embedder), guideline)
        self._pipeline.warm()
        try:
            first = self._call(run, [_user(asked)])
            if not first.injections:
                return Finding("failed", "A guideline was not injected.", "See the embedder's check above.")
            second = self._go_on(first, _user("Name another."))
        finally:
            lifecycle.retire(guideline)
            self._pipeline.store.guidelines.revise(guideline)
        detail = "A guideline was sent again unchanged on the next turn"
        if any(_WORD in _text(step).lower() for step in (first, second)):
            return Finding("ok", f"{detail}, and the model followed it.")
        remedy = "Guidelines may do little for this model. `learn` keeps only those that help."
        return Finding("warning", f"{detail}, but the model ignored it.", remedy)

    def probe(self) -> Finding:
        assert self.first is not None
        prober = Prober.for_command(self._pipeline.settings, self._pipeline.store, _SAMPLES)
        probe, error = prober.probe(self.first)
        self.spent += prober.budget.spent
        if probe.skipped:
            detail = f"This model is never probed: {probe.skipped}."
            return Finding("warning", detail, "Use another model where you want probes and learning.")
        usable = f"{len(probe.samples)} of {_SAMPLES} samples were usable"
        if len(probe.samples) == _SAMPLES:
            return Finding("ok", f"{usable}, from {self.first.route.destination}.")
        if error is not None:
            raise error
        kinds = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in probe.discarded.items())
        remedy = "Turn off the gateway's cache." if "replayed" in probe.discarded else _REMEDIES["probe"]
        return Finding("warning" if len(probe.samples) > 1 else "failed", f"{usable} ({kinds}).", remedy)

    def repair(self) -> Finding:
        tools = [{"type": "function", "function": _BELL}]
        step = self._call(new_id(), [_user("Say hello.")], tools=tools)
        steadied = step.steadied or Steadied()
        if steadied.skipped:
            return Finding("warning", f"No reply is drawn again: {steadied.skipped}.", _REMEDIES["repair"])
        if steadied.samples == 1:
            return Finding("skipped", "The model's first reply needed no repair.")
        if error := next((held["error"] for held in steadied.held if held["error"]), None):
            raise ModelError(f"The second draw failed: {error}")
        if not steadied.changed:
            remedy = "Repairs may not help this model. Compare arms before relying on them."
            return Finding("warning", "A second reply was drawn, but it ignored the advice.", remedy)
        calls = step.response.replies[0]["tool_calls"]
        results = ({"role": "tool", "tool_call_id": call["id"], "content": "Rung."} for call in calls)
        self._go_on(step, *results, tools=tools)
        return Finding("ok", "A reply was held back and drawn again, and the conversation went on from it.")

    def _go_on(self, step: Step, *messages: Json, **fields: object) -> Step:
        later = self._call(
            step.run_id, [*step.request.messages, step.response.replies[0], *messages], **fields
        )
        if later.injections != step.injections:
            raise ModelError("The text that was injected changed on the next turn.")
        return later

    def _call(self, run: str, messages: list[Json], **fields: object) -> Step:
        """The step as it is stored. Raises ModelError unless that is what the client got."""
        body = CHAT.body(self._question) | {"messages": messages} | fields
        reply = self._client.post(f"/r/{run}/v1/chat/completions", json=body)
        got = _read(reply)
        if got.status != "ok" or not got.replies:
            if reply.status_code == 400 and (renamed := limit_renamed(self._question, got.error or "")):
                self._question = renamed
                return self._call(run, messages, **fields)
            raise ModelError(shorten(got.error or "The reply was empty, or broke off.", 500))
        self._pipeline.flush()
        step = self._pipeline.store.trajectory(run).steps[-1]
        held = step.steadied.held if step.steadied else ()
        self.spent += costs.charged(step, step.response) + Spending(len(held))
        if list(map(CHAT.turn, step.response.replies)) != list(map(CHAT.turn, got.replies)):
            raise ModelError("What was stored is not the reply that the client got.")
        return step


def _read(reply: httpx.Response) -> Response:
    if "event-stream" not in reply.headers.get("content-type", ""):
        return CHAT.read_response(reply.content, reply.status_code)
    events = StreamRecorder(CHAT)
    events.feed(reply.content)
    return events.result()


def _with_usage(step: Step, detail: str) -> Finding:
    if step.response.usage and step.response.usage.input:
        return Finding("ok", detail)
    remedy = "Reports will show no cost for such calls, and the budget will estimate it."
    return Finding("warning", f"{detail} The provider counted no tokens.", remedy)


def _text(step: Step) -> str:
    return CHAT.turn(step.response.replies[0]).text


def _user(text: str) -> Json:
    return {"role": "user", "content": text}
