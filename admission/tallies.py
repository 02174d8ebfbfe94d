"""Counts and totals per queue, kept up as Workloads move."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from admission import conditions
from admission.grants import Grant
from admission.tracked import Tracked
from crds.kinds import Key
from quota.tree import Pair


@dataclass(slots=True)
class Tally:
    pending: int = 0
    reserving: int = 0
    admitted: int = 0
    reserved_usage: Counter[Pair] = field(default_factory=Counter)
    admitted_usage: Counter[Pair] = field(default_factory=Counter)


class Entry(NamedTuple):
    local_queue: Key
    queue: str | None
    grant: Grant | None
    admitted: bool

    @classmethod
    def of(cls, record: Tracked) -> "Entry | None":
        workload = record.workload
        if record.grant is None and (not workload.spec.active or workload.holds(conditions.FINISHED)):
            return None
        return cls(record.local_queue, record.queue, record.grant, record.admitted)


class Tallies:
    """A ClusterQueue's key has no namespace, so both kinds of queue share one table."""

    def __init__(self) -> None:
        self.of: defaultdict[Key, Tally] = defaultdict(Tally)
        self.changed: dict[Key, None] = {}
        self.revision = 0
        """Rises whenever any tally changes."""
        self._entries: dict[Tracked, Entry] = {}

    def set(self, record: Tracked, entry: Entry | None) -> None:
        old = self._entries.pop(record, None)
        if entry:
            self._entries[record] = entry
        if old != entry:
            self.revision += 1
            for each, sign in ((old, -1), (entry, 1)):
                if each:
                    self._count(each.local_queue, each, sign)
                if each and each.queue:
                    self._count(Key("", each.queue), each, sign)

    def counts_as_admitted(self, record: Tracked) -> bool:
        return record in self._entries and self._entries[record].admitted

    def _count(self, queue: Key, entry: Entry, sign: int) -> None:
        tally = self.of[queue]
        self.changed[queue] = None
        if entry.grant is None:
            tally.pending += sign
            return
        tally.reserving += sign
        tally.admitted += sign * entry.admitted
        for pair, amount in entry.grant.usage.items():
            tally.reserved_usage[pair] += sign * amount
            tally.admitted_usage[pair] += sign * amount * entry.admitted
