"""Judges and lists placements from plain Node objects, with none of the search's code or arrays.

A request for `HOST_PORT + "80"` stands for that host port, which one pod of a node may hold.
"""

from collections import Counter
from itertools import combinations, product

from placement.groups import PodGroup

HOST_PORT = "hostPort "


def leaves(gang):
    return [gang] if isinstance(gang, PodGroup) else [g for child in gang.children for g in leaves(child)]


def path(node, levels, level):
    return tuple(node.metadata.labels[each] for each in levels[: levels.index(level) + 1])


def ranks_of(pairs):
    return [name for name, count in pairs for _ in range(count)]


def violations(nodes, levels, gang, pods, used=None):
    """Every rule that `pods` (group name -> (node, count) pairs, in rank order) breaks."""
    by_name = {node.metadata.name: node for node in nodes}
    if sorted(pods) != sorted(group.name for group in leaves(gang)):
        return ["the groups placed are not the groups asked for"]
    if unknown := {name for pairs in pods.values() for name, _ in pairs} - set(by_name):
        return [f"{name} is not a node" for name in sorted(unknown)]
    ranks = {name: [by_name[each] for each in ranks_of(pairs)] for name, pairs in pods.items()}
    found = list(_broken_rules(levels, gang, ranks))
    taken = Counter({(n, r): units for n, load in (used or {}).items() for r, units in load.items()})
    asked = set()
    for group in leaves(gang):
        for node in ranks[group.name]:
            if not allows(node, group.nodes):
                found.append(f"{group.name} may not run on {node.metadata.name}")
            for resource, units in takes(group).items():
                taken[node.metadata.name, resource] += units
                asked.add((node.metadata.name, resource))
    for name, resource in sorted(asked):
        if taken[name, resource] > allocatable(by_name[name], resource):
            found.append(f"{name} is over its {resource}")
    return found


def broken_group_rules(levels, group, nodes):
    """What is wrong with one group's size and domains, given a node for each rank."""
    if not (group.min_count or group.count) <= len(nodes) <= group.count:
        yield f"{group.name} has {len(nodes)} of {group.count} pods"
    if group.required and len(_domains(nodes, levels, group.required)) > 1:
        yield f"{group.name} is in more than one {group.required}"
    for piece in group.slices:
        if len(nodes) % piece.size:
            yield f"{group.name} ends in part of a slice"
        for first in range(0, len(nodes), piece.size):
            if len(_domains(nodes[first : first + piece.size], levels, piece.level)) > 1:
                yield f"the slice of {group.name} from rank {first} is in more than one {piece.level}"
    for spread in group.spreads:
        if any(pods > spread.max_pods for pods in _domains(nodes, levels, spread.level).values()):
            yield f"{group.name} has more than {spread.max_pods} pods in one {spread.level}"


def broken_tree_rules(levels, tree, children):
    """What is wrong with one tree's domains, given the nodes of each child."""
    everywhere = [node for nodes in children for node in nodes]
    if tree.required and len(_domains(everywhere, levels, tree.required)) > 1:
        yield f"{tree.name} is in more than one {tree.required}"
    if tree.exclusive:
        homes = [_domains(nodes, levels, tree.exclusive) for nodes in children]
        if any(len(home) > 1 for home in homes):
            yield f"a child of {tree.name} is in more than one {tree.exclusive}"
        elif any(a is not b and set(a) & set(b) for a, b in product(homes, homes)):
            yield f"children of {tree.name} share a {tree.exclusive}"


def takes(group):
    return {resource: units for resource, units in (*group.requests, ("pods", 1)) if units}


def allocatable(node, resource):
    if resource.startswith(HOST_PORT):
        return 1
    quantity = node.status.allocatable.get(resource)
    return 0 if quantity is None else int(quantity.value * (1000 if resource == "cpu" else 1))


def allows(node, wanted):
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


def _domains(nodes, levels, level):
    return Counter(path(node, levels, level) for node in nodes)


def _broken_rules(levels, gang, ranks):
    if isinstance(gang, PodGroup):
        yield from broken_group_rules(levels, gang, ranks[gang.name])
        return
    children = [[node for group in leaves(child) for node in ranks[group.name]] for child in gang.children]
    yield from broken_tree_rules(levels, gang, children)
    kept = gang.children
    if gang.min_children is not None:
        kept = [child for child, nodes in zip(gang.children, children, strict=True) if nodes]
        if len(kept) < gang.min_children:
            yield f"{gang.name} has {len(kept)} of at least {gang.min_children} children"
    for child in kept:
        yield from _broken_rules(levels, child, ranks)


def placements(nodes, levels, gang, used=None):
    """Every valid placement, at every size that the gang accepts."""
    # Any rank order that keeps slices together still does so when it is sorted by path.
    nodes = sorted(nodes, key=lambda node: path(node, levels, levels[-1]))
    free = {
        (node.metadata.name, resource): allocatable(node, resource)
        - (used or {}).get(node.metadata.name, {}).get(resource, 0)
        for node in nodes
        for resource in {resource for group in leaves(gang) for resource in takes(group)}
    }
    alone = {group.name: list(_ways_alone(nodes, levels, group, free)) for group in leaves(gang)}
    for ranks, _ in _ways(levels, gang, alone, free):
        yield {name: tuple((node.metadata.name, 1) for node in ranks.get(name, ())) for name in alone}


def any_placement(nodes, levels, gang, used=None):
    found = next(placements(nodes, levels, gang, used), None)
    assert found is None or not violations(nodes, levels, gang, found, used), "the oracle contradicts itself"
    return found is not None


def _ways_alone(nodes, levels, group, free):
    usable = [node for node in nodes if allows(node, group.nodes)]
    most = [min(free[n.metadata.name, r] // units for r, units in takes(group).items()) for n in usable]
    for count in range(group.count, (group.min_count or group.count) - 1, -1):
        for ranks in _fillings(usable, most, count):
            if not any(broken_group_rules(levels, group, ranks)):
                load = Counter()
                for node, (resource, units) in product(ranks, takes(group).items()):
                    load[node.metadata.name, resource] += units
                yield ranks, load


def _fillings(nodes, most, count):
    if count == 0:
        yield []
    elif sum(max(each, 0) for each in most) >= count:
        for here in range(min(max(most[0], 0), count), -1, -1):
            for rest in _fillings(nodes[1:], most[1:], count - here):
                yield [nodes[0]] * here + rest


def _ways(levels, gang, alone, free):
    """(group name -> a node per rank, the room that is left)."""
    if isinstance(gang, PodGroup):
        for ranks, load in alone[gang.name]:
            if all(units <= free[key] for key, units in load.items()):
                yield {gang.name: ranks}, free | {key: free[key] - units for key, units in load.items()}
        return
    fewest = len(gang.children) if gang.min_children is None else gang.min_children
    for size in range(len(gang.children), fewest - 1, -1):
        for kept in combinations(gang.children, size):
            yield from _ways_of_children(levels, gang, kept, [], alone, free)


def _ways_of_children(levels, tree, waiting, done, alone, free):
    children = [[node for nodes in ranks.values() for node in nodes] for ranks in done]
    if any(broken_tree_rules(levels, tree, children)):
        return
    if not waiting:
        yield {name: nodes for ranks in done for name, nodes in ranks.items()}, free
        return
    for ranks, left in _ways(levels, waiting[0], alone, free):
        yield from _ways_of_children(levels, tree, waiting[1:], [*done, ranks], alone, left)
