"""Finds the cheapest victims and repairs by trying everything. It uses no code of placement/."""

from collections import Counter
from itertools import combinations, product

from tests.support.placement_checks import any_placement, leaves, ranks_of, violations


def summed(loads):
    total = {}
    for load in loads:
        for node, amounts in load.items():
            total.setdefault(node, Counter()).update(amounts)
    return total


def cost(victims):
    return (
        max((victim.priority for victim in victims), default=float("-inf")),
        sum(victim.accelerators for victim in victims),
        len({victim.owner for victim in victims}),
        sum(victim.running_seconds for victim in victims),
    )


def may_go(case, victims):
    """Whether the set frees the quota, spares enough pods of each gang, and is allowed by policy."""
    singles = Counter(victim.owner for victim in victims if not victim.is_whole)
    return (
        all(sum(victim.frees.get(key, 0) for victim in victims) >= units for key, units in case.needs.items())
        and not any(victim.is_whole and victim.owner in singles for victim in victims)
        and all(pods <= case.spare_pods[owner] for owner, pods in singles.items())
        and case.allows({victim.name for victim in victims})
    )


def used_without(case, victims):
    used = summed([case.used])
    for victim in victims:
        for node, amounts in victim.load.items():
            used[node].subtract(amounts)
    return used


def cheapest_victims(case):
    """The cheapest set whose eviction lets the gang in; None if there is none."""
    sets = [s for size in range(len(case.candidates) + 1) for s in combinations(case.candidates, size)]
    fits = {}
    for victims in sorted(sets, key=cost):
        if may_go(case, victims):
            loaded = tuple(victim.name for victim in victims if victim.load)
            if loaded not in fits:
                fits[loaded] = any_placement(case.nodes, case.levels, case.gang, used_without(case, victims))
            if fits[loaded]:
                return victims
    return None


def repair_faults(case, pods):
    """What is wrong with a repair. `case.nodes` are as they were before any failed or was cordoned."""
    for group in leaves(case.gang):
        before, after = ranks_of(case.pods[group.name]), ranks_of(pods.get(group.name, ()))
        for rank, (old, new) in enumerate(zip(before, after, strict=False)):
            if old not in case.failed and new != old:
                return [f"rank {rank} of {group.name} left the sound node {old}"]
            if old in case.failed and new in case.failed | case.cordoned:
                return [f"rank {rank} of {group.name} went to {new}, which takes no pods"]
    return violations(case.nodes, case.levels, case.gang, pods, case.used)


def any_repair(case):
    ranks = {name: ranks_of(pairs) for name, pairs in case.pods.items()}
    lost = [(name, rank) for name in ranks for rank, node in enumerate(ranks[name]) if node in case.failed]
    sound = [node.metadata.name for node in case.nodes if node.metadata.name not in case.failed]
    for choice in product(sound, repeat=len(lost)):
        for (name, rank), node in zip(lost, choice, strict=True):
            ranks[name][rank] = node
        if not repair_faults(case, {name: [(node, 1) for node in ranks[name]] for name in ranks}):
            return True
    return False
