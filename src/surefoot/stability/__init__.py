"""Whether a decision holds: reading decisions, comparing them, and probing steps."""
