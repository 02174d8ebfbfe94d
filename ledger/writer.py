"""Writing to the usage ledger. Every call blocks, and a batch may safely be written twice."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, delete, select, update
from sqlalchemy.dialects import postgresql, sqlite

from ledger import DEFAULT_RETENTION_DAYS
from ledger.accounting import account
from ledger.database import Database
from ledger.location import Location
from ledger.rows import from_row, to_row
from ledger.runs import DELETED, RunRecord
from ledger.sightings import Sighting
from ledger.tables import RECORDED_UNTIL, counters, runs

# Few enough that the embedded store, which shares the file, never waits long for its lock.
_EXPIRED_PER_BATCH = 1000
_CLOCK = counters.c.name == RECORDED_UNTIL


@dataclass(frozen=True, slots=True)
class Batch:
    sightings: Sequence[Sighting]
    now: int
    known: Collection[str] | None = None
    """If given, any open run of a Workload with another UID ended unseen."""


class LedgerWriter:
    """Connects, and brings the schema up to date, with its first batch."""

    def __init__(self, location: Location, retention_days: int = DEFAULT_RETENTION_DAYS) -> None:
        self.location = location
        self._retention = retention_days * 86400
        self._database = Database(location)
        self._one_at_a_time = threading.Lock()

    def write(self, batch: Batch) -> bool:
        """All or nothing. True if more records are due to expire. Raises UnusableDatabase."""
        kept_since = max(0, batch.now - self._retention) if self._retention else 0
        with self._one_at_a_time, self._database.writing() as connection:
            # First, since the clock's lock keeps a leader and its successor from interleaving.
            if batch.known is None or _close_vanished(connection, batch.known, batch.now):
                connection.execute(update(counters).where(_CLOCK).values(value=batch.now))
            _record(connection, batch.sightings, kept_since)
            return _expire(connection, kept_since)

    def close(self) -> None:
        self._database.close()


def _close_vanished(connection: Connection, known: Collection[str], known_at: int) -> bool:
    """False if the batch was held up until a successor had recorded runs that it could not know of."""
    last_seen = connection.execute(select(counters.c.value).where(_CLOCK).with_for_update()).scalar_one()
    rows = connection.execute(select(runs).where(runs.c.ended_at.is_(None)))
    unknown = [row for row in rows if row.uid not in known]
    closed = [
        replace(from_row(row), ended_at=max(last_seen, row.started_at), outcome=DELETED, estimated=True)
        for row in unknown
        if not known_at < row.admitted_at <= last_seen
    ]
    _store(connection, closed)
    return len(closed) == len(unknown)


def _record(connection: Connection, sightings: Sequence[Sighting], kept_since: int) -> None:
    stored = select(runs).where(runs.c.uid.in_({seen.uid for seen in sightings}))
    # Of records that began together, an open one is the latest.
    order = (runs.c.attempt, runs.c.admitted_at, runs.c.ended_at.is_(None), runs.c.pods.desc())
    latest = {row.uid: from_row(row) for row in connection.execute(stored.order_by(*order))}
    changed = {}
    for seen in sightings:
        for record in account(latest.get(seen.uid), seen, kept_since):
            latest[seen.uid] = changed[record.key] = record
    _store(connection, changed.values())


def _store(connection: Connection, records: Collection[RunRecord]) -> None:
    if not records:
        return
    insert = sqlite.insert(runs) if connection.dialect.name == "sqlite" else postgresql.insert(runs)
    fresh = {each.name: insert.excluded[each.name] for each in runs.columns if not each.primary_key}
    upsert = insert.on_conflict_do_update(index_elements=list(runs.primary_key), set_=fresh)
    connection.execute(upsert, [to_row(record) for record in records])


def _expire(connection: Connection, kept_since: int) -> bool:
    old = runs.c.ended_at < kept_since
    oldest = select(runs.c.uid).where(old).order_by(runs.c.ended_at).limit(_EXPIRED_PER_BATCH)
    return connection.execute(delete(runs).where(old, runs.c.uid.in_(oldest))).rowcount >= _EXPIRED_PER_BATCH
