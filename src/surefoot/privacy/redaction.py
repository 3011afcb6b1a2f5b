"""Takes what the `redact` settings name out of records, before they are stored or spooled."""

import operator
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any, TypeVar

from cachetools import RRCache, cached

from surefoot import forks, jsonio, records
from surefoot.config import RedactSettings
from surefoot.growing import Growing, Notes, mapped
from surefoot.privacy.credentials import REDACTED, without_credentials
from surefoot.records import Finding, Json, Outcome, Probe, Record, Run, Step, Trajectory

R = TypeVar("R")

# These hold a request together, and a replay would be refused without them.
_STRUCTURE = frozenset(
    {"role", "type", "name", "status", "media_type", "signature", "encrypted_content", "conversation"}
    | {"id", "call_id", "tool_call_id", "tool_use_id", "previous_response_id", "previous_message_id"}
)
# An object under one of these is the application's own, where `name` or `id` may be a person's.
_DATA = frozenset({"input", "arguments", "metadata", "variables", "action", "output", "content"})
_PSEUDONYM = re.compile(r"#[0-9a-f]{12}\Z")
_CACHED_BYTES = 2**26
_ENTRY_BYTES = 250


class Redactor:
    """No method changes its argument. What has nothing to remove comes back as the very same object."""

    def __init__(
        self, settings: RedactSettings | None = None, on_failure: Callable[[str], object] = lambda _: None
    ) -> None:
        """`on_failure` is told each time that `redact.function` fails, in words that quote no text."""
        self._settings = settings = settings or RedactSettings()
        self._on_failure = on_failure
        self.active = bool(settings.patterns or settings.function)
        # Conversations take turns, so dropping the least recently used would drop each just before its turn.
        cache = RRCache[bytes, Any](_CACHED_BYTES, random.Random().choice, _size)
        self._changed = cached(cache, _digest, forks.lock())(self._changed_part)
        self._notes: Notes = {}

    def record(self, record: Record) -> Record:
        """A record as it may be stored or spooled: redacted, and without credentials."""
        if isinstance(record, Step):
            record = self.step(record)
        elif isinstance(record, Run):
            record = self.run(record)
        elif isinstance(record, records.Probed):
            record = _with(record, probe=self.probe(record.probe))
        elif isinstance(record, records.Graded):
            record = _with(record, outcome=self.outcome(record.outcome))
        elif isinstance(record, records.RunChange) and self.active:
            record = _with(record, values=self._run_fields(record.values))
        return without_credentials(record)

    def trajectory(self, trajectory: Trajectory) -> Trajectory:
        return Trajectory(self.run(trajectory.run), list(map(self.step, trajectory.steps)))

    def step(self, step: Step) -> Step:
        """Injected text is left alone, since it must be sent again byte for byte."""
        if not self.active:
            return step
        request, response = step.request, step.response
        asked = {name: self._repeated(getattr(request, name)) for name in ("system", "tools")}
        asked |= {"messages": self._messages(request.messages), "params": self._walk(request.params)}
        answered = {name: self._walk(getattr(response, name)) for name in ("replies", "error")}
        redacted = _with(
            step,
            request=_with(request, **asked),
            response=_with(response, **answered),
            probe=step.probe and self.probe(step.probe),
            findings=self.findings(step.findings),
            steadied=step.steadied and _with(step.steadied, held=self._walk(step.steadied.held)),
        )
        return step if redacted is step else replace(redacted, redacted=True)

    def probe(self, probe: Probe) -> Probe:
        return _with(probe, samples=self._walk(probe.samples)) if self.active else probe

    def findings(self, found: tuple[Finding, ...] | None) -> tuple[Finding, ...] | None:
        """A user's own check may quote the conversation, and a model may call a tool anything."""
        redacted = tuple(
            _with(each, **{name: self.text(getattr(each, name)) for name in ("tool", "advice", "procedure")})
            for each in found or ()
        )
        return redacted if found and redacted != found else found

    def outcome(self, outcome: Outcome) -> Outcome:
        return _with(outcome, note=self.text(outcome.note))

    def run(self, run: Run) -> Run:
        if not self.active:
            return run
        fields = self._run_fields({name: getattr(run, name) for name in ("task", "tags", "answer", "error")})
        return _with(run, **fields, outcome=run.outcome and self.outcome(run.outcome))

    def _run_fields(self, values: Json) -> Json:
        ways = {"answer": self.text, "error": self.text, "task": self.label, "tags": self._labels}
        return {name: ways[name](value) if name in ways else value for name, value in values.items()}

    def task(self, about: Json) -> Json:
        """What an eval keeps of one of its tasks."""
        said = about.keys() & {"input", "expected"} if self.active else ()
        return about | {name: self._walk(about[name], data=True) for name in said}

    def label(self, name: str | None) -> str | None:
        """A changed name ends in a hash of the original, since tasks that merged would spoil Pass^k."""
        if name is None or not self._settings.labels or _PSEUDONYM.search(name):
            return name
        if (redacted := self._apply(name)) == name:
            return name
        return f"{redacted}#{sha256(name.encode(errors='replace')).hexdigest()[:12]}"

    def text(self, text: str | None) -> str | None:
        return self._string(text) if text and self.active else text

    def _labels(self, names: Sequence[str]) -> Sequence[str | None]:
        redacted = tuple(map(self.label, names))
        return names if redacted == tuple(names) else redacted

    def _messages(self, messages: list[Json]) -> list[Json]:
        redacted: list[Any] = mapped(messages, self, lambda each, _: self._repeated(each), None, self._notes)
        if all(map(operator.is_, messages, redacted)):
            return messages
        return Growing(redacted, messages.notes) if isinstance(messages, Growing) else list(redacted)

    def _repeated(self, part: Any) -> Any:
        """Every step repeats its system text, tools and messages, so each is looked at once."""
        return part if (changed := self._changed(part)) is None else changed

    def _changed_part(self, part: Any) -> Any:
        """None where it stays as it is, so that the cache need not hold it."""
        redacted = self._walk(part)
        return None if redacted is part else redacted

    def _walk(self, value: Any, *, data: bool = False) -> Any:
        """In `data`, such as a tool's arguments, numbers and keys count as text too."""
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, list):
            items = [self._walk(item, data=data) for item in value]
            return value if all(map(operator.is_, value, items)) else items
        if isinstance(value, dict):
            return self._object(value, data=data)
        if data and type(value) in (int, float) and (text := self._apply(str(value))) != str(value):
            return text
        return value

    def _object(self, value: Json, *, data: bool) -> Json:
        redacted, changed = {}, False
        for key, item in value.items():
            is_speaker = key == "name" and value.get("role") == "user"
            if not data and key in _STRUCTURE and isinstance(item, str) and not is_speaker:
                redacted[key] = item
                continue
            name = self._apply(key) if data and isinstance(key, str) else key
            if name in redacted:
                name = f"{name} {len(redacted)}"
            redacted[name] = self._walk(item, data=data or (key in _DATA and isinstance(item, dict)))
            changed = changed or name != key or redacted[name] is not item
        return redacted if changed else value

    def _string(self, text: str) -> str:
        """Tool arguments and results are JSON as text, which should stay JSON and hide nothing in escapes."""
        redacted = self._apply(text)
        if ("\\" in text or redacted != text) and (parsed := _parsed(text)) is not None:
            if "\\" not in text and _parsed(redacted) is not None:
                return redacted
            if (inner := self._walk(parsed, data=True)) is not parsed:
                # A pattern may also span a key and its value.
                return self._apply(jsonio.dumps(inner).decode())
        return text if redacted == text else redacted

    def _apply(self, text: str) -> str:
        for pattern in self._settings.patterns:
            text = pattern.sub(lambda found: found[0] and REDACTED, text)
        if (function := self._settings.function) is None or not text:
            return text
        try:
            if isinstance(result := function(text), str):
                return result
            problem = f"returned {type(result).__name__}"
        except Exception as error:
            problem = f"raised {type(error).__name__}"  # its message may quote the text
        self._on_failure(f"redact.function {problem}; the text is withheld")
        return REDACTED


def _digest(part: Any) -> bytes:
    return sha256(jsonio.dumps(part)).digest()


def _size(part: Any) -> int:
    return _ENTRY_BYTES + len(jsonio.dumps(part))


def _parsed(text: str) -> Any:
    try:
        return jsonio.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except ValueError:
        return None


def _with(record: R, **fields: Any) -> R:
    same = all(value is getattr(record, name) for name, value in fields.items())
    return record if same else replace(record, **fields)  # type: ignore[type-var]
