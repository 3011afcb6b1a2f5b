"""Each step's findings, and what steadying did with it."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "spans",
        sa.Column("trace", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("outline", sa.LargeBinary(), nullable=False),
        sa.Column("step", sa.LargeBinary()),
    )
    op.add_column("runs", sa.Column("tokens", sa.BigInteger()))
    op.add_column("steps", sa.Column("checked", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("steps", sa.Column("findings", sa.JSON()))
    op.add_column("steps", sa.Column("steadied", sa.LargeBinary()))
    op.add_column("steps", sa.Column("samples_drawn", sa.Integer()))
    op.add_column("steps", sa.Column("changed", sa.Boolean()))
    op.add_column("steps", sa.Column("agent", sa.Text()))
    for name in ("wordings", "matching"):
        op.add_column("probes", sa.Column(name, sa.Integer()))
    for name in ("raised", "sampled", "aimed"):
        op.add_column("probes", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("guidelines", sa.Column("conditions", sa.JSON()))
    op.create_table(
        "confirmed_routes",
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("sent_to", sa.Text(), primary_key=True),
        sa.Column("destination", sa.Text(), nullable=False),
    )
    for name, condition in (
        ("steps_unchecked", ~sa.column("checked", sa.Boolean())),
        ("steps_with_findings", sa.text("findings IS NOT NULL")),
        ("steps_steadied", sa.text("samples_drawn IS NOT NULL")),
    ):
        op.create_index(name, "steps", ["run_id"], sqlite_where=condition, postgresql_where=condition)
