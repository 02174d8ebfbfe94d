"""Finds the cheapest victims whose eviction lets a gang run, and where it then goes."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from placement.answers import NoPlacement, Placed
from placement.clearing.candidates import Candidate, Clearing, NoRoom
from placement.clearing.cover import Cover
from placement.clearing.stock import Stock
from placement.groups import Gang, groups_of
from placement.room import FreeRoom
from placement.search import place_in
from placement.view import TopologyView

__all__ = ["Candidate", "Clearing", "NoRoom", "cheapest_room"]


def cheapest_room(
    view: TopologyView,
    gang: Gang,
    room: FreeRoom,
    candidates: Iterable[Candidate],
    *,
    needs: Mapping[Hashable, int] = MappingProxyType({}),
    spare_pods: Mapping[str, int] = MappingProxyType({}),
    allowed: Callable[[Sequence[Candidate], Placed], bool] = lambda victims, placed: True,
) -> Clearing | NoRoom:
    stock = Stock(view, room, candidates, needs, spare_pods)
    shortfall = None
    for priority in sorted(set(stock.priorities.tolist())) or [0]:
        usable = stock.priorities <= priority
        placed = place_in(view, gang, stock.room_without(stock.widest(usable)))
        shortfall = placed if isinstance(placed, NoPlacement) else None
        if isinstance(placed, Placed):
            taken = FreeRoom(room.resources, np.zeros_like(room.units))
            for group in groups_of(gang):
                for node, count in placed.pods[group.name]:
                    taken.take(group.demand, np.array([view.layout.positions[node]]), np.array([-count]))
            if (chosen := Cover(stock, usable, taken.units).complete()) is not None:
                victims = tuple(stock.candidates[index] for index in sorted(chosen))
                if allowed(victims, placed):
                    return Clearing(victims, placed, optimal=False)
    return NoRoom(shortfall is not None, shortfall)
