"""Data inside a reply: finding it, parsing it, and telling free text from exact values."""

import ast
import functools
import json
import re
import warnings
from collections.abc import Hashable, Iterator
from typing import Any

# Deeper data is compared as text, which keeps every recursive walk far from Python's limit.
MAX_DEPTH = 64
# Python's parser takes about a hundred times its input in memory.
MAX_PYTHON_CHARACTERS = 200_000

_STRUCTURE = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[\[\]{}]')
_OPENING = re.compile(r"""\{\s*+["'}]|^[ \t]*+\[|(?<=: )\[|(?<= )\[(?=["{])""", re.MULTILINE)
_KEY_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_PLAIN_WORD = re.compile(r"""[("'“‘*]*+(?:[^\W\d_]++[-'’]?)++[)"'”’*.,:;!?]*+|[$€£#]?\d[\d.,:%]*+""")
_CODE_SIGN = re.compile(r"[{}|\\`]|&&|[=<>]|\w\(|(?:^|\s)--?[a-zA-Z]")
SQL = re.compile(
    r"\s*+(?:(?:SELECT|INSERT|UPDATE|DELETE|WITH|CREATE|ALTER|DROP)\s(?=.{0,2000}?\b"
    r"(?:FROM|INTO|SET|TABLE|INDEX|VIEW)\b)|(?i:select\s++(?!(?:the|an?|one|your|any)\s)(?:distinct\s++)?"
    r"[\w.*()]++(?:\s++as\s++\w++)?(?:,|\s++from\s)|insert\s++into\s++\w++\s*+(?:\(|values)"
    r"|delete\s++from\s++\w++\s*+(?:;|where)|update\s++\w++\s++set\s++\w++\s*+=))",
    re.DOTALL,
)


def words_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


# By the last word of an argument's name.
_EXACT_NAMES = words_of(
    "address address1 cmd code command diff expression file filename glob id key name password patch path "
    "pattern regex script selector source sql str street string token url xpath"
)
_PROSE_NAMES = words_of(
    "answer body comment description details explanation feedback instructions justification memo message "
    "note notes prompt q query question reason reply response subject summary task"
)
# Written for a person to read, where a query or a prompt is for the tool to act on.
_MESSAGE_NAMES = words_of(
    "body comment content description details explanation feedback justification memo message note notes "
    "reason reply response subject summary text"
)
_REASONING_NAMES = words_of("rationale reasoning scratchpad thinking thought thoughts")
_EXPLAINING_NAMES = words_of("analysis explanation justification reason reasons why")


def last_word(name: str) -> str:
    """The last word of an argument's name, in lower case: "id" for `orderId`."""
    words = _KEY_WORD.findall(name[-40:])
    return words[-1].lower() if words else ""


def is_free_text(name: str, text: str) -> bool:
    """Whether a string under this name is written for a reader rather than for a program."""
    sample, last = text[:2000], last_word(name)
    if last in _EXACT_NAMES or _CODE_SIGN.search(sample) or SQL.match(sample):
        return False
    words = sample.split()
    plain = sum(_PLAIN_WORD.fullmatch(word) is not None for word in words)
    return len(words) >= (2 if last in _PROSE_NAMES else 5) and plain >= 0.6 * len(words)


def is_message(name: str) -> bool:
    return last_word(name) in _MESSAGE_NAMES


def writes_file(arguments: Any) -> bool:
    """Whether a call has a path and the text to put there, in which every character counts."""
    names = set(map(last_word, arguments)) if isinstance(arguments, dict) else set()
    return bool(names & {"path", "file", "filename", "filepath"} and names & {"content", "contents", "text"})


def is_reasoning(name: str, value: Any, *, answer: bool) -> bool:
    """Whether a field only explains the others. A tool acts on its `reason`; an answer just gives one."""
    last = last_word(name)
    if isinstance(value, bool | int | float):
        return False
    if last in _REASONING_NAMES or name.lower().startswith(("reasoning", "thought")):
        return not last.startswith(("effort", "id", "level", "mode"))
    texts = value if isinstance(value, list) else [value]
    return (
        answer
        and last in _EXPLAINING_NAMES
        and any(isinstance(text, str) and " " in text.strip() for text in texts)
    )


@functools.cache
def _quiet_filename() -> str:
    """Warnings about a model's code are not the host's concern, and `catch_warnings` is not thread-safe."""
    name = "<model reply>"
    warnings.filterwarnings("ignore", module=name)
    return name


def parse_python(source: str) -> ast.Module | None:
    if len(source) > MAX_PYTHON_CHARACTERS:
        return None
    try:
        return ast.parse(source, _quiet_filename())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def literal(node: ast.expr) -> Any:
    """The data that a Python expression spells, or ValueError."""
    try:
        return plain_data(ast.literal_eval(node))
    except (TypeError, SyntaxError, RecursionError, MemoryError, OverflowError) as error:
        raise ValueError(str(error)) from None


def parse(text: str, *, lenient: bool = False) -> Any:
    """JSON or, if lenient, a Python literal too. Raises ValueError."""
    try:
        # orjson rounds integers past 64 bits, and long ids must stay apart.
        return plain_data(json.loads(text, strict=not lenient))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except ValueError:
        tree = parse_python(text.strip()) if lenient and text.lstrip()[:1] in "{['" else None
        if tree and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
            return literal(tree.body[0].value)
        raise


def plain_data(value: Any, depth: int = 0) -> Any:
    """A copy made of JSON's types only, or ValueError."""
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {str(key): plain_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item, depth + 1) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"{type(value).__name__} is not JSON")


def find_data(text: str) -> Iterator[tuple[int, int, Any]]:
    """The start, end and value of each outermost object or array in a text, in one pass."""
    # `JSONDecoder.raw_decode` reads no Python literals, and trying it at each opening bracket is far
    # slower on unclosed data: 2.8 s against 0.03 s for 200 kB of `{"a":`.
    position = 0
    while opening := _OPENING.search(text, position):
        depth = 0
        for token in _STRUCTURE.finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                position = token.end()
                break
        else:
            return
        try:
            yield opening.start(), position, parse(text[opening.start() : position], lenient=True)
        except ValueError:
            continue


def frozen(value: Any) -> Hashable:
    """Equal for equal data: 20 is 20.0, true is not 1, and key order is set aside."""
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("list", *map(frozen, value))
    if isinstance(value, bool) or value != value:
        return ("constant", str(value))
    return value  # type: ignore[no-any-return]


def show(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except ValueError:  # an integer too long for Python to print
        return "…"
