"""Guidelines: learning them, trying them, and choosing which to inject."""
