"""Measures what guidelines do for multi-step agents on a real model. See docs/effect.md."""
