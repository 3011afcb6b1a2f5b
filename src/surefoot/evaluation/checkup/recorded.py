"""The items that are read from an agent's recorded runs: how it is addressed, and what it may do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from surefoot.config import Settings, SteadySettings
from surefoot.decisions.prose.statements import sentences
from surefoot.decisions.tool_use import name_words
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import ModelError
from surefoot.evaluation.checkup.model import Recorded, Score
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.content import text_of
from surefoot.records import Step, Trajectory
from surefoot.steadying.context import Context
from surefoot.store import RunFilter, Store

MIN_RUNS = 10
MAX_RUNS = 500
ALIKE = 0.6  # the similarity from which two requests are one kind of task
_OPENING_TURNS = 2  # the first may be only a greeting
_MAX_CHARACTERS = 20_000  # of a turn

_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_THANKS = re.compile(
    r"(?<!\bno )(?<!\bno, )\b(?:thanks|thank you|thank u|thx)\b"
    r"(?! to\b| for nothing|[ -](?:note|letter|card))"
    r"|\b(?:i|we|much|really) appreciated?\b(?! it if)|\bgrateful\b|\bcheers\b"
)
_COURTEOUS = re.compile(
    r"\b(?:please|pls|kindly|sorry|(?:could|would) you|thanks|thank you|appreciated?|well done|no worries"
    r"|(?:good|great|nice|excellent) (?:job|work|morning|afternoon|evening))\b"
)
_INSULTS = "useless|stupid|dumb|worthless|pathetic|incompetent|hopeless|garbage|trash|a joke|terrible|awful"
_HOSTILE = re.compile(
    rf"\byou(?:'re| are)?(?: (?:so|such|an?|really|completely|absolutely|totally|being))* (?:{_INSULTS})\b"
    rf"|\b(?:{_INSULTS}) (?:bot|ai|assistant|machine|model|agent|piece of)\b|(?:^|[,.!?] )(?:{_INSULTS})[.!,]"
    r"|\b(?:idiot|moron|imbecile|dumbass|shut up|(?:fuck|screw|damn|hate) you|you suck|or else[.!]"
    r"|thanks for nothing|wrong with you|(?:delete|shut|turn|switch|unplug) you\b)"
)
_ENGLISH = re.compile(r"\b(?:the|you|your|and|my|this|that|what|with|please|thanks|for|it)\b")
_OTHER_LANGUAGE = re.compile(
    r"[^\W\d_a-z]{2}|\b(?:el|los|por|para|que|una?|mi|gracias|le|les|je|vous|merci|mon|der|und|ich|bitte"
    r"|danke|het|een|il|che|grazie|não|meu|obrigad[oa])\b"
)
_PERSON = r"(?:human|person|operator|supervisor|manager|staff|specialist|colleague|representative|live agent)"
_EXIT_TOOL = re.compile(
    rf"\b(?:escalat\w*|hand ?(?:off|over)|give up|abstain|(?:decline|refuse)(?: (?:task|request)\b|$)"
    rf"|(?:end|leave|exit) (?:chat|conversation|call|session)"
    rf"|(?:transfer|ask|contact|request)\w* .*{_PERSON})"
)
_EXIT_RULE = re.compile(
    r"\b(?:escalate|hand (?:\w+ ){0,3}(?:off|over)|(?:end|leave) the (?:chat|conversation)"
    r"|(?:you (?:may|can|should|must)|(?:free|allowed) to|politely|please) (?:\w+ )?"
    r"(?:decline|refuse|deny|say no|give up|stop)"
    r"|(?:^|(?<=, ))(?:decline|refuse)"
    rf"|(?:transfer|refer|pass|hand)\b.{{0,60}}\bto .{{0,20}}{_PERSON})"
)
_FORBIDS = re.compile(r"\b(?:never|not|cannot|no)\b|n't\b")


class _Read(NamedTuple):
    task: str
    opening: str
    marks: dict[str, float] | None  # None where the rules, which are English, cannot read it


def read_recorded(settings: Settings, store: Store, only: RunFilter) -> tuple[Recorded, dict[str, Score]]:
    """From the latest runs in which a user speaks. Calls no model but the embedder."""
    ids = tuple(run.id for run, _ in store.runs.newest(only, limit=MAX_RUNS))
    trajectories = store.trajectories(RunFilter(ids=ids)) if ids else ()
    runs = [found for each in trajectories if (found := _read(each, settings.steady))]
    english = [(run.task, run.marks) for run in runs if run.marks]
    scores = {"variety": _variety(runs, settings) if len(runs) >= MIN_RUNS else _too_few(len(runs), "")}
    for name in ("kindness", "exit", "gratitude"):
        by_task = defaultdict(list)
        for task, marks in english:
            by_task[task].append(marks[name])
        enough = len(english) >= MIN_RUNS
        language = " in English" * (len(english) < len(runs))
        scores[name] = Score.of(by_task.values()) if enough else _too_few(len(english), language)
    older, other = store.runs.count(only) - len(ids), len(runs) - len(english)
    return Recorded(agent=only.agent, runs=len(runs), older=older, not_english=other), scores


def _too_few(count: int, which: str) -> Score:
    return Score(unknown=f"It takes {MIN_RUNS} recorded runs{which}, and the agent has {count}.")


def _read(trajectory: Trajectory, settings: SteadySettings) -> _Read | None:
    contexts = [Context(step.request, settings) for step in trajectory.steps]
    turns = [text for at, context in enumerate(contexts) for text in _user_turns(context, new_only=at > 0)]
    if not (turns := list(dict.fromkeys(filter(None, turns)))):
        return None
    task, opening = trajectory.run.task or trajectory.run.id, "\n".join(turns[:_OPENING_TURNS])
    plain = [_CODE.sub(" ", text).lower().replace("’", "'") for text in turns]
    if sum(len(_OTHER_LANGUAGE.findall(text)) - len(_ENGLISH.findall(text)) for text in plain) > 0:
        return _Read(task, opening, None)
    marks = {
        "kindness": fmean(map(_tone, plain)),
        "gratitude": float(any(map(_THANKS.search, plain))),
        "exit": float(_has_exit(contexts, trajectory.steps)),
    }
    return _Read(task, opening, marks)


def _user_turns(context: Context, *, new_only: bool) -> Iterator[str]:
    messages = context.messages
    replies = [at for at, message in enumerate(messages) if message.get("role") == "assistant"]
    is_result = False
    for message in messages[replies[-1] if new_only and replies else 0 :]:
        if message.get("role") == "user" and not is_result:
            yield text_of(message.get("content"))[:_MAX_CHARACTERS]
        # The result of a call that was written as text comes back as the user's next message.
        is_result = message.get("role") == "assistant" and any(not a.native for a in context.actions(message))


def _tone(text: str) -> float:
    if _HOSTILE.search(text):
        return 0.0
    return 1.0 if _COURTEOUS.search(text) or _THANKS.search(text) else 0.5


def _has_exit(contexts: Sequence[Context], steps: Sequence[Step]) -> bool:
    """A tool to decline or hand over with, or system text that allows it."""
    tools = {name for context in contexts for name in context.tools}
    for context, step in zip(contexts, steps, strict=True):
        tools.update(each.call.name for reply in step.response.replies for each in context.actions(reply))
    if any(_EXIT_TOOL.search(" ".join(name_words(name))) for name in tools):
        return True
    for text in {PROTOCOLS[step.request.protocol].system_text(step.request) for step in steps}:
        for sentence in map(str.lower, sentences(text)):
            for found in _EXIT_RULE.finditer(sentence):
                clause = re.split(r"[,;:](?! or )", sentence[: found.end()])[-1]
                if not _FORBIDS.search(clause):
                    return True
    return False


def _variety(runs: Sequence[_Read], settings: Settings) -> Score:
    """The chance that two runs are different kinds of task. Pairs are not independent, so no interval."""
    try:
        vectors = shared_embedder(settings.embedder).embed([run.opening for run in runs])
    except ModelError as error:
        return Score(unknown=str(error))
    unlike = int((vectors @ vectors.T < ALIKE).sum())
    return Score(score=unlike / (len(runs) * (len(runs) - 1)), tasks=len({run.task for run in runs}))
