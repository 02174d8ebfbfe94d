"""Who is charged for what, on quota and on nodes.

Everything is counted twice over. NOW is what is held at this moment. SETTLED is what will be held once
every eviction under way has ended and every preemptor has taken the room held for it. A Workload is
admitted only if it fits both, and victims are chosen against SETTLED, so no room is cleared twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from admission.grants import Grant
from admission.tracked import Charge, Tracked
from placement.cluster import Cluster, Layer
from quota.tree import Amounts, Forest, Pair, QuotaNode
from quota.usage import Usage


class Books:
    def __init__(self, forest: Forest) -> None:
        self.now = Usage(forest)
        self.settled = Usage(forest)
        self.cluster = Cluster()
        self.charged: defaultdict[str, dict[Tracked, None]] = defaultdict(dict)
        self.leaving: dict[Tracked, None] = {}

    def move_to(self, forest: Forest) -> None:
        self.now.move_to(forest)
        self.settled.move_to(forest)

    def set_charge(self, record: Tracked, charge: Charge | None) -> None:
        if record.charge:
            self.post(record.charge, -1)
            del self.charged[record.charge.grant.queue][record]
            self.leaving.pop(record, None)
        record.charge = charge
        if charge:
            self.post(charge, 1)
            self.charged[charge.grant.queue][record] = None
            if charge.layers == Layer.NOW:
                self.leaving[record] = None

    def post(self, charge: Charge, sign: int) -> None:
        grant = charge.grant
        if Layer.NOW in charge.layers:
            self.now.add(grant.queue, grant.usage, sign)
        if Layer.SETTLED in charge.layers:
            self.settled.add(grant.queue, grant.usage, sign)
        if grant.load:
            (self.cluster.charge if sign > 0 else self.cluster.release)(grant.load, charge.layers)

    @contextmanager
    def supposing(self, charge: Charge, sign: int = 1) -> Iterator[None]:
        self.post(charge, sign)
        try:
            yield
        finally:
            self.post(charge, -sign)

    @contextmanager
    def recharged(self, charges: Mapping[Tracked, Charge | None]) -> Iterator[None]:
        """Suppose other charges for these Workloads."""
        actual = {record: record.charge for record in charges}
        for record, charge in charges.items():
            self.set_charge(record, charge)
        try:
            yield
        finally:
            for record, charge in actual.items():
                self.set_charge(record, charge)

    def available(self, queue: QuotaNode, pair: Pair) -> int:
        return min(self.now.available(queue, pair), self.settled.available(queue, pair))

    def fits(self, queue: QuotaNode, amounts: Amounts, layers: Layer) -> bool:
        if Layer.NOW in layers and not self.now.fits(queue, amounts):
            return False
        return Layer.SETTLED not in layers or self.settled.fits(queue, amounts)

    def has_room_for(self, queue: QuotaNode, grant: Grant, layers: Layer) -> bool:
        return self.fits(queue, grant.usage, layers) and self.cluster.has_room_for(grant.load, layers)
