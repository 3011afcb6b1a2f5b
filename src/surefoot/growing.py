"""Carries work over from one request of a conversation to the next, which repeats nearly all of it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count
from typing import Any, TypeVar

T = TypeVar("T")
# By its subject: the messages that were last worked on, and the result for each.
Notes = dict[object, tuple[Sequence[Any], list[Any]]]


class Growing(list[Any]):
    """A request's messages, with the notes of its conversation. No message may be changed."""

    def __init__(self, messages: Iterable[Any], notes: Notes | None = None, size: int = 0) -> None:
        super().__init__(messages)
        self.notes = {} if notes is None else notes
        self.size = size  # of the whole request, in bytes


def mapped(
    messages: Sequence[Any],
    subject: object,
    work: Callable[[Any, T], T],
    start: T,
    notes: Notes | None = None,
) -> list[T]:
    """`work(message, the result before)` for each message but the leading ones that have been done.

    Those are known by identity, from the messages' own notes or else from `notes`. Do not change the list.
    """
    notes = getattr(messages, "notes", {} if notes is None else notes)
    last, results = notes.get(subject, ((), []))
    shared = next(compress(count(), map(operator.is_not, last, messages)), min(len(last), len(messages)))
    results = results[:shared]
    result = results[-1] if results else start
    for message in messages[shared:]:
        results.append(result := work(message, result))
    notes[subject] = tuple(messages), results
    return results
