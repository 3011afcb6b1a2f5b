"""Checks of a reply, and drawing a step again before the agent sees it."""
