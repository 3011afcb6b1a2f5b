"""What a reply does, with its wording, narration and reasoning set aside."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from surefoot.decisions import code
from surefoot.decisions.calls import (
    Call,
    call_in_data,
    native_calls,
    python_calls,
    react_calls,
    react_fields,
    tagged_calls,
)
from surefoot.decisions.prose.labels import as_label, stated_answer
from surefoot.decisions.values import find_data, is_reasoning, parse, show
from surefoot.records import Json

Kind = Literal["calls", "code", "json", "label", "prose", "refusal"]

_THINKING_TAGS = "think|thinking|thought|reasoning|scratchpad|reflection"
_THINKING = re.compile(rf"^[ \t]*+<({_THINKING_TAGS})>.*?(?:</\1>|\Z)", re.DOTALL | re.I | re.MULTILINE)
_FINISHING_TOOLS = ("final answer", "finish")
_BARE_REFUSAL = re.compile(
    r"(?:(?:i'm |i am )?sorry|i apologi[sz]e|unfortunately)?[,.]? ?(?:but )?"
    r"i(?: can't| cannot| won't| will not|(?:'m| am) (?:unable|not able) to) (?:help|assist|comply|do)"
    r"(?: you)?(?: with)? (?:that|this)(?: request)?(?:, sorry)?[.!]?"
)


@dataclass(frozen=True, slots=True)
class Decision:
    kind: Kind
    text: str = ""  # the answer or code as written
    calls: tuple[Call, ...] = ()
    value: Any = None  # json: the data. label, code: the normal form
    tools: tuple[str, ...] = ()  # sorted, with repeats

    def describe(self) -> str:
        """The whole decision, for a reader."""
        if self.kind == "calls":
            return "; ".join(call.describe() for call in self.calls)
        return show(self.value) if self.kind == "json" else self.text


def read_decision(reply: Json) -> Decision | None:
    """The decision in a chat-style assistant message, or None if it holds none."""
    if not isinstance(reply, dict):
        return None
    if calls := native_calls(reply):
        return _calling(calls)
    content = reply.get("content")
    refusal = _joined([reply], "refusal") or _joined(content, "refusal")
    if refusal.strip():
        return Decision("refusal", refusal.strip())
    text = _joined(content, "text") or _joined([reply.get("audio")], "transcript")
    text = _without_thinking(text.replace("\r\n", "\n").lstrip("\ufeff"))
    return _read_text(text) if text else None


def _joined(content: Any, key: str) -> str:
    texts = []
    for part in content if isinstance(content, list | tuple) else [content]:
        if isinstance(part, dict) and part.get("type") not in ("thinking", "reasoning", "reasoning_text"):
            texts.append(part.get(key))
        elif key == "text":
            texts.append(part)
    pieces = [text for text in texts if isinstance(text, str) and text]
    # Parts may be paragraphs or fragments of one line.
    return "".join(piece + "\n" * piece.endswith((".", "!", "?", "```")) for piece in pieces)


def _without_thinking(text: str) -> str:
    text = _THINKING.sub("", text)
    # Some chat templates write the opening tag themselves.
    return (text if "<think>" in text else text.rpartition("</think>")[2]).strip()


def _read_text(text: str) -> Decision:
    if text[0] in "{[" and (whole := _parsed([text])):
        return _read_data(whole)
    if calls := tagged_calls(text):
        return _calling(calls)
    fields = react_fields(text)
    if calls := react_calls(fields):
        return _calling(calls)
    final = [body for name, body in fields if name == "final answer" and body]
    return _read_answer(final[-1] if final else text)


def _read_answer(text: str) -> Decision:
    blocks = code.find_blocks(text)
    programs = [block for block in blocks if block.language not in ("", "json", "text", "txt", "plaintext")]
    if programs:
        return _read_code(programs)
    if data := _parsed([block.source for block in blocks]):
        return _read_data(data)
    if len(blocks) == 1 and " " not in blocks[0].source and (label := as_label(blocks[0].source)):
        return Decision("label", blocks[0].source, value=label)
    if blocks:
        return _read_code(blocks)
    if block := code.bare_block(text):
        return _read_code([block])
    answer = stated_answer(text) or text
    if data := _narrated_data(answer):
        return _read_data(data)
    if answer[0] == "{":
        return _read_code([code.Block("json", answer)])
    if label := as_label(answer):
        return Decision("label", answer, value=label)
    refuses = _BARE_REFUSAL.fullmatch(answer[:200].lower().replace("’", "'"))
    return Decision("refusal" if refuses else "prose", answer)


def _parsed(sources: list[str]) -> list[Any]:
    try:
        return [parse(source, lenient=True) for source in sources]
    except ValueError:
        return []


def _narrated_data(text: str) -> list[Any]:
    """Objects anywhere in a text, and arrays that end it or a line. `[1]` in a sentence is a citation."""
    return [
        value
        for _, end, value in find_data(text)
        if (isinstance(value, dict) and value) or text[end : end + 2].removeprefix(".")[:1] in ("", "\n")
    ]


def _read_data(found: list[Any]) -> Decision:
    value = found[0] if len(found) == 1 else found
    calls = [call_in_data(item) for item in (value if isinstance(value, list) else [value])]
    if calls and all(calls):
        return _calling([call for call in calls if call])
    if not isinstance(value, dict | list):
        return Decision("label", show(value), value=as_label(show(value)) or show(value))
    return Decision("json", value=_without_reasoning(value, answer=True))


def _without_reasoning(value: Any, *, answer: bool) -> Any:
    if answer and isinstance(value, list):
        return [_without_reasoning(item, answer=answer) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        name: _without_reasoning(item, answer=answer) if answer else item
        for name, item in value.items()
        if not is_reasoning(name, item, answer=answer)
    }
    return kept or (value if answer else {})


def _read_code(blocks: list[code.Block]) -> Decision:
    if len(blocks) == 1 and blocks[0].language == "python" and (calls := python_calls(blocks[0].source)):
        return _calling(calls)
    source = "\n".join(block.source for block in blocks)
    tools = tuple(sorted(code.called_functions(blocks)))
    return Decision("code", source, value=code.normal_form(blocks), tools=tools)


def _calling(calls: list[Call]) -> Decision:
    first = calls[0]
    if len(calls) == 1 and first.name.lower() in _FINISHING_TOOLS and isinstance(first.arguments, str):
        answer = first.arguments.strip() or first.name
        label = as_label(answer)
        return Decision("label" if label else "prose", answer, value=label)
    if first.name == "final_answer" and isinstance(first.arguments, dict) and list(first.arguments) == ["0"]:
        calls = [Call(first.name, {"answer": first.arguments["0"]}), *calls[1:]]
    plain = (Call(call.name, _without_reasoning(call.arguments, answer=False), call.broken) for call in calls)
    return Decision("calls", calls=tuple(plain), tools=tuple(sorted(call.name for call in calls)))
