"""Who is charged for what, on quota and on nodes.

Everything is counted twice over. NOW is what is held at this moment. SETTLED is what will be held once
every eviction under way has ended and every preemptor has taken the room held for it. A Workload is
admitted only if it fits both, and victims are chosen against SETTLED, so no room is cleared twice.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from admission.grants import Grant, Spot, load_on_nodes
from admission.tracked import Charge, Tracked
from placement.cluster import Cluster, Layer
from placement.groups import Load
from quota.tree import Amounts, Forest, Pair, QuotaNode
from quota.usage import Usage


class Books:
    def __init__(self, forest: Forest) -> None:
        self.now = Usage(forest)
        self.settled = Usage(forest)
        self._usages = {
            Layer.NOW: [self.now],
            Layer.SETTLED: [self.settled],
            Layer.BOTH: [self.now, self.settled],
        }
        self.cluster = Cluster()
        self.charged: defaultdict[str, dict[Tracked, None]] = defaultdict(dict)
        self.leaving: dict[Tracked, None] = {}
        """Those that will give up some or all of what they hold."""

    def move_to(self, forest: Forest) -> None:
        self.now.move_to(forest)
        self.settled.move_to(forest)

    def set_charge(self, record: Tracked, charge: Charge) -> None:
        before, record.charge = record.charge, charge
        if before.now is before.settled and charge.now is charge.settled:
            self.post(before.now, Layer.BOTH, -1)
            self.post(charge.now, Layer.BOTH, 1)
        else:
            for layer, old, new in zip((Layer.NOW, Layer.SETTLED), before, charge, strict=True):
                if old is not new:
                    self.post(old, layer, -1)
                    self.post(new, layer, 1)
        if held := before.now or before.settled:
            del self.charged[held.queue][record]
        if held := charge.now or charge.settled:
            self.charged[held.queue][record] = None
        if charge.now and charge.now is not charge.settled:
            self.leaving[record] = None
        else:
            self.leaving.pop(record, None)

    def post(self, grant: Grant | None, layers: Layer, sign: int) -> None:
        if grant:
            for usage in self._usages[layers]:
                usage.add(grant.queue, grant.usage, sign)
            if grant.load:
                (self.cluster.charge if sign > 0 else self.cluster.release)(grant.load, layers)

    def supposing_on_nodes(self, spots: Collection[Spot], layers: Layer) -> AbstractContextManager[None]:
        return self.supposing_load(load_on_nodes(spots), layers) if spots else nullcontext()

    @contextmanager
    def supposing_load(self, load: Load, layers: Layer) -> Iterator[None]:
        self.cluster.charge(load, layers)
        try:
            yield
        finally:
            self.cluster.release(load, layers)

    @contextmanager
    def recharged(self, charges: Mapping[Tracked, Charge]) -> Iterator[None]:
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
        return max(0, min(self.now.headroom(queue, pair)[0], self.settled.headroom(queue, pair)[0]))

    def fits(self, queue: QuotaNode, amounts: Amounts, layers: Layer) -> bool:
        for usage in self._usages[layers]:
            for pair, amount in amounts.items():
                if amount > 0 and amount > usage.headroom(queue, pair)[0]:
                    return False
        return True

    def has_room_for(self, queue: QuotaNode, grant: Grant, layers: Layer) -> bool:
        return self.fits(queue, grant.usage, layers) and self.cluster.has_room_for(grant.load, layers)
