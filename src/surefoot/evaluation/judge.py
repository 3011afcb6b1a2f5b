"""A model as a grader: an anchored rubric, reasoning first, and no guess where it gives no score."""

import re
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any, Self

from pydantic import Field, model_validator

from surefoot.errors import ModelError
from surefoot.evaluation.graders import Answer, Grader, GraderError, Services, as_text
from surefoot.evaluation.pool import StoppedError
from surefoot.protocols import CHAT
from surefoot.providers import provider_for
from surefoot.records import Outcome, Response, Spending
from surefoot.text import shorten

# Tokens allowed on each try. A reasoning model can use up the first before it writes a word.
MAX_TOKENS = (1024, 4096, 16384)
PAUSE_SECONDS = 1.0

_PROMPT = Template((files("surefoot.evaluation") / "judge.md").read_text(encoding="utf-8"))
_NOT_RETRIED = (400, 401, 402, 403, 404, 422)
_MARKS = r"[\s*_`\"']*"
_SCORE = re.compile(
    rf"\bscore{_MARKS}[:=]{_MARKS}(-?\d{{1,3}})(?:\.0)?(?:\s*(?:/|out of)\s*(\d{{1,3}}))?[\s*_`\"'.}}]*$",
    re.IGNORECASE | re.MULTILINE,
)
_PASS_OR_FAIL = {0: "The answer does not meet the rubric, or only in part.", 1: "The answer meets it fully."}


@dataclass(slots=True)
class Judgement:
    score: int | None = None
    reasoning: str = ""
    unusable: list[str] = field(default_factory=list)  # a try each: empty, cut_off, unparsable or failed
    error: ModelError | None = None
    cached: bool = False
    spent: Spending = field(default_factory=Spending)


class Judge(Grader):
    rubric: str = Field(min_length=1)
    anchors: dict[int, str] = Field(_PASS_OR_FAIL, min_length=2)
    pass_score: int | None = None  # by default, the highest
    model: str | None = None

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not -100 <= self.lowest < self.highest <= 100:
            raise ValueError("anchors must lie between -100 and 100")
        if self.pass_score is not None and not self.lowest < self.pass_score <= self.highest:
            raise ValueError(f"pass_score must be above {self.lowest} and at most {self.highest}")
        return self

    @property
    def lowest(self) -> int:
        return min(self.anchors)

    @property
    def highest(self) -> int:
        return max(self.anchors)

    def passes(self, score: int) -> bool:
        return score >= (self.highest if self.pass_score is None else self.pass_score)

    def check(self, expected: Any) -> None:
        if not self.model:
            raise ValueError("its judge has no model. Give it a `model`, or pass --judge-model")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        found = self.judge(answer, services)
        if found.score is None:
            tries = ", ".join(found.unusable).replace("_", " ")
            raise GraderError(f"The judge gave no score ({tries}). {found.error or ''}".strip())
        scaled = (found.score - self.lowest) / (self.highest - self.lowest)
        return Outcome(self.passes(found.score), scaled, note=found.reasoning[-2000:])

    def judge(self, answer: Answer, services: Services) -> Judgement:
        """Up to three calls, which the ledger counts. An unusable reply is retried with more tokens."""
        assert services.settings is not None
        assert services.store is not None
        provider, prompt = provider_for(services.settings), self._prompt(answer)
        found = Judgement()
        for attempt in range(len(MAX_TOKENS)):
            if services.stopping.wait(PAUSE_SECONDS * attempt if found.error else 0):
                raise StoppedError
            try:
                response = provider.send(
                    CHAT.question(self.model or "", prompt, MAX_TOKENS[found.spent.calls])
                )
            except ModelError as error:
                found.error = error
                found.unusable.append("failed")
                if error.status in _NOT_RETRIED:
                    break
                continue
            usage = response.usage
            spent = Spending(1, usage.input + usage.output if usage else 0, response.cost)
            services.store.ledger.add("judge", spent)
            found.spent, found.error, found.cached = found.spent + spent, None, response.replayed
            if (flaw := self._read(response, answer, found)) is None:
                break
            found.unusable.append(flaw)
        return found

    def _read(self, response: Response, answer: Answer, found: Judgement) -> str | None:
        """Fills in the score, or says what is wrong with the reply."""
        text = CHAT.turn(response.replies[0]).text.strip() if response.replies else ""
        if response.status != "ok" or {"length", "content_filter"} & set(response.finish_reasons):
            return "cut_off"
        if not text:
            return "empty"
        stated = _stated_score(text, answer)
        if not stated or not self.lowest <= int(stated[1]) <= self.highest:
            return "unparsable"
        if stated[2] and int(stated[2]) != self.highest:
            return "unparsable"
        found.score, found.reasoning = int(stated[1]), text
        return None

    def _prompt(self, answer: Answer) -> str:
        # An answer cannot hold its own hash, so it cannot close its tag.
        mark = sha256(answer.text.encode(errors="replace")).hexdigest()[:8]
        reference = f"\n<reference-{mark}>\n{as_text(answer.expected)}\n</reference-{mark}>\n"
        anchors = [f"{score}: {shorten(text, 5000)}" for score, text in sorted(self.anchors.items())]
        return _PROMPT.substitute(
            mark=mark,
            input=answer.input,
            reference="" if answer.expected is None else reference,
            answer=answer.text.strip(),
            rubric=self.rubric.strip(),
            anchors="\n".join(anchors),
            lowest=self.lowest,
            highest=self.highest,
        )


def _stated_score(reply: str, answer: Answer) -> re.Match[str] | None:
    """The one at the end or, since some models explain afterwards, the only one."""
    scores = list(_SCORE.finditer(reply))
    if scores and scores[-1].end() == len(reply):
        return scores[-1]
    # One that is mentioned on the way may be quoted from an answer that asks for it.
    may_be_quoted = re.search(r"score\W{0,10}\d", f"{answer.input} {answer.text}", re.IGNORECASE)
    return scores[0] if len(scores) == 1 and not may_be_quoted else None
