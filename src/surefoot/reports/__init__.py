"""One report model, and the views of it."""

from surefoot.reports.build import build_report
from surefoot.reports.model import Report

__all__ = ["Report", "build_report"]
