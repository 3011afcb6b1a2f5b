"""Reads runs from other tools' files: one module a format, and `loading` to put them in the store."""
