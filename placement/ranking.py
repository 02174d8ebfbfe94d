"""Which domains are best for a number of like pods."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from placement.capacity import Capacity
from placement.groups import PodGroup
from placement.room import Ints

Criterion = Callable[[Ints], Ints]
"""Scores domains; lower is better."""


def best(domains: Ints, criteria: Sequence[Criterion], limit: int) -> Ints:
    """The first `limit` domains by the criteria in turn, then by path."""
    # A later criterion is only worked out for the domains still tied at the cut.
    chosen = []
    for criterion in criteria:
        if len(domains) <= limit:
            break
        scores = criterion(domains)
        cut = scores.min() if limit == 1 else np.partition(scores, limit - 1)[limit - 1]
        chosen.append(domains[scores < cut])
        limit -= len(chosen[-1])
        domains = domains[scores == cut]
    domains = np.concatenate([*chosen, domains[:limit]])
    if len(domains) < 2:
        return domains
    return domains[np.lexsort([domains, *(criterion(domains) for criterion in reversed(criteria))])]


def tightness(capacity: Capacity, depth: int) -> list[Criterion]:
    """The least room first; among equals, the one whose neighbours have the least."""
    region = capacity.region

    def around(wider: int, domains: Ints) -> Ints:
        return capacity.spare(wider)[region.owners(depth, domains, wider)]

    return [
        lambda domains: capacity.pods[depth][domains],
        lambda domains: capacity.spare(depth)[domains],
        *(partial(around, d) for d in range(depth - 1, region.depth, -1) if not region.same(d, d + 1)),
    ]


def best_holders(capacity: Capacity, depth: int, domains: Ints, count: int, limit: int) -> Ints:
    """Of the domains that take all the pods, those that need the fewest parts, then the tightest."""
    parts: list[Criterion] = [
        partial(capacity.parts_needed, depth, deeper=deeper, count=count)
        for deeper in _levels_below(capacity, depth)
        if count > 1
    ]
    holders = domains[capacity.pods[depth][domains] >= count]
    return best(holders, [*parts, *tightness(capacity, depth)], limit)


def tree_criteria(capacities: list[tuple[PodGroup, Capacity]], depth: int) -> list[Criterion]:
    """The fewest parts for the group that needs most, level by level, then the least spare room."""
    first = capacities[0][1]

    def parts(deeper: int, domains: Ints) -> Ints:
        needed = [each.parts_needed(depth, domains, deeper, group.count) for group, each in capacities]
        most: Ints = np.max(needed, axis=0)
        return most

    below = range(depth + 1, first.region.node_depth)
    return [*(partial(parts, deeper) for deeper in below), lambda domains: first.spare(depth)[domains]]


def fewest(capacity: Capacity, depth: int, domains: Ints, count: int) -> Ints:
    """As few of the domains as take `count` pods between them, the smallest first."""
    pods = capacity.pods[depth]
    if pods[domains].max() >= count:
        return best_holders(capacity, depth, domains, count, 1)
    domains = domains[pods[domains] > 0]
    rising = domains[np.lexsort((capacity.spare(depth)[domains], pods[domains]))]
    needed = _fewest_parts(pods[rising], count)
    tight = rising[_tightest_cover(pods[rising].tolist(), needed, count)]
    below = _levels_below(capacity, depth)
    if not below:
        return tight

    def cost(chosen: Ints) -> list[int]:
        parts = (capacity.pods[d][capacity.region.members(depth, chosen, d)[0]] for d in below)
        return [_fewest_parts(part, count) for part in parts]

    # Tight domains may be the fragmented ones, so they compete with the roomiest plus the best last one.
    roomiest, others = rising[len(rising) - needed + 1 :], np.sort(rising[: len(rising) - needed + 1])
    last = best_holders(capacity, depth, others, count - int(pods[roomiest].sum()), 1)
    return min(tight, np.concatenate((last, roomiest)), rising[-needed:], key=cost)


def _levels_below(capacity: Capacity, depth: int) -> list[int]:
    region = capacity.region
    return [deeper for deeper in range(depth + 1, region.node_depth) if not region.same(deeper - 1, deeper)]


def _fewest_parts(pods: Ints, count: int) -> int:
    return int(np.searchsorted(np.cumsum(np.sort(pods)[::-1]), count)) + 1


def _tightest_cover(rising: list[int], needed: int, count: int) -> list[int]:
    """Start from the `needed` largest sizes and swap each for the smallest that still covers `count`."""
    largest = rising[-needed:]
    slack = sum(largest) - count
    picks = [-1]
    for size in largest:
        picks.append(bisect_left(rising, size - slack, lo=picks[-1] + 1))
        slack -= size - rising[picks[-1]]
    return picks[1:]
