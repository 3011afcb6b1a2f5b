"""Reads files as people really save them, and names the file and line of whatever is wrong."""

from surefoot.files.json_records import json_beside, json_records, looks_like_json
from surefoot.files.rows import MissingColumnsError, Row, column_key, json_row
from surefoot.files.source import Record, Source, open_source
from surefoot.files.tables import read_table

__all__ = [
    "MissingColumnsError",
    "Record",
    "Row",
    "Source",
    "column_key",
    "json_beside",
    "json_records",
    "json_row",
    "looks_like_json",
    "open_source",
    "read_table",
]
