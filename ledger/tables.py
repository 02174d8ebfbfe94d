"""The tables as they are in this release. Every change here needs a revision in migrations/versions."""

from sqlalchemy import BigInteger, Boolean, Column, MetaData, String, Table, Text

metadata = MetaData(naming_convention={"pk": "pk_%(table_name)s", "ix": "ix_%(column_0_label)s"})

# `resource` is a kind's plural and group, such as "workloads.kueue.x-k8s.io"; it outlives API versions.
objects = Table(
    "objects",
    metadata,
    Column("resource", String, primary_key=True),
    Column("namespace", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("uid", String, nullable=False, index=True, unique=True),
    Column("body", Text, nullable=False),
)

# The objects' owner references, indexed so that a deletion finds its dependents without a scan.
ownerships = Table(
    "ownerships",
    metadata,
    Column("dependent_uid", String, primary_key=True),
    Column("owner_uid", String, primary_key=True, index=True),
)

# A counter is kept apart from the objects, so that deleting the newest one does not turn it back.
counters = Table(
    "counters",
    metadata,
    Column("name", String, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

RESOURCE_VERSION = "resource_version"
RECORDED_UNTIL = "recorded_until"

# The usage ledger, with the fields of RunRecord. Times are seconds since 1970, and the Text columns JSON.
runs = Table(
    "runs",
    metadata,
    Column("uid", String, primary_key=True),
    Column("attempt", BigInteger, primary_key=True),
    Column("admitted_at", BigInteger, primary_key=True),
    Column("pods", BigInteger, primary_key=True),
    Column("namespace", String, nullable=False),
    Column("name", String, nullable=False),
    Column("local_queue", String, nullable=False),
    Column("cluster_queue", String, nullable=False),
    Column("priority", BigInteger, nullable=False),
    Column("submitted_at", BigInteger, nullable=False),
    Column("started_at", BigInteger, nullable=False),
    Column("ended_at", BigInteger, index=True),
    Column("outcome", String),
    Column("holdings", Text, nullable=False),
    Column("earlier_evictions", Text, nullable=False),
    Column("earlier_seconds", BigInteger, nullable=False),
    Column("estimated", Boolean, nullable=False),
    Column("borrowed_estimated", Boolean, nullable=False),
)
