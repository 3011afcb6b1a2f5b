"""The text that a model sees."""

import math
import re
from collections.abc import Iterable, Sequence

from surefoot.records import Guideline

MAX_CHARACTERS = 2000  # of one guideline, with room for few-shot examples
# Of a recorded situation and a recorded decision, where a guideline quotes them.
QUOTED_SITUATION = 300
QUOTED_DECISION = 600
_BLOCK_TAG = re.compile(r"<(?=[\s/]*+guidelines)", re.IGNORECASE)


def as_injected(guidelines: Sequence[Guideline]) -> str:
    inside = [each.text for each in guidelines if each.kind.in_block]
    outside = [each.text for each in guidelines if not each.kind.in_block]
    return "\n\n".join([block(inside), *outside] if inside else outside)


def block(texts: Iterable[str]) -> str:
    """Guidelines in a block that none of them can close."""
    lines = "\n".join(f"- {_BLOCK_TAG.sub('‹', text)}" for text in texts)  # noqa: RUF001
    return f"<guidelines>\n{lines}\n</guidelines>"


def why_too_long(guideline: Guideline, max_tokens: int) -> str | None:
    """`max_tokens` is the setting `inject.max_tokens`."""
    if (size := estimated_tokens(block([guideline.text]))) <= max_tokens:
        return None
    return (
        f"It takes about {size:,} tokens, and `inject.max_tokens` allows {max_tokens:,} in a conversation, "
        "so it is never injected. Shorten it, or raise that setting."
    )


def estimated_tokens(text: str) -> int:
    """On the high side for English and about right for other scripts, with no tokenizer to load."""
    return math.ceil(len(text.encode(errors="replace")) / 3.5)
