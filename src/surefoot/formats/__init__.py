"""Other tools' files in and out: one module a format, and `loading` to put their runs in the store."""

# Each format's name and its module, which defines a `base.Format` called FORMAT. They are tried in this
# order, and a file that fits none is read as a table.
IMPORTERS = {
    "surefoot": "own",
    "tau-bench": "tau_bench",
    "tau2": "tau2",
    "inspect": "inspect_ai",
    "atif": "atif",
    "harbor": "harbor",
    "terminal-bench": "terminal_bench",
    "swe-agent": "swe_agent",
    "mini-swe-agent": "mini_swe_agent",
    "claude-code": "claude_code",
    "codex": "codex",
    "promptfoo": "promptfoo",
    "litellm": "litellm_logs",
    "langfuse": "langfuse",
    "otel": "otel",
    "chat": "chat",
    "table": "table",
}
