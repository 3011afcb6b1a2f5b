"""What a tool's name and description say about it, and what its result says about a call."""

import functools
import re
from typing import Literal

from surefoot.decisions.values import words_of
from surefoot.protocols.tools import Tool

Effect = Literal["read", "write", "think"]

_READING = words_of(
    "browse calc calculate calculator cat check compute count describe fetch find get glob grep inspect "
    "list look lookup ls open query read retrieve scroll screenshot search show view visit"
)
_WRITING = words_of(
    "add apply book cancel clear close create delete edit insert make mark modify move post put remove "
    "reset run save send set submit transfer update write"
)
_WRITING_PHRASE = re.compile(r"\bcheck (?:in|out)\b|\bopen (?:account|case|issue|pull|ticket)\b")
_THINKING = words_of("think thinking thought reflect scratchpad sequentialthinking")
_ALWAYS_WRITING = words_of("delete drop purge remove replace revoke")  # never a noun in a read's name
_MAY_WRITE = (
    _WRITING
    | _ALWAYS_WRITING
    | words_of("archive change charge consume execute lock open pay refund reserve")
)
_CLAUSE = re.compile(r"[.,;:\n]|\b(?:and|or|then|also)\b", re.IGNORECASE)
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WORD = re.compile(r"[A-Za-z]+")  # in a sentence, where "PayPal" is no verb
_ERROR = re.compile(
    r"\s*+(?:\w*(?:error|exception) ?:|traceback \(|<tool_use_error>|error (?:execut|call|invok)ing|mcp error"
    r"""|exit code:? [1-9]|\{\s*+["'](?:error["']: ?["'{]|(?:success|ok)["']: ?false))""",
    re.IGNORECASE,
)


def name_words(name: str) -> list[str]:
    """The lower-case words of a name in any of the usual spellings, or of a sentence."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))


@functools.lru_cache(maxsize=1024)
def effect_by_name(name: str) -> Effect | None:
    """By the first known verb in the name. None where it has none."""
    words = name_words(name[-200:])
    if words and words[-1] in _THINKING:
        return "think"
    verb = next((word for word in words if word in _READING or word in _WRITING), None)
    both = {"and", "or"} & set(words) and _WRITING & set(words)  # get_or_create
    if verb in _WRITING or both or _WRITING_PHRASE.search(" ".join(words)):
        return "write"
    return "read" if verb else None


def may_write(tool: Tool) -> bool:
    """A tool is a read only if something says so and nothing says otherwise."""
    hints = tool.annotations or {}
    if isinstance(read_only := hints.get("readOnlyHint"), bool):
        return not read_only
    return _sounds_like_a_write(tool.name[-200:], tool.description[:1000], bool(hints.get("destructiveHint")))


@functools.lru_cache(maxsize=1024)
def _sounds_like_a_write(name: str, description: str, destructive: bool) -> bool:
    name = re.split(r"__|\.", name)[-1]  # without its server or namespace
    if (by_name := effect_by_name(name)) == "think":
        return False
    words, verbs = name_words(name), _leading_verbs(description)
    first = next((word for word in words if word in _READING or word in _MAY_WRITE), None)
    if by_name == "write" or first in _MAY_WRITE or _ALWAYS_WRITING.intersection(words):
        return True
    if destructive or (_MAY_WRITE - {"open"}).intersection(verbs):
        return True
    return by_name is None and not (verbs and verbs[0] in _READING)


def is_error(result: str) -> bool:
    return _ERROR.match(result[:200]) is not None


def _leading_verbs(description: str) -> tuple[str, ...]:
    """The word that opens each clause: "Gets a message and marks it as read" has two."""
    openings = filter(None, map(_WORD.search, _CLAUSE.split(description)))
    return tuple(singular(word[0].lower()) for word in openings)
