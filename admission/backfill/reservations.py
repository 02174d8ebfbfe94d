"""The room reserved for each backfilling queue's longest-waiting Workload."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sortedcontainers import SortedDict

from admission.demand import Demand
from admission.grants import Grant
from admission.tracked import Tracked
from quota.tree import Pair, QuotaNode
from quota.usage import Usage

EndOrder = tuple[bool, float, str]


@dataclass(eq=False)
class Slot:
    """Where and when a Workload will start: on `grant`, once everything in `ending` has ended."""

    grant: Grant
    at: float | None
    """None if it waits for a Workload whose end nobody knows."""
    ending: dict[Tracked, Grant] = field(default_factory=dict)
    _freed_quota: defaultdict[str, Counter[Pair]] = field(default_factory=lambda: defaultdict(Counter))
    _freed_on_nodes: Counter[tuple[str, str]] = field(default_factory=Counter)
    _on_nodes: dict[str, dict[str, int]] | None = None

    def count_on(self, record: Tracked, grant: Grant | None) -> None:
        """From now on, count on this Workload to free that grant in time, or on nothing from it."""
        for each, sign in ((self.ending.pop(record, None), -1), (grant, 1)):
            if each:
                for pair, amount in each.usage.items():
                    self._freed_quota[each.queue][pair] += sign * amount
                for node in each.load.keys() & self.grant.load.keys():
                    for name, amount in each.load[node].items():
                        self._freed_on_nodes[node, name] += sign * amount
                    self._on_nodes = None
        if grant:
            self.ending[record] = grant

    @property
    def kept_on_nodes(self) -> dict[str, dict[str, int]]:
        """The room that is free today and must stay so, since nothing that ends in time will replace it."""
        if self._on_nodes is None:
            self._on_nodes = {
                node: kept
                for node, amounts in self.grant.load.items()
                if (
                    kept := {
                        r: left for r, n in amounts.items() if (left := n - self._freed_on_nodes[node, r]) > 0
                    }
                )
            }
        return self._on_nodes

    def kept_quota(self, usage: Usage, queue: QuotaNode) -> dict[Pair, int]:
        """All that its queue has available today, but for what will be left over at the start."""
        today = {pair: usage.available(queue, pair) for pair in self.grant.usage}
        for name, amounts in self._freed_quota.items():
            usage.remove(name, amounts)
        spare = {pair: usage.available(queue, pair) - n for pair, n in self.grant.usage.items()}
        for name, amounts in self._freed_quota.items():
            usage.add(name, amounts)
        return {pair: max(0, today[pair] - max(0, spare[pair])) for pair in today}


@dataclass(eq=False, slots=True)
class Reservation:
    record: Tracked
    counts: tuple[int, ...]
    slot: Slot | None = None
    """Worked out only once someone could pass it, or asks."""


class Reservations:
    def __init__(self) -> None:
        self.of_queue: dict[str, Reservation] = {}
        self.hopeless: set[tuple[str, Demand]] = set()
        """Demands that no amount of draining would make room for."""
        self.by_end: SortedDict[EndOrder, Tracked] = SortedDict()
        """Everything that holds room, the next to end first. Kept only while some queue backfills."""
        self._places: dict[Tracked, EndOrder] = {}
        self._loosened = False

    def rethink(self, reservation: Reservation) -> None:
        self._loosened |= reservation.slot is not None
        reservation.slot = None

    def take_loosened(self) -> bool:
        """Whether room that was kept may since have become free for others."""
        loosened, self._loosened = self._loosened, False
        return loosened

    def follow(self, record: Tracked, now: float) -> None:
        """Take in a change to what a Workload holds, or to when it ends."""
        grant, ends_at = record.charge.settled, record.timing.ends_at
        # Of those with no known end, the newest are the likeliest to be short.
        place = (
            (ends_at is None, -record.reserved_at if ends_at is None else ends_at, record.rank.uid)
            if grant
            else None
        )
        former = self._places.get(record)
        if place != former:
            if former:
                del self.by_end[self._places.pop(record)]
            if place:
                self._places[record] = place
                self.by_end[place] = record
        for reservation in self.of_queue.values():
            if slot := reservation.slot:
                self._update(reservation, slot, record, former, now)

    def _update(
        self, reservation: Reservation, slot: Slot, record: Tracked, former: EndOrder | None, now: float
    ) -> None:
        grant = record.charge.settled
        in_time = grant is not None and ends_in_time(record, reservation, slot, record.timing.ends_at)
        if grant is None and former and not former[0] and now < former[1] and slot.at and now < slot.at:
            self.rethink(reservation)  # It has ended early, so the start may come sooner or elsewhere.
        elif record in slot.ending and grant and not in_time and slot.at is not None:
            self.rethink(reservation)
        elif in_time or record in slot.ending:
            slot.count_on(record, grant)

    def forget_slots(self) -> None:
        self.hopeless.clear()
        for reservation in self.of_queue.values():
            self.rethink(reservation)


def ends_in_time(record: Tracked, reservation: Reservation, slot: Slot, ends_at: float | None) -> bool:
    if record.timing.accepts_eviction and gives_way(record, reservation.record):
        return True
    return ends_at is not None and slot.at is not None and ends_at <= slot.at


def gives_way(record: Tracked, waiting: Tracked) -> bool:
    """Whether it starts, or has started, while a Workload that is no less important waits."""
    passed = record.grant is None or record.reserved_at >= waiting.rank.queued_at
    return passed and record.priority <= waiting.priority
