"""Places a gang on a view's nodes, whole or not at all."""

from dataclasses import replace

from placement.answers import NoPlacement, Placed
from placement.groups import Gang, GroupTree, NodePods, PodGroup, groups_of, pod_count, resources_of
from placement.packing import spreads
from placement.room import FreeRoom, Layer
from placement.shortfall import BestEffort, shortfall_alone, unfit_request
from placement.trees import Plan, TreeSearch
from placement.view import TopologyView


def place(view: TopologyView, gang: Gang, layers: Layer) -> Placed | NoPlacement:
    """Place a gang in the room that is free in `layers`. Nothing is charged or changed."""
    return place_in(view, gang, view.free_room(resources_of(gang), layers))


def place_in(view: TopologyView, gang: Gang, room: FreeRoom) -> Placed | NoPlacement:
    """Place a gang in any room: `view.free_room(resources_of(gang), ...)`, or an edited copy of it."""
    pods: dict[str, NodePods] = {group.name: () for group in groups_of(gang)}
    if pod_count(gang) == 0:
        return Placed(pods)
    gang = _simplified(gang)
    plan = unfit_request(view, gang) or _search(view, gang, room)
    if isinstance(plan, NoPlacement):
        return plan
    names = view.layout.names
    for group, (nodes, counts) in plan:
        pods[group.name] = tuple(zip([names[node] for node in nodes.tolist()], counts.tolist(), strict=True))
    return Placed(pods)


def _search(view: TopologyView, gang: Gang, room: FreeRoom) -> Plan | NoPlacement:
    region = view.layout.region
    if isinstance(gang, PodGroup):
        for spread in spreads(view, gang, region, room, close=False, domains=1):
            return [(gang, spread)]
    if refusal := shortfall_alone(view, gang, room):
        return refusal
    assert isinstance(gang, GroupTree), "a single group that fits has a spread"
    search = TreeSearch(view, room)
    if plan := search.run(gang):
        return plan
    effort = BestEffort(view, room, search)
    return effort.fill(gang, region) or effort.plan


def _simplified(gang: Gang) -> Gang:
    """The same request without empty groups, and without trees that add nothing to their only child."""
    if isinstance(gang, PodGroup):
        return gang
    children = tuple(_simplified(child) for child in gang.children if pod_count(child))
    if len(children) == 1 and gang.required is None and gang.preferred is None:
        return children[0]
    return replace(gang, children=children)
