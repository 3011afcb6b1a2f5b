"""The in-process entrance: wraps LiteLLM, or any function of its shape."""
