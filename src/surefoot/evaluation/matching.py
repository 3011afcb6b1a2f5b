"""Graders that compare the answer with the expected value."""

from __future__ import annotations

import json
import re
import sys
from decimal import Decimal
from typing import Any, ClassVar

from surefoot import jsonio
from surefoot.evaluation.grading import Answer, Grader, GraderError, Services, as_text
from surefoot.evaluation.process import run_command
from surefoot.files.json_records import too_deep
from surefoot.records import Outcome
from surefoot.text import composed

REGEX_SECONDS = 10.0

# Spreadsheets and models both write no-break spaces, which nobody can see.
_PLAIN_SPACES = str.maketrans("\xa0\u202f", "  ")
_FENCED = re.compile(r"```[\w-]*[ \t]*\n(.*)```", re.DOTALL)
_SEPARATORS = re.compile(r"[,;\n]")
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_SEARCH = "import json,re,sys; p,f,t=json.load(sys.stdin); print(int(bool(re.search(p,t,f))))"


class Matcher(Grader):
    mechanical: ClassVar[bool] = True

    ignore_case: bool = False

    def check(self, expected: Any) -> None:
        if expected is None:
            raise ValueError("its grader needs an expected value")

    def ideal(self, expected: Any) -> str | None:
        return as_text(expected).strip()

    def _tidy(self, text: str) -> str:
        text = composed(text).replace("\r\n", "\n").translate(_PLAIN_SPACES).strip()
        return text.casefold() if self.ignore_case else text


class Exact(Matcher):
    def check(self, expected: Any) -> None:
        super().check(expected)
        if isinstance(expected, dict | list):
            raise ValueError("its expected value is not text. Quote it, or use the json or set grader")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        given, expected = self._tidy(answer.text), answer.expected
        if given == self._tidy(as_text(expected)):
            return Outcome(True)
        # JSON does not keep a number's spelling: 1.10 has become 1.1 by now.
        return Outcome(isinstance(expected, float) and _same(_parse(given), expected))


class Contains(Matcher):
    """With a list, every item."""

    def check(self, expected: Any) -> None:
        super().check(expected)
        if isinstance(expected, dict) or not all(self._parts(expected) or [""]):
            raise ValueError("the contains grader needs text, or a list of texts, that is not empty")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        given = self._tidy(answer.text)
        return Outcome(all(part in given for part in self._parts(answer.expected)))

    def ideal(self, expected: Any) -> str | None:
        return " ".join(self._parts(expected))

    def _parts(self, expected: Any) -> list[str]:
        return [
            self._tidy(as_text(part)) for part in (expected if isinstance(expected, list) else [expected])
        ]


class Regex(Matcher):
    def check(self, expected: Any) -> None:
        if not isinstance(expected, str) or not expected.strip():
            raise ValueError("the regex grader needs a pattern, in quotes, as the expected value")
        try:
            re.compile(expected)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"its pattern is not valid ({error})") from None

    def grade(self, answer: Answer, services: Services) -> Outcome:
        """In a process of its own, since a search that backtracks cannot be interrupted in this one."""
        pattern, text = (composed(each.strip()) for each in (answer.expected, answer.text))
        ended = run_command(
            [sys.executable, "-I", "-S", "-c", _SEARCH],
            stdin=json.dumps([pattern, re.IGNORECASE if self.ignore_case else 0, text]),
            variables={},
            folder=None,
            timeout=REGEX_SECONDS,
            stopping=services.stopping,
        )
        if ended.failure:
            raise GraderError(f"The pattern could not be matched. {ended.failure}")
        return Outcome(ended.output.strip() == "1")

    def ideal(self, expected: Any) -> str | None:
        return None


class Json(Grader):
    mechanical: ClassVar[bool] = True

    def check(self, expected: Any) -> None:
        if expected is None or _parse(as_text(expected)) is _INVALID:
            raise ValueError("the json grader needs an expected value that is valid JSON")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        if (given := _parse(answer.text)) is _INVALID:
            return Outcome(False, note="The answer is not JSON.")
        return Outcome(_same(given, _parse(as_text(answer.expected))))

    def ideal(self, expected: Any) -> str | None:
        return json.dumps(jsonio.loads(_unfenced(as_text(expected))), sort_keys=True, ensure_ascii=False)


class Set(Matcher):
    def check(self, expected: Any) -> None:
        if expected is None or isinstance(expected, dict):
            raise ValueError("the set grader needs a list of expected items; write [] for none")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        wanted = self._items(as_text(answer.expected), _SEPARATORS)
        # Where an expected item holds a comma, only lines can part the answer's.
        parting = re.compile("\n") if any(map(_SEPARATORS.search, wanted)) else _SEPARATORS
        given = self._items(answer.text, parting)
        hits = len(given & wanted)
        precision = hits / len(given) if given else float(not wanted)
        recall = hits / len(wanted) if wanted else 1.0
        score = 2 * hits / (len(given) + len(wanted)) if given or wanted else 1.0
        return Outcome(given == wanted, score, metrics={"precision": precision, "recall": recall})

    def ideal(self, expected: Any) -> str | None:
        return as_text(sorted(self._items(as_text(expected), _SEPARATORS)))

    def _items(self, text: str, parting: re.Pattern[str]) -> set[str]:
        if isinstance(_parse(text), list):
            items = list(map(as_text, json.loads(_unfenced(text))))
        else:
            items = [_BULLET.sub("", item.strip()) for item in parting.split(_unfenced(text))]
        return set(map(self._tidy, items)) - {""}


_INVALID = object()


def _unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced else text


def _parse(text: str) -> Any:
    """Decimals are kept exact, so that two that differ in a late digit do not round to one float."""
    try:
        value = json.loads(composed(_unfenced(text)), parse_float=Decimal)
    except (ValueError, RecursionError, ArithmeticError):
        return _INVALID
    return _INVALID if too_deep(value) else value


def _same(given: Any, wanted: Any) -> bool:
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_same(given[key], wanted[key]) for key in given)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_same, given, wanted))
    if isinstance(wanted, float):
        wanted = Decimal(repr(wanted))
    return isinstance(given, bool) == isinstance(wanted, bool) and bool(given == wanted)
