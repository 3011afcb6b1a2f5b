"""The current schema. A change here needs a migration; a test compares the two."""

from typing import Any

import sqlalchemy
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import GenericFunction

from surefoot.text import well_formed

metadata = sqlalchemy.MetaData()
Document = JSON(none_as_null=True)


class Text(sqlalchemy.TypeDecorator[str]):
    """Replaces what a database would refuse, in text that is stored and in text that is looked for."""

    impl = sqlalchemy.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> Any:
        return well_formed(value) if isinstance(value, str) else value


class json_texts(GenericFunction[str]):
    """The items of a JSON list of strings. Select from its `table_valued("value")`."""

    inherit_cache = True
    _register = False


@compiles(json_texts)
def _json_texts(element: json_texts, compiler: Any, **options: Any) -> str:
    name = "json_array_elements_text" if compiler.dialect.name == "postgresql" else "json_each"
    return f"{name}({compiler.process(element.clauses, **options)})"


def _partial_index(name: str, where: sqlalchemy.ClauseElement, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=where, postgresql_where=where)


def _sparse_index(table: str, first: str, *rest: str) -> Index:
    return _partial_index(f"{table}_by_{first}", text(f"{first} IS NOT NULL"), first, *rest)


# Every distinct message, system text, tool list and parameter set, once, under its hash.
contents = Table(
    "contents",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

# A list of messages is its last message and the list before it, so a step that adds two messages
# to a long conversation costs two rows.
histories = Table(
    "histories",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("before", LargeBinary),
    Column("message", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("task", Text),
    Column("arm", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("experiment", Text),
    Column("tags", Document),
    Column("assignment", Text, nullable=False),
    Column("share", Double),
    Column("revision", Integer),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("error", Text),
    Column("ambiguous", Boolean, nullable=False),
    Column("degraded", Boolean, nullable=False),
    Column("model", Text),
    Column("answer", Text),
    Column("cost", Double),
    Column("seconds", Double),
    Column("passed", Boolean),
    Column("score", Double),
    Column("note", Text),
    Column("metrics", Document),
    Column("reported_at", Double),
    Column("pruned_at", Double),
    Column("tokens", BigInteger),
    Index("runs_by_time", "started_at", "id"),
    Index("runs_by_task", "task", postgresql_using="hash"),  # a task may be too long for a B-tree
)

steps = Table(
    "steps",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("parent", Text),
    Column("started_at", Double, nullable=False),
    Column("seconds", Double),
    Column("protocol", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("setup", LargeBinary, nullable=False),  # content: parameters and route
    Column("system", LargeBinary),  # content
    Column("tools", LargeBinary),  # content
    Column("history", LargeBinary),
    Column("injections", LargeBinary),  # content
    Column("status", Text, nullable=False),
    Column("replies", LargeBinary, nullable=False),  # content ids, end to end
    Column("finish_reasons", Document),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("cost", Double),
    Column("error", Text),
    Column("replayed", Boolean, nullable=False),
    Column("response_id", Text),
    Column("history_key", LargeBinary),
    Column("reply_key", LargeBinary),
    Column("redacted", Boolean, nullable=False),
    Column("marks", LargeBinary),
    Column("checked", Boolean, nullable=False, server_default=sqlalchemy.false()),
    Column("findings", Document),  # null where there are none
    Column("steadied", LargeBinary),  # content
    Column("samples_drawn", Integer),  # this and the next repeat it, for reports to add up
    Column("changed", Boolean),
    Column("agent", Text),  # null where it is the run's
    Index("steps_by_run", "run_id", "started_at"),
    _partial_index("steps_unchecked", ~sqlalchemy.column("checked", Boolean), "run_id"),
    _partial_index("steps_with_findings", text("findings IS NOT NULL"), "run_id"),
    _partial_index("steps_steadied", text("samples_drawn IS NOT NULL"), "run_id"),
    _sparse_index("steps", "response_id"),
    _sparse_index("steps", "history_key", "started_at"),
    _sparse_index("steps", "reply_key", "started_at"),
)

probes = Table(
    "probes",
    metadata,
    Column("step_id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("samples", LargeBinary, nullable=False),  # content ids, end to end
    Column("groups", Document, nullable=False),
    Column("agreement", Double),
    Column("shape", Text, nullable=False),
    Column("temperature", Double),
    Column("discarded", Document, nullable=False),
    Column("skipped", Text),
    Column("wordings", Integer),
    Column("matching", Integer),
    Column("raised", Boolean, nullable=False, server_default=sqlalchemy.false()),
    Column("sampled", Boolean, nullable=False, server_default=sqlalchemy.false()),
    Column("aimed", Boolean, nullable=False, server_default=sqlalchemy.false()),
)

pins = Table(
    "pins",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("anchor", LargeBinary, primary_key=True),
    Column("placement", Text, primary_key=True),
    Column("text", sqlalchemy.Text, nullable=False),  # kept exactly, since it is sent again byte for byte
    Column("guidelines", Document, nullable=False),
    Column("versions", Document, nullable=False),
)

guidelines = Table(
    "guidelines",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("form", Text, nullable=False),
    Column("placement", Text, nullable=False),
    Column("cue", Text, nullable=False),
    Column("floor", Double),
    Column("margin", Double, nullable=False),
    Column("version", Integer, nullable=False),
    Column("verified", Boolean, nullable=False),
    Column("approved", Boolean, nullable=False),
    Column("harmful", Boolean, nullable=False),
    Column("decision", Document),
    Column("action", Text),
    Column("sources", Document, nullable=False),
    Column("trial", Document),
    Column("reason", Text),
    Column("created_at", Double, nullable=False),
    Column("changed_at", Double, nullable=False),
    Column("conditions", Document),
)

situations = Table(
    "situations",
    metadata,
    Column("guideline_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("text", Text, nullable=False),
    Column("applies", Boolean, nullable=False),
    Column("step_id", Text),
    Column("vector", LargeBinary),
    Column("embedder", Text),
)

versions = Table(
    "guideline_versions",
    metadata,
    Column("guideline_id", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("text", Text, nullable=False),
    Column("when", Text, nullable=False),
    Column("placement", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

matches = Table(
    "matches",
    metadata,
    Column("guideline_id", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    Column("version", Integer, nullable=False),
)

failed_attempts = Table(
    "dead_ends",
    metadata,
    Column("question", LargeBinary, primary_key=True),
    Column("result", Text, nullable=False),
)

spending = Table(
    "spending",
    metadata,
    Column("day", Text, primary_key=True),
    Column("purpose", Text, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("cost", Double),
)

# Where the user has allowed a model's steps to be replayed, other than where they were sent.
confirmed_routes = Table(
    "confirmed_routes",
    metadata,
    Column("model", Text, primary_key=True),
    Column("sent_to", Text, primary_key=True),
    Column("destination", Text, nullable=False),
)

# Files whose runs have no ids of their own, by which a second import of one is recognised.
imports = Table(
    "imports",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("labels", Document, nullable=False),
    Column("opening", LargeBinary, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("gaps", Document, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("imports_by_key", "key"),
    Index("imports_by_path", "path"),
    Index("imports_by_opening", "opening"),
)

# Spans that came over OTLP, for as long as more of their trace may follow.
spans = Table(
    "spans",
    metadata,
    Column("trace", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("received_at", Double, nullable=False),
    Column("outline", LargeBinary, nullable=False),
    Column("step", LargeBinary),  # of a model call
)

evaluations = Table(
    "evaluations",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("planned", Integer, nullable=False),  # runs
    Column("baseline", Document),
    Column("revision", Integer),  # of the frozen guidelines; null until they are frozen
    Column("setup", Document, nullable=False),  # fingerprints, by which a change is noticed
    Column("tasks", Document, nullable=False),
    Column("guidelines", Document),
)

# The runs that an eval began. One that is not `answered` was cut short, and is removed on resuming.
attempts = Table(
    "attempts",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("experiment", Text, nullable=False),
    Column("answered", Boolean, nullable=False),
    Column("bypassed", Boolean, nullable=False),
    Column("verbatim", Boolean),  # its answer is stored as it was given
    Column("metrics", Document),
    Column("grader_error", Text),
    Index("attempts_by_experiment", "experiment"),
)

# Who is doing a background job, and until when that holds unless it is renewed.
leases = Table(
    "leases",
    metadata,
    Column("job", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# One row, which every new run reads.
switch = Table(
    "switch",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("mode", Text),
    Column("share", Double),
    Column("revision", Integer, nullable=False),
)
