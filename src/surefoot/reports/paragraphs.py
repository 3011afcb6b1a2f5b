"""Running text in a terminal."""

from __future__ import annotations

import textwrap

from rich.text import Text

from surefoot.terminal import console
from surefoot.text import printable


def paragraph(text: str, style: str = "", label: str = "") -> Text:
    """Text that wraps clear of its label, and never within a flag."""
    lines = textwrap.wrap(
        printable(text),
        max(console().width, 40),
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_on_hyphens=False,
    )
    return Text("\n".join(lines), style)
