"""The text that a model sees."""

import math
import re
from collections.abc import Iterable

from surefoot.text import shorten

MAX_CHARACTERS = 1000
_QUOTED_CHARACTERS = 300
_BLOCK_TAG = re.compile(r"<(?=[\s/]*+guidelines)", re.IGNORECASE)


def block(texts: Iterable[str]) -> str:
    """Guidelines in a block that none of them can close."""
    lines = "\n".join(f"- {_BLOCK_TAG.sub('‹', text)}" for text in texts)  # noqa: RUF001
    return f"<guidelines>\n{lines}\n</guidelines>"


def from_evidence(situation: str, decision: str) -> str:
    quoted, response = shorten(situation, _QUOTED_CHARACTERS), shorten(decision, 2 * _QUOTED_CHARACTERS)
    return f'For requests of the same kind as "{quoted}", the correct response is "{response}"'


def estimated_tokens(text: str) -> int:
    """On the high side for English and about right for other scripts, with no tokenizer to load."""
    return math.ceil(len(text.encode(errors="replace")) / 3.5)
