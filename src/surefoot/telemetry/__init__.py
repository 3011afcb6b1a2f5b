"""Logs, counters and traces of Surefoot itself."""
