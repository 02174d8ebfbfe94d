"""The Workloads waiting in one ClusterQueue, in order."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from sortedcontainers import SortedDict

from admission.demand import Demand
from admission.tracked import Rank, Tracked
from crds.kinds import Key

Likeness = tuple[Demand, int, Key]
UsageOf = Callable[[Key], float]


@dataclass(eq=False, slots=True)
class Batch:
    """Workloads of one demand, priority and LocalQueue. If the first cannot start, none can."""

    likeness: Likeness
    members: SortedDict[Rank, Tracked] = field(default_factory=SortedDict)
    parked: bool = False
    told: str | None = None
    """The reason for waiting that its members were last given."""

    @property
    def first(self) -> Tracked:
        return self.members.peekitem(0)[1]


class Line:
    def __init__(self) -> None:
        self.batches: dict[Likeness, Batch] = {}
        self.holders: dict[Tracked, None] = {}
        """Preemptors that wait for their victims to stop. They have had their turn."""
        self.yields_to: Key | None = None
        """The blocked Workload for which this line's head was last passed over."""
        self._places: dict[Tracked, tuple[Batch, Rank]] = {}
        self._parked: dict[Batch, None] = {}
        self._hopeful: dict[Batch, None] = {}
        # Per LocalQueue, a heap of each awake batch's first member. Outdated entries are dropped on sight.
        self._lanes: dict[Key, list[Rank]] = {}
        self._by_rank: dict[Rank, Tracked] = {}
        self._strictly_blocked = False

    def __contains__(self, record: Tracked) -> bool:
        return record in self._places

    def __iter__(self) -> Iterator[Tracked]:
        return iter(self._places)

    def batch_of(self, record: Tracked) -> Batch:
        return self._places[record][0]

    def add(self, record: Tracked) -> bool:
        """Put a Workload in its place. True if it was not there already."""
        likeness = (record.demand, record.priority, record.local_queue)
        if place := self._places.get(record):
            if place[0].likeness == likeness and place[1] == record.rank:
                return False
            self.discard(record)
        batch = self.batches.get(likeness) or self.batches.setdefault(likeness, Batch(likeness))
        batch.members[record.rank] = self._by_rank[record.rank] = record
        self._places[record] = (batch, record.rank)
        if batch.first is record:
            self._wake_batch(batch)
        return True

    def discard(self, record: Tracked) -> bool:
        if record not in self._places:
            return False
        batch, rank = self._places.pop(record)
        was_first = batch.first is record
        del batch.members[rank], self._by_rank[rank]
        self._strictly_blocked = False
        if not batch.members:
            del self.batches[batch.likeness]
            self._parked.pop(batch, None)
            self._hopeful.pop(batch, None)
        elif was_first:
            self._wake_batch(batch)
        return True

    def head(self, strict: bool, usage_of: UsageOf | None = None) -> Tracked | None:
        """The next Workload to try, if any is worth trying."""
        if strict:
            return None if self._strictly_blocked else self.strict_head(usage_of)
        return self._first_awake(usage_of)

    def strict_head(self, usage_of: UsageOf | None) -> Tracked | None:
        """Under StrictFIFO, the one Workload that nobody is ahead of."""
        first = self._first_awake(usage_of)
        return None if first and any(holder.rank < first.rank for holder in self.holders) else first

    def _first_awake(self, usage_of: UsageOf | None) -> Tracked | None:
        fronts = [front for lane in list(self._lanes) if (front := self._front(lane))]
        if len(fronts) > 1 and usage_of:
            return min(fronts, key=lambda front: (usage_of(front.local_queue), front.rank))
        return min(fronts, key=lambda front: front.rank, default=None)

    def park(self, head: Tracked, strict: bool, hopeful: bool) -> None:
        """Stop trying the head. If `hopeful`, it lacks only victims, which any admission may supply."""
        batch = self.batch_of(head)
        if hopeful:
            self._hopeful[batch] = None
        if strict:
            self._strictly_blocked = True
        else:
            batch.parked = True
            self._parked[batch] = None

    def wake(self) -> None:
        self._strictly_blocked = False
        self._hopeful.clear()
        for batch in list(self._parked):
            self._wake_batch(batch)

    def wake_hopeful(self) -> bool:
        batches = list(self._hopeful)
        for batch in batches:
            self._wake_batch(batch)
        return bool(batches)

    def _wake_batch(self, batch: Batch) -> None:
        batch.parked = self._strictly_blocked = False
        self._parked.pop(batch, None)
        self._hopeful.pop(batch, None)
        lane = self._lanes.setdefault(batch.likeness[2], [])
        heapq.heappush(lane, self._places[batch.first][1])
        if len(lane) > 2 * len(self.batches) + 16:
            lane[:] = sorted({rank for rank in lane if self._awake_first(rank, batch.likeness[2])})

    def _awake_first(self, rank: Rank, local_queue: Key) -> Tracked | None:
        record = self._by_rank.get(rank)
        if record is None:
            return None
        batch = self.batch_of(record)
        return (
            record
            if not batch.parked and batch.likeness[2] == local_queue and batch.first is record
            else None
        )

    def _front(self, local_queue: Key) -> Tracked | None:
        lane = self._lanes[local_queue]
        while lane:
            if record := self._awake_first(lane[0], local_queue):
                return record
            heapq.heappop(lane)
        del self._lanes[local_queue]
        return None
