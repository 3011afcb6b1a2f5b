"""Other tools' files in and out: one module a format, and `loading` to put their runs in the store."""
