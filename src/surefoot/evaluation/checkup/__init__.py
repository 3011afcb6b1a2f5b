"""A first look at an agent or a model: bundled probes, and what its recorded runs show."""

from surefoot.evaluation.checkup.probes import AGENT, bare_model, checkup_tasks
from surefoot.evaluation.checkup.recorded import read_recorded
from surefoot.evaluation.checkup.scores import summarise
from surefoot.evaluation.checkup.terminal import print_checkup

__all__ = ["AGENT", "bare_model", "checkup_tasks", "print_checkup", "read_recorded", "summarise"]
