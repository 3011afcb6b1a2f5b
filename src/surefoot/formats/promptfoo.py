"""promptfoo's results, as JSON or JSON Lines. A test is a task, and each provider and prompt an arm."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from surefoot.files import Record, Source, json_row
from surefoot.formats.base import (
    BadRecordError,
    Format,
    Found,
    Options,
    amount,
    count,
    moment,
    new_run,
    parsed,
)
from surefoot.formats.conversations import in_chat_form, is_message
from surefoot.formats.parts import plain_text
from surefoot.formats.repeats import digest_of
from surefoot.formats.transcripts import Transcript
from surefoot.protocols import replies
from surefoot.protocols.values import as_amount, as_object, as_objects, as_text, json_text, type_of
from surefoot.records import CONTROL, Json, Outcome, Response, Step, Trajectory, Usage
from surefoot.text import composed, shorten

_ERROR = 2  # the `failureReason` of a call that failed, rather than an assertion
_PROVIDER = re.compile(r"[a-z][\w-]*:(?:(?:chat|completion|messages|responses):)?(?!//)")

_Column = tuple[str, str]  # provider and prompt


def fits(value: Any) -> bool:
    first = next(iter(as_objects(_summary(value).get("results"))), as_object(value))
    keys = first.keys()
    return {"provider", "prompt", "success", "vars"} <= keys or {"testIdx", "promptIdx"} <= keys


def _summary(value: Any) -> Json:
    return as_object(as_object(value).get("results")) or as_object(value)


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    results: list[tuple[Record, Any]] = []
    for record in records:
        summary = {} if record.problem else _summary(record.value)
        listed = isinstance(summary.get("results"), list)
        held = Record(record.file, None, summary).items("results") if listed else [record]
        for number, each in enumerate(held, 1):
            each.file += f", result {number}" if listed else ""
            results.append((each, summary.get("timestamp")))
    columns = {
        _column(each.value) for each, _ in results if not each.problem and "success" in as_object(each.value)
    }
    if options.arm and len(columns) > 1:
        source.note(f"{source.name} has {len(columns)} pairs of provider and prompt, which --arm merges.")
    for each, time in results:
        yield Found(each, partial(_trajectory, each, time, columns, options))


def _column(result: Any) -> _Column:
    provider, prompt = (as_object(as_object(result).get(name)) for name in ("provider", "prompt"))
    label = as_text(prompt.get("label")) or as_text(prompt.get("display"))
    return as_text(provider.get("label")) or as_text(provider.get("id")), _name(label, label)


def _name(label: str, identity: Any) -> str:
    """Short enough to read. Where the label is cut or does not say it all, a digest keeps names apart."""
    short = composed(shorten(label, 60))
    return short if short == identity else f"{short} #{digest_of(identity).hex()[:8]}".lstrip()


def _trajectory(record: Record, time: Any, columns: set[_Column], options: Options) -> Trajectory:
    row = json_row(record)
    if (passed := row.verdict("success")) is None:
        raise BadRecordError("the result has no 'success'.")
    result, column = record.value, _column(record.value)
    test, response = as_object(result.get("testCase")), as_object(result.get("response"))
    # Not `testIdx`, which differs between the repeats of a test.
    given = as_object(test.get("vars") or result.get("vars"))
    inputs = {
        name: value for name, value in given.items() if not name.startswith("_") and name != "sessionId"
    }
    described = as_text(test.get("description")) or as_text(result.get("description"))
    crashed = result.get("failureReason") == _ERROR or not (passed or result.get("gradingResult"))
    scores = {name: as_amount(value) for name, value in as_object(result.get("namedScores")).items()}
    outcome = Outcome(passed, row.number("score"), metrics={k: v for k, v in scores.items() if v is not None})
    if options.min_score is not None and outcome.score is not None:
        outcome.passed = outcome.score >= options.min_score
    arm = " | ".join(part for n, part in enumerate(column) if len({each[n] for each in columns}) > 1)
    provider = as_text(as_object(result.get("provider")).get("id"))
    milliseconds = amount(result.get("latencyMs"))
    run = new_run(
        task=_name(described or json_text(inputs), [described, inputs, test.get("assert")]),
        arm=arm or CONTROL,
        outcome=outcome,
        error=plain_text(result.get("error")) or None if crashed else None,
        model=(provider[found.end() :] if (found := _PROVIDER.match(provider)) else provider) or None,
        started_at=moment(time),
        cost=amount(result.get("cost")),
        seconds=None if milliseconds is None else milliseconds / 1000,
    )
    prompt = as_object(result.get("prompt"))
    return Trajectory(
        run, [] if response.get("output") is None else _steps(run.model or "", prompt, response)
    )


def _steps(model: str, prompt: Json, given: Json) -> list[Step]:
    config, raw = as_object(prompt.get("config")), prompt.get("raw")
    transcript = Transcript(model, as_objects(config.get("tools")), config)
    chat = isinstance(messages := parsed(raw), list) and messages and all(map(is_message, messages))
    transcript.add(*in_chat_form(messages) if chat else [{"role": "user", "content": raw}])
    tokens = as_object(given.get("tokenUsage"))
    counts = [count(tokens.get(name)) for name in ("prompt", "completion")]
    response = Response(
        finish_reasons=[replies.finish_reason(given.get("finishReason"))],
        usage=Usage(*counts) if any(counts) else None,
        cost=amount(given.get("cost")),
        replayed=given.get("cached") is True,
    )
    output = given["output"]
    if as_objects(output) and all(type_of(as_object(call)) == "function" for call in output):
        output = {"role": "assistant", "tool_calls": output}
    transcript.reply(output if is_message(output) else {"content": plain_text(output)}, response)
    return transcript.steps


FORMAT = Format(fits, read, column_flags=())
