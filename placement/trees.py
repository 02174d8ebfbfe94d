"""Places unlike groups together: greedily, then with backtracking, under a work limit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, permutations

import numpy as np

from placement.capacity import Capacity
from placement.groups import Gang, GroupTree, PodGroup, groups_of
from placement.packing import Spread, depths_to_try, spreads
from placement.ranking import best, tree_criteria
from placement.regions import Region
from placement.room import MAX_UNITS, FreeRoom, Ints
from placement.view import TopologyView

Plan = list[tuple[PodGroup, Spread]]

# Work is counted in looks at one group, so the answer does not depend on the machine's speed.
_WORK_PER_ROUND = 400
_NODES_PER_UNIT_OF_WORK = 2000
_CHOICES_BY_ROUND = (1, 4)
_ORDERS = 6
_PREFERRED_DOMAINS = 8


class TreeSearch:
    """Searches trees whose groups all have pods, and leaves `room` as it found it."""

    def __init__(self, view: TopologyView, room: FreeRoom) -> None:
        self._view = view
        self._room = room
        self._choices = 1
        self._work_left = 0
        self._hardness: dict[PodGroup, tuple[int, int, int, str]] = {}

    def run(self, tree: GroupTree) -> Plan | None:
        region = self._view.layout.region
        for choices in _CHOICES_BY_ROUND:
            self._choices, self._work_left = choices, _WORK_PER_ROUND
            if plan := next(self._plans(tree, region, self._room, close=False), None):
                return plan
        return None

    def hardest_first(self, tree: GroupTree) -> list[Gang]:
        """The narrowest required level first, then the pods that the fleet takes fewest of."""
        return sorted(tree.children, key=self._hardness_of)

    def _hardness_of(self, gang: Gang) -> tuple[int, int, int, str]:
        narrowness = -self._view.depth(gang.required)
        if isinstance(gang, GroupTree):
            hardest = min(self._hardness_of(child) for child in gang.children)
            return (min(narrowness, hardest[0]), *hardest[1:])
        if gang not in self._hardness:
            capacity = Capacity(self._view, gang, self._view.layout.region, self._room)
            self._hardness[gang] = (narrowness, int(capacity.pods[0][0]), -gang.count, gang.name)
        return self._hardness[gang]

    def _plans(self, gang: Gang, region: Region, room: FreeRoom, close: bool) -> Iterator[Plan]:
        """Ways to place a gang, best first. `room` is unchanged whenever one is yielded."""
        if isinstance(gang, PodGroup):
            self._spend(region)
            for spread in spreads(self._view, gang, region, room, close=close, domains=self._choices):
                yield [(gang, spread)]
            return
        close = close or gang.required is not None or gang.preferred is not None
        children = self.hardest_first(gang)
        for domain in self._domains(gang, region, room):
            for order in _orders(children):
                yield from self._in_order(order, domain, room, close)
                if self._work_left <= 0:
                    return

    def _in_order(self, order: Sequence[Gang], region: Region, room: FreeRoom, close: bool) -> Iterator[Plan]:
        """Depth-first over each child's best few plans. The work limit is only felt at a dead end."""

        def choices(child: Gang) -> Iterator[Plan]:
            return islice(self._plans(child, region, room, close), self._choices)

        taken: list[Plan] = []
        stack = [choices(order[0])]
        while stack:
            plan = next(stack[-1], None)
            if plan is None:
                stack.pop()
                if self._work_left <= 0:
                    break
                if taken:
                    _take(room, taken.pop(), -1)
            elif len(stack) < len(order):
                _take(room, plan, 1)
                taken.append(plan)
                stack.append(choices(order[len(stack)]))
            else:
                earlier = list(chain.from_iterable(taken))
                _take(room, earlier, -1)
                yield earlier + plan
                _take(room, earlier, 1)
        _take(room, list(chain.from_iterable(taken)), -1)

    def _domains(self, tree: GroupTree, region: Region, room: FreeRoom) -> Iterator[Region]:
        """The domains worth trying, best first."""
        depths = depths_to_try(self._view, tree, region)
        self._spend(region)
        capacities = [(group, Capacity(self._view, group, region, room)) for group in groups_of(tree)]
        for depth in depths:
            domains = _may_hold(capacities, room, depth)
            optional = depth != depths[-1]
            limit = _PREFERRED_DOMAINS if optional else _WORK_PER_ROUND
            for domain in best(domains, tree_criteria(capacities, depth), limit).tolist():
                # A wish must not use up the work that the wider levels need.
                if optional and self._work_left < _WORK_PER_ROUND // 2:
                    break
                yield region.inside(depth, domain)

    def _spend(self, region: Region) -> None:
        self._work_left -= 1 + region.size // _NODES_PER_UNIT_OF_WORK


def _take(room: FreeRoom, plan: Plan, sign: int) -> None:
    for group, spread in plan:
        room.take(group.demand, spread.nodes, sign * spread.counts)


def _orders(children: list[Gang]) -> Iterator[list[Gang]]:
    """The given order, then each other child in front, then the remaining orders."""
    places = range(len(children))
    fronts = ((first, *places[:first], *places[first + 1 :]) for first in places)
    others = (order for order in permutations(places) if list(order[1:]) != sorted(order[1:]))
    for order in islice(chain(fronts, others), _ORDERS):
        yield [children[place] for place in order]


def _may_hold(capacities: list[tuple[PodGroup, Capacity]], room: FreeRoom, depth: int) -> Ints:
    """The domains that take each group alone, and whose usable nodes have the sum of their requests."""
    region = capacities[0][1].region
    possible = np.logical_and.reduce([capacity.pods[depth] >= group.count for group, capacity in capacities])
    totals: Counter[str] = Counter()
    usable: dict[str, Ints] = {}
    for group, capacity in capacities:
        for resource, each in group.demand.items():
            totals[resource] += each * group.count
            usable[resource] = capacity.pods[-1] + usable.get(resource, 0)
    for resource, total in totals.items():
        if total * region.size <= MAX_UNITS:
            free = np.minimum(room.units[room.resources.index(resource), region.nodes], total)
            possible &= region.totals(free * (usable[resource] > 0), region.node_depth, depth) >= total
    return np.flatnonzero(possible)
