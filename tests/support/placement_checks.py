"""Judges placements from plain Node objects, with none of the search's code or arrays."""

from collections import Counter
from itertools import combinations_with_replacement, product

from placement.groups import PodGroup


def leaves(gang):
    return [gang] if isinstance(gang, PodGroup) else [g for child in gang.children for g in leaves(child)]


def path(node, levels, level):
    return tuple(node.metadata.labels[each] for each in levels[: levels.index(level) + 1])


def violations(nodes, levels, gang, pods, used=None):
    """Every rule that `pods` (group name -> (node, count) pairs, in rank order) breaks."""
    by_name = {node.metadata.name: node for node in nodes}
    ranks = {name: [by_name[n] for n, count in pairs for _ in range(count)] for name, pairs in pods.items()}
    if sorted(ranks) != sorted(group.name for group in leaves(gang)):
        return ["the groups placed are not the groups asked for"]
    found = list(_split_domains(levels, gang, ranks))
    taken = Counter({(n, r): units for n, load in (used or {}).items() for r, units in load.items()})
    asked = set()
    for group in leaves(gang):
        if len(ranks[group.name]) != group.count:
            found.append(f"{group.name} has {len(ranks[group.name])} of {group.count} pods")
        for node in ranks[group.name]:
            if not _allows(node, group.nodes):
                found.append(f"{group.name} may not run on {node.metadata.name}")
            for resource, units in (*group.requests, ("pods", 1)):
                if units:
                    taken[node.metadata.name, resource] += units
                    asked.add((node.metadata.name, resource))
    for name, resource in sorted(asked):
        if taken[name, resource] > _allocatable(by_name[name], resource):
            found.append(f"{name} is over its {resource}")
    return found


def any_placement(nodes, levels, gang, used=None):
    """Whether a valid placement exists, by trying all of them."""
    names = [node.metadata.name for node in sorted(nodes, key=lambda node: path(node, levels, levels[-1]))]

    def valid_alone(group):
        every = (tuple(Counter(c).items()) for c in combinations_with_replacement(names, group.count))
        return [(group.name, p) for p in every if not violations(nodes, levels, group, {group.name: p}, used)]

    choices = product(*(valid_alone(group) for group in leaves(gang)))
    return any(not violations(nodes, levels, gang, dict(choice), used) for choice in choices)


def _split_domains(levels, gang, ranks):
    nodes = [node for group in leaves(gang) for node in ranks[group.name]]
    if gang.required and len({path(node, levels, gang.required) for node in nodes}) > 1:
        yield f"{gang.name} is in more than one {gang.required}"
    if not isinstance(gang, PodGroup):
        for child in gang.children:
            yield from _split_domains(levels, child, ranks)
        return
    for piece in gang.slices:
        for first in range(0, len(nodes), piece.size):
            if len({path(node, levels, piece.level) for node in nodes[first : first + piece.size]}) > 1:
                yield f"the slice of {gang.name} from rank {first} is in more than one {piece.level}"


def _allocatable(node, resource):
    quantity = node.status.allocatable.get(resource)
    return 0 if quantity is None else quantity.value * (1000 if resource == "cpu" else 1)


def _allows(node, wanted):
    labels, fields = node.metadata.labels, {"metadata.name": node.metadata.name}
    terms = [
        [r.matches(labels) for r in term.match_expressions] + [r.matches(fields) for r in term.match_fields]
        for term in wanted.terms
    ]
    return (
        node.ready
        and not node.spec.unschedulable
        and set(wanted.selector) <= set(labels.items())
        and (not terms or any(term and all(term) for term in terms))
        and all(
            taint.effect == "PreferNoSchedule" or any(each.tolerates(taint) for each in wanted.tolerations)
            for taint in node.spec.taints
        )
    )
