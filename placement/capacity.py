"""How many of one group's pods each domain of a region takes."""

from math import lcm

import numpy as np

from placement.groups import PodGroup
from placement.regions import Region
from placement.room import MAX_PODS, FreeRoom, Ints
from placement.view import TopologyView

# Spare room only breaks ties. The cap keeps its sum over half a million nodes inside int64.
_MAX_SPARE = 2**44


class Capacity:
    """`pods[depth][domain]` counts whole slices within the group's spreading limits.

    Any multiple of the slice size up to it fits.
    """

    def __init__(self, view: TopologyView, group: PodGroup, region: Region, room: FreeRoom) -> None:
        self.region = region
        self.slice_sizes: dict[int, int] = {}
        for piece in group.slices:
            depth = view.depth(piece.level)
            self.slice_sizes[depth] = lcm(piece.size, self.slice_sizes.get(depth, 1))
        self.limits: dict[int, int] = {}
        for spread in group.spreads:
            depth = view.depth(spread.level)
            self.limits[depth] = min(max(spread.max_pods, 0), self.limits.get(depth, MAX_PODS))
        fits = room.fits(group.demand, region.nodes)
        fits[view.verdicts(group.nodes)[region.nodes] != 0] = 0
        self.pods = self._sum_upwards(fits)
        self._spare = {region.node_depth: np.minimum(room.units[0, region.nodes], _MAX_SPARE)}

    def spare(self, depth: int) -> Ints:
        """How much of the gang's dearest resource is free in each domain."""
        if depth not in self._spare:
            nodes = self.region.node_depth
            self._spare[depth] = self.region.totals(self._spare[nodes], nodes, depth)
        return self._spare[depth]

    def parts_needed(self, depth: int, domains: Ints, deeper: int, count: int) -> Ints:
        """For each domain, which must take `count` pods, the fewest domains of `deeper` that they need."""
        members, sizes = self.region.members(depth, domains, deeper)
        pods = self.pods[deeper][members]
        # One sort puts the parts of every domain in falling order, and keeps the domains apart.
        bands = np.repeat(np.arange(len(domains)) * (MAX_PODS + 1), sizes)
        running = np.concatenate(([0], np.cumsum(bands - np.sort(bands - pods))))
        firsts = np.cumsum(sizes) - sizes
        needed: Ints = np.searchsorted(running, running[firsts] + count) - firsts
        return needed

    def _limit(self, depth: int) -> int:
        """A limit on a domain is also one on each domain inside it."""
        return min((most for wider, most in self.limits.items() if wider <= depth), default=MAX_PODS)

    def _sum_upwards(self, fits: Ints) -> list[Ints]:
        pods = [np.minimum(fits, self._limit(self.region.node_depth)) if self.limits else fits]
        unit = 1
        for depth in reversed(range(self.region.node_depth)):
            totals = self.region.totals(pods[-1], depth + 1, depth)
            if totals is not pods[-1]:
                totals = np.minimum(totals, self._limit(depth))
            unit = lcm(unit, self.slice_sizes.get(depth, 1))
            if unit > 1:
                totals = totals - totals % unit if unit <= MAX_PODS else np.zeros_like(totals)
            pods.append(totals)
        return pods[::-1]
