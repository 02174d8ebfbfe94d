"""The Workloads waiting in one ClusterQueue, in order."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sortedcontainers import SortedDict

from admission.demand import Demand
from admission.tracked import Rank, Tracked
from crds.kinds import Key

UsageOf = Callable[[Key], float]
Outlook = Callable[[], bool]
"""Whether room that was just freed can be of any use to a Workload that was set aside."""


class Likeness(NamedTuple):
    demand: Demand
    local_queue: Key
    priority: int
    inverse_aged_priority: int
    accepts_eviction: bool


class Turn(NamedTuple):
    """Smaller goes first. Under backfill, short Workloads go before long ones of their priority."""

    inverse_priority: int
    run_time: float
    rank: Rank


@dataclass(eq=False, slots=True)
class Batch:
    """Workloads that differ only in age and run time. If the first cannot start, none can."""

    likeness: Likeness
    first: Tracked
    members: SortedDict[Turn, Tracked] = field(default_factory=SortedDict)
    overdue: SortedDict[Rank, Tracked] = field(default_factory=SortedDict)
    """The members that have waited long enough for a reservation."""
    told: str | None = None
    """The reason for waiting that its members were last given."""


class Line:
    def __init__(self) -> None:
        self.batches: dict[Likeness, Batch] = {}
        self.holders: dict[Tracked, None] = {}
        """Preemptors that wait for their victims to stop. They have had their turn."""
        self.yields_to: Key | None = None
        """The blocked Workload for which this line's head was last passed over."""
        self._places: dict[Tracked, tuple[Batch, Turn]] = {}
        self._parked: dict[Batch, Outlook | None] = {}
        self._hopeful: dict[Batch, None] = {}
        # Per LocalQueue, a heap of each awake batch's first member. Outdated entries are dropped on sight.
        self._lanes: dict[Key, list[Turn]] = {}
        self._by_turn: dict[Turn, Tracked] = {}
        self._oldest_overdue: list[Tracked] | None = None

    def __contains__(self, record: Tracked) -> bool:
        return record in self._places

    def __iter__(self) -> Iterator[Tracked]:
        return iter(self._places)

    def batch_of(self, record: Tracked) -> Batch:
        return self._places[record][0]

    def add(self, record: Tracked, shortest_first: bool) -> bool:
        """Put a Workload in its place. True if it was not there already."""
        rank, timing = record.rank, record.timing
        likeness = Likeness(
            record.demand, record.local_queue, record.priority, rank[0], timing.accepts_eviction
        )
        run_time = math.inf if timing.run_time is None else timing.run_time
        turn = Turn(rank.inverse_priority, run_time if shortest_first else 0, rank)
        if place := self._places.get(record):
            if (place[0].likeness, place[1], rank in place[0].overdue) == (likeness, turn, timing.overdue):
                return False
            self.discard(record)
        batch = self.batches.get(likeness) or self.batches.setdefault(likeness, Batch(likeness, record))
        batch.members[turn] = self._by_turn[turn] = record
        self._places[record] = batch, turn
        if timing.overdue:
            batch.overdue[rank] = record
            if batch.overdue.peekitem(0)[1] is record:
                self._oldest_overdue = None
        if turn <= self._places[batch.first][1]:
            batch.first = record
            self._wake_batch(batch)
        return True

    def discard(self, record: Tracked) -> None:
        if record not in self._places:
            return
        batch, turn = self._places.pop(record)
        del batch.members[turn], self._by_turn[turn]
        if batch.overdue and turn.rank in batch.overdue:
            del batch.overdue[turn.rank]
            if record in (self._oldest_overdue or ()):
                self._oldest_overdue = None
        if not batch.members:
            del self.batches[batch.likeness]
            self._parked.pop(batch, None)
            self._hopeful.pop(batch, None)
        elif batch.first is record:
            batch.first = batch.members.peekitem(0)[1]
            self._wake_batch(batch)

    def head(self, strict: bool, usage_of: UsageOf | None = None) -> Tracked | None:
        """The next Workload to try, if any is worth trying."""
        if not strict:
            return self._first_awake(usage_of)
        first = self.strict_head(usage_of)
        return None if first is None or self.is_parked(first) else first

    def strict_head(self, usage_of: UsageOf | None) -> Tracked | None:
        """Under StrictFIFO, the one Workload that nobody is ahead of."""
        fronts = [*self._awake_fronts(), *(batch.first for batch in self._parked)]
        first = self._first_of(fronts, usage_of)
        return None if first and any(holder.rank < first.rank for holder in self.holders) else first

    def oldest_overdue(self) -> list[Tracked]:
        """Of each batch, the first that has waited long enough for a reservation; by priority and age."""
        if self._oldest_overdue is None:
            oldest = sorted(each.overdue.peekitem(0) for each in self.batches.values() if each.overdue)
            self._oldest_overdue = [record for _, record in oldest]
        return self._oldest_overdue

    def is_parked(self, record: Tracked) -> bool:
        return self.batch_of(record) in self._parked

    def park(self, head: Tracked, hopeful: bool, outlook: Outlook | None) -> None:
        """Stop trying its batch. If `hopeful`, it lacks only victims, which any admission may supply."""
        batch = self.batch_of(head)
        self._parked[batch] = outlook
        if hopeful:
            self._hopeful[batch] = None

    def wake(self) -> None:
        for batch in list(self._parked):
            self._wake_batch(batch)

    def wake_promising(self) -> bool:
        return self._wake_all(
            [batch for batch, outlook in self._parked.items() if outlook is None or outlook()]
        )

    def wake_hopeful(self) -> bool:
        return self._wake_all(list(self._hopeful))

    def _wake_all(self, batches: list[Batch]) -> bool:
        for batch in batches:
            self._wake_batch(batch)
        return bool(batches)

    def _wake_batch(self, batch: Batch) -> None:
        self._parked.pop(batch, None)
        self._hopeful.pop(batch, None)
        local_queue = batch.likeness.local_queue
        lane = self._lanes.setdefault(local_queue, [])
        heapq.heappush(lane, self._places[batch.first][1])
        if len(lane) > 2 * len(self.batches) + 16:
            lane[:] = sorted({turn for turn in lane if self._awake_first(turn, local_queue)})

    def _first_awake(self, usage_of: UsageOf | None) -> Tracked | None:
        if len(self._lanes) == 1:
            return self._front(next(iter(self._lanes)))
        return self._first_of(self._awake_fronts(), usage_of)

    def _first_of(self, fronts: list[Tracked], usage_of: UsageOf | None) -> Tracked | None:
        if len(fronts) < 2:
            return fronts[0] if fronts else None
        return min(
            fronts, key=lambda front: (usage_of(front.local_queue) if usage_of else 0, self._places[front][1])
        )

    def _awake_fronts(self) -> list[Tracked]:
        return [front for lane in list(self._lanes) if (front := self._front(lane))]

    def _awake_first(self, turn: Turn, local_queue: Key) -> Tracked | None:
        record = self._by_turn.get(turn)
        if record is None:
            return None
        batch = self._places[record][0]
        is_first = batch.likeness.local_queue == local_queue and batch.first is record
        return record if is_first and batch not in self._parked else None

    def _front(self, local_queue: Key) -> Tracked | None:
        lane = self._lanes[local_queue]
        while lane:
            if record := self._awake_first(lane[0], local_queue):
                return record
            heapq.heappop(lane)
        del self._lanes[local_queue]
        return None
