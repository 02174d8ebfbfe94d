"""The embedded store: objects, who owns them, and the version counter."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "objects",
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("namespace", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("uid", sa.String, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("resource", "namespace", "name", name="pk_objects"),
    )
    op.create_index("ix_objects_uid", "objects", ["uid"], unique=True)
    op.create_table(
        "ownerships",
        sa.Column("dependent_uid", sa.String, nullable=False),
        sa.Column("owner_uid", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("dependent_uid", "owner_uid", name="pk_ownerships"),
    )
    op.create_index("ix_ownerships_owner_uid", "ownerships", ["owner_uid"])
    counters = op.create_table(
        "counters",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("value", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    # Not 0, which to a Kubernetes client means "any version".
    op.bulk_insert(counters, [{"name": "resource_version", "value": 1}])
