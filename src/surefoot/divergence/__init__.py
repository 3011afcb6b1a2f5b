"""Where the passing and failing runs of a task diverge."""
