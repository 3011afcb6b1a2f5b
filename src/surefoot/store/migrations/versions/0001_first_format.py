"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "attempts",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("experiment", sa.Text(), nullable=False),
        sa.Column("answered", sa.Boolean(), nullable=False),
        sa.Column("bypassed", sa.Boolean(), nullable=False),
        sa.Column("verbatim", sa.Boolean()),
        sa.Column("metrics", sa.JSON()),
        sa.Column("grader_error", sa.Text()),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_index("attempts_by_experiment", "attempts", ["experiment"])
    op.create_table(
        "contents",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "dead_ends",
        sa.Column("question", sa.LargeBinary(), nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("question"),
    )
    op.create_table(
        "evaluations",
        sa.Column("experiment", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("planned", sa.Integer(), nullable=False),
        sa.Column("baseline", sa.JSON()),
        sa.Column("revision", sa.Integer()),
        sa.Column("setup", sa.JSON(), nullable=False),
        sa.Column("tasks", sa.JSON(), nullable=False),
        sa.Column("guidelines", sa.JSON()),
        sa.PrimaryKeyConstraint("experiment"),
    )
    op.create_table(
        "guideline_versions",
        sa.Column("guideline_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("when", sa.Text(), nullable=False),
        sa.Column("placement", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("guideline_id", "version"),
    )
    op.create_table(
        "guidelines",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("form", sa.Text(), nullable=False),
        sa.Column("placement", sa.Text(), nullable=False),
        sa.Column("cue", sa.Text(), nullable=False),
        sa.Column("floor", sa.Double()),
        sa.Column("margin", sa.Double(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("verified", sa.Boolean(), nullable=False),
        sa.Column("approved", sa.Boolean(), nullable=False),
        sa.Column("harmful", sa.Boolean(), nullable=False),
        sa.Column("decision", sa.JSON()),
        sa.Column("action", sa.Text()),
        sa.Column("sources", sa.JSON(), nullable=False),
        sa.Column("trial", sa.JSON()),
        sa.Column("reason", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "histories",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("before", sa.LargeBinary()),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("opening", sa.LargeBinary(), nullable=False),
        sa.Column("length", sa.BigInteger(), nullable=False),
        sa.Column("gaps", sa.JSON(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("imports_by_key", "imports", ["key"])
    op.create_index("imports_by_opening", "imports", ["opening"])
    op.create_index("imports_by_path", "imports", ["path"])
    op.create_table(
        "leases",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("job"),
    )
    op.create_table(
        "matches",
        sa.Column("guideline_id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("guideline_id", "run_id"),
    )
    op.create_table(
        "pins",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("anchor", sa.LargeBinary(), nullable=False),
        sa.Column("placement", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("guidelines", sa.JSON(), nullable=False),
        sa.Column("versions", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "anchor", "placement"),
    )
    op.create_table(
        "probes",
        sa.Column("step_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("samples", sa.LargeBinary(), nullable=False),
        sa.Column("groups", sa.JSON(), nullable=False),
        sa.Column("agreement", sa.Double()),
        sa.Column("shape", sa.Text(), nullable=False),
        sa.Column("temperature", sa.Double()),
        sa.Column("discarded", sa.JSON(), nullable=False),
        sa.Column("skipped", sa.Text()),
        sa.PrimaryKeyConstraint("step_id"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("task", sa.Text()),
        sa.Column("arm", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("experiment", sa.Text()),
        sa.Column("tags", sa.JSON()),
        sa.Column("assignment", sa.Text(), nullable=False),
        sa.Column("share", sa.Double()),
        sa.Column("revision", sa.Integer()),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.Column("ambiguous", sa.Boolean(), nullable=False),
        sa.Column("degraded", sa.Boolean(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("answer", sa.Text()),
        sa.Column("cost", sa.Double()),
        sa.Column("seconds", sa.Double()),
        sa.Column("passed", sa.Boolean()),
        sa.Column("score", sa.Double()),
        sa.Column("note", sa.Text()),
        sa.Column("metrics", sa.JSON()),
        sa.Column("reported_at", sa.Double()),
        sa.Column("pruned_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("runs_by_task", "runs", ["task"], postgresql_using="hash")
    op.create_index("runs_by_time", "runs", ["started_at", "id"])
    op.create_table(
        "situations",
        sa.Column("guideline_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("applies", sa.Boolean(), nullable=False),
        sa.Column("step_id", sa.Text()),
        sa.Column("vector", sa.LargeBinary()),
        sa.Column("embedder", sa.Text()),
        sa.PrimaryKeyConstraint("guideline_id", "position"),
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double()),
        sa.PrimaryKeyConstraint("day", "purpose"),
    )
    op.create_table(
        "steps",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("parent", sa.Text()),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double()),
        sa.Column("protocol", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("setup", sa.LargeBinary(), nullable=False),
        sa.Column("system", sa.LargeBinary()),
        sa.Column("tools", sa.LargeBinary()),
        sa.Column("history", sa.LargeBinary()),
        sa.Column("injections", sa.LargeBinary()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("replies", sa.LargeBinary(), nullable=False),
        sa.Column("finish_reasons", sa.JSON()),
        sa.Column("input_tokens", sa.BigInteger()),
        sa.Column("output_tokens", sa.BigInteger()),
        sa.Column("cached_tokens", sa.BigInteger()),
        sa.Column("cost", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.Column("replayed", sa.Boolean(), nullable=False),
        sa.Column("response_id", sa.Text()),
        sa.Column("history_key", sa.LargeBinary()),
        sa.Column("reply_key", sa.LargeBinary()),
        sa.Column("redacted", sa.Boolean(), nullable=False),
        sa.Column("marks", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "steps_by_history_key",
        "steps",
        ["history_key", "started_at"],
        sqlite_where=sa.text("history_key IS NOT NULL"),
        postgresql_where=sa.text("history_key IS NOT NULL"),
    )
    op.create_index(
        "steps_by_reply_key",
        "steps",
        ["reply_key", "started_at"],
        sqlite_where=sa.text("reply_key IS NOT NULL"),
        postgresql_where=sa.text("reply_key IS NOT NULL"),
    )
    op.create_index(
        "steps_by_response_id",
        "steps",
        ["response_id"],
        sqlite_where=sa.text("response_id IS NOT NULL"),
        postgresql_where=sa.text("response_id IS NOT NULL"),
    )
    op.create_index("steps_by_run", "steps", ["run_id", "started_at"])
    op.create_table(
        "switch",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("mode", sa.Text()),
        sa.Column("share", sa.Double()),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.execute("INSERT INTO switch (id, revision) VALUES (1, 0)")
