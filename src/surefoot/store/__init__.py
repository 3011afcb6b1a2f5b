"""The store: the only code that writes SQL. Start at `core.Store`, which has one attribute a subject."""

from surefoot.records import Graded, Matched, Probed, RunChange
from surefoot.store.core import Store
from surefoot.store.runs import RunFilter, UnknownRunError
from surefoot.store.writer import Writer

__all__ = ["Graded", "Matched", "Probed", "RunChange", "RunFilter", "Store", "UnknownRunError", "Writer"]
