"""The CP-SAT model of a rigid gang over a region.

OR-Tools takes long to import, so it is loaded by the first model rather than at start-up.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import lcm
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from placement.answers import Placed
from placement.capacity import Capacity
from placement.groups import Gang, PodGroup, groups_of, pod_count
from placement.patterns import Pattern, patterns
from placement.regions import Region
from placement.room import MAX_UNITS, FreeRoom, Ints
from placement.supply import Freed, LikeNodes, OneNode, TooLarge
from placement.view import TopologyView

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, CpSolver, IntVar

__all__ = ["Freed", "GangModel", "TooLarge", "new_model", "new_solver"]

_MAX_VARIABLES = 40_000
_MAX_KINDS_OF_NODE = 1000
_PATTERNS_PER_NODE = 60


def new_model() -> CpModel:
    from ortools.sat.python.cp_model import CpModel

    return CpModel()


def new_solver(work: float) -> CpSolver:
    """A solver whose answers repeat. `work` is its deterministic time, of which 1 is roughly a second."""
    from ortools.sat.python.cp_model import CpSolver

    solver = CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.random_seed = 1
    solver.parameters.max_deterministic_time = work
    solver.parameters.catch_sigint_signal = False
    return solver


class GangModel:
    """Adds to `model` that the gang lies in `region`. The gang must have passed `unfit_request`.

    `freed` maps a node's position in the layout to the room that the caller's variables add to it.
    Raises `TooLarge`. Nodes are grouped in cells: the domains of the narrowest level that the gang names.
    """

    def __init__(
        self,
        model: CpModel,
        view: TopologyView,
        gang: Gang,
        region: Region,
        room: FreeRoom,
        freed: Mapping[int, Sequence[Freed]] = MappingProxyType({}),
    ) -> None:
        self.size = 0
        self._model, self._view, self._gang, self._region = model, view, gang, region
        self._groups = [group for group in groups_of(gang) if group.count > 0]
        self._cell_depth = max(region.depth, _narrowest(view, gang))
        self._supplies: dict[int, list[LikeNodes | OneNode]] = {}
        self._pods: dict[str, dict[int, IntVar]] = {}
        if not self._groups:
            return
        most = self._most_pods(_with_all_freed(room, freed))
        self._add_supplies(most, room, freed)
        for index, group in enumerate(self._groups):
            self._add_group(index, group, region.totals(most[index], region.node_depth, self._cell_depth))
        self._add_levels(gang, region.depth)

    def placed(self, solver: CpSolver) -> Placed:
        """The placement in the solver's solution, in the order of paths."""
        found: dict[str, list[tuple[int, int]]] = {group.name: [] for group in groups_of(self._gang)}
        for cell, supplies in self._supplies.items():
            offers = [offer for supply in supplies for offer in supply.read(solver)]
            for index, group in enumerate(self._groups):
                if cell in self._pods[group.name]:
                    wanted = solver.value(self._pods[group.name][cell])
                    found[group.name] += _largest_offers([(n, fill[index]) for n, fill in offers], wanted)
        names = self._view.layout.names
        return Placed({name: tuple((names[n], pods) for n, pods in sorted(f)) for name, f in found.items()})

    def _most_pods(self, room: FreeRoom) -> Ints:
        """By group and node; none where the group's required domain could not hold it."""
        region, rows = self._region, []
        levels = _required_depths(self._view, self._gang, region.depth)
        for group in self._groups:
            pods, depth = Capacity(self._view, group, region, room).pods, levels[group.name]
            holds = (pods[depth] >= group.count)[
                region.owners(region.node_depth, np.arange(region.size), depth)
            ]
            rows.append(np.minimum(pods[-1], group.count) * holds)
        return np.array(rows)

    def _add_supplies(self, most: Ints, room: FreeRoom, freed: Mapping[int, Sequence[Freed]]) -> None:
        region = self._region
        demands = [[group.demand.get(name, 0) for name in room.resources] for group in self._groups]
        usable = np.flatnonzero(most.any(axis=0))
        cells = region.owners(region.node_depth, usable, self._cell_depth).tolist()
        nodes = usable + region.nodes.start
        known: dict[tuple[int, ...], tuple[Pattern, ...] | None] = {}
        alike: dict[tuple[int, tuple[Pattern, ...]], list[int]] = {}
        columns = zip(room.units[:, nodes].T.tolist(), most[:, usable].T.tolist(), strict=True)
        for node, cell, (free, tops) in zip(nodes.tolist(), cells, columns, strict=True):
            key = (*free, *tops)
            if node not in freed and key not in known and len(known) < _MAX_KINDS_OF_NODE:
                known[key] = patterns(free, demands, tops)
            fills = None if node in freed else known.get(key)
            if fills is not None and len(fills) <= _PATTERNS_PER_NODE:
                alike.setdefault((cell, fills), []).append(node)
                continue
            supply = OneNode(self._model, node, tops)
            for row, name in enumerate(room.resources):
                gains = [(each.when, max(each.amounts.get(name, 0), 0)) for each in freed.get(node, ())]
                supply.limit([demand[row] for demand in demands], free[row], gains)
            self._add_supply(cell, supply)
        for (cell, fills), members in alike.items():
            self._add_supply(cell, LikeNodes(self._model, members, fills))

    def _add_supply(self, cell: int, supply: LikeNodes | OneNode) -> None:
        self._supplies.setdefault(cell, []).append(supply)
        self.size += supply.size
        if self.size > _MAX_VARIABLES:
            raise TooLarge

    def _add_group(self, index: int, group: PodGroup, most: Ints) -> None:
        model = self._model
        pods = self._pods[group.name] = {}
        for cell in np.flatnonzero(most).tolist():
            pods[cell] = model.new_int_var(0, min(int(most[cell]), group.count), "")
            terms = [term for supply in self._supplies[cell] for term in supply.terms(index)]
            model.add(pods[cell] <= sum(variable * each for variable, each in terms))
        model.add(sum(pods.values()) == group.count)
        for piece in (piece for piece in group.slices if piece.size > 1):
            depth = self._view.depth(piece.level)
            # Runs at narrower levels must line up with this one's, which the order of paths then gives.
            unit = lcm(*(each.size for each in group.slices if self._view.depth(each.level) >= depth))
            for cells in self._by_domain(group, depth).values():
                model.add(sum(cells) == unit * model.new_int_var(0, group.count // unit, ""))
        for spread in group.spreads:
            for cells in self._by_domain(group, self._view.depth(spread.level)).values():
                model.add(sum(cells) <= min(spread.max_pods, group.count))

    def _add_levels(self, gang: Gang, outer: int) -> None:
        depth = max(self._view.depth(gang.required), outer)
        if depth > outer:
            self._one_domain(gang, depth)
        if isinstance(gang, PodGroup):
            return
        children = [child for child in gang.children if pod_count(child)]
        if gang.exclusive is not None:
            apart = self._view.depth(gang.exclusive)
            depth = max(depth, apart)
            choices = [self._one_domain(child, apart) for child in children]
            for domain in sorted(set().union(*choices)):
                self._model.add_at_most_one(choice[domain] for choice in choices if domain in choice)
        for child in children:
            self._add_levels(child, depth)

    def _one_domain(self, gang: Gang, depth: int) -> dict[int, IntVar]:
        """Keep the gang in one domain of a depth. The variables say which."""
        groups = [(group, self._by_domain(group, depth)) for group in groups_of(gang) if group.count > 0]
        shared = [domain for domain in groups[0][1] if all(domain in cells for _, cells in groups)]
        chosen = {domain: self._model.new_bool_var("") for domain in shared}
        self._model.add_exactly_one(chosen.values())
        for group, domains in groups:
            for domain, cells in domains.items():
                self._model.add(sum(cells) == group.count * chosen.get(domain, 0))
        return chosen

    def _by_domain(self, group: PodGroup, depth: int) -> dict[int, list[IntVar]]:
        pods = self._pods[group.name]
        owners = self._region.owners(self._cell_depth, np.array(list(pods), dtype=np.int64), depth)
        domains: dict[int, list[IntVar]] = {}
        for domain, variable in zip(owners.tolist(), pods.values(), strict=True):
            domains.setdefault(domain, []).append(variable)
        return domains


def _narrowest(view: TopologyView, gang: Gang) -> int:
    if isinstance(gang, PodGroup):
        slices = (piece.level for piece in gang.slices if piece.size > 1)
        return max(map(view.depth, (gang.required, *slices, *(spread.level for spread in gang.spreads))))
    children = (_narrowest(view, child) for child in gang.children if pod_count(child))
    return max(view.depth(gang.required), view.depth(gang.exclusive), *children)


def _required_depths(view: TopologyView, gang: Gang, outer: int) -> dict[str, int]:
    depth = max(view.depth(gang.required), outer)
    if isinstance(gang, PodGroup):
        return {gang.name: depth}
    depth = max(depth, view.depth(gang.exclusive))
    inner = (_required_depths(view, child, depth) for child in gang.children if pod_count(child))
    return {name: each for depths in inner for name, each in depths.items()}


def _with_all_freed(room: FreeRoom, freed: Mapping[int, Sequence[Freed]]) -> FreeRoom:
    if not freed:
        return room
    units = room.units.copy()
    for node, gains in freed.items():
        for row, name in enumerate(room.resources):
            gain = sum(max(each.amounts.get(name, 0), 0) for each in gains)
            units[row, node] = min(int(units[row, node]) + gain, MAX_UNITS)
    return FreeRoom(room.resources, units)


def _largest_offers(offers: list[tuple[int, int]], wanted: int) -> list[tuple[int, int]]:
    """Take `wanted` pods from as few of the (node, pods) offers as possible."""
    taken = []
    for node, pods in sorted(offers, key=lambda offer: (-offer[1], offer[0])):
        if share := min(pods, wanted):
            taken.append((node, share))
            wanted -= share
    return taken
