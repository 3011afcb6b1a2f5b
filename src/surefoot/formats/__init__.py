"""Other tools' files in and out: one module a format, and `loading` to put their runs in the store."""

# Each format's name and its module, which defines a `base.Format` called FORMAT. They are tried in this
# order, and a file that fits none is read as a table.
IMPORTERS = {
    "surefoot": "own",
    "tau-bench": "tau_bench",
    "tau2": "tau2",
    "inspect": "inspect_ai",
    "otel": "otel",
    "chat": "chat",
    "table": "table",
}
