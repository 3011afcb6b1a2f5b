"""How the pytest plugin tells the wrapper which run a test's calls belong to."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.runs import Labels
from surefoot.records import Run


class Tested:
    """One run of a test. Each `Surefoot` that it calls keeps its own settings, guidelines and store."""

    # Not a context variable, which the agent's threads would not see. A process runs one test at a time.
    current: ClassVar[Tested | None] = None

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.runs: dict[Pipeline, Run] = {}

    def run_in(self, pipeline: Pipeline) -> Run:
        if pipeline not in self.runs:
            run, mode = pipeline.runs.open(self.labels), None
            with pipeline.counters.guard("store"):
                mode = pipeline.store.switch.read().mode
            # Treated as live traffic is, except that no draw may set one run of a test apart from the next.
            pipeline.runs.change(run, assignment="mode")
            guided = (mode or pipeline.settings.inject.mode) != "off"
            usual = pipeline.runs.conditions_of(run)
            pipeline.runs.conditions[run.id] = replace(usual, guided=guided, probed=False)
            self.runs[pipeline] = run
        return self.runs[pipeline]
