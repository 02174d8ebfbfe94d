"""What the planner can conclude about a waiting Workload."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from admission.demand import Demand, PodSetDemand
from admission.flavors import Slot
from admission.grants import Grant, PodSetGrant, Spot
from admission.queue_rules import Flavor, QueueRules
from admission.reasons import NodeShortage
from admission.tracked import Charge, Loss, Tracked
from crds.lazy import lazy
from quota.tree import Pair


class Verdict(IntEnum):
    """How quota answers a request, from worst to best."""

    NO_FIT = 0
    NO_VICTIMS = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


@dataclass(frozen=True, slots=True)
class Pick:
    slot: Slot
    flavor: Flavor
    verdict: Verdict
    borrow_level: int


@dataclass(eq=False)
class Choice:
    """A count for every pod set and a flavor for every slot. Like Workloads share these objects."""

    counts: tuple[int, ...]
    picks: tuple[Pick, ...] = ()
    unplaced: Grant | None = field(default=None, repr=False)
    """Its grant where no pods are put on nodes, once that was needed."""
    _extensions: dict[tuple[int, Verdict, int], "Choice"] = field(default_factory=dict, repr=False)
    _asks: dict[int, tuple[tuple[Pair, int], ...]] = field(default_factory=dict, repr=False)

    def asks(self, slot: Slot, flavor: int) -> tuple[tuple[Pair, int], ...]:
        """The totals of the next slot's resources, if it had its flavor of this index."""
        if flavor not in self._asks:
            name = slot.flavors[flavor].name
            amounts = ((Pair(name, resource), n) for resource, n in slot.requests(self.counts).items())
            self._asks[flavor] = tuple((pair, n + self.usage.get(pair, 0)) for pair, n in amounts)
        return self._asks[flavor]

    def extended(self, slot: Slot, flavor: int, verdict: Verdict, borrow_level: int) -> "Choice":
        key = flavor, verdict, borrow_level
        if key not in self._extensions:
            pick = Pick(slot, slot.flavors[flavor], verdict, borrow_level)
            self._extensions[key] = Choice(self.counts, (*self.picks, pick))
        return self._extensions[key]

    @lazy
    def verdict(self) -> Verdict:
        return min((pick.verdict for pick in self.picks), default=Verdict.FIT)

    @lazy
    def borrow_level(self) -> int:
        return max((pick.borrow_level for pick in self.picks), default=0)

    @lazy
    def usage(self) -> dict[Pair, int]:
        total: dict[Pair, int] = {}
        for pick in self.picks:
            for resource, amount in pick.slot.requests(self.counts).items():
                pair = Pair(pick.flavor.name, resource)
                total[pair] = total.get(pair, 0) + amount
        return total

    @lazy
    def flavors(self) -> tuple[tuple[str, ...], ...]:
        """For each pod set."""
        indexes = range(len(self.counts))
        return tuple(
            tuple(pick.flavor.name for pick in self.picks if i in pick.slot.per_pod) for i in indexes
        )

    def grant(self, queue: QueueRules, demand: Demand, spots: Mapping[str, Spot]) -> Grant:
        pod_sets = (
            PodSetGrant(
                each.name,
                self.counts[index],
                self._usages[index],
                spots.get(each.name),
                self._delays(queue, index),
            )
            for index, each in enumerate(demand.pod_sets)
        )
        if demand.shared:
            pod_sets = (
                each.sharing(_sizes(own), demand)
                for each, own in zip(list(pod_sets), demand.pod_sets, strict=True)
            )
        return Grant(queue.name, tuple(pod_sets))

    def is_provisioned_first(self, queue: QueueRules) -> bool:
        return bool(queue.provisioning_checks) and queue.provisions({pick.flavor.name for pick in self.picks})

    def _delays(self, queue: QueueRules, index: int) -> bool:
        placed = any(pick.flavor.levels and index in pick.slot.per_pod for pick in self.picks)
        return placed and self.counts[index] > 0 and self.is_provisioned_first(queue)

    @lazy
    def _usages(self) -> list[dict[Pair, int]]:
        return [self._usage_of(index) for index in range(len(self.counts))]

    def _usage_of(self, index: int) -> dict[Pair, int]:
        return {
            Pair(pick.flavor.name, resource): each * self.counts[index]
            for pick in self.picks
            for resource, each in pick.slot.per_pod.get(index, {}).items()
        }


def _sizes(pod_set: PodSetDemand) -> Counter[tuple[str, str]]:
    sizes = (Counter({(claim.name, name): n for name, n in claim.quota}) for claim in pod_set.shared)
    return sum(sizes, Counter())


Victims = dict[Tracked, Loss]


def charges_after(victims: Victims) -> dict[Tracked, Charge]:
    return {
        victim: Charge(victim.charge.now, victim.lasting.without(loss.pods) if loss.pods else loss.new_home)
        for victim, loss in victims.items()
    }


@dataclass(slots=True)
class Start:
    choice: Choice
    grant: Grant


@dataclass(frozen=True, slots=True)
class Preempt:
    """It fits once the victims have stopped. There are none if evictions under way make enough room."""

    choice: Choice
    grant: Grant
    victims: Victims


@dataclass(slots=True)
class Blocked:
    choice: Choice
    """Its first choice of flavors, as far as one could be made."""
    least: tuple[int, ...]
    """The smallest pod counts that were tried."""
    node_shortages: tuple[NodeShortage, ...] = ()
    lacks_only_victims: bool = False
    lacking: tuple[tuple[Pair, int], ...] = ()
    """The amounts of quota that were tried and were not available."""
    searching: bool = False
    """An exact search for its placement has yet to end."""


Plan = Start | Preempt | Blocked
