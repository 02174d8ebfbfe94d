"""Turns a choice of flavors into a grant, placing the pod sets whose flavors have a topology."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

from admission.books import Books
from admission.demand import Demand, PodSetDemand
from admission.grants import Grant, PodSetGrant, Spot
from admission.plans import Choice
from admission.queue_rules import Flavor
from admission.reasons import NodeShortage
from admission.tracked import Charge
from placement.answers import Placed
from placement.cluster import Layer, TopologyView
from placement.groups import Gang, GroupTree, NodeFilter, PodGroup
from placement.search import place
from quota.tree import Pair


@dataclass(frozen=True, slots=True)
class Site:
    """The pod sets that go on the nodes of one flavor."""

    flavor: Flavor
    view: TopologyView
    groups: tuple[PodGroup, ...]
    gang: Gang


class Siting:
    def __init__(self, books: Books, queue: str, demand: Demand, choice: Choice) -> None:
        self._books, self._queue, self._demand, self._choice = books, queue, demand, choice
        self.sites = tuple(self._sites())

    def grant(self, layers: Layer) -> Grant | NodeShortage:
        spots: dict[str, Spot] = {}
        with ExitStack() as placed:
            for site in self.sites:
                if spots:
                    # Flavors may share nodes.
                    placed.close()
                    placed.enter_context(self._books.supposing(Charge(_on_nodes_only(spots), layers)))
                answer = place(site.view, site.gang, layers)
                if not isinstance(answer, Placed):
                    return NodeShortage(site.flavor.name, answer.describe())
                for group in site.groups:
                    pods = answer.pods[group.name]
                    spots[group.name] = Spot(group, pods, site.view.assignment(pods))
        pod_sets = (
            PodSetGrant(pod_set.name, count, self._usage_of(index), spots.get(pod_set.name))
            for index, (pod_set, count) in enumerate(
                zip(self._demand.pod_sets, self._choice.counts, strict=True)
            )
        )
        return Grant(self._queue, tuple(pod_sets))

    def _usage_of(self, index: int) -> dict[Pair, int]:
        return {
            Pair(pick.flavor.name, resource): each * self._choice.counts[index]
            for pick in self._choice.picks
            for resource, each in pick.slot.per_pod.get(index, {}).items()
        }

    def _sites(self) -> Iterator[Site]:
        by_flavor: dict[str, tuple[Flavor, list[PodSetDemand]]] = {}
        for index, (pod_set, count) in enumerate(
            zip(self._demand.pod_sets, self._choice.counts, strict=True)
        ):
            flavors = [pick.flavor for pick in self._choice.picks if index in pick.slot.per_pod]
            placing = next((flavor for flavor in flavors if flavor.levels), None)
            if placing and count:
                pods = replace(
                    pod_set.pods, count=count, nodes=_narrowed(pod_set.pods.nodes, flavors, placing)
                )
                by_flavor.setdefault(placing.name, (placing, []))[1].append(replace(pod_set, pods=pods))
        for flavor, pod_sets in by_flavor.values():
            view = self._books.cluster.view(flavor.levels, flavor.resource.spec.node_labels)
            yield Site(flavor, view, tuple(pod_set.pods for pod_set in pod_sets), _gang(pod_sets))


def _narrowed(nodes: NodeFilter, flavors: list[Flavor], placing: Flavor) -> NodeFilter:
    """The pods' constraints as they will be once the flavors' own are added at the start."""
    others = (flavor.resource.spec.node_labels for flavor in flavors if flavor is not placing)
    labels = tuple(label for each in others for label in each.items())
    tolerations = tuple(each for flavor in flavors for each in flavor.resource.spec.tolerations)
    return replace(nodes, selector=nodes.selector + labels, tolerations=nodes.tolerations + tolerations)


def _gang(pod_sets: list[PodSetDemand]) -> Gang:
    children: list[Gang] = [pod_set.pods for pod_set in pod_sets if not pod_set.group]
    for name in dict.fromkeys(pod_set.group for pod_set in pod_sets if pod_set.group):
        members = tuple(pod_set.pods for pod_set in pod_sets if pod_set.group == name)
        children.append(GroupTree(f"group {name}", members, members[0].required, members[0].preferred))
    return children[0] if len(children) == 1 else GroupTree("the Workload", tuple(children))


def _on_nodes_only(spots: dict[str, Spot]) -> Grant:
    return Grant("", tuple(PodSetGrant(name, spot.group.count, {}, spot) for name, spot in spots.items()))
