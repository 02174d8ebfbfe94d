"""Reading the usage ledger, also while a server writes to it."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import accumulate

from sqlalchemy import Connection, or_, select

from crds.accelerators import is_accelerator
from crds.fields import format_time
from ledger.errors import UnusableDatabase
from ledger.location import Location
from ledger.report import Grouping, Series, UsageReport, UsageRow, UsageSeries
from ledger.rows import from_row
from ledger.runs import Holding, RunRecord
from ledger.schema import revision_of
from ledger.tables import runs
from migrations.upgrade import HEAD

DEFAULT_PERIOD = 30 * 86400
DEFAULT_STEPS = 120
MOST_STEPS = 2000


class BadPeriod(ValueError):
    """A period ends before it begins, or has too many steps."""


class Ledger:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def namespaces(self) -> list[str]:
        return list(self._connection.scalars(select(runs.c.namespace).distinct()))

    def runs(
        self,
        since: float | None = None,
        until: float | None = None,
        namespaces: Collection[str] | None = None,
    ) -> Iterator[RunRecord]:
        """The records that touch the period, whole, in the order that they began."""
        query = select(runs).order_by(runs.c.started_at, runs.c.uid, runs.c.attempt, runs.c.pods.desc())
        if since is not None:
            query = query.where(or_(runs.c.ended_at.is_(None), runs.c.ended_at >= int(since)))
        if until is not None:
            query = query.where(runs.c.started_at < until)
        if namespaces is not None:
            query = query.where(runs.c.namespace.in_(namespaces))
        with self._connection.execute(query.execution_options(yield_per=1000)) as rows:
            yield from map(from_row, rows)

    def report(
        self,
        by: Grouping,
        since: float | None,
        until: float | None,
        now: float,
        namespaces: Collection[str] | None = None,
    ) -> UsageReport:
        start, end = _period(since, until, now)
        totals: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
        for run, held, first, last in self._stretches(start, end, now, namespaces):
            seconds = last - first
            totals[_name(run, by), held.flavor, held.resource].update(
                owned_seconds=(held.amount - held.borrowed) * seconds,
                borrowed_seconds=held.borrowed * seconds,
                estimated_seconds=held.amount * seconds * (run.estimated or run.borrowed_estimated),
            )
        items = [
            UsageRow(name=name, flavor=flavor, resource=resource, **sums)
            for (name, flavor, resource), sums in sorted(totals.items())
        ]
        return UsageReport(by=by, since=start, until=end, items=items)

    def series(
        self,
        by: Grouping,
        since: float | None,
        until: float | None,
        step: int | None,
        now: float,
        namespaces: Collection[str] | None = None,
    ) -> UsageSeries:
        start, end = _period(since, until, now)
        step = step or max(1, math.ceil((end - start) / DEFAULT_STEPS))
        if end - start > MOST_STEPS * step:
            least = math.ceil((end - start) / MOST_STEPS)
            raise BadPeriod(f"step ({step}) gives over {MOST_STEPS} values; set it to {least} or more")
        lengths = [min(step, end - at) for at in range(start, end, step)]
        # How many more accelerator-seconds each step has than the one before, so a long run costs no more.
        rises: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * (len(lengths) + 2))
        for run, held, first, last in self._stretches(start, end, now, namespaces):
            rise = rises[_name(run, by), held.resource]
            for moment, amount in ((first, held.amount), (last, -held.amount)):
                index, into = divmod(moment - start, step)
                rise[index] += amount * (step - into)
                rise[index + 1] += amount * into
        series = []
        for (name, resource), rise in sorted(rises.items()):
            means = [
                round(total / length, 3) for total, length in zip(accumulate(rise), lengths, strict=False)
            ]
            series.append(Series(name=name, resource=resource, values=means))
        return UsageSeries(since=start, until=end, step=step, series=series)

    def _stretches(
        self, start: int, end: int, now: float, namespaces: Collection[str] | None
    ) -> Iterator[tuple[RunRecord, Holding, int, int]]:
        """When accelerators were held. Runs are cut to the period, and open ones count until `now`."""
        for run in self.runs(start, end, namespaces):
            first = max(start, run.started_at)
            last = min(end, int(now) if run.ended_at is None else run.ended_at)
            for held in run.holdings:
                if first < last and is_accelerator(held.resource):
                    yield run, held, first, last


def _period(since: float | None, until: float | None, now: float) -> tuple[int, int]:
    end = int(now if until is None else until)
    start = max(0, end - DEFAULT_PERIOD) if since is None else int(since)
    if start > end:
        raise BadPeriod(f"since ({format_time(start)}) is after until ({format_time(end)}); swap them")
    return start, end


def _name(run: RunRecord, by: Grouping) -> str:
    return run.cluster_queue if by == "queue" else run.namespace


@contextmanager
def open_ledger(location: str | Location) -> Iterator[Ledger]:
    """For reading. `location` is a URL, a data folder or a SQLite file. Raises UnusableDatabase."""
    place = location if isinstance(location, Location) else Location(location)
    with place.inspecting() as connection:
        if revision_of(connection, place) != HEAD:
            raise UnusableDatabase(f"{place} holds no ledger of this release; run Muster on it first")
        yield Ledger(connection)
