"""The usage ledger: runs, and the time up to which they are recorded."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("uid", sa.String, nullable=False),
        sa.Column("attempt", sa.BigInteger, nullable=False),
        sa.Column("admitted_at", sa.BigInteger, nullable=False),
        sa.Column("pods", sa.BigInteger, nullable=False),
        sa.Column("namespace", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("local_queue", sa.String, nullable=False),
        sa.Column("cluster_queue", sa.String, nullable=False),
        sa.Column("priority", sa.BigInteger, nullable=False),
        sa.Column("submitted_at", sa.BigInteger, nullable=False),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("outcome", sa.String),
        sa.Column("holdings", sa.Text, nullable=False),
        sa.Column("earlier_evictions", sa.Text, nullable=False),
        sa.Column("earlier_seconds", sa.BigInteger, nullable=False),
        sa.Column("estimated", sa.Boolean, nullable=False),
        sa.Column("borrowed_estimated", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("uid", "attempt", "admitted_at", "pods", name="pk_runs"),
    )
    op.create_index("ix_runs_ended_at", "runs", ["ended_at"])
    op.execute("INSERT INTO counters (name, value) VALUES ('recorded_until', 0)")
