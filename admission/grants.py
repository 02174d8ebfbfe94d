"""The quota and nodes given to one Workload, and their stored form, `status.admission`."""

from dataclasses import dataclass, replace
from functools import cached_property

from admission.demand import Demand
from crds.kinds import Body
from crds.quantity import format_units, to_units
from crds.topology_assignment import TopologyAssignment
from crds.workload_status import Admission, PodSetAssignment
from placement.cluster import Cluster
from placement.groups import PodGroup, load_of
from quota.tree import Pair


@dataclass(frozen=True, slots=True)
class Spot:
    """Where one pod set's pods go."""

    group: PodGroup
    pods: tuple[tuple[str, int], ...]
    assignment: TopologyAssignment


@dataclass(frozen=True, slots=True)
class PodSetGrant:
    name: str
    count: int
    usage: dict[Pair, int]
    spot: Spot | None = None


@dataclass(frozen=True)
class Grant:
    queue: str
    pod_sets: tuple[PodSetGrant, ...]

    @cached_property
    def usage(self) -> dict[Pair, int]:
        total: dict[Pair, int] = {}
        for pod_set in self.pod_sets:
            for pair, amount in pod_set.usage.items():
                total[pair] = total.get(pair, 0) + amount
        return total

    @cached_property
    def load(self) -> dict[str, dict[str, int]]:
        total: dict[str, dict[str, int]] = {}
        for spot in (pod_set.spot for pod_set in self.pod_sets if pod_set.spot):
            for node, amounts in load_of(spot.group, spot.pods).items():
                on_node = total.setdefault(node, {})
                for resource, amount in amounts.items():
                    on_node[resource] = on_node.get(resource, 0) + amount
        return total

    @property
    def flavors(self) -> set[str]:
        return {pair.flavor for pair in self.usage}

    def to_admission(self) -> Body:
        return {"clusterQueue": self.queue, "podSetAssignments": [_assignment(p) for p in self.pod_sets]}


def _assignment(pod_set: PodSetGrant) -> Body:
    body: Body = {
        "name": pod_set.name,
        "count": pod_set.count,
        "flavors": {pair.resource: pair.flavor for pair in pod_set.usage},
        "resourceUsage": {pair.resource: format_units(pair.resource, n) for pair, n in pod_set.usage.items()},
    }
    if pod_set.spot and pod_set.spot.pods:
        body["topologyAssignment"] = pod_set.spot.assignment.to_body()
    return body


def stored_grant(admission: Admission, demand: Demand, cluster: Cluster, known: Grant | None) -> Grant:
    """What a stored admission costs now. Pods that `known` has traced to nodes stay on them."""
    groups = {pod_set.name: pod_set.pods for pod_set in demand.pod_sets}
    spots = {pod_set.name: pod_set.spot for pod_set in known.pod_sets} if known else {}
    pod_sets = []
    for given in admission.pod_set_assignments:
        group = groups.get(given.name) or _group_from_usage(given)
        admitted = group.count if given.count is None else given.count
        count = min(admitted, group.count)
        usage = {
            Pair(given.flavors[name], name): _scaled(to_units(name, total.value), count, admitted)
            for name, total in given.resource_usage.items()
            if name in given.flavors
        }
        pod_sets.append(
            PodSetGrant(given.name, count, usage, _spot(given, group, cluster, spots.get(given.name)))
        )
    return Grant(admission.cluster_queue, tuple(pod_sets))


def _scaled(total: int, count: int, admitted: int) -> int:
    # A negative figure written by another client must never become a credit.
    return max(0, total if count == admitted else -(-total * count // admitted))


def _group_from_usage(given: PodSetAssignment) -> PodGroup:
    """Stands in for a pod set whose spec can no longer be read."""
    count = given.count or 1
    each = (
        (name, max(0, to_units(name, total.value / count))) for name, total in given.resource_usage.items()
    )
    return PodGroup(given.name, count, tuple(sorted(item for item in each if item[0] != "pods")))


def _spot(given: PodSetAssignment, group: PodGroup, cluster: Cluster, known: Spot | None) -> Spot | None:
    assignment = given.topology_assignment
    if assignment is None:
        return None
    if known and known.assignment == assignment:
        return known if known.group.requests == group.requests else replace(known, group=group)
    return Spot(group, cluster.view(assignment.levels, {}).locate(assignment, group), assignment)
