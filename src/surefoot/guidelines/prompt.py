"""The text that a model sees."""

import math
import re
from collections.abc import Iterable, Sequence

from surefoot.records import Guideline
from surefoot.text import shorten

# Room for a primer.
MAX_CHARACTERS = 2000
_QUOTED_CHARACTERS = 300
_BLOCK_TAG = re.compile(r"<(?=[\s/]*+guidelines)", re.IGNORECASE)


def as_injected(guidelines: Sequence[Guideline]) -> str:
    """A procedure quotes no user, and a small model heeds it far more often outside the block."""
    quoting = [each.text for each in guidelines if each.form != "procedure"]
    procedures = [each.text for each in guidelines if each.form == "procedure"]
    return "\n\n".join([block(quoting), *procedures] if quoting else procedures)


def block(texts: Iterable[str]) -> str:
    """Guidelines in a block that none of them can close."""
    lines = "\n".join(f"- {_BLOCK_TAG.sub('‹', text)}" for text in texts)  # noqa: RUF001
    return f"<guidelines>\n{lines}\n</guidelines>"


def from_evidence(situation: str, decision: str) -> str:
    quoted, response = shorten(situation, _QUOTED_CHARACTERS), shorten(decision, 2 * _QUOTED_CHARACTERS)
    return f'For requests of the same kind as "{quoted}", the correct response is "{response}"'


def from_examples(examples: Iterable[tuple[str, str]]) -> str:
    """From situations, each with the decision that passed there."""
    shown = (
        f"{_in_lines(situation)}\n{shorten(decision, 2 * _QUOTED_CHARACTERS)}"
        for situation, decision in examples
    )
    return "\n\n".join(["Examples of correct responses:", *shown])


def _in_lines(situation: str) -> str:
    """Laid out as the model met it, but for blank lines, which part one example from the next."""
    text = "\n".join(line.strip() for line in situation.splitlines() if line.strip())
    half = _QUOTED_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]} … {text[-half:]}"


def estimated_tokens(text: str) -> int:
    """On the high side for English and about right for other scripts, with no tokenizer to load."""
    return math.ceil(len(text.encode(errors="replace")) / 3.5)
