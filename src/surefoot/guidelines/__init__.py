"""Keeping guidelines, and retrieving those that apply to a step."""
