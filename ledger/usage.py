"""Reading the usage ledger, also while a server writes to it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, or_, select

from crds.accelerators import is_accelerator
from crds.fields import format_time
from ledger.database import UnusableDatabase
from ledger.location import Location
from ledger.report import Grouping, UsageReport, UsageRow
from ledger.rows import from_row
from ledger.runs import RunRecord
from ledger.tables import runs
from migrations.upgrade import is_current

__all__ = ["Ledger", "RunRecord", "open_ledger"]

DEFAULT_PERIOD = 30 * 86400


class EmptyPeriod(ValueError):
    """A period ends before it begins."""


class Ledger:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def runs(self, since: float | None = None, until: float | None = None) -> Iterator[RunRecord]:
        """The records that touch the period, whole, in the order that they began."""
        query = select(runs).order_by(runs.c.started_at, runs.c.uid, runs.c.attempt, runs.c.pods.desc())
        if since is not None:
            query = query.where(or_(runs.c.ended_at.is_(None), runs.c.ended_at >= int(since)))
        if until is not None:
            query = query.where(runs.c.started_at < until)
        with self._connection.execute(query.execution_options(yield_per=1000)) as rows:
            yield from map(from_row, rows)

    def report(self, by: Grouping, since: float | None, until: float | None, now: float) -> UsageReport:
        """Runs are cut to the period, and open ones count until `now`."""
        end = int(now if until is None else until)
        start = max(0, end - DEFAULT_PERIOD) if since is None else int(since)
        if start > end:
            raise EmptyPeriod(f"since ({format_time(start)}) is after until ({format_time(end)}); swap them")
        totals: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
        for run in self.runs(start, end):
            seconds = min(end, int(now) if run.ended_at is None else run.ended_at) - max(
                start, run.started_at
            )
            name = run.cluster_queue if by == "queue" else run.namespace
            for flavor, resource, amount, borrowed in run.holdings:
                if seconds > 0 and is_accelerator(resource):
                    totals[name, flavor, resource].update(
                        owned_seconds=(amount - borrowed) * seconds,
                        borrowed_seconds=borrowed * seconds,
                        estimated_seconds=amount * seconds * (run.estimated or run.borrowed_estimated),
                    )
        items = [
            UsageRow(name=name, flavor=flavor, resource=resource, **sums)
            for (name, flavor, resource), sums in sorted(totals.items())
        ]
        return UsageReport(by=by, since=start, until=end, items=items)


@contextmanager
def open_ledger(location: str | Location) -> Iterator[Ledger]:
    """For reading. `location` is a URL, a data folder or a SQLite file. Raises UnusableDatabase."""
    place = location if isinstance(location, Location) else Location(location)
    if place.file and not place.file.is_file():
        raise UnusableDatabase(f"there is no database at {place}; name a data folder, a SQLite file or a URL")
    with place.explaining_failures():
        engine = place.engine(writes=False)
    try:
        with place.explaining_failures(), engine.connect() as connection:
            if not is_current(connection):
                raise UnusableDatabase(f"{place} holds no ledger of this release; run Muster on it first")
            yield Ledger(connection)
    finally:
        engine.dispose()
