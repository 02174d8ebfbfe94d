"""What an administrator values in a placement."""

from dataclasses import dataclass
from typing import Self

from crds.policy import DEFAULT_LINK_COST, LinkCost, PlacementPolicy, PreferredNodeLabel


@dataclass(frozen=True, slots=True)
class Preferences:
    proximity: int = 0
    packing: int = 0
    labels: tuple[PreferredNodeLabel, ...] = ()
    links: tuple[LinkCost, ...] = ()

    @classmethod
    def of(cls, section: PlacementPolicy) -> Self:
        weights = section.weights
        return cls(weights.proximity, weights.packing, section.preferred_node_labels, section.link_costs)

    def crossing(self, level: str) -> int:
        """The cost of a link between two domains of the level that no entry names."""
        costs = (link.cost for link in self.links if link.level == level and link.between is None)
        return next(costs, DEFAULT_LINK_COST)
