"""Spreads one group's pods over nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from placement.capacity import Capacity
from placement.groups import Gang, PodGroup
from placement.ranking import best, best_holders, fewest, tightness
from placement.regions import Region
from placement.room import FreeRoom, Ints
from placement.view import TopologyView


class Spread(NamedTuple):
    """Pods per node. Nodes are positions in the view's layout, in rising order."""

    nodes: Ints
    counts: Ints


def depths_to_try(view: TopologyView, gang: Gang, region: Region) -> range:
    """From the preferred level outwards, as far as the required level and the region allow."""
    widest = max(view.depth(gang.required), region.depth)
    return range(max(view.depth(gang.preferred), widest), widest - 1, -1)


def spreads(
    view: TopologyView, group: PodGroup, region: Region, room: FreeRoom, *, close: bool, domains: int
) -> Iterator[Spread]:
    """Ways to place a group, best first, in up to `domains` domains of each level; none only if none exists.

    `close` keeps the pods together even if the group names no level of its own.
    """
    capacity = Capacity(view, group, region, room)
    close = close or group.required is not None or group.preferred is not None
    seen = set()
    for depth in depths_to_try(view, group, region):
        holders = np.flatnonzero(capacity.pods[depth] >= group.count)
        for domain in best_holders(capacity, depth, holders, group.count, domains).tolist():
            for style in (close, not close):
                spread = pack(capacity, depth, domain, group.count, close=style)
                key = (spread.nodes.tobytes(), spread.counts.tobytes())
                if key not in seen:
                    seen.add(key)
                    yield spread


def pack(capacity: Capacity, depth: int, domain: int, count: int, *, close: bool) -> Spread:
    """Put pods into a domain that takes them: on the fewest parts if `close`, else on the fullest nodes."""
    parts = list(_descend(capacity, depth, domain, count, close))
    nodes = np.concatenate([nodes for nodes, _ in parts])
    counts = np.concatenate([counts for _, counts in parts])
    order = np.argsort(nodes)
    return Spread(nodes[order] + capacity.region.nodes.start, counts[order])


def _descend(
    capacity: Capacity, depth: int, domain: int, count: int, close: bool
) -> Iterator[tuple[Ints, Ints]]:
    # Counts are settled only at slice and spreading levels and on nodes. Between them just the domains are
    # chosen, which leaves the next level the pick of all their parts.
    region = capacity.region
    settled = (*capacity.slice_sizes, *capacity.limits)
    stop = min((deeper for deeper in settled if deeper > depth), default=region.node_depth)
    if close:
        chosen = np.array([domain])
        for deeper in range(depth + 1, stop + 1):
            if not region.same(deeper - 1, deeper):
                chosen = fewest(capacity, deeper, region.members(deeper - 1, chosen, deeper)[0], count)
    else:
        first, last = region.offsets(depth, stop)[domain : domain + 2]
        usable = np.flatnonzero(capacity.pods[stop][first:last] > 0) + first
        chosen = best(usable, tightness(capacity, stop), count)
    running = np.minimum(np.cumsum(capacity.pods[stop][chosen]), count)
    counts = running - np.concatenate(([0], running[:-1]))
    chosen, counts = chosen[counts > 0], counts[counts > 0]
    if region.same(stop, region.node_depth):
        yield chosen, counts
    else:
        for part, share in zip(chosen.tolist(), counts.tolist(), strict=True):
            yield from _descend(capacity, stop, part, share, close)
