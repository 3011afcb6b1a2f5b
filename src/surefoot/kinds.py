"""The kinds of guideline. A new one is a module in `learning/kinds`, and a line in `KINDS`."""

from typing import NamedTuple


class Kind(NamedTuple):
    """All that selection, injection and the views know of a kind."""

    label: str
    module: str  # in `learning.kinds`. Its `Learner` learns and rechecks such guidelines.
    aim: str = "the preferred decision"  # what its trial counts
    any_cue: bool = False  # it is not tied to the kind of step that it was tried on
    one_version: bool = False  # it holds only for the model and system prompt of its trial
    calls_first: bool = False  # its `action`, if it has one, is a tool to call before any other
    in_block: bool = True  # it is sent inside the <guidelines> block, as text that quotes users must be
    model_written: bool = False
    many_decisions: bool = False  # it shows several, so it contradicts no guideline that favours one


# By the `form` that is stored. Each step is offered to the modules in this order.
KINDS = {
    # A procedure quotes no user, and a small model heeds it far more often outside the block.
    "procedure": Kind(
        "procedure", "procedures", aim="a reply that passes the checks", calls_first=True, in_block=False
    ),
    "conditional": Kind("conditional", "conditional", one_version=True, model_written=True),
    "primer": Kind("few-shot examples", "few_shot", one_version=True, many_decisions=True),
    "advice": Kind("advice", "rules", model_written=True),
    "written": Kind("written", "rules", model_written=True),
    "evidence": Kind("evidence", "rules"),
    "manual": Kind("manual", "rules", any_cue=True),
}
